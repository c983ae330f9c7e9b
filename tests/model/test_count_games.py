"""Games over counts of actions, against the same games written out by hand for each agent."""

import itertools
from collections import Counter

import numpy as np
import oracles
import pytest
from cases import BALLS
from count_cases import SHAPES, random_case
from validity import ever_false, shrink_sets, simulated

import drmg
from drmg.model.policy import Entries, TabularPolicy


def joint_of(case, policy):
    joint = np.zeros(case.transitions.shape[:-1])
    ways = Counter(case.counts_of.values())
    for step, state in itertools.product(range(case.horizon), set(range(case.states)) - set(case.game.terminal)):
        played = policy.distribution(step, state)
        for actions, counts in case.counts_of.items():
            joint[step, state, *actions] = played.get(counts, 0) / ways[counts]
    return joint


def random_policy(game, rng):
    step, state, choice, _ = drmg.Policy.uniform(game.layout).entries()
    weights = rng.random(len(step)) ** 4
    cell = step * len(game.states) + state
    return TabularPolicy.from_entries(
        game.layout, Entries(step, state, choice, weights / np.bincount(cell, weights)[cell])
    )


@pytest.mark.parametrize("notion", ["cce", "ce"])
@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("number", range(len(SHAPES)))
def test_values_and_gains_match_the_game_by_joint_action(number, kind, notion):
    case = random_case([number, len(kind), len(notion)], SHAPES[number])
    game = case.game
    radii = case.rng.uniform(0.05, 0.3, len(SHAPES[number]))
    ball = BALLS[kind](radii)
    plan = drmg.solve(game, BALLS[kind](radii), notion)
    for policy in (plan.policy, random_policy(game, case.rng)):
        check = drmg.evaluate(game, policy, ball, notion)
        joint = joint_of(case, policy)
        tables = oracles.evaluate(
            case.transitions, case.rewards, joint, kind, radii[case.kinds], notion, **case.settings
        )
        values, deviations = (table @ game.initial for table in tables)
        assert check.values[case.kinds] == pytest.approx(values, abs=1e-8)
        assert check.gains[case.kinds] == pytest.approx(deviations - values, abs=1e-8)
        written = drmg.evaluate(
            game.by_joint_action(), policy.by_joint_action(), BALLS[kind](radii[case.kinds]), notion
        )
        assert written.policy.joint == pytest.approx(joint, abs=1e-12)
        assert np.r_[written.values, written.gains] == pytest.approx(np.r_[values, deviations - values], abs=1e-8)
        if policy is plan.policy:
            assert (deviations - values).max() <= 1e-8
            assert plan.values[case.kinds] == pytest.approx(values, abs=1e-8)


@pytest.mark.parametrize("notion", ["cce", "ce"])
@pytest.mark.parametrize("number", range(len(SHAPES)))
def test_no_equilibrium_by_joint_action_has_more_welfare(number, notion):
    case = random_case(number, SHAPES[number])
    last = drmg.solve(case.game, drmg.TV(0), notion).values_at(case.horizon - 1, 0)
    payoffs = (case.transitions[0, 0] * case.rewards[:, 0, 0]).sum(axis=-1)
    assert last[case.kinds].sum() == pytest.approx(oracles.best_welfare(payoffs, notion), abs=1e-7)


def test_certificates_hold_by_joint_action():
    failures = 0
    informative = 0
    runs = 80
    for seed in range(runs):
        case = random_case(seed, SHAPES[seed % 8])
        kind = list(BALLS)[seed % 5]
        notion = ("cce", "ce")[seed // 8 % 2]
        episodes = (30, 300, 10_000)[seed % 3]
        ball = BALLS[kind](0.1)
        game = case.game
        run = drmg.learn(
            game, ball, episodes=episodes, equilibrium=notion, seed=seed, judge=False, min_probability=1e-3
        )
        check = drmg.evaluate(game.by_joint_action(), joint_of(case, run.policy), ball, notion)
        gains = run.certificate.gains[case.kinds]
        values = run.certificate.values[case.kinds]
        failures += (check.gains > gains).any() or (check.values < values).any()
        informative += run.certificate.gap < 0.1 * np.ptp(game.reward) * game.horizon
    assert failures <= 0.05 * runs
    assert informative >= runs / 3


def test_certificates_hold_at_every_checkpoint_and_fail_with_smaller_sets(monkeypatch):
    scenario = simulated(lambda seed: random_case(seed, SHAPES[seed % 6]).game)
    settings = list(enumerate(itertools.product(range(3), BALLS.values(), ("cce", "ce"))))

    def false_runs():
        return sum(ever_false(scenario(seed, ball(0.1), notion, 1000)) for seed, (_, ball, notion) in settings)

    assert false_runs() <= 0.05 * len(settings)
    shrink_sets(monkeypatch)
    assert false_runs() >= 0.2 * len(settings)


@pytest.mark.parametrize("seed", range(8))
def test_generative_certificates_hold_too(seed):
    case = random_case(seed, SHAPES[seed])
    ball = drmg.KL(0.1)
    run = drmg.learn_generative(case.game, ball, samples=50_000, seed=seed, min_probability=1e-3)
    check = drmg.evaluate(case.game.by_joint_action(), joint_of(case, run.policy), ball)
    assert check.gap <= run.certificate.gap < 0.1 * np.ptp(case.game.reward) * case.horizon
    assert (check.values >= run.certificate.values[case.kinds]).all()


def test_uniform_means_that_each_agent_picks_on_its_own():
    case = random_case(0, [(3, 3), (2, 2)])
    assert joint_of(case, drmg.Policy.uniform(case.game.layout))[:, 0] == pytest.approx(1 / (27 * 4))


def test_each_draw_assigns_the_agents_afresh():
    game = drmg.load_game("congestion", agents=6)
    policy = drmg.solve(game, drmg.TV(0.1)).policy
    rng = np.random.default_rng(0)
    step, state = next(at for at in itertools.product(range(10), game.states) if len(policy.distribution(*at)) == 1)
    ((counts, _),) = policy.distribution(step, state).items()
    draws = np.array([policy.act(step, state, rng) for _ in range(3000)])
    assert max(counts) < 6
    for road, count in zip(game.actions[0], counts, strict=True):
        assert ((draws == road).sum(axis=1) == count).all()
        assert (draws == road).mean(axis=0) == pytest.approx(count / 6, abs=0.04)
    apart = [[policy.act_as(name, step, state, seed=1, episode=k) for name in game.individuals] for k in range(20)]
    assert {tuple(map(joint.count, game.actions[0])) for joint in apart} == {counts}
    assert len(set(map(tuple, apart))) > 5
    assert policy.act_as(5, step, state, seed=1, episode=3) == apart[3][5]


def test_the_step_by_step_learner_takes_one_reward_an_agent():
    case = random_case(3, [(2, 2), (1, 2)])
    ball = drmg.KL(0.05)
    learner = drmg.Learner(ball, case.game, min_probability=0.01)
    rng = np.random.default_rng(0)
    playing = [state for state in range(3) if state not in case.game.terminal]
    for _ in range(1500):
        learner.start(state := int(rng.choice(playing)))
        while not learner.episode_over:
            joint = learner.act()
            assert learner.act() == joint
            following = int(rng.choice(3, p=case.transitions[0, state, *joint]))
            paid = case.rewards[:, 0, state, *joint, following]
            learner.observe(dict(zip(case.game.individuals, paid, strict=True)), state := following)
    gap = drmg.evaluate(case.game, learner.policy, ball).gap
    assert gap <= learner.certificate().gap < 0.2 * np.ptp(case.game.reward) * case.horizon
    assert (learner.log()[["count_t0_0", "count_t0_1"]].sum(axis=1) == 2).all()
    learner.start(0)
    with pytest.raises(drmg.DrmgError, match=r"t0_2 was paid 0\.5"):
        learner.observe([0.25, 0.5, 0.0], 1, action=(0, 0, 1))
    with pytest.raises(drmg.DrmgError, match="3 finite numbers"):
        learner.observe([0.0] * 4, 1, action=(0, 0, 1))


def test_empty_seats_leave_no_trace():
    game = drmg.CountGame.from_functions(
        lambda state, counts: [0.5, 0.5], lambda state, counts: 8 / counts, agents=4, actions=3, states=2, horizon=2
    )
    assert (game.reward.min(), game.reward.max(), game.rows.one_reward) == (2, 8, True)


def test_arrays_follow_count_rows():
    counts = drmg.CountGame.count_rows(2, 2)
    assert counts.tolist() == [[2, 0], [1, 1], [0, 2]]
    transitions = np.stack([counts / 2] * 2)
    by_next = np.arange(24.0).reshape(2, 3, 2, 2)
    for rewards, expected in ((by_next, [4, 5, 6, 7]), (by_next[:, :, 0], [4, 5, 4, 5])):
        table = (
            drmg.CountGame.from_arrays(transitions, rewards, agents=2, actions=2, horizon=1)
            .by_joint_action()
            .to_table()
        )
        split = table.query("state == 0 and action_agent_1 == 0 and action_agent_2 == 1")
        assert split[["reward_agent_1", "reward_agent_2"]].to_numpy().ravel().tolist() == expected
        assert split["probability"].tolist() == [0.5, 0.5]


def test_a_policy_table_holds_counts(tmp_path):
    game = drmg.load_game("channel", agents=7)
    policy = random_policy(game, np.random.default_rng(0))
    table = policy.to_table()
    table.to_csv(tmp_path / "policy.csv", index=False)
    assert drmg.load_policy(tmp_path / "policy.csv", game).distribution(3, "noise 2") == pytest.approx(
        policy.distribution(3, "noise 2")
    )
    with pytest.raises(drmg.DrmgError, match="only with its CountGame"):
        drmg.Policy.from_table(table)
    with pytest.raises(drmg.DrmgError, match="add up to 8 for radio"):
        drmg.Policy.from_table(table, drmg.load_game("channel", agents=8))


def test_games_policies_and_runs_survive_saving(tmp_path):
    game = random_case(1, [(3, 2), (1, 3)]).game
    ball = drmg.TV(0.1)
    run = drmg.learn(game, ball, episodes=200)
    for name, thing in (("game", game), ("policy", run.policy), ("run", run)):
        drmg.save(thing, tmp_path / name)
    loaded = drmg.load(tmp_path / "game")
    assert loaded.population == {"t0": 3, "t1": 1}
    for policy in (drmg.load(tmp_path / "policy"), drmg.load(tmp_path / "run").policy):
        assert (
            drmg.evaluate(loaded, policy, ball).gains.tolist() == drmg.evaluate(game, run.policy, ball).gains.tolist()
        )
    resumed = drmg.learn(loaded, ball, episodes=400, resume=tmp_path / "run")
    assert resumed.certificate.gap == drmg.learn(game, ball, episodes=400).certificate.gap


@pytest.mark.parametrize("name", ["congestion", "channel"])
def test_built_in_games_are_far_from_solved_by_uniform_play(name):
    game = drmg.load_game(name, agents=50)
    ball = drmg.TV(0.1)
    assert drmg.evaluate(game, drmg.solve(game, ball).policy, ball).gap < 1e-8
    assert drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap > 0.1 * np.ptp(game.reward) * game.horizon


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agents": 1}, "at least 2 agents"),
        ({"agents": 5000, "actions": 6}, "too large"),
        ({"agents": {"car": 2}, "actions": {"bus": 2}}, "must name the types"),
        ({"agents": 3000, "actions": 3, "states": 10}, "too large: states × counts × seats"),
        ({"actions": "ab"}, "list of labels"),
        ({"transitions": lambda state, counts: [0.5, 0.4]}, "state 0, with 3 agent on 0 sum to 0.9"),
        ({"transitions": lambda state, counts: {"x": 1.0}}, "no state 'x'"),
        ({"rewards": lambda state, counts: np.ones(4)}, r"rewards in state 0 must have shape \(4, 2\)"),
        ({"rewards": lambda state, counts: 1 / (counts - 1)}, "2 agent on 0, 1 agent on 1 has the entry inf"),
        ({"rewards": lambda state, counts: {0: 1.0}}, "nothing of the next state 1"),
    ],
)
def test_bad_games_are_refused(change, message):
    rules = {"transitions": lambda state, counts: [0.5, 0.5], "rewards": lambda state, counts: counts}
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.CountGame.from_functions(**rules | {"agents": 3, "actions": 2, "states": 2, "horizon": 2} | change)


def test_what_counts_cannot_do_is_refused():
    game = drmg.load_game("congestion", agents=40)
    ball = drmg.TV(0.1)
    policy = drmg.solve(game, ball).policy
    for attempt, message in (
        (lambda: drmg.solve(game, ball, "nash"), "'cce' or 'ce'"),
        (lambda: drmg.learn(game, ball, equilibrium="nash", episodes=10), "'cce' or 'ce'"),
        (lambda: policy.joint, "by_joint_action"),
        (lambda: drmg.play(game, episodes=1), "by_joint_action"),
        (game.to_table, "by_joint_action"),
        (game.by_joint_action, "too large"),
        (lambda: policy.act_as("driver", 0, "clear", seed=0, episode=0), "driver_1 to driver_40"),
        (lambda: drmg.evaluate(drmg.load_game("congestion", agents=41), policy, ball), "numbers of agents"),
    ):
        with pytest.raises(drmg.DrmgError, match=message):
            attempt()

"""Q-FTRL and V-learning, their policies, and the evaluators that they need."""

from collections import Counter
from functools import cache, reduce

import numpy as np
import oracles
import pytest
from cases import BALLS, awkward_game, random_joint
from simulators import Counted, gamble, simulator_of

import drmg
from drmg.model.errors import TooLargeError

Q_BALLS = [drmg.Contamination, drmg.FictitiousTV]


def q_ftrl(source, ball, samples, **settings):
    return drmg.learn_generative(source, ball, samples=samples, algorithm="q-ftrl", **settings)


def v_learning(source, ball, episodes, **settings):
    return drmg.learn(source, ball, episodes=episodes, algorithm="v-learning", **settings)


def pennies():
    """Zero-sum at radius 0, with equilibria that mix."""
    rng = np.random.default_rng(5)
    rewards = rng.random((4, 3, 3)) + np.array([0.6, 0, 0])[:, None]
    return drmg.MarkovGame.from_arrays(rng.dirichlet([0.4] * 4, (4, 3, 3)), [rewards, 1.6 - rewards], horizon=3)


GAMES = {"pennies": pennies, "random": lambda: drmg.load_game("random"), "fishery": lambda: drmg.load_game("fishery")}


def fictitious_by_loops(case, joint, agent, radius, deviates):
    ahead = np.zeros(joint.shape[1])
    for step in reversed(range(case.horizon)):
        now = np.zeros(len(ahead))
        for state in set(range(len(ahead))) - set(case.terminal):
            play, rows, paid = (
                np.moveaxis(table[step, state], agent, 0) for table in (joint, case.transitions, case.rewards[agent])
            )
            worth = {}
            for action in np.flatnonzero(case.legal[agent][state]):
                others = play.sum(axis=0) if deviates else play[action] / play[action].sum()
                outcomes = (others[..., None] * rows[action]).reshape(-1, len(ahead))
                later = oracles.tv_by_dual(outcomes.sum(axis=0), ahead, radius)
                worth[action] = outcomes.ravel() @ paid[action].ravel() + case.discount * later
            now[state] = max(worth.values()) if deviates else sum(play[a].sum() * worth[a] for a in worth)
        ahead = now
    return case.initial @ ahead


@pytest.mark.parametrize("seed", range(25))
def test_the_fictitious_game_matches_plain_loops(seed):
    case = awkward_game(seed)
    joint = random_joint(case, seed)
    radii = np.random.default_rng(seed).random(len(case.legal)) * 0.6
    check = drmg.evaluate(case.game, joint, drmg.FictitiousTV(radii))
    for agent, radius in enumerate(radii):
        value, best = (fictitious_by_loops(case, joint, agent, radius, deviates) for deviates in (False, True))
        assert (check.values[agent], check.gains[agent]) == pytest.approx((value, best - value), abs=1e-9)


def test_a_fictitious_ball_is_harsher_than_one_for_each_joint_action():
    game = drmg.load_game("random")
    policy = drmg.Policy.uniform(game.layout)
    fictitious, plain = (drmg.evaluate(game, policy, ball(0.2)).values for ball in (drmg.FictitiousTV, drmg.TV))
    assert (fictitious < plain - 0.01).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda game, ball: drmg.solve(game, ball),
        lambda game, ball: drmg.learn(game, ball, episodes=10),
        lambda game, ball: drmg.learn(game, ball, episodes=10, algorithm="mornavi"),
        lambda game, ball: drmg.learn(game, ball, episodes=10, algorithm="multi-nash-vi"),
        lambda game, ball: drmg.Learner(ball, game).policy,
        lambda game, ball: drmg.learn_generative(game, ball, samples=1000),
        lambda game, ball: drmg.learn_generative(game, ball, samples=1000, algorithm="dr-nvi"),
        lambda game, ball: drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball, "ce"),
        lambda game, ball: drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).best_response(0),
        lambda game, ball: drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).worst_model(0),
        lambda game, ball: drmg.evaluate(game, v_learning(game, drmg.KL(0.1), 10).policy, ball),
        lambda game, ball: ball.worst_case([0.5, 0.5], [0, 1]),
    ],
)
def test_nothing_treats_a_fictitious_ball_as_tv(call):
    with pytest.raises(drmg.DrmgError, match="FictitiousTV"):
        call(gamble(), drmg.FictitiousTV(0.1))


def test_logs_refuse_a_fictitious_ball():
    game = gamble()
    ball = drmg.FictitiousTV(0.1)
    facts = {"horizon": 2, "reward_range": (0, 1)}
    policy = drmg.Policy.uniform(game.layout)
    log = drmg.play(game, policy, episodes=200)
    for call in (lambda: drmg.certify(log, policy, ball, **facts), lambda: drmg.learn_offline(log, ball, **facts)):
        with pytest.raises(drmg.DrmgError, match="FictitiousTV"):
            call()


@pytest.mark.parametrize("ball", Q_BALLS)
@pytest.mark.parametrize("name", GAMES)
def test_q_ftrl_drives_the_gap_down(name, ball):
    game = GAMES[name]()
    uniform = drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball(0.1)).gap
    few, many = (q_ftrl(game, ball(0.1), samples).history.gap[0] for samples in (1000, 2_000_000))
    assert uniform > 0.4
    assert many < min(few / 3, 0.03)


@pytest.mark.parametrize("name", GAMES)
def test_v_learning_drives_the_gap_down(name):
    gaps = v_learning(GAMES[name](), drmg.KL(0.1), 50_000, equilibrium="ce").history.gap
    assert gaps.iloc[-1] < min(gaps.iloc[0] / 4, 0.1)


@pytest.mark.parametrize("ball", Q_BALLS)
def test_q_ftrl_heeds_each_agents_radius(ball):
    assert q_ftrl(gamble(), ball([0.5, 0.0]), 100_000).policy.joint[0, 0, 0, 1] > 0.95


def test_the_theorys_constants_learn_a_last_step():
    """Earlier steps look ahead to values that the bonus holds at their ceiling."""
    game = drmg.MarkovGame.from_arrays(np.ones((1, 2, 2, 1)), np.indices((2, 2))[:, None], horizon=1)
    runs = [q_ftrl(game, ball(0.1), 100_000, constants="theory") for ball in Q_BALLS]
    runs.append(v_learning(game, drmg.KL(0.1), 2000, constants="theory"))
    uniform = drmg.evaluate(game, drmg.Policy.uniform(game.layout), drmg.KL(0.1)).gap
    assert max(run.history.gap.iloc[-1] for run in runs) < uniform / 2


def test_v_learning_heeds_each_agents_radius():
    policy = v_learning(gamble(), drmg.KL([0.4, 0.0]), 20_000).policy
    rng = np.random.default_rng(0)
    assert sum(policy.act(0, "start", rng) == ("safe", "risky") for _ in range(200)) > 180


def test_v_learnings_theory_bonus_has_each_agents_squared_actions_in_its_logarithm():
    """Play stays in the one of two states that pays 0, so the estimate is the weighted mean of the bonuses."""
    rewards = np.zeros((2, 2, 2, 3))
    rewards[:, 1] = 1
    transitions = np.zeros((2, 2, 3, 2))
    transitions[0, ..., 0] = transitions[1, ..., 1] = 1
    game = drmg.MarkovGame.from_arrays(transitions, rewards, horizon=1, initial=0)
    episodes = 500
    run = v_learning(game, drmg.KL(0), episodes, constants="theory")
    visits = np.arange(1, episodes + 1)
    weights = visits / visits.sum()
    actions = np.array([2, 3])
    logarithm = np.log(2 * episodes * 2 * actions**2 / 0.05)
    bonus = actions * np.sqrt(logarithm) * (weights / np.sqrt(visits)).sum()
    assert run.history.filter(like="estimate").iloc[-1].to_numpy() == pytest.approx(bonus)


def test_the_theorys_values_are_optimistic():
    for run in (
        q_ftrl(pennies(), drmg.Contamination(0.1), 50_000, constants="theory"),
        v_learning(pennies(), drmg.KL(0.1), 500, constants="theory"),
    ):
        last = run.history.iloc[-1]
        assert (last.filter(like="estimate").to_numpy() > last.filter(like="value").to_numpy() + 0.5).all()


@pytest.mark.parametrize("seed", range(12))
def test_q_ftrl_learns_the_values_of_awkward_games(seed):
    case = awkward_game(seed)
    ball = Q_BALLS[seed % 2](0.3)
    run = q_ftrl(simulator_of(case) if seed % 3 == 0 else case.game, ball, 1_000_000)
    check = drmg.evaluate(case.game, run.policy, ball)
    assert check.gap < 0.1
    assert run.history.filter(like="estimate").iloc[0].to_numpy() == pytest.approx(check.values, abs=0.1)


def test_contaminated_mass_earns_the_lowest_reward():
    """A fair bet of ±1 for 0.2 beats nothing only if the ball spares the reward."""
    transitions = np.full((2, 2, 2), 0.5)
    rewards = np.zeros((1, 1, 2, 2, 2))
    rewards[..., 1, :] = 1.2, -0.8
    game = drmg.MarkovGame.from_arrays(transitions, rewards, horizon=1)
    assert q_ftrl(game, drmg.Contamination(0.4), 100_000).policy.joint[0, 0, 0] > 0.95
    with pytest.raises(drmg.DrmgError, match="contradicts fixed_rewards"):
        q_ftrl(game, drmg.Contamination(0.4), 100_000, fixed_rewards=True)


def test_a_mixture_plays_its_joint_distribution():
    policy = q_ftrl(pennies(), drmg.Contamination(0.1), 3000).policy
    rng = np.random.default_rng(0)
    joint = np.einsum("k,hksa,hksb->hsab", policy.weights, policy.play[:, :, :, 0], policy.play[:, :, :, 1])
    assert policy.joint == pytest.approx(joint)
    for action, count in Counter(policy.act(1, 2, rng) for _ in range(4000)).items():
        assert count / 4000 == pytest.approx(joint[1, 2][action], abs=0.03)


def test_a_mixture_can_be_logged_and_certified():
    game = gamble()
    ball = drmg.Contamination(0.1)
    policy = q_ftrl(game, ball, 10_000).policy
    log = drmg.play(game, policy, episodes=500)
    assert log.equals(drmg.play(game, policy.to_policy(), episodes=500))
    bound = drmg.certify(log, policy, ball, horizon=2, reward_range=(0, 1), actions=game.actions)
    assert bound.gap >= drmg.evaluate(game, policy, ball).gap


def replay_by_recursion(case, policy, kind, radius, notion, agent, deviates):
    visits = policy.visits
    horizon = case.horizon
    states = range(len(case.initial))

    def lottery(step, state, index):
        """(weight, next index, each agent's play) for each batch that the index may move to."""
        masks = [mask[state] for mask in case.legal]
        draws = []
        for batch in range(index):
            for entry in range(*visits.first[batch * horizon + step :][:2]):
                if visits.state[entry] == state:
                    plays = [np.zeros(len(mask)) for mask in masks]
                    for own, mask, listed in zip(plays, masks, visits.play[entry], strict=True):
                        own[mask] = listed[: mask.sum()]
                    keep = visits.keep[entry]
                    draws = [*((weight * keep, *rest) for weight, *rest in draws), (1 - keep, batch, plays)]
        return draws or [(1.0, 0, [mask / mask.sum() for mask in masks])]

    @cache
    def payoffs(step, state, index):
        ahead = case.discount * np.array([value(step + 1, following, index) for following in states])
        table = np.zeros(case.transitions.shape[2:-1])
        for joint in np.ndindex(*table.shape):
            p = case.transitions[step, state][joint]
            r = case.rewards[agent, step, state][joint]
            table[joint] = oracles.worst_value(kind, p, r + ahead, radius)
        return np.moveaxis(table, agent, 0).reshape(table.shape[agent], -1)

    @cache
    def value(step, state, index):
        if step == horizon or state in case.terminal:
            return 0.0
        table = sum(
            weight
            * np.moveaxis(reduce(np.multiply.outer, plays), agent, 0).reshape(len(plays[agent]), -1)
            @ payoffs(step, state, batch).T
            for weight, batch, plays in lottery(step, state, index)
        )
        allowed = table[:, case.legal[agent][state]]
        best = allowed.max(axis=1).sum() if notion == "ce" else allowed.sum(axis=0).max()
        return best if deviates else np.trace(table)

    return sum(w * case.initial[s] * value(0, s, index) for index, w in enumerate(policy.start) if w for s in states)


@pytest.mark.parametrize("seed", range(15))
def test_a_replay_policy_is_evaluated_as_by_recursion(seed):
    case = awkward_game(seed)
    kind = list(BALLS)[seed % 5]
    notion = ("cce", "ce")[seed % 2]
    episodes, constants = (8, "theory") if seed % 3 == 0 else (30, "practical")
    policy = v_learning(simulator_of(case), drmg.KL(0.1), episodes, constants=constants).policy
    check = drmg.evaluate(case.game, policy, BALLS[kind](0.2), notion)
    for agent in range(len(case.legal)):
        value, best = (replay_by_recursion(case, policy, kind, 0.2, notion, agent, flag) for flag in (False, True))
        assert (check.values[agent], check.gains[agent]) == pytest.approx((value, best - value), abs=1e-6)


def test_playing_a_replay_policy_earns_its_value():
    case = awkward_game(7, agents=2)
    rng = np.random.default_rng(0)
    policy = v_learning(case.game, drmg.KL(0.1), 60).policy
    totals = np.zeros((3000, 2))
    for total in totals:
        state = rng.choice(len(case.initial), p=case.initial)
        for step in range(case.horizon):
            if state not in case.terminal:
                row = (step, state, *policy.act(step, state, rng))
                state = rng.choice(len(case.initial), p=case.transitions[row])
                total += case.discount**step * case.rewards[(slice(None), *row, state)]
    error = totals.mean(axis=0) - drmg.evaluate(case.game, policy, drmg.KL(0)).values
    assert case.horizon > 2
    assert (np.abs(error) < 4 * totals.std(axis=0) / len(totals) ** 0.5).all()


def test_a_replay_policy_is_never_taken_for_a_markov_one():
    game = pennies()
    policy = v_learning(game, drmg.KL(0.1), 100).policy
    check = drmg.evaluate(game, policy, drmg.KL(0.1))
    for call in (lambda: check.best_response(0), lambda: check.values_at(0, 0), policy.to_table):
        with pytest.raises(drmg.DrmgError, match="not Markov"):
            call()
    with pytest.raises(drmg.DrmgError, match="not Markov"):
        drmg.play(game, policy, episodes=1)
    with pytest.raises(drmg.DrmgError, match="right after step 1"):
        policy.act(2, 0)
    with pytest.raises(drmg.DrmgError, match="same agents, states"):
        drmg.evaluate(gamble(), policy, drmg.KL(0.1))


@pytest.mark.parametrize(("radius", "oracle_samples", "each"), [(0.1, 6, 7), (0.0, None, 1)])
def test_the_oracles_samples_are_counted(radius, oracle_samples, each):
    counted = Counted(lambda states, actions, rng: (states, actions * 1.0))
    simulator = drmg.Simulator(counted, states=1, actions=[[0, 1]], horizon=3, reward_range=(0, 1))
    run = v_learning(simulator, drmg.KL(radius), 1000, oracle_samples=oracle_samples)
    assert (run.episodes, run.samples, counted.draws) == (1000, 3000 * each, 3000 * each)


def test_v_learning_averages_declared_noise():
    def function(states, actions, rng):
        return states, np.where(actions, rng.random(actions.shape), 0.4)

    simulator = drmg.Simulator(function, states=1, actions=[["sure", "noisy"]], horizon=1, reward_range=(0, 1))
    for noisy, best in ((False, "sure"), (True, "noisy")):
        policy = v_learning(simulator, drmg.KL(0.5), 5000, noisy_rewards=noisy).policy
        assert sum(policy.act(0, 0, seed) == (best,) for seed in range(100)) > 85


@pytest.mark.parametrize(
    ("ball", "settings", "message"),
    [
        (drmg.TV(0.1), {}, "only KL"),
        (drmg.KL(0.1), {"equilibrium": "nash"}, "only equilibrium 'cce' or 'ce'"),
        (drmg.KL(0.1), {"target_gap": 0.1}, "cannot stop at target_gap"),
        (drmg.KL(0.1), {"constants": "mine"}, "practical, theory"),
    ],
)
def test_v_learning_says_what_it_takes(ball, settings, message):
    with pytest.raises(drmg.DrmgError, match=message):
        v_learning(gamble(), ball, 10, **settings)


@pytest.mark.parametrize("algorithm", ["contamination", "fictitious", "v-learning"])
def test_thirty_agents_learn_without_joint_actions(algorithm):
    """4³⁰ joint actions. Each agent has a favourite in each state, and the crowd moves the state."""

    def function(states, actions, rng):
        crowd = (actions == 0).mean(axis=1)
        favourite = (np.arange(30) + states[:, None]) % 4
        return (rng.random(len(states)) < crowd).astype(int), 0.7 * (actions == favourite) + 0.3 * crowd[:, None]

    simulator = drmg.Simulator(function, states=2, actions=[range(4)] * 30, horizon=2, reward_range=(0, 1))
    if algorithm == "v-learning":
        policy = v_learning(simulator, drmg.KL(0.1), 3000).policy
    else:
        policy = q_ftrl(simulator, Q_BALLS[algorithm == "fictitious"](0.1), 100_000, fixed_rewards=True).policy
        with pytest.raises(TooLargeError):
            policy.to_policy()
    rng = np.random.default_rng(0)
    plays = np.array([[policy.act(0, 0, rng), policy.act(1, 1, rng)] for _ in range(30)])
    assert (plays == (np.arange(30) + np.array([[0], [1]])) % 4).mean() > 0.85


def test_agents_of_a_mixture_draw_their_parts_from_a_shared_seed():
    game = drmg.load_game("random", states=3, horizon=2)
    policy = drmg.learn_generative(game, drmg.Contamination(0.1), samples=2000, algorithm="q-ftrl").policy
    draws = [tuple(policy.act_as(agent, 0, 0, seed=1, episode=k) for agent in game.agents) for k in range(1500)]
    for joint, chance in policy.to_policy().distribution(0, 0).items():
        assert draws.count(joint) / 1500 == pytest.approx(chance, abs=0.05)

"""Making, reading and certifying logs."""

import numpy as np
import pandas as pd
import pytest
from cases import BALLS, NOTIONS, awkward_game, random_joint

import drmg
from drmg.model.errors import ContradictionError

BALL = drmg.TV(0.1)
GAME = drmg.load_game("random", states=5, actions=2, horizon=4, terminal=True)
KNOWN = {"horizon": 4, "reward_range": (0, 1)}


def table(*lines):
    return pd.DataFrame(lines, columns=["episode", "step", "state", "action", "reward", "next_state", "terminated"])


def legal_by_state(game):
    layout = game.layout
    menus = {state: layout.legal_actions(layout.nodes(0, k)) for k, state in enumerate(game.states)}
    return {agent: {state: menu[k] for state, menu in menus.items()} for k, agent in enumerate(game.agents)}


def holds(certificate, check):
    return (check.gains <= certificate.gains + 1e-9).all() and (check.values >= certificate.values - 1e-9).all()


@pytest.mark.parametrize("seed", range(6))
def test_played_returns_match_the_exact_values(seed):
    case = awkward_game(seed)
    joint = random_joint(case, seed)
    episodes = 20_000
    if case.terminal:
        with pytest.raises(drmg.DrmgError, match="can start in a terminal state"):
            drmg.play(case.game, joint, episodes=episodes)
        case.game = case.game.starting_from(0)
    log = drmg.play(case.game, joint, episodes=episodes, seed=seed)
    paid = log.filter(like="reward").mul(case.discount**log.step, axis=0).groupby(log.episode).sum()
    returns = paid.reindex(range(episodes), fill_value=0.0).to_numpy()
    exact = drmg.evaluate(case.game, joint, drmg.TV(0)).values
    assert (np.abs(returns.mean(axis=0) - exact) <= 4 * returns.std(axis=0) / episodes**0.5 + 1e-9).all()


def test_certificates_hold_on_awkward_games():
    checked = 0
    narrow = 0
    for seed in range(90):
        case = awkward_game(seed)
        notion = NOTIONS[seed % 3]
        # A log shows no episode that starts in a terminal state.
        game = case.game.starting_from(np.where(case.game.layout.terminal, 0, 1) / (~case.game.layout.terminal).sum())
        ball = list(BALLS.values())[seed % 5](0.05)
        log = drmg.play(game, random_joint(case, seed), episodes=(3, 100, 3000, 20_000)[seed % 4], seed=seed)
        settings = {
            "horizon": game.horizon,
            "reward_range": (case.rewards.min(), case.rewards.max()),
            "actions": legal_by_state(game),
            "discount": game.discount,
            "equilibrium": notion,
            "stationary": game.layout.layers == 1,
            "states": len(game.states),
            "confidence": 0.999,
        }
        run = drmg.learn_offline(log, ball, **settings)
        other = random_joint(case, seed + 1, product=True)
        assert holds(run.certificate, drmg.evaluate(game, run.policy, ball, notion)), seed
        other = drmg.Policy.from_joint(game.layout, other)
        assert holds(drmg.certify(log, other, ball, **settings), drmg.evaluate(game, other, ball, notion)), seed
        checked = checked + 1
        narrow = narrow + (run.certificate.gap < 0.1 * np.ptp(game.reward))
    assert narrow > checked / 5


def test_every_form_of_log_and_policy_gives_one_certificate(tmp_path):
    log = drmg.play(GAME, episodes=2000)
    policy = drmg.solve(GAME, BALL).policy
    expected = drmg.certify(log, policy, BALL, **KNOWN)
    shuffled = log.sample(frac=1, random_state=0)
    drmg.write_table(shuffled, tmp_path / "log.csv")
    drmg.write_table(policy.to_table(), tmp_path / "policy.csv")
    swapped = policy.to_table()[["step", "state", "action_b", "action_a", "probability"]]
    for steps, played in [
        (shuffled, policy.joint),
        (tmp_path / "log.csv", tmp_path / "policy.csv"),
        (shuffled.assign(episode="run " + shuffled.episode.astype(str)), swapped),
        (shuffled.assign(episode=shuffled.episode * 10**15 - 7), policy),
    ]:
        found = drmg.certify(steps, played, BALL, **KNOWN)
        np.testing.assert_allclose([found.gains, found.values], [expected.gains, expected.values], atol=1e-9)


@pytest.mark.parametrize("silent", ["state == 2", "state == 2 and step == 1", "step == 3"])
def test_where_the_policy_is_silent_the_certificate_covers_any_play(silent):
    ball = drmg.TV(0)
    facts = {"states": 5, "min_probability": 0.1, "fixed_rewards": True, **KNOWN}
    log = drmg.play(GAME, episodes=50_000)
    policy = drmg.solve(GAME, ball).policy
    whole = policy.to_table()
    cells = whole.query(silent)
    certificate = drmg.certify(log, whole.query(f"not ({silent})"), ball, **facts)
    gaps = []
    for first, second in np.ndindex(2, 2):
        joint = policy.joint.copy()
        joint[cells.step, cells.state] = np.outer(np.eye(2)[first], np.eye(2)[second])
        check = drmg.evaluate(GAME, joint, ball)
        assert holds(certificate, check)
        gaps.append(check.gap)
    assert max(gaps) > drmg.certify(log, policy, ball, **facts).gap


def test_a_state_that_nobody_acted_in_is_bounded_for_any_play():
    # In "late", one action may pay 1 and the other 0, and the policy may come to play the wrong one.
    log = table(*[(episode, 0, "early", "a", 0, "late", False) for episode in range(5000)])
    actions = [{"early": ["a"], "late": ["a", "b"]}]
    run = drmg.learn_offline(log, drmg.TV(0), horizon=2, reward_range=(0, 1), actions=actions)
    assert run.certificate.gap >= 1


def test_declared_and_unlogged_actions():
    log = table(*[(episode, 0, "s", "stay", 0.4, "s", False) for episode in range(3000)])
    settings = {"horizon": 1, "reward_range": (0, 1)}
    leaving = pd.DataFrame({"state": ["s", "t"], "action": "leave"})
    logged = drmg.learn_offline(log, drmg.TV(0), **settings).certificate
    declared = drmg.learn_offline(log, drmg.TV(0), actions=[["leave", "stay"]], **settings).certificate
    assert logged.gap < 0.02 < 0.6 <= declared.gap
    assert ["only deviations to logged" in " ".join(each.assumptions) for each in (logged, declared)] == [True, False]
    unlogged = drmg.certify(log, leaving, drmg.TV(0), **settings)
    assert unlogged.gap >= 0.4
    assert unlogged.values[0] <= 0
    with pytest.raises(drmg.DrmgError, match="not legal in state 's'"):
        drmg.certify(log, leaving, BALL, actions=[["stay"]], **settings)


def test_an_array_is_never_read_in_a_guessed_order():
    settings = {"horizon": 1, "reward_range": (0, 1)}
    numbered = table(*[(episode, 0, "s", episode % 2, episode % 2, "s", False) for episode in range(2000)])
    assert drmg.certify(numbered, [[0, 1]], drmg.TV(0), actions=[[1, 0]], **settings).values[0] > 0.9
    named = table(*[(episode, 0, "s", ["stop", "go"][episode % 2], episode % 2, "s", False) for episode in range(20)])
    with pytest.raises(drmg.DrmgError, match="give a Policy or a policy table"):
        drmg.certify(named, [[1, 0]], drmg.TV(0), **settings)


def test_a_policy_gives_no_array_in_the_order_of_discovery():
    learner = drmg.Learner(drmg.TV(0), actions=[[0, 1]], horizon=1, reward_range=(0, 1))
    learner.start(1)
    learner.observe(1, 0, action=[0])
    with pytest.raises(drmg.DrmgError, match="order that play found them"):
        learner.policy.joint  # noqa: B018


def test_only_terminated_makes_a_state_terminal():
    log = table(*[(episode, 0, "s", "a", -1, "end", True) for episode in range(3000)])
    settings = {"horizon": 3, "reward_range": (-1, -1)}
    assert drmg.learn_offline(log, drmg.TV(0), **settings).certificate.values[0] > -1.1
    assert drmg.learn_offline(log.assign(terminated=False), drmg.TV(0), **settings).certificate.values[0] <= -3
    # With no such column, "end" may or may not end the episode.
    unmarked = log.drop(columns="terminated").assign(reward=1)
    assert drmg.learn_offline(unmarked, drmg.TV(0), horizon=3, reward_range=(1, 1)).certificate.values[0] <= 1


def test_the_start_comes_from_step_zero_alone():
    log = table(
        *[(episode, 0, "poor", "a", 0, "poor", True) for episode in range(500)],
        *[(episode, 1, "rich", "a", 1, "poor", True) for episode in range(500, 5000)],
    )
    assert drmg.learn_offline(log, drmg.TV(0), horizon=2, reward_range=(0, 1)).certificate.values[0] <= 0


GOOD = [(7, 0, "s", "a", 0, "t", False), (7, 1, "t", "a", 0, "s", False), (7, 2, "s", "a", 0, "end", True)]


@pytest.mark.parametrize(
    ("column", "value", "settings", "message"),
    [
        ("reward", 2, {}, r"row 1: agent got 2.0, which contradicts reward_range=\(0, 1\)"),
        ("step", 4, {}, "row 1: step is 4, but must be below the horizon"),
        ("step", 2, {}, "row 2 and row 1 are both step 2 of episode 7"),
        ("episode", 8, {}, "row 2: the episode goes from step 0 to step 2"),
        ("next_state", "t", {}, "row 1: next_state is 't', but .* row 2, has the state 's'"),
        ("terminated", True, {}, "row 1: terminated is true, but the episode goes on"),
        ("action", "b", {"actions": [["a"]]}, r"row 1: \('b',\) is not a legal joint action in state 't'"),
        ("action", "a", {"actions": [{"s": ["a"]}]}, "row 1: actions does not list what agent may do in state 't'"),
        ("action", "a", {"actions": ["a"]}, "must list each agent's actions"),
        ("action", "a", {"actions": {"other": ["a"]}}, "the log's agents are agent"),
        ("action", "a", {"states": 2}, "contradicts states=2"),
        ("action", "a", {"algorithm": "mornavi"}, "needs online access"),
        ("action", "a", {"seed": 1}, "no setting 'seed'"),
    ],
)
def test_a_faulty_log_is_refused_by_row(column, value, settings, message):
    log = table(*GOOD)
    log.loc[1, column] = value
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.learn_offline(log[::-1], BALL, **KNOWN, **settings)


def test_errors_name_the_file_and_its_line(tmp_path):
    drmg.write_table(table(*GOOD).assign(reward=[0, 0, 5]), tmp_path / "past.csv")
    with pytest.raises(ContradictionError, match=r"past\.csv: line 4: agent got 5"):
        drmg.learn_offline(tmp_path / "past.csv", BALL, **KNOWN)


@pytest.mark.parametrize("header", ["done", "Terminal", "is_done"])
def test_endings_under_another_name_are_not_ignored(header):
    log = table((0, 0, "a", 0, 1, "a", True), (1, 0, "a", 0, 1, "a", False), (1, 1, "a", 0, 1, "a", True))
    renamed = log.rename(columns={"terminated": header})
    with pytest.raises(drmg.DrmgError, match=f"'{header}' may mark endings"):
        drmg.learn_offline(renamed, BALL, horizon=2, reward_range=(0, 1))
    at_the_limit = renamed.assign(**{header: log.step == 1})
    for accepted in (at_the_limit, log.assign(**{header: log.terminated})):
        assert drmg.learn_offline(accepted, BALL, horizon=2, reward_range=(0, 1)).episodes == 2


def test_a_game_table_is_not_taken_for_a_log():
    with pytest.raises(drmg.DrmgError, match="a game table, not a log"):
        drmg.certify(GAME.to_table(), drmg.Policy.uniform(GAME.layout), BALL, **KNOWN)


def test_a_logs_agents_are_matched_by_name_in_any_case_and_never_swapped():
    rewards = np.zeros((2, 1, 2, 2))
    joint = np.zeros((1, 2, 2))
    ball = drmg.TV(0)
    rewards[:, 0, 0, 1] = 1
    joint[0, 1, 0] = 1
    game = drmg.MarkovGame.from_arrays(np.ones((1, 2, 2, 1)), rewards, horizon=1, agents=["A", "B"])
    policy = drmg.Policy.from_joint(game.layout, joint)
    log = drmg.play(game, episodes=400)
    log = log.rename(columns=str.lower).iloc[:, ::-1]
    settings = {"horizon": 1, "reward_range": (0, 1), "fixed_rewards": True, "states": 1}
    assert drmg.certify(log, policy, ball, **settings).values.max() <= 0
    with pytest.raises(drmg.DrmgError, match="cannot be matched"):
        drmg.certify(log.rename(columns={"action_a": "action_c", "reward_a": "reward_c"}), policy, ball, **settings)

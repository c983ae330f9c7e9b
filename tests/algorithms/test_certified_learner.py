import numpy as np
import pytest
from cases import BALLS, NOTIONS, reference_file
from validity import Live, negative

import drmg
from drmg.model.errors import ContradictionError, UnknownStateError


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("kind", BALLS)
def test_it_reaches_its_target(kind, notion):
    game = drmg.load_game("random", seed=5, terminal=True)
    run = drmg.learn(game, BALLS[kind](0.1), target_gap=0.25, equilibrium=notion, min_probability=0.1)
    check = drmg.evaluate(game, run.policy, BALLS[kind](0.1), notion)
    assert run.stopped == "target"
    assert run.episodes < 30_000
    assert check.gap <= run.certificate.gap <= 0.25
    assert run.certificate.gap == run.history.certificate.iloc[-1]
    assert (check.values >= run.certificate.values).all()
    assert run.certificate.explanation == ""


def test_the_budget_is_kept_and_the_seed_alone_decides():
    game = drmg.load_game("random")
    runs = []
    for outside, seed in ((1, 3), (2, 3), (1, 4)):
        np.random.seed(outside)  # noqa: NPY002
        runs.append(drmg.learn(game, drmg.KL(0.1), episodes=777, seed=seed))
    assert (runs[0].episodes, runs[0].samples, runs[0].stopped) == (777, 5 * 777, "budget")
    assert runs[0].history.equals(runs[1].history)
    assert not runs[0].history.equals(runs[2].history)


def test_soccer_is_played_well_long_before_it_is_proved():
    game = drmg.load_game(reference_file("soccer.csv"), horizon=8, initial=0)
    run = drmg.learn(game, drmg.TV(0.05), episodes=100_000, judge=False)
    assert drmg.evaluate(game, run.policy, drmg.TV(0.05)).gap < 0.05 < run.certificate.gap


def test_the_regret_objective_loses_little():
    run = drmg.learn(drmg.load_game("random", seed=2), drmg.KL(0.1), episodes=20_000, objective="regret")
    early = run.history[run.history.episodes <= 2000].iloc[-1]
    assert run.history.regret.iloc[-1] / 20_000 < min(0.01, 0.5 * early.regret / early.episodes)


@pytest.mark.parametrize("settings", [{}, {"objective": "regret"}, {"algorithm": "mornavi", "bonus_scale": 1e-3}])
def test_live_learning_finds_a_good_policy_and_keeps_its_log(settings):
    game = negative(3)
    ball = drmg.TV(0.1)
    run = drmg.learn(Live(game), ball, episodes=1500, **settings)
    assert (
        drmg.evaluate(game, run.policy, ball).gap
        < 0.25 * drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).gap
    )
    assert len(run.log) == run.samples
    assert run.log.episode.nunique() == run.episodes == 1500
    assert (run.log.terminated == (run.log.next_state == 3)).all()


def robot(**settings):
    actions = {"arm": ["lift", "wait"], "base": ["hold", "roll"]}
    return drmg.Learner(drmg.TV(0.1), actions=actions, horizon=2, reward_range=(0, 1), **settings)


def test_looking_at_the_certificate_does_not_change_the_play():
    logs = []
    for looks in (False, True):
        learner = robot()
        for episode in range(60):
            learner.start("dock")
            while not learner.episode_over:
                action = learner.act()
                assert action == learner.act()
                learner.observe({"arm": action[0] == "lift", "base": 0.5}, ["dock", "bay"][episode % 2])
                if looks:
                    learner.certificate()
        logs.append(learner.log())
    assert logs[0].equals(logs[1])
    assert learner.policy.act(0, "dock")[0] == "lift"


def test_a_time_limit_is_not_a_terminal_state():
    learner = robot()
    learner.start("dock")
    learner.observe([1, 1], "bay", truncated=True, action=("wait", "roll"))
    assert learner.episode_over
    assert learner.log().iloc[0][["action_arm", "terminated"]].tolist() == ["wait", False]
    assert not learner.policy.layout.terminal.any()
    with pytest.raises(UnknownStateError, match="never played from"):
        learner.policy.act(1, "bay")
    assert learner.policy.act(1, "moon", default=("wait", "hold")) == ("wait", "hold")


@pytest.mark.parametrize("objective", ["certificate", "regret"])
def test_legal_actions_may_become_known_after_a_state_is_first_seen(objective):
    learner = robot(objective=objective)
    for following in ("bay", "yard", "dock"):
        learner.start("dock")
        learner.act()
        learner.observe([0, 0], following, truncated=True)
    learner.start("yard")
    learner.observe([1, 0], "bay", action=("lift", "roll"), legal=[["wait"], ["roll"]])
    assert learner.act() == ("wait", "roll")
    learner.observe([0, 0], "dock")
    assert learner.log().action_arm.tolist()[-2:] == ["lift", "wait"]
    empirical = learner.empirical()
    assert np.add.reduceat(empirical.visits, empirical.layout.row_start[:-1]).tolist() == [3, 1, 1]
    with pytest.raises(ContradictionError, match="does not hold all that matters"):
        learner.start("bay")


def test_a_reward_outside_the_range_stops_the_learner_and_keeps_the_data():
    learner = robot()
    learner.start("dock")
    learner.act()
    with pytest.raises(ContradictionError, match=r"paid 7.0 .* reward_range=\(0, 1\)"):
        learner.observe([7, 0], "bay")
    assert learner.log().reward_arm.tolist() == [7]
    with pytest.raises(ContradictionError):
        learner.certificate()


def test_misuse_is_named_and_loses_nothing():
    learner = robot()
    for call, message in ((learner.act, "call start"), (learner.certificate, "start an episode")):
        with pytest.raises(drmg.DrmgError, match=message):
            call()
    learner.start("dock")
    for arguments, settings, message in (
        (([0, 0], "bay"), {}, "call act"),
        (([0, 0], "bay"), {"action": ("fly", "hold")}, "not a legal joint action"),
        (([0], "bay"), {"action": ("lift", "hold")}, "2 finite numbers"),
        (([0, np.nan], "bay"), {"action": ("lift", "hold")}, "2 finite numbers"),
        (([0, 0], ["bay"]), {"action": ("lift", "hold")}, "hashable"),
        (([0, 0], "bay"), {"action": ("lift", "hold"), "legal": [["fly"], []]}, "legal must"),
    ):
        with pytest.raises(drmg.DrmgError, match=message):
            learner.observe(*arguments, **settings)
    learner.observe([0, 0], "bay", action=("lift", "hold"))
    assert len(learner.log()) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"episodes": 0}, "episodes must be at least 1"),
        ({"target_gap": -1}, "target_gap"),
        ({"confidence": 95}, "confidence must be between 0 and 1"),
        ({"min_probability": 0}, "min_probability"),
        ({"algorithm": "ppo"}, "no algorithm 'ppo'.*certified"),
        ({"bonus_scale": 0.1}, "certified has no setting 'bonus_scale'"),
        ({"objective": "speed"}, "certificate, regret"),
        ({"equilibrium": "pareto"}, "cce, ce, nash"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.learn(drmg.load_game("random"), drmg.TV(0.1), **settings)

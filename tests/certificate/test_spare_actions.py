"""Rows follow the actions taken, and the bounds still cover every action that was not."""

import tracemalloc

import judges
import numpy as np
import pandas as pd
import pytest
from cases import BALLS, NOTIONS
from validity import Live, case_of

import drmg


def wide_case(seed):
    """Three states and 12 × 11 actions, some of them illegal. Only the last few pay well."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(3), (3, 12, 11))
    rewards = rng.choice([0.0, 0.1], (2, 1, 3, 12, 11, 1))
    rewards[0, :, :, -2:] = 1
    rewards[1, :, :, :, -2:] = 1
    case = case_of(transitions, rewards, 2)
    if seed % 2:
        case.legal = [rng.random(mask.shape) < 0.85 for mask in case.legal]
        case.game = drmg.MarkovGame.from_arrays(transitions, rewards, horizon=2, legal=case.legal)
    return case


@pytest.mark.parametrize("objective", ["certificate", "regret"])
@pytest.mark.parametrize("seed", range(16))
def test_live_bounds_hold_with_masks_forced_actions_and_a_log(seed, objective):
    case = wide_case(seed)
    kind = list(BALLS)[seed % 5]
    notion = NOTIONS[seed % 3]
    rng = np.random.default_rng(seed)
    live = Live(case.game)
    settings = {"objective": objective, "stationary": seed % 4 < 2, "fixed_rewards": True}
    learner = drmg.Learner(BALLS[kind](0.05), live, equilibrium=notion, states=3, **settings)
    if seed % 8 > 4:
        learner.add_log(drmg.play(case.game, episodes=3, seed=seed))
    forced = rng.choice([0, 0.5, 1])
    for episode in range(150):
        seen = live.reset([seed, episode])
        learner.start(seen.state, seen.legal)
        while not learner.episode_over:
            action = learner.act()
            if rng.random() < forced:
                action = [own[rng.choice([1, 4])] for own in seen.legal]
            seen = live.step(action)
            learner.observe(seen.rewards, seen.state, legal=seen.legal, action=action)
    certificate = learner.certificate()
    gap, values = judges.gap_and_values(case, learner.policy, kind, 0.05, notion)
    assert gap <= certificate.gap + 1e-9
    assert (values >= certificate.values - 1e-9).all()
    steps = learner.log()
    state, first, second = steps.filter(regex="^(state|action)").to_numpy(int).T
    assert len(steps) == 300
    assert (case.rewards[:, 0, state, first, second, 0] == steps.filter(like="reward").to_numpy().T).all()


@pytest.mark.parametrize("taken", [0, 1, 50])
def test_a_policy_that_plays_an_untried_action_may_gain_by_another(taken):
    learner = drmg.Learner(drmg.TV(0), actions=[range(100)], horizon=1, reward_range=(0, 1), fixed_rewards=True)
    for _ in range(200):
        learner.start("s")
        learner.observe(0, "s", action=[taken])
    # Whatever the policy plays may pay 0, while action 99 pays 1.
    assert learner.certificate().gap >= 1


def test_asking_for_a_certificate_changes_no_play():
    def actions(ask):
        live = Live(wide_case(0).game)
        learner = drmg.Learner(drmg.TV(0.1), live)
        for episode in range(60):
            learner.start(live.reset(episode).state)
            while not learner.episode_over:
                action = learner.act()
                if ask:
                    learner.certificate()
                seen = live.step(action)
                learner.observe(seen.rewards, seen.state)
        return learner.log()

    pd.testing.assert_frame_equal(actions(ask=True), actions(ask=False))


def test_play_opens_every_action_in_time_and_finds_the_best():
    case = wide_case(0)
    run = drmg.learn(Live(case.game), drmg.KL(0.05), episodes=3000, fixed_rewards=True)
    assert drmg.evaluate(case.game, run.policy, drmg.KL(0.05)).gap <= run.certificate.gap < 1


@pytest.mark.parametrize("workers", [None, 2])
def test_a_resumed_run_keeps_its_counts_with_their_actions(workers, tmp_path):
    case = wide_case(1)
    ball = drmg.KL(0.05)
    settings = {"fixed_rewards": True, "workers": workers}  # a count under another action would contradict the fact
    drmg.learn(Live(case.game), ball, episodes=40, checkpoint=tmp_path / "run.drmg", **settings)
    resumed = drmg.learn(Live(case.game), ball, episodes=400, resume=tmp_path / "run.drmg", **settings)
    assert resumed.samples == 800
    assert drmg.evaluate(case.game, resumed.policy, ball).gap <= resumed.certificate.gap


def sparse_log():
    """10,000 lines, 11,000 states and 90 × 90 actions: 89 million rows, if each joint action had one."""
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(10_000), 10)
    log = pd.DataFrame({"episode": episode, "step": step, "state": 11 * episode + step})
    for agent in "ab":
        log[f"action_{agent}"] = rng.integers(90, size=10_000)
        log[f"reward_{agent}"] = rng.random(10_000)
    return log.assign(next_state=log.state + 1, terminated=False)


def offline(log, known):
    run = drmg.learn_offline(log, drmg.TV(0.1), **known)
    assert drmg.certify(log, run.policy, drmg.TV(0.1), **known).gap > 9
    return run.certificate


def as_live_play(log, known):
    learner = drmg.Learner(drmg.TV(0.1), **known)
    for line in log.itertuples():
        if line.step == 0:
            learner.start(line.state)
        learner.observe([line.reward_a, line.reward_b], line.next_state, action=[line.action_a, line.action_b])
    return learner.certificate()


@pytest.mark.parametrize("learn", [offline, as_live_play])
def test_memory_follows_the_logs_length(learn):
    log = sparse_log()
    known = {"horizon": 10, "reward_range": (0, 1), "actions": {"a": range(90), "b": range(90)}}
    learn(log[:50], known)  # compiling would be counted too
    tracemalloc.start()
    try:
        certificate = learn(log, known)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert certificate.gap > 9
    assert peak < 300e6

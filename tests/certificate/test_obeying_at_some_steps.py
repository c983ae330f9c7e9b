"""The certified gap covers an agent that obeys the signal at some steps and not at others."""

import judges
import numpy as np
import pytest
from cases import BALLS, NOTIONS, awkward_game, random_joint
from validity import case_of

import drmg


def test_obeying_and_then_deviating_is_covered_though_always_deviating_gains_nothing():
    # In state 0 the signal lets the agents meet. In state 1 the first is told to pass up 0.3.
    rewards = np.zeros((2, 1, 2, 2, 2, 1))
    rewards[:, 0, 0, :, :, 0] = np.eye(2)
    rewards[0, 0, 1, 1] = 0.3
    case = case_of(np.broadcast_to([0.0, 1.0], (2, 2, 2, 2)), rewards, 2)
    joint = np.zeros((2, 2, 2, 2))
    joint[:, 0] = np.eye(2) / 2
    joint[:, 1, 0, 0] = 1
    obeying, choosing = judges.obeying_and_choosing(case, joint, "tv", 0, "cce")
    assert choosing - obeying == pytest.approx([0.3, 0])
    assert drmg.evaluate(case.game, joint, drmg.TV(0)).gap == 0

    log = drmg.play(case.game, episodes=20_000)
    assert 0.3 <= drmg.certify(log, joint, drmg.TV(0), horizon=2, reward_range=(0, 1)).gap < 0.35


@pytest.mark.parametrize("seed", range(30))
def test_the_gap_of_any_policy_covers_that_agent(seed):
    case = awkward_game([seed, 11], agents=2)
    kind = list(BALLS)[seed % 5]
    notion = NOTIONS[seed % 3]
    case.initial = np.eye(len(case.initial))[0]
    game = case.game.starting_from(0)
    joint = random_joint(case, seed, product=notion == "nash")
    certificate = drmg.certify(
        drmg.play(game, episodes=20_000, seed=seed),
        joint,
        BALLS[kind](0.05),
        horizon=game.horizon,
        reward_range=(case.rewards.min(), case.rewards.max()),
        actions=[dict(enumerate(np.flatnonzero(row).tolist() for row in mask)) for mask in case.legal],
        discount=game.discount,
        equilibrium=notion,
        stationary=game.layout.layers == 1,
        states=len(game.states),
    )
    obeying, choosing = judges.obeying_and_choosing(case, joint, kind, 0.05, notion)
    assert (choosing - obeying <= certificate.gains + 1e-9).all()
    assert (obeying >= certificate.values - 1e-9).all()

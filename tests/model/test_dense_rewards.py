"""Rewards that arrays give to terminal states, and rewards of -inf."""

import numpy as np
import pytest
from cases import awkward_game, one_agent_table, uniform_values

import drmg
from drmg import DrmgError, MarkovGame

MOVES = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0, 1]]])
SETTINGS = {"horizon": 2, "states": ["on", "off"], "terminal": ["off"]}


@pytest.mark.parametrize("shape", [(1, 2, 2), (1, 2, 2, 2), (1, 1, 2, 2, 2)])
def test_a_reward_in_a_terminal_state_is_refused(shape):
    rewards = np.zeros(shape)
    rewards.flat[-1] = -3
    with pytest.raises(DrmgError, match="terminal state 'off' has a reward"):
        MarkovGame.from_arrays(MOVES, rewards, **SETTINGS)


def test_tables_and_count_games_refuse_it_too():
    frame = one_agent_table(("on", 0, "off", 1, 0), ("off", 0, "off", 1, 4))
    with pytest.raises(DrmgError, match="terminal state 'off' has a reward"):
        MarkovGame.from_table(frame, horizon=2, terminal=["off"])
    assert MarkovGame.from_table(frame.assign(reward=[4, 0]), horizon=2, terminal=["off"]).terminal == ("off",)
    with pytest.raises(DrmgError, match="terminal state 'off' has a reward"):
        drmg.CountGame.from_arrays(np.full((2, 3, 2), 0.5), np.ones((2, 3, 2)), agents=2, actions=2, **SETTINGS)


def test_a_reward_for_arriving_is_paid_once():
    game = MarkovGame.from_arrays(MOVES, np.broadcast_to([0.0, 7.0], (1, 1, 2, 2, 2)), **SETTINGS)
    assert drmg.solve(game, drmg.TV(0)).values[0] == pytest.approx(7)


@pytest.mark.parametrize("shared", [False, True])
def test_minus_infinity_is_the_same_as_an_illegal_action(shared):
    for seed in range(30):
        case = awkward_game(seed)
        rewards = case.rewards.copy()
        for agent, mask in enumerate(case.legal):
            for state, action in np.argwhere(~mask):
                np.moveaxis(rewards[:, :, state], 2 + agent, 0)[action, slice(None) if shared else agent] = -np.inf
        game = MarkovGame.from_arrays(case.transitions, rewards, **case.settings | {"legal": None})
        np.testing.assert_allclose(uniform_values(game, drmg.TV(0.2)), uniform_values(case.game, drmg.TV(0.2)))


def test_minus_infinity_may_forbid_an_action_at_one_step():
    game = MarkovGame.from_arrays(np.ones((1, 2, 1)), [[[[1, 5]], [[1, -np.inf]], [[1, 5]]]])
    plan = drmg.solve(game, drmg.KL(0.1))
    assert [plan.policy.act(step, 0) for step in range(3)] == [(1,), (0,), (1,)]
    assert plan.values[0] == pytest.approx(11)


def test_minus_infinity_that_forbids_everything_or_only_a_joint_action_is_refused():
    with pytest.raises(DrmgError, match=r"every action of agent 0 in state 0.* -inf"):
        MarkovGame.from_arrays(np.ones((1, 2, 1)), np.full((1, 1, 2), -np.inf), horizon=1)
    rewards = np.zeros((2, 1, 2, 2))
    rewards[0, 0, 1, 1] = -np.inf
    with pytest.raises(DrmgError, match=r"joint action \(1, 1\) has the entry -inf"):
        MarkovGame.from_arrays(np.ones((1, 2, 2, 1)), rewards, horizon=1)

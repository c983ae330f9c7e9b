"""The Bellman operator, Q-values and dense arrays, as researchers call them."""

import numpy as np
import oracles
import pytest
from cases import BALLS, NOTIONS, awkward_game

import drmg


@pytest.mark.parametrize("seed", range(15))
def test_q_values_are_each_rows_worst_case(seed):
    case = awkward_game(seed)
    kind = list(BALLS)[seed % 5]
    solution = drmg.solve(case.game, BALLS[kind](0.2), NOTIONS[seed % 3])
    step = seed % case.horizon
    found = solution.q_at(step, 0)
    for agent, *joint in np.ndindex(*found.shape):
        if all(mask[0, action] for mask, action in zip(case.legal, joint, strict=True)):
            worth = case.rewards[agent, step, 0, *joint] + case.discount * solution.state_values[step + 1, :, agent]
            expected = oracles.worst_value(kind, case.transitions[step, 0, *joint], worth, 0.2)
            assert found[agent, *joint] == pytest.approx(expected, abs=1e-6)
        else:
            assert np.isnan(found[agent, *joint])


@pytest.mark.parametrize("name", ["random:seed=1,terminal=true", "congestion:agents=3", "random-linear:states=10"])
def test_repeating_the_operator_gives_the_solution(name):
    game = drmg.load_game(name)
    ball = drmg.TV(0.1)
    operator = drmg.bellman_operator(game, ball)
    expected = drmg.solve(game, ball).state_values
    values = np.zeros(expected.shape[1:])
    for step in reversed(range(game.horizon)):
        values = operator(step, values)
        assert values == pytest.approx(expected[step])
    with pytest.raises(drmg.DrmgError, match="shape"):
        operator(0, values[1:])


@pytest.mark.parametrize("seed", range(15))
def test_a_game_rebuilt_from_its_arrays_has_the_same_values(seed):
    case = awkward_game(seed)
    ball = drmg.TV(0.2)
    settings = {name: value for name, value in case.settings.items() if name != "legal"}
    rebuilt = drmg.MarkovGame.from_arrays(*case.game.to_arrays(), **settings)
    assert drmg.solve(rebuilt, ball).state_values == pytest.approx(drmg.solve(case.game, ball).state_values)


def test_a_policy_needs_only_its_play():
    class Alternating(drmg.Policy):
        agents = ("agent_0", "agent_1")
        horizon = 3

        def play_at(self, step, state):
            return {(step % 2, 0): 0.25, (1, 1): 0.75}

    game = drmg.load_game("random", states=3, actions=2, horizon=3)
    joint = np.zeros((3, 3, 2, 2))
    Alternating.agents = game.agents
    joint[:, :, 1, 1] = 0.75
    joint[::2, :, 0, 0] = 0.25
    joint[1, :, 1, 0] = 0.25
    own, dense = (drmg.evaluate(game, policy, drmg.KL(0.1)) for policy in (Alternating(), joint))
    assert (own.gap, *own.values) == pytest.approx((dense.gap, *dense.values))
    assert Alternating().act(1, 0) in {(1, 0), (1, 1)}


def test_stress_takes_a_ball_that_gives_only_values():
    class Mean(drmg.Ball):
        def worst_values(self, rows, radii):
            return (rows.probabilities * rows.values).sum(axis=1) - radii

    game = drmg.load_game("random", horizon=2)
    tested = drmg.stress(game, drmg.Policy.uniform(game.layout), Mean(0.1), radii=[0, 0.1])
    given = tested.table[tested.table.policy == "given"].filter(like="value").to_numpy()
    assert given[0] - given[1] == pytest.approx(0.2)
    assert tested.transitions is None

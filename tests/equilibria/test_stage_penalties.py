"""Stage games in which a huge penalty stands for "never do this"."""

import numpy as np
import oracles
import pytest
from cases import NOTIONS

import drmg

PENALTIES = [1e6, 1e9, 1e12, 1e15, 1e30]
SHAPES = [(2, 2), (3, 3), (2, 4), (6, 6), (2, 2, 2), (3, 2, 3)]


def assert_equilibrium(payoffs, joint, notion):
    """Gains are in the units of the ordinary payoffs, which are about 1."""
    assert oracles.stage_violation(payoffs, joint, notion, scale=lambda own: 1.0) < 1e-7


def forbidding(rng, shape, penalty, style):
    """A game in which each agent's last action is forbidden."""
    payoffs = rng.random((len(shape), *np.add(shape, 1))) - rng.choice([0, 0.5, 1])
    if rng.random() < 0.5:
        payoffs[1] = 0.3 * payoffs[1] - payoffs[0]
    for agent in range(len(shape)):
        taken = np.indices(payoffs.shape[1:])[agent] == shape[agent]
        if style == "own":
            payoffs[agent, taken] = -penalty
        elif style == "graded":
            payoffs[agent, taken] -= penalty * 1e4**agent * rng.uniform(1, 5, taken.sum())
        elif style == "team":
            payoffs[:, taken] = -penalty
        else:
            payoffs[agent, taken] -= penalty
            payoffs[agent - 1, taken] += penalty / 2
    return payoffs


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("style", ["own", "graded", "team", "paid to another"])
def test_a_forbidden_action_is_as_good_as_removed(style, notion):
    rng = np.random.default_rng(0)
    for shape in SHAPES * 3:
        for penalty in PENALTIES:
            payoffs = forbidding(rng, shape, penalty, style)
            allowed = tuple(map(slice, shape))
            smaller = payoffs[:, *allowed]
            joint = drmg.solve_stage(payoffs, notion)
            assert joint[allowed].sum() == pytest.approx(1, abs=1e-12)
            assert_equilibrium(smaller, joint[allowed], notion)
            welfare = (payoffs * joint).sum()
            stable = np.all([own == own.max(agent, keepdims=True) for agent, own in enumerate(smaller)], axis=0)
            if notion != "nash":
                assert welfare == pytest.approx(oracles.best_welfare(smaller, notion), abs=1e-6)
            elif stable.any():
                assert welfare == pytest.approx(smaller.sum(axis=0)[stable].max())


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("victims", ["all", "one"])
def test_collisions(victims, notion):
    rng = np.random.default_rng(1)
    for shape in [*SHAPES * 3, (9, 9)]:
        for penalty in PENALTIES:
            payoffs = rng.random((len(shape), *shape))
            payoffs[1] -= rng.integers(2) * payoffs[0]
            mild = payoffs.copy()
            for cell in rng.choice(np.prod(shape), shape[0] - 1, replace=False):
                place = (slice(None) if victims == "all" else rng.integers(len(shape)), *np.unravel_index(cell, shape))
                payoffs[place] = -penalty
                mild[place] = -1e3
            joint = drmg.solve_stage(payoffs, notion)
            assert_equilibrium(payoffs, joint, notion)
            if notion != "nash" and victims == "all":
                # A harsher collision deters more, and the best play avoids it.
                assert (payoffs * joint).sum() >= oracles.best_welfare(mild, notion) - 1e-6


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_only_equilibrium_risks_a_penalty_with_a_tiny_chance(penalty):
    """The inspector checks just often enough to make cheating not pay."""
    payoffs = np.array([[[1, -penalty], [0, 0]], [[0, 1], [1, 0]]])
    checks = 1 / (1 + penalty)
    for notion in NOTIONS:
        joint = drmg.solve_stage(payoffs, notion)
        assert joint == pytest.approx(np.outer([0.5, 0.5], [1 - checks, checks]), rel=1e-6, abs=0)


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("style", ["own", "team"])
def test_solve_matches_the_game_without_the_forbidden_actions(style, notion):
    rng = np.random.default_rng(2)
    moves = rng.dirichlet(np.ones(6), (6, 4, 4))
    rewards = np.stack([forbidding(rng, (3, 3), 1e12, style) for _ in range(6)], axis=1)
    plan = drmg.solve(drmg.MarkovGame.from_arrays(moves, rewards, horizon=3), drmg.TV(0.1), notion)
    ahead = plan.state_values
    for step, state in np.ndindex(3, 6):
        payoffs = rewards[:, state, :3, :3].copy()
        for agent, *actions in np.ndindex(2, 3, 3):
            payoffs[agent, *actions] += oracles.tv_by_dual(moves[state, *actions], ahead[step + 1, :, agent], 0.1)
        assert_equilibrium(payoffs, plan.policy.joint[step, state, :3, :3], notion)
        if notion != "nash":
            assert ahead[step, state].sum() == pytest.approx(oracles.best_welfare(payoffs, notion), abs=1e-6)


@pytest.mark.parametrize("notion", ["cce", "ce"])
@pytest.mark.parametrize("team", [False, True])
@pytest.mark.parametrize("penalty", [1e6, 1e15])
def test_a_count_game_with_a_forbidden_action(penalty, team, notion):
    rng = np.random.default_rng(3)
    for _ in range(10):
        pay = rng.random((4, 4, 3))

        def rewards(state, counts, pay=pay):
            earned = pay[counts[:, 0].astype(int), counts[:, 1].astype(int)]
            earned[:, 2] = -penalty
            return np.where(team & (counts[:, [2]] > 0), -penalty, earned)

        game = drmg.CountGame.from_functions(
            lambda state, counts: np.ones((len(counts), 1)),
            rewards,
            agents={"t": 3},
            actions={"t": 3},
            states=1,
            horizon=1,
        )
        smaller = np.zeros((3, 2, 2, 2))
        for agent, *actions in np.ndindex(smaller.shape):
            smaller[agent, *actions] = pay[actions.count(0), actions.count(1), actions[agent]]
        welfare = 3 * drmg.solve(game, drmg.TV(0), notion).values[0]
        assert welfare == pytest.approx(oracles.best_welfare(smaller, notion), abs=1e-6)

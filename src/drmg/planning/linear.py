"""Exact values in a linear game whose states are listed: Qᵢ(s, a) = rᵢ + γ Σⱼ φⱼ(s, a) σᵢⱼ(μⱼ, Vᵢ).

A step takes d worst cases an agent, and never forms a row's distribution over the states.
"""

import numpy as np

from drmg.kernels.arrays import Floats, indices, starts_of
from drmg.model.linear_game import LinearGame
from drmg.model.policy import Policy
from drmg.model.rows import Rows
from drmg.planning.backward import DEVIATE, FOLLOW
from drmg.planning.linear_policy import StageGames, payoffs_of, policy_from_steps
from drmg.planning.passes import new_valuation, row_payoffs
from drmg.planning.valuation import NextValues
from drmg.uncertainty.ball import Ball, checked_ball


class _Backup:
    def __init__(self, game: LinearGame, ball: Ball) -> None:
        self._features, self._rewards, factors = game.tables()
        factor, state = np.nonzero(factors)
        starts, agents = starts_of(np.bincount(factor)), len(game.agents)
        unpaid = np.zeros((len(state), agents))
        rows = Rows(starts[:-1], starts[1:], indices(state), factors[factor, state], unpaid, True)
        self._valuation = new_valuation(game.layout, rows, ball, game.discount, own_rows=False)
        radii = game.rules.factor_radii(checked_ball(ball).radii(game.agents), len(factors))
        self._radii, self._group = np.unique(radii, axis=0, return_inverse=True)

    def payoffs(self, values: Floats) -> Floats:
        """(rows, agents), from the values (states, agents) one step ahead."""
        next_values = NextValues(0, values, np.array([values.min(axis=0), values.max(axis=0)]))
        weights = np.empty((len(self._group), values.shape[1]))
        for group, radii in enumerate(self._radii):
            factors = np.flatnonzero(self._group == group)
            valuation = self._valuation._replace(ball=self._valuation.ball._replace(radii=radii.copy()))
            weights[factors] = row_payoffs(valuation, next_values, factors)[0, :, : len(factors)].T
        return payoffs_of(self._features, self._rewards, weights)


def solve_linear(game: LinearGame, ball: Ball, equilibrium: str) -> tuple[Policy, Floats]:
    """An equilibrium, and its values (horizon + 1, states, agents)."""
    backup, games = _Backup(game, ball), StageGames(game.rules, game.layout.terminal, equilibrium)
    values, steps = np.zeros((game.horizon + 1, len(game.states), len(game.agents))), []
    for step in reversed(range(game.horizon)):
        values[step], played = games.solve(backup.payoffs(values[step + 1]))
        steps.append(played)
    return policy_from_steps(game.layout, steps[::-1]), values


def linear_values(game: LinearGame, policy: Policy, ball: Ball, equilibrium: str) -> Floats:
    """(horizon + 1, states, 2 × agents): the values of following the policy, then of the best deviations."""
    backup, games = _Backup(game, ball), StageGames(game.rules, game.layout.terminal, equilibrium)
    values = np.zeros((2, game.horizon + 1, len(game.states), len(game.agents)))
    for track, rule in zip(values, (FOLLOW, DEVIATE), strict=True):
        for step in reversed(range(game.horizon)):
            track[step] = games.judge(backup.payoffs(track[step + 1]), rule, policy, step)
    return np.concatenate(values, axis=2)

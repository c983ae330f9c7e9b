"""Solving a known game."""

from dataclasses import dataclass

import numpy as np

from drmg.kernels.arrays import Floats
from drmg.model.errors import DrmgError, UnknownStateError, whole_number
from drmg.model.game import MarkovGame
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.linear_game import LinearGame
from drmg.model.policy import Policy
from drmg.planning.backward import FOLLOW
from drmg.planning.linear import solve_linear
from drmg.planning.passes import full_pass, game_valuation, new_decision, notion_of
from drmg.uncertainty.ball import Ball


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A robust equilibrium, and what it is worth to each agent in that agent's worst case."""

    policy: Policy
    values: Floats  # (agents,), from the start
    state_values: Floats  # (horizon + 1, states, agents)
    ball: Ball
    equilibrium: str

    def values_at(self, step: int, state: Label) -> Floats:
        return values_at(self.policy.layout, self.state_values, step, state)

    def __repr__(self) -> str:
        return f"<Solution: {self.equilibrium.upper()} under {self.ball!r}, values {np.round(self.values, 6).tolist()}>"


def solve(game: MarkovGame | LinearGame, ball: Ball, equilibrium: str = "cce") -> Solution:
    """Find a robust equilibrium by backward induction.

    At each step and state it plays the "cce" or "ce" of highest total payoff, or a "nash" equilibrium (the best
    pure one if there is one), of the payoffs Qᵢ(s, a) = σᵢ(P(s, a), rᵢ + γ Vᵢ).
    """
    if isinstance(game, LinearGame):
        policy, values = solve_linear(game, ball, equilibrium)
        return Solution(policy, game.initial @ values[0], values, ball, equilibrium.lower())
    layout = known_game(game).layout
    decision = new_decision(notion_of(equilibrium, layout), [FOLLOW], solved_track=0)
    plan = full_pass(layout, game_valuation(game, ball), decision)
    return Solution(Policy(layout, plan.support), game.initial @ plan.values[0], plan.values, ball, equilibrium.lower())


def known_game(game: object) -> MarkovGame:
    if isinstance(game, LinearGame):
        raise DrmgError("this needs a ball around each row, and a linear game's surround its factors; see tabular()")
    if not isinstance(game, MarkovGame):
        hint = "load it with drmg.load_game" if isinstance(game, str) else "use drmg.learn on a live environment"
        raise DrmgError(f"this needs a MarkovGame, whose dynamics are known, not a {type(game).__name__}; {hint}")
    return game


def values_at(layout: Layout, table: Floats, step: int, state: Label) -> Floats:
    if whole_number("step", step) > layout.horizon:
        raise DrmgError(f"step {step} is past the horizon, {layout.horizon}")
    position = layout.state_position(state)
    if step < layout.horizon and not layout.present[layout.nodes(int(step), position)]:
        raise UnknownStateError(f"state {state!r} does not occur at step {step}")
    return np.array(table[int(step), position])

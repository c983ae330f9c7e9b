"""Solving a known game."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from drmg.equilibria.stage import MAXIMIN
from drmg.kernels.arrays import Floats, floats
from drmg.model.advice import what_takes
from drmg.model.errors import DrmgError, UnknownStateError, flag, tell_user, whole_number
from drmg.model.game import MarkovGame
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.linear_game import LinearGame
from drmg.model.policy import TabularPolicy
from drmg.planning.backward import FOLLOW, Decision
from drmg.planning.bellman import TOLERANCE, BellmanOperator, backward_induction, new_decision, notion_of
from drmg.planning.linear import LinearOperator
from drmg.planning.occupancy import tell_of_unknown_rows
from drmg.planning.selecting import Select, selecting
from drmg.planning.tabular import TabularOperator, game_valuation
from drmg.planning.valuation import MIDDLE
from drmg.uncertainty.ball import Ball, checked_ball
from drmg.uncertainty.scenarios import SWITCHING, Scenarios

_ROUGHLY = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A robust equilibrium, and what it is worth to each agent in that agent's worst case."""

    policy: TabularPolicy
    values: Floats  # (agents,), from the start
    state_values: Floats  # (steps + 1, states, agents)
    ball: Ball
    equilibrium: str
    game: MarkovGame | LinearGame
    gap: float = 0.0  # with no horizon it is measured, and otherwise each stage's check holds it to rounding
    optimistic: bool = False  # the values are each agent's best case, and not its worst

    @cached_property
    def scenario_values(self) -> Floats | None:
        """(scenarios, agents): under `Scenarios`, what the policy is worth in each whole game."""
        return values_by_scenario(self.game, self.policy, self.ball, self.equilibrium)

    def q_at(self, step: int, state: Label) -> Floats:
        """(agents, A1..Am): each agent's robust Q-value for each joint action, with NaN where one is not legal."""
        following = self.state_values[self.policy.layout.held_step(step) + 1]
        return self._operator.q_at(step, state, following)

    @cached_property
    def _operator(self) -> BellmanOperator:
        return bellman_operator(self.game, self.ball, self.equilibrium, optimistic=self.optimistic)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_operator"}

    def values_at(self, step: int, state: Label) -> Floats:
        return values_at(self.policy.layout, self.state_values, step, state)

    def __repr__(self) -> str:
        values = np.round(self.values, 6).tolist()
        about = about_game(self.game.caveat) + about_ball(self.ball)
        if self.policy.layout.endless:
            about = f", gap {self.gap:.2g}, {'not ' * (not self.policy.stationary)}stationary{about}"
        case = "best-case " * self.optimistic
        return f"<Solution: {self.equilibrium.upper()} under {self.ball!r}, {case}values {values}{about}>"


def solve(
    game: MarkovGame | LinearGame,
    ball: Ball,
    equilibrium: str = "cce",
    *,
    select: Select = "welfare",
    optimistic: bool = False,
) -> Solution:
    """Find a robust equilibrium by backward induction or, with no horizon, a stationary one if it can.

    At each step and state it plays the "cce" or "ce" of highest total payoff, or a "nash" equilibrium (the best
    pure one if there is one), of the payoffs Qᵢ(s, a) = σᵢ(P(s, a), rᵢ + γ Vᵢ). Under "maximin", each agent
    plays what secures it the most against all the others.

    select: "fair" or one weight an agent picks another equilibrium, stage by stage.
    optimistic: plan for each agent's best case within the ball.

    >>> import drmg
    >>> plan = drmg.solve(drmg.load_game("intersection"), drmg.TV(0.1))
    >>> plan.policy.act(0, "far/far")
    ('brake', 'brake')
    """
    solution = solution_of(game, ball, equilibrium, select, flag("optimistic", optimistic))
    tell_of_unknown_rows(game, solution.policy)
    if solution.policy.layout.lead:
        tell_user(
            "No stationary equilibrium was found, so this policy changes with the step, until step "
            f"{solution.policy.layout.lead:,}. Its gap from step 0 is {solution.gap:.2g}."
        )
    return solution


def solution_of(
    game: MarkovGame | LinearGame, ball: Ball, equilibrium: str, select: Select = "welfare", optimistic: bool = False
) -> Solution:
    """`solve`, with no warnings."""
    operator = bellman_operator(game, ball, equilibrium, select=select, optimistic=optimistic)
    gap = 0.0
    if operator.layout.endless:
        from drmg.planning.endless.solving import endless_equilibrium  # SciPy is slow to import

        policy, judged = endless_equilibrium(operator, partial(operator_for, game, ball, optimistic=optimistic))
        values, deviations = map(floats, np.split(judged, 2, axis=2))
        gap = max(0.0, float(at_start(game.initial, deviations - values).max()))
    else:
        plan = backward_induction(operator)
        policy = TabularPolicy(operator.layout, plan.support)
        values = plan.values
    return Solution(policy, at_start(game.initial, values), values, ball, equilibrium.lower(), game, gap, optimistic)


def rough_solution(game: MarkovGame, ball: Ball, equilibrium: str) -> Solution:
    """For a game that is itself a guess. With no horizon the play is stationary, and its gap is not measured."""
    if not game.layout.endless or len(game.agents) == 1 or game.discount == 1:
        return solution_of(game, ball, equilibrium)
    from drmg.planning.endless.solving import rough_equilibrium  # SciPy is slow to import

    operator = bellman_operator(game, ball, equilibrium)
    policy = rough_equilibrium(operator, game_valuation(game, ball), _ROUGHLY)
    values = followed(game, policy, ball, operator.decision.notion)
    return Solution(policy, at_start(game.initial, values), values, ball, equilibrium.lower(), game, math.nan)


def followed(
    game: MarkovGame | LinearGame, policy: TabularPolicy, ball: Ball, notion: int, *, optimistic: bool = False
) -> Floats:
    """(steps + 1, states, agents): a policy's values, with no thought of deviating."""
    operator = operator_for(game, ball, new_decision(notion, [FOLLOW]), policy, optimistic=optimistic)
    operator.tolerance = TOLERANCE
    return backward_induction(operator).values


def values_by_scenario(
    game: MarkovGame | LinearGame, policy: TabularPolicy, ball: Ball, equilibrium: str
) -> Floats | None:
    if not isinstance(ball, Scenarios):
        return None
    notion = notion_of(equilibrium, game.layout)
    return floats([at_start(game.initial, followed(game, policy, Scenarios([each]), notion)) for each in ball.games])


def bellman_operator(
    game: MarkovGame | LinearGame,
    ball: Ball,
    equilibrium: str = "cce",
    *,
    select: Select = "welfare",
    optimistic: bool = False,
) -> BellmanOperator:
    """The operator that `solve` repeats. Call it with a step and the next values (states, agents) for that step's.

    >>> import drmg
    >>> game = drmg.load_game("fishery")
    >>> operator = drmg.bellman_operator(game, drmg.KL(0.1))
    >>> values = np.zeros((len(game.states), len(game.agents)))
    >>> for step in reversed(range(game.horizon)):
    ...     values = operator(step, values)
    >>> np.allclose(game.initial @ values, drmg.solve(game, drmg.KL(0.1)).values)
    True
    """
    layout = layout_of_known(game)
    decision = new_decision(notion_of(equilibrium, layout), [FOLLOW], solved_track=0)
    return operator_for(game, ball, selecting(decision, select, layout.agents), optimistic=optimistic)


def operator_for(
    game: MarkovGame | LinearGame,
    ball: Ball,
    decision: Decision,
    policy: TabularPolicy | None = None,
    layout: Layout | None = None,
    *,
    optimistic: bool = False,
) -> BellmanOperator:
    """The kind of operator that goes with a kind of game. `layout` gives a game with no horizon one, or a lead."""
    layout = layout or (policy.layout if policy and policy.layout.lead else game.layout)
    if isinstance(game, LinearGame):
        return LinearOperator(game, checked_ball(ball), decision, policy, layout, optimistic=optimistic)
    game = game if layout is game.layout else replace(game, layout=layout)
    valuation = game_valuation(game, ball, optimistic=optimistic, sides=[MIDDLE] * len(decision.rules))
    if layout.endless and layout.headcount.max() == 1 and ball.gives_distributions:
        from drmg.planning.endless.iterating import EndlessOperator  # SciPy is slow to import
        from drmg.planning.endless.securing import SecuringOperator

        kind = SecuringOperator if decision.notion == MAXIMIN else EndlessOperator
        return kind(layout, valuation, decision, policy)
    return TabularOperator(layout, valuation, decision, policy)


def about_game(caveat: str) -> str:
    """How a result's description ends."""
    return f", in a game that is {caveat}" if caveat else ""


def about_ball(ball: Ball) -> str:
    return f"; {SWITCHING}" if isinstance(ball, Scenarios) else ""


def at_start(initial: Floats, values: Floats) -> Floats:
    # A matrix product would wake the threads of BLAS, which then spin.
    return floats(np.einsum("s,si->i", initial, values[0]))


def layout_of_known(game: object) -> Layout:
    return game.layout if isinstance(game, LinearGame) else known_game(game).layout


def known_game(game: object) -> MarkovGame:
    if isinstance(game, LinearGame):
        raise DrmgError("this needs a ball around each row, and a linear game's surround its factors; see tabular()")
    if not isinstance(game, MarkovGame):
        raise DrmgError(
            f"this needs a MarkovGame, whose dynamics are known, not a {type(game).__name__}; ", what_takes(game)
        )
    return game


def values_at(layout: Layout, table: Floats, step: int, state: Label) -> Floats:
    if whole_number("step", step) > layout.horizon:
        raise DrmgError(f"step {step} is past the horizon, {layout.horizon}")
    position = layout.state_position(state)
    if step < layout.horizon and not layout.present[layout.nodes(int(step), position)]:
        raise UnknownStateError(f"state {state!r} does not occur at step {step}")
    return np.array(table[min(int(step), layout.steps), position])

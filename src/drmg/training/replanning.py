"""Play that follows a plan, and revises it between episodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drmg.certificate.counts import LONGEST, Counts, Tally
from drmg.kernels.arrays import Floats, Ints, floats
from drmg.kernels.compiling import direct, inline, kernel, small
from drmg.model.layout import Layout, StateActionSpace
from drmg.model.rows import pick
from drmg.model.stages import Stages
from drmg.model.support import Support
from drmg.planning.backward import Decision, Plan, Scratch, backward_pass, find_extremes
from drmg.planning.bellman import new_plan
from drmg.planning.tabular import longest_row, new_scratch
from drmg.planning.valuation import Valuation


class Planner(NamedTuple):
    """Everything that one backward pass takes, kept from episode to episode."""

    stages: Stages
    valuation: Valuation
    decision: Decision
    plan: Plan
    scratch: Scratch
    states: Ints  # all of them


class Schedule(NamedTuple):
    """When the plan is revised, and the best plan so far."""

    every_episode: bool  # all of it; otherwise only an episode's own states, when it brought news
    path: Ints  # (horizon,): the states of the latest episode
    start: Floats  # (states,): the start distribution
    narrowest: Support  # with `every_episode`, the plan whose first two tracks were closest at the start
    width: Floats  # (1,): how close


def new_planner(layout: Layout, valuation: Valuation, decision: Decision, plan: Plan | None = None) -> Planner:
    scratch = new_scratch(layout, valuation, decision, 2 * longest_row(valuation.rows) + layout.horizon)
    return Planner(
        layout.stages, valuation, decision, plan or new_plan(layout, decision), scratch, np.arange(len(layout.states))
    )


@inline
def fits(planner: Planner, tally: Tally) -> bool:
    """Whether the scratch memory will hold the longest row after one more episode."""
    return bool(tally.totals[LONGEST] + len(planner.plan.support.size) + 2 <= len(planner.scratch.rows.counts))


@inline
def replan(planner: Planner, first_step: int, stop_step: int, states: Ints) -> None:
    backward_pass(
        planner.stages,
        planner.valuation,
        planner.decision,
        planner.plan,
        planner.scratch,
        first_step,
        stop_step,
        states,
    )


@small
def planned_choice(support: Support, step: int, state: int, uniform: float) -> int:
    first = support.first[step, state]
    return int(support.choice[pick(support.probability, first, first + support.size[step, state], uniform)])


@small
def is_news(visits: float) -> bool:
    """True about ten times for each doubling of a row's visits."""
    count = np.int64(visits)
    return bool((count & -count) * 16 > count)


@inline
def at_start(values: Floats, start: Floats, column: int) -> float:
    total = 0.0
    for state in range(len(start)):
        total += start[state] * values[0, state, column]
    return total


@inline
def revise_plan(planner: Planner, schedule: Schedule, newsworthy: int) -> bool:
    """After an episode whose first `newsworthy` steps lead to news. Returns whether the plan may have changed."""
    if not schedule.every_episode:
        for step in range(newsworthy - 1, -1, -1):
            replan(planner, step, step + 1, schedule.path[step : step + 1])
        return newsworthy > 0
    # The last step looks no further, so there only the states just visited can change.
    last = len(schedule.path) - 1
    replan(planner, last, last + 1, schedule.path[last if planner.stages.layers > 1 else 0 :])
    find_extremes(planner.stages.layers, planner.stages.present, planner.plan.values, planner.plan.extremes, last)
    replan(planner, 0, last, planner.states)
    values = planner.plan.values
    players = len(planner.stages.headcount)
    width = 0.0
    for player in range(players):
        width = max(
            width, at_start(values, schedule.start, player) - at_start(values, schedule.start, players + player)
        )
    if width <= schedule.width[0]:
        schedule.width[0] = width
        current = planner.plan.support
        for entry in range(len(current.choice)):
            schedule.narrowest.choice[entry] = current.choice[entry]
            schedule.narrowest.probability[entry] = current.probability[entry]
        for step in range(len(schedule.path)):
            for state in planner.states:
                schedule.narrowest.size[step, state] = current.size[step, state]
    return True


@kernel
def _revise_plan(planner: Planner, schedule: Schedule, newsworthy: int) -> None:
    revise_plan(planner, schedule, newsworthy)


class Replanner:
    """Plays the equilibria of a recipe for the backward pass."""

    def __init__(
        self, recipe: Callable[[], tuple[Layout, Valuation, Decision, Floats]], *, every_episode: bool
    ) -> None:
        """`recipe` also gives the layout and the start distribution, as they stand when it is called."""
        self._recipe = recipe
        self.every_episode = every_episode
        self._additions = -1
        self.layout: Layout
        self.planner: Planner
        self.schedule: Schedule

    @property
    def has_plan(self) -> bool:
        return self._additions >= 0

    def plan_afresh(self, space: StateActionSpace) -> None:
        self.layout, valuation, decision, start = self._recipe()
        self.planner = new_planner(self.layout, valuation, decision)
        self._additions = space.additions
        horizon = space.horizon
        support = self.planner.plan.support
        backward_pass(*self.planner[:-1], 0, horizon, self.planner.states)
        narrowest = Support._make(part.copy() for part in support)
        self.schedule = Schedule(
            self.every_episode, np.zeros(horizon, np.int64), floats(start), narrowest, np.full(1, np.inf)
        )

    def catch_up(self, space: StateActionSpace, counts: Counts) -> None:
        """Follow the state-action space and the counts where they have grown."""
        if space.additions != self._additions:
            self.plan_afresh(space)
        planner = self.planner
        tally = counts.tally
        cramped = tally.totals[LONGEST] + space.horizon + 2 > len(planner.scratch.rows.counts)
        if cramped or planner.valuation.rows.weight is not tally.rows.weight:
            rows = counts.rows(self.layout.row_count)._replace(one_reward=planner.valuation.rows.one_reward)
            valuation = planner.valuation._replace(rows=rows)
            self.planner = new_planner(self.layout, valuation, planner.decision, planner.plan)

    def choose(self, space: StateActionSpace, counts: Counts, step: int, state: int, rng: np.random.Generator) -> int:
        self.catch_up(space, counts)
        return _planned_choice(self.planner.plan.support, step, state, rng.random())

    def finish(self, space: StateActionSpace, counts: Counts, path: list[int], choices: list[int]) -> None:
        self.catch_up(space, counts)
        self.schedule.path[: len(path)] = path
        rows = [space.row_start[space.nodes(step, state)] + choices[step] for step, state in enumerate(path)]
        news = [step + 1 for step, row in enumerate(rows) if _is_news(counts.tally.visits[row])]
        _revise_directly(self.planner, self.schedule, max(news, default=0))

    def memory(self) -> dict[str, NDArray[Any]]:
        """The arrays that, beside the counts, decide how play goes on."""
        plan = self.planner.plan
        schedule = self.schedule
        kept = {"values": plan.values, "extremes": plan.extremes, "width": schedule.width}
        for name, support in (("played", plan.support), ("narrowest", schedule.narrowest)):
            kept |= {f"{name}_{part}": array for part, array in support._asdict().items()}
        return kept


_planned_choice = direct(planned_choice)
_is_news = direct(is_news)
_revise_directly = direct(_revise_plan)

"""The robust Bellman operator, and the one loop that repeats it.

One application has two halves. The first turns next values V into Q-values, Qᵢ(s, a) = σᵢ(P(s, a), rᵢ + γ Vᵢ), where σᵢ
is the lowest mean over agent i's uncertainty set. The second turns each state's Q-values into play and new values.
A kind of game overrides the first half, and a rule for choosing play overrides the second.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria.stage import MAXIMIN, NOTIONS, StageScratch, largest_support, new_stage_scratch
from drmg.kernels.arrays import WIDTH, Floats, Ints, floats, ints, starts_of
from drmg.model import limits
from drmg.model.errors import Argument, DrmgError, one_of
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.policy import TabularPolicy
from drmg.model.support import Support
from drmg.planning.backward import GIVEN, Decision, Plan, decide_states, find_extremes, pack_support
from drmg.planning.securing import Duels
from drmg.planning.selecting import select_again, selects_afterwards
from drmg.planning.valuation import NextValues

# Told the plan so far and the earliest step that it holds.
StoppingRule = Callable[[Plan, int], bool]

# Known games with no horizon are solved to this share of their values' range.
TOLERANCE = 1e-8
# About how many joint actions an equilibrium of several agents plays.
_USUAL_SUPPORT = 3
# States are decided in calls of about this many rows, so that Ctrl-C is heard between them.
_ROWS_IN_A_CALL = 200_000


class BellmanOperator:
    """One step of robust dynamic programming. `drmg.bellman_operator` makes a game's own.

    Values come in *tracks*, such as an upper and a lower bound, with one column for each track and player. The
    `decision` says how each track is valued given the play, and whether that play is an equilibrium of one track or
    the given `policy`.
    """

    # How many steps one call of `apply` should cover.
    steps_in_a_call = 1
    # The rest is for a layout with no horizon.
    discount = 1.0
    # How near to the fixed point `settle` comes, as a share of the values' range, and a bound on how near it came.
    tolerance = 1e-4
    error = 0.0
    # (columns,): bounds to start from. Every sweep then gives bounds too, so none is extrapolated.
    first_bounds: Floats | None = None

    def __init__(self, layout: Layout, decision: Decision, policy: TabularPolicy | None = None) -> None:
        self.layout = layout
        self.decision = decision
        self.policy = policy
        self.duels = Duels(layout)
        # Stage solvers add up the agents' payoffs by their headcounts, which therefore carry the weights.
        self._stages = layout.stages._replace(headcount=layout.stages.headcount * decision.weights)

    def q_values(self, next_values: NextValues, states: Ints) -> Floats:
        """(tracks, seats, rows): the Q-values of some states' rows, state by state."""
        raise NotImplementedError

    def decide(self, step: int, q_values: Floats, plan: Plan) -> None:
        """Write one step's play and values to the plan, from the Q-values of all its rows."""
        self.decide_at(step, self._states, q_values, plan)

    def decide_at(self, step: int, states: Ints, q_values: Floats, plan: Plan) -> None:
        """The same for some states, from their rows in turn."""
        if self.decision.notion == MAXIMIN:
            self.duels.decide(self.decision, plan, q_values, step, states)
            return
        self._decide_compiled(self.decision, step, states, q_values, plan)
        if selects_afterwards(self.decision):
            select_again(self.layout, self.decision, plan, q_values[self.decision.solved_track], step, states)
            self._decide_compiled(self.decision._replace(solved_track=GIVEN), step, states, q_values, plan)

    def _decide_compiled(self, decision: Decision, step: int, states: Ints, q_values: Floats, plan: Plan) -> None:
        starts = starts_of(self.layout.choices[step, states])
        for part in np.array_split(np.arange(len(states)), min(1 + starts[-1] // _ROWS_IN_A_CALL, len(states))):
            first = starts[part[0]]
            stop = starts[part[-1] + 1]
            padded = np.zeros((*q_values.shape[:2], stop - first + WIDTH))  # kernels read whole vectors
            padded[..., : stop - first] = q_values[..., first:stop]
            decide_states(self._stages, decision, plan, padded, self._stage_scratch, step, states[part])

    def apply(self, plan: Plan, first: int, stop: int) -> None:
        """Update the plan at the steps `first : stop`, last step first."""
        for step in reversed(range(first, stop)):
            self.decide(step, self.q_values(next_values_of(plan, step), self._states), plan)
            find_extremes(self.layout.layers, self._stages.present, plan.values, plan.extremes, step)

    def settle(self, plan: Plan) -> None:
        """Repeat the plan's last step until its values stand still, or for as long as a contraction could take."""
        if self.discount == 1:
            raise DrmgError("with no horizon, this needs a ", Argument.bare("discount"), " below 1")
        step = self.layout.lead
        playing = self.layout.choices[step] > 0
        following = plan.values[step + 1]
        if self.first_bounds is not None:
            following[playing] = self.first_bounds
        ahead = self.discount / (1 - self.discount)
        sweeps = math.ceil(math.log(self.tolerance * (1 - self.discount)) / math.log(max(self.discount, 1e-9)))
        plan.extremes[step + 1] = extremes_of(following[self.layout.present])
        for sweep in range(sweeps + 1):
            self.apply(plan, step, step + 1)
            values = plan.values[step]
            plan.extremes[step + 1] = plan.extremes[step]
            if sweep % (1 + sweep // 8) and sweep < sweeps:  # in a small game, a check costs more than a sweep
                following[:] = values
                continue
            # The fixed point lies between the values plus these, since a terminal state's change of 0 is among them.
            low, high = ahead * extremes_of((values - following)[self.layout.present])
            middle = (low + high) / 2 * (self.first_bounds is None)
            self.error = float(np.maximum(high - middle, middle - low).max())
            following[:] = values
            if self.error <= self.tolerance * range_of(values + middle, self.discount):
                break
        following[playing] += middle
        hold(plan, following, self.layout)

    def new_plan(self) -> Plan:
        """Values of 0 everywhere, with the given policy or else no play yet."""
        refuse_plan_past_memory(self.layout, self.decision)
        return new_plan(self.layout, self.decision, self.policy.support if self.policy else _unwritten(self.layout))

    def __call__(self, step: int, next_values: ArrayLike) -> Floats:
        """The values (states, agents) at `step`, from those one step later."""
        step = self.layout.held_step(step)
        plan = self._plan_before(step, next_values)
        if self.decision.solved_track != GIVEN:
            plan = plan._replace(support=_with_slots(plan.support, self.layout, plan.room, step, step + 1))
        self.apply(plan, step, step + 1)
        return floats(plan.values[step].copy())

    def q_at(self, step: int, state: Label, next_values: ArrayLike) -> Floats:
        """(agents, A1..Am): a state's Q-values, with NaN where an action is not legal.

        In a game over counts it is (seats, counts).
        """
        layout = self.layout
        position = layout.position_to_act(step, state)
        step = layout.held_step(step)
        q_values = self.q_values(next_values_of(self._plan_before(step, next_values), step), ints([position]))[0]
        if layout.headcount.max() > 1:
            return floats(q_values)
        nodes = np.full(q_values.shape[1], layout.nodes(step, position))
        table = np.full((len(layout.agents), *map(len, layout.actions)), np.nan)
        table[:, *layout.action_positions(nodes, np.arange(len(nodes))).T] = q_values
        return table

    def _plan_before(self, step: int, next_values: ArrayLike) -> Plan:
        plan = self._spare_plan
        given = np.asarray(next_values, np.float64)
        if given.shape != plan.values.shape[1:] or not np.isfinite(given).all():
            raise DrmgError(f"the next values must be finite and have shape {plan.values.shape[1:]}, not {given.shape}")
        plan.values[step] = 0.0
        plan.values[step + 1] = given
        if step + 1 < self.layout.steps:
            find_extremes(self.layout.layers, self.layout.present, plan.values, plan.extremes, step + 1)
        else:
            plan.extremes[step + 1] = given.min(axis=0), given.max(axis=0)
        return plan

    @cached_property
    def _spare_plan(self) -> Plan:
        return self.new_plan()

    @cached_property
    def _states(self) -> Ints:
        return np.arange(len(self.layout.states))

    @cached_property
    def _stage_scratch(self) -> StageScratch:
        solving = self.decision.solved_track != GIVEN
        return new_stage_scratch(self.layout.stages, self.decision.notion, solving=solving)


def at_first_step(plan: Plan, step: int) -> bool:
    return step == 0


def backward_induction(operator: BellmanOperator, stops: StoppingRule = at_first_step) -> Plan:
    """Apply the operator from the last step backwards, until the stopping rule says so.

    With no horizon, the last step is repeated until it settles.
    """
    layout = operator.layout
    solving = operator.decision.solved_track != GIVEN
    plan = working = operator.new_plan()
    # A lone agent fills each slot that it is given, so its play is written where it will stay.
    packing = solving and plan.room.max() > 1
    if solving and not packing:
        plan = working = plan._replace(support=_with_slots(plan.support, layout, plan.room, 0, layout.steps))
    choices = [np.zeros(0, np.int32)]
    probabilities = [np.zeros(0)]
    entries = 0
    stop = layout.steps
    while not stops(plan, stop):
        settling = layout.endless and stop == layout.steps
        first = max(0, stop - (1 if settling else operator.steps_in_a_call))
        if packing:
            working = plan._replace(support=_with_slots(working.support, layout, plan.room, first, stop))
        if settling:
            operator.settle(working)
        else:
            operator.apply(working, first, stop)
        if packing:
            choice, probability = _packed(working.support, first, stop, entries)
            choices.append(choice)
            probabilities.append(probability)
            entries += len(choice)
        stop = first
    if not packing:
        return plan
    support = plan.support._replace(choice=np.concatenate(choices), probability=np.concatenate(probabilities))
    return plan._replace(support=support)


def notion_of(equilibrium: str, layout: Layout) -> int:
    name = one_of("equilibrium", equilibrium, NOTIONS)
    if name in ("nash", "maximin") and layout.headcount.max() > 1:
        raise DrmgError(f"a game over counts of actions takes equilibrium 'cce' or 'ce', not {name!r}")
    # A lone agent has nobody to hold it down.
    return NOTIONS["cce" if name == "maximin" and len(layout.agents) == 1 else name]


def new_decision(notion: int, rules: ArrayLike, solved_track: int = GIVEN, caution: float = 0.0) -> Decision:
    return Decision(notion, solved_track, ints(rules), float(caution))


def new_plan(layout: Layout, decision: Decision, support: Support | None = None) -> Plan:
    """Without `support`, the plan gets room for any equilibrium at every step and state, to rewrite at will."""
    room = ints(layout.stages.sizes if decision.fair else largest_support(layout.stages, decision.notion))
    if support is None:
        refuse_plan_past_memory(layout, decision, int(room.max()))
        support = _with_slots(_unwritten(layout), layout, room, 0, layout.steps)
    columns = len(decision.rules) * len(layout.agents)
    steps = layout.steps + 1
    return Plan(np.zeros((steps, len(layout.states), columns)), np.zeros((steps, 2, columns)), support, room)


def refuse_plan_past_memory(layout: Layout, decision: Decision, entries: int = 0) -> None:
    """`entries` is the room for joint actions that each step and state will get."""
    if decision.solved_track != GIVEN:
        entries = max(entries, 1 if len(layout.owner) == 1 else _USUAL_SUPPORT)
    cells = float(layout.steps) * len(layout.states)
    size = cells * (12 + 8 * len(decision.rules) * len(layout.agents) + 24 * entries)
    limits.refuse_past_memory(size, f"planning for {layout.steps:,} steps × {len(layout.states):,} states")


def extremes_of(values: Floats) -> Floats:
    return np.array([values.min(axis=0), values.max(axis=0)])


def range_of(values: Floats, discount: float) -> float:
    """How far apart the states' values lie. Where they are all alike, it is what one step is worth."""
    return float(max(np.ptp(values, axis=0).max(), np.abs(values).max() * max(1 - discount, 1e-6)))


def hold(plan: Plan, values: Floats, layout: Layout) -> None:
    """Make these the values from the layout's last step on."""
    plan.values[layout.lead :] = values.copy()
    plan.extremes[layout.lead :] = extremes_of(values[layout.present])


def next_values_of(plan: Plan, step: int) -> NextValues:
    return NextValues(step, plan.values[step + 1], plan.extremes[step + 1])


def policy_of(layout: Layout, support: Support, *, partial: bool = False) -> TabularPolicy:
    """A copy of the play in a plan that will be rewritten."""
    support = support._replace(first=support.first.copy(), size=support.size.copy())
    return TabularPolicy(layout, Support(support.first, support.size, *_packed(support, 0, layout.steps, 0)), partial)


def _unwritten(layout: Layout) -> Support:
    shape = layout.choices.shape
    return Support(np.zeros(shape, np.int64), np.zeros(shape, np.int32), np.zeros(0, np.int32), np.zeros(0))


def _with_slots(support: Support, layout: Layout, room: Ints, first: int, stop: int) -> Support:
    """Point the steps `first : stop` at slots large enough for any equilibrium, reusing the memory if it will do."""
    shapes = layout.stages.shape_of.reshape(-1, layout.layers).T
    sizes = room[shapes[first:stop] if layout.layers > 1 else shapes]
    ends = sizes.cumsum(axis=1)
    steps = starts_of(np.broadcast_to(ends[:, -1], stop - first))
    np.add(steps[:-1, None], ends - sizes, out=support.first[first:stop])
    if steps[-1] <= len(support.choice):
        return support
    return support._replace(choice=np.zeros(steps[-1], np.int32), probability=np.zeros(steps[-1]))


def _packed(support: Support, first: int, stop: int, base: int) -> tuple[np.ndarray, np.ndarray]:
    steps = support._replace(first=support.first[first:stop], size=support.size[first:stop])
    entries = int(steps.size.sum())
    choice = np.empty(entries, np.int32)
    probability = np.empty(entries)
    pack_support(steps, choice, probability, base)
    return choice, probability

"""Running the backward pass from Python: memory, threads, and calls short enough for Ctrl-C."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from drmg.equilibria.stage import NOTIONS, largest_support, new_stage_scratch
from drmg.kernels.arrays import Flags, Floats, Ints, floats, ints, starts_of
from drmg.kernels.lanes import WIDTH
from drmg.model import limits
from drmg.model.errors import DrmgError, one_of
from drmg.model.game import MarkovGame
from drmg.model.layout import Layout
from drmg.model.limits import usable_cores
from drmg.model.moved_mass import ROWS_OWN_REWARD, MovedRewards
from drmg.model.policy import Policy
from drmg.model.rows import Rows
from drmg.model.support import Support, pack_support
from drmg.planning.backward import GIVEN, Decision, Plan, Scratch, backward_pass, find_extremes
from drmg.planning.confidence_sets import NO_SETS, ConfidenceSets
from drmg.planning.landing import Destinations
from drmg.planning.row_values import value_rows
from drmg.planning.valuation import (
    BONUS_TERMS,
    KNOWN,
    MIDDLE,
    WITHIN_SETS,
    NextValues,
    Valuation,
    new_row_scratch,
    prepare_step,
)
from drmg.uncertainty.ball import PLAIN_PYTHON, Ball, checked_ball

_ROWS_IN_A_BLOCK = 256
# Each block is one call back into Python.
_ROWS_IN_A_PYTHON_BLOCK = 32_768
# About how many joint actions an equilibrium of several agents plays.
_USUAL_SUPPORT = 3
# Work is counted in outcomes × tracks × seats. One call does at most this much, about a tenth of a second.
_WORK_IN_A_CALL = 10_000_000
# A step with less work than this is not worth handing to threads.
_WORK_FOR_THREADS = 150_000
_NOTHING = np.zeros((0, 0))


def notion_of(equilibrium: str, layout: Layout) -> int:
    name = one_of("equilibrium", equilibrium, NOTIONS)
    if name == "nash" and layout.headcount.max() > 1:
        raise DrmgError("a game over counts of actions takes equilibrium 'cce' or 'ce', not 'nash'")
    return NOTIONS[name]


def new_valuation(
    layout: Layout,
    rows: Rows,
    ball: Ball,
    discount: float,
    *,
    method: int = KNOWN,
    sides: Sequence[int] = (MIDDLE,),
    sources: Sequence[int] | None = None,
    sets: ConfidenceSets = NO_SETS,
    bonus: Floats | None = None,
    clip: Floats | None = None,
    moved: MovedRewards | None = None,
    own_rows: bool = True,
) -> Valuation:
    """By default, one track valued by the rows as they stand. Each track backs up its own next values.

    Without `moved`, freely moved mass earns its row's lowest reward. `own_rows` says that `rows` are the layout's.
    """
    return Valuation(
        method,
        rows._replace(one_reward=rows.one_reward and method != WITHIN_SETS),
        checked_ball(ball).for_kernels(layout.agents, layout if own_rows else None),
        Destinations(moved or ROWS_OWN_REWARD, layout.layers, layout.present, layout.horizon),
        float(discount),
        layout.owner,
        ints(sides),
        ints(range(len(sides)) if sources is None else sources),
        sets,
        np.zeros((0, BONUS_TERMS)) if bonus is None else floats(bonus),
        np.zeros((0, 2, 0)) if clip is None else floats(clip),
    )


def game_valuation(game: MarkovGame, ball: Ball, **tracks: Any) -> Valuation:
    moved = game.moved_rewards if checked_ball(ball).may_leave_support else None
    return new_valuation(game.layout, game.rows, ball, game.discount, moved=moved, **tracks)


def new_decision(notion: int, rules: Sequence[int], solved_track: int = GIVEN, caution: float = 0.0) -> Decision:
    return Decision(notion, solved_track, ints(rules), float(caution))


def new_plan(layout: Layout, decision: Decision, support: Support | None = None) -> Plan:
    """Without `support`, the plan gets room for any equilibrium at every step and state, to rewrite at will."""
    room = ints(largest_support(layout.stages, decision.notion))
    _refuse_past_memory(layout, decision, int(room.max()) if support is None else 0)
    if support is None:
        support = _with_slots(_unwritten(layout), layout, room, 0, layout.horizon)
    columns = len(decision.rules) * len(layout.agents)
    steps = layout.horizon + 1
    return Plan(np.zeros((steps, len(layout.states), columns)), np.zeros((steps, 2, columns)), support, room)


def _refuse_past_memory(layout: Layout, decision: Decision, entries: int) -> None:
    """`entries` is the room for joint actions that each step and state will get."""
    if decision.solved_track != GIVEN:
        entries = max(entries, 1 if len(layout.owner) == 1 else _USUAL_SUPPORT)
    cells = float(layout.horizon) * len(layout.states)
    size = cells * (12 + 8 * len(decision.rules) * len(layout.agents) + 24 * entries)
    limits.refuse_past_memory(size, f"planning for {layout.horizon:,} steps × {len(layout.states):,} states")


def new_scratch(layout: Layout, valuation: Valuation, decision: Decision, longest_row: int) -> Scratch:
    block = _ROWS_IN_A_PYTHON_BLOCK if valuation.ball.kind == PLAIN_PYTHON else _ROWS_IN_A_BLOCK
    groups = -(-max(block, int(np.diff(layout.stages.table_start).max())) // WIDTH) + 1
    numbers = np.zeros(groups * WIDTH, np.int64)
    return Scratch(
        new_row_scratch(longest_row, len(decision.rules) * len(layout.agents)),
        new_stage_scratch(layout.stages, decision.notion, solving=decision.solved_track != GIVEN),
        numbers,
        numbers.reshape(groups, WIDTH),
        np.zeros((len(decision.rules), len(layout.owner), groups * WIDTH)),
        _NOTHING,
    )


def longest_row(rows: Rows) -> int:
    return max(1, int((rows.stop - rows.start).max()))


def thread_count() -> int:
    """The cores that this process may use, unless DRMG_THREADS says otherwise."""
    chosen = os.environ.get("DRMG_THREADS", "")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise DrmgError(f"DRMG_THREADS must be a positive whole number, not {chosen!r}")
    return int(chosen or usable_cores())


def full_pass(
    layout: Layout, valuation: Valuation, decision: Decision, policy: Policy | None = None, present: Flags | None = None
) -> Plan:
    """Update every state at every step. Give `policy` exactly when the decision is GIVEN.

    `present` narrows the nodes among which the worst and best states are sought.
    """
    stages = layout.stages if present is None else layout.stages._replace(present=present)
    valuation = valuation._replace(destinations=valuation.destinations._replace(present=stages.present))
    states = np.arange(len(layout.states))
    _refuse_past_memory(layout, decision, 0)
    plan = new_plan(layout, decision, _unwritten(layout) if policy is None else policy.support)
    lengths = valuation.rows.stop - valuation.rows.start
    longest = max(1, int(lengths.max()))
    step_work = (int(lengths.sum()) + len(lengths)) * len(decision.rules) * len(layout.owner) // layout.layers + 1
    del lengths
    threads = min(thread_count(), len(states)) if step_work >= _WORK_FOR_THREADS else 1
    if valuation.ball.kind == PLAIN_PYTHON:
        threads = 1  # a user's code need not be safe for threads
    scratches = [new_scratch(layout, valuation, decision, longest) for _ in range(threads)]
    shares = threads * -(-step_work // (threads * _WORK_IN_A_CALL))
    parts = [part for part in np.array_split(states, shares) if len(part)] if shares > 1 else [states]
    stride, working = max(1, _WORK_IN_A_CALL // step_work) if len(parts) == 1 else 1, plan
    packed: list[tuple[np.ndarray, np.ndarray]] = []

    def update(working: Plan, first: int, stop: int, part: Ints, thread: int) -> None:
        backward_pass(stages, valuation, decision, working, scratches[thread], first, stop, part)

    with ThreadPoolExecutor(threads) as pool:
        for stop in range(layout.horizon, 0, -stride):
            first = max(0, stop - stride)
            if policy is None:
                working = plan._replace(support=_with_slots(working.support, layout, plan.room, first, stop))
            for batch in range(0, len(parts), threads):
                mine, *others = parts[batch : batch + threads]
                jobs = [pool.submit(update, working, first, stop, part, k + 1) for k, part in enumerate(others)]
                update(working, first, stop, mine, 0)
                for job in jobs:
                    job.result()
            if len(parts) > 1:
                find_extremes(stages.layers, stages.present, plan.values, plan.extremes, first)
            if policy is None:
                packed.append(_packed(working.support, first, stop, sum(len(choice) for choice, _ in packed)))
    if policy is not None:
        return plan
    choice, probability = (np.concatenate(pieces) for pieces in zip(*packed, strict=True))
    return plan._replace(support=plan.support._replace(choice=choice, probability=probability))


def policy_of(layout: Layout, support: Support, *, partial: bool = False) -> Policy:
    """A copy of the play in a plan that will be rewritten."""
    support = support._replace(first=support.first.copy(), size=support.size.copy())
    return Policy(layout, Support(support.first, support.size, *_packed(support, 0, layout.horizon, 0)), partial)


def row_payoffs(valuation: Valuation, next_values: NextValues, rows: Ints, worst: Floats = _NOTHING) -> Floats:
    """(tracks, seats, len(rows)): the value of some rows, one step before `outlook`."""
    groups = np.append(rows, np.repeat(rows[-1:], -len(rows) % WIDTH)).reshape(-1, WIDTH)
    payoffs = np.empty((len(valuation.sides), len(valuation.owner), groups.size))
    longest = int((valuation.rows.stop[rows] - valuation.rows.start[rows]).max(initial=1))
    scratch = new_row_scratch(longest, next_values.values.shape[1])
    prepare_step(valuation, next_values, scratch)
    value_rows(valuation, next_values, groups, scratch, payoffs, worst)
    return payoffs


def next_values_of(plan: Plan, step: int) -> NextValues:
    return NextValues(step, plan.values[step + 1], plan.extremes[step + 1])


def _unwritten(layout: Layout) -> Support:
    shape = layout.choices.shape
    return Support(np.zeros(shape, np.int64), np.zeros(shape, np.int32), np.zeros(0, np.int32), np.zeros(0))


def _with_slots(support: Support, layout: Layout, room: Ints, first: int, stop: int) -> Support:
    """Point the steps `first : stop` at slots large enough for any equilibrium, reusing the memory if it will do."""
    shapes = layout.stages.shape_of.reshape(-1, layout.layers).T
    slots = starts_of(room[np.broadcast_to(shapes, support.first.shape)[first:stop]])
    support.first[first:stop] = slots[:-1].reshape(stop - first, -1)
    if slots[-1] <= len(support.choice):
        return support
    return support._replace(choice=np.empty(slots[-1], np.int32), probability=np.empty(slots[-1]))


def _packed(support: Support, first: int, stop: int, base: int) -> tuple[np.ndarray, np.ndarray]:
    steps = support._replace(first=support.first[first:stop], size=support.size[first:stop])
    entries = int(steps.size.sum())
    choice, probability = np.empty(entries, np.int32), np.empty(entries)
    pack_support(steps, choice, probability, base)
    return choice, probability

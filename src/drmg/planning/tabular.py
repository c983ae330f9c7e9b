"""The Bellman operator of a table: memory, threads, and calls short enough for Ctrl-C."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from drmg.equilibria.stage import MAXIMIN, new_stage_scratch
from drmg.kernels.arrays import WIDTH, Flags, Floats, Ints, floats, ints
from drmg.model.game import MarkovGame
from drmg.model.layout import Layout
from drmg.model.moved_mass import ROWS_OWN_REWARD, MovedRewards
from drmg.model.policy import TabularPolicy
from drmg.model.rows import Rows
from drmg.model.threads import thread_count
from drmg.planning.backward import GIVEN, Decision, Plan, Scratch, backward_pass, find_extremes
from drmg.planning.bellman import BellmanOperator, backward_induction
from drmg.planning.confidence_sets import NO_SETS, ConfidenceSets
from drmg.planning.landing import Destinations
from drmg.planning.row_values import value_rows
from drmg.planning.selecting import selects_afterwards
from drmg.planning.valuation import (
    BONUS_TERMS,
    KNOWN,
    LOWER,
    MIDDLE,
    OWN_BONUS,
    WITH_BONUS,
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
# Work is counted in outcomes × tracks × seats. One call does at most this much, about a tenth of a second.
_WORK_IN_A_CALL = 10_000_000
# A step with less work than this is not worth handing to threads.
_WORK_FOR_THREADS = 150_000
_MANY_ACTIONS = 20
_NOTHING = np.zeros((0, 0))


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
        Destinations(moved or ROWS_OWN_REWARD, layout.layers, layout.present, layout.steps),
        float(discount),
        layout.owner,
        ints(sides),
        ints(range(len(sides)) if sources is None else sources),
        sets,
        np.zeros((0, BONUS_TERMS)) if bonus is None else floats(bonus),
        np.zeros((0, 2, 0)) if clip is None else floats(clip),
    )


def game_valuation(game: MarkovGame, ball: Ball, *, optimistic: bool = False, **tracks: Any) -> Valuation:
    """Of the worst case within the ball or, if `optimistic`, of the best."""
    fitted, rows = checked_ball(ball).on(game)
    moved = ball.moved_rewards_in(game)
    if optimistic:
        rows = rows._replace(reward=-rows.reward)
        moved = moved and moved.negative()
    valuation = new_valuation(game.layout, rows, fitted, game.discount, moved=moved, **tracks)
    valuation = valuation._replace(mirrored=optimistic)
    if game.draws is not None and game.unknown.any():
        return _with_unknown_rows(valuation, game)
    if rows is game.rows and valuation.ball.kind != PLAIN_PYTHON and not valuation.ball.radii.any():
        return valuation._replace(mean_rewards=game.mean_rewards)
    return valuation


def _with_unknown_rows(valuation: Valuation, game: MarkovGame) -> Valuation:
    """A bonus of 0 leaves the known rows alone. The others earn the lowest reward, and lead to the worst state."""
    span = np.array([valuation.rows.reward.min(axis=0), valuation.rows.reward.max(axis=0)])
    sets = NO_SETS._replace(
        unseen_reward=np.repeat(span[:, :, None], game.layout.row_count, axis=2),
        outside=np.tile([[np.inf], [-np.inf]], (game.layout.steps + 1, 1, len(game.agents))),
    )
    bonus = np.zeros((len(game.agents), BONUS_TERMS))
    return valuation._replace(method=WITH_BONUS, sides=np.full_like(valuation.sides, LOWER), sets=sets, bonus=bonus)


def new_scratch(layout: Layout, valuation: Valuation, decision: Decision, longest_row: int) -> Scratch:
    block = _ROWS_IN_A_PYTHON_BLOCK if valuation.ball.kind == PLAIN_PYTHON else _ROWS_IN_A_BLOCK
    groups = -(-max(block, int(layout.stages.sizes.max())) // WIDTH) + 1
    numbers = np.zeros(groups * WIDTH, np.int64)
    rows = new_row_scratch(longest_row, len(decision.rules) * len(layout.agents))
    if valuation.own_bonus:
        rows = rows._replace(statistics=np.zeros((OWN_BONUS + 1, len(layout.owner), groups * WIDTH)))
    return Scratch(
        rows,
        new_stage_scratch(layout.stages, decision.notion, solving=decision.solved_track != GIVEN),
        numbers,
        numbers.reshape(groups, WIDTH),
        np.zeros((len(decision.rules), len(layout.owner), groups * WIDTH)),
        _NOTHING,
    )


def longest_row(rows: Rows) -> int:
    return max(1, int((rows.stop - rows.start).max()))


class TabularOperator(BellmanOperator):
    """For rows of outcomes, whether probabilities or counts. One kernel does both halves, a block of rows at a time."""

    def __init__(
        self,
        layout: Layout,
        valuation: Valuation,
        decision: Decision,
        policy: TabularPolicy | None = None,
        present: Flags | None = None,
    ) -> None:
        """`present` narrows the nodes among which the worst and best states are sought."""
        super().__init__(layout, decision, policy)
        self.discount = valuation.discount
        self._stages = self._stages if present is None else self._stages._replace(present=present)
        self._every_row: RowValuer | None = None
        self.valuation = valuation._replace(destinations=valuation.destinations._replace(present=self._stages.present))
        lengths = valuation.rows.stop - valuation.rows.start
        step_work = (int(lengths.sum()) + len(lengths)) * len(decision.rules) * len(layout.owner) // layout.layers + 1
        threads = min(thread_count(), len(layout.states)) if self._suits_threads(step_work) else 1
        longest = max(1, int(lengths.max()))
        self._scratches = [new_scratch(layout, valuation, decision, longest) for _ in range(threads)]
        shares = min(threads * -(-step_work // (threads * _WORK_IN_A_CALL)), len(layout.states))
        self._parts = np.array_split(self._states, shares) if shares > 1 else [self._states]
        if shares == 1:
            self.steps_in_a_call = max(1, _WORK_IN_A_CALL // step_work)

    def q_values(self, next_values: NextValues, states: Ints) -> Floats:
        layout = self.layout
        if layout.layers == 1 and len(states) == len(layout.states):
            self._every_row = self._every_row or RowValuer(self.valuation, np.arange(layout.row_count))
            return self._every_row(next_values)[..., : layout.row_count].copy()
        rows = layout.rows_at(next_values.step, states)
        return row_payoffs(self.valuation, next_values, rows)[..., : len(rows)]

    def apply(self, plan: Plan, first: int, stop: int) -> None:
        if self.valuation.mirrored or self.decision.notion == MAXIMIN or selects_afterwards(self.decision):
            super().apply(plan, first, stop)
            return

        def update(part: Ints, thread: int) -> None:
            backward_pass(self._stages, self.valuation, self.decision, plan, self._scratches[thread], first, stop, part)

        threads = len(self._scratches)
        for batch in range(0, len(self._parts), threads):
            mine, *others = self._parts[batch : batch + threads]
            jobs = [self._pool.submit(update, part, thread) for thread, part in enumerate(others, 1)]
            update(mine, 0)
            for job in jobs:
                job.result()
        if len(self._parts) > 1:
            find_extremes(self._stages.layers, self._stages.present, plan.values, plan.extremes, first)

    def _suits_threads(self, step_work: int) -> bool:
        if step_work < _WORK_FOR_THREADS or self.valuation.ball.kind == PLAIN_PYTHON:
            return False  # a user's code need not be safe for threads
        # Only the main thread hears Ctrl-C, and a stage in which two agents have many actions can take seconds.
        many_actions = (self._stages.options >= _MANY_ACTIONS).sum(axis=1)
        return self.decision.solved_track == GIVEN or bool(many_actions.max() < 2)

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        """Its threads end when the operator is dropped."""
        return ThreadPoolExecutor(len(self._scratches) - 1)


def full_pass(
    layout: Layout,
    valuation: Valuation,
    decision: Decision,
    policy: TabularPolicy | None = None,
    present: Flags | None = None,
) -> Plan:
    return backward_induction(TabularOperator(layout, valuation, decision, policy, present))


class RowValuer:
    """Values some rows, as often as the next values change. Each answer overwrites the last."""

    def __init__(self, valuation: Valuation, rows: Ints) -> None:
        self._valuation = valuation
        self._groups = np.concatenate([rows, rows[-1:].repeat(-len(rows) % WIDTH)]).reshape(-1, WIDTH)
        self._payoffs = np.empty((len(valuation.sides), len(valuation.owner), self._groups.size))
        self._longest = int((valuation.rows.stop[rows] - valuation.rows.start[rows]).max(initial=1))

    def __call__(self, next_values: NextValues, worst: Floats = _NOTHING) -> Floats:
        mirrored = self._valuation.mirrored
        next_values = next_values.negative() if mirrored else next_values
        scratch = new_row_scratch(self._longest, next_values.values.shape[1])
        prepare_step(self._valuation, next_values, scratch)
        value_rows(self._valuation, next_values, self._groups, scratch, self._payoffs, worst)
        return -self._payoffs if mirrored else self._payoffs


def row_payoffs(valuation: Valuation, next_values: NextValues, rows: Ints, worst: Floats = _NOTHING) -> Floats:
    """(tracks, seats, len(rows)): the value of some rows, one step before `next_values`."""
    return RowValuer(valuation, rows)(next_values, worst)

"""Rows as a ball written in Python sees them: one at a time, or a batch in arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.model.labels import Label
from drmg.model.layout import Layout


@dataclass(eq=False)
class RowBatch:
    """Some rows of one step, for one agent. Each array is (rows, outcomes).

    A short row is padded with copies of one of its outcomes, at probability 0. Under `moves_mass_freely`, the last
    column is the outcome that free mass lands on.
    """

    probabilities: Floats
    values: Floats  # the reward plus the discounted value of the next state
    _next_states: Ints
    lengths: Ints  # (rows,): how many outcomes each row has before its padding
    free: bool  # whether the last column is for free mass
    step: int = 0
    agent: str | None = None
    layout: Layout | None = None  # None where rows stand for no state and joint action, as a linear game's factors
    numbers: Ints | None = None  # (rows,): their numbers in `layout`
    next_states_were_read: bool = False

    @property
    def next_states(self) -> Ints:
        """Positions in `layout.states`. They are -1 for free mass, and where a certificate has merged outcomes."""
        self.next_states_were_read = True
        return self._next_states

    @cached_property
    def states(self) -> list[Label]:
        """Each row's state."""
        if self.layout is None:
            return [None] * len(self)
        positions = self.layout.node_of_row(self.numbers) // self.layout.layers
        return [self.layout.states[position] for position in positions.tolist()]

    @cached_property
    def joint_actions(self) -> list[tuple[Label, ...]]:
        """Each row's joint action."""
        if self.layout is None:
            return [()] * len(self)
        nodes = self.layout.node_of_row(self.numbers)
        choices = self.numbers - self.layout.row_start[nodes]
        return [self.layout.row_label(*pair) for pair in zip(nodes.tolist(), choices.tolist(), strict=True)]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, line: int) -> Row:
        return Row(self, line)


class Row:
    """One row, for one agent: its outcomes' `probabilities`, `values` and `next_states`, and where it stands."""

    def __init__(self, batch: RowBatch, line: int) -> None:
        self._batch = batch
        self._line = line
        self.columns = np.arange(batch.lengths[line] + batch.free)
        if batch.free:
            self.columns[-1] = -1
        self.probabilities: Floats = batch.probabilities[line, self.columns]
        self.values: Floats = batch.values[line, self.columns]
        self.step = batch.step
        self.agent = batch.agent

    @property
    def next_states(self) -> Ints:
        return np.asarray(self._batch.next_states[self._line, self.columns])

    @property
    def state(self) -> Label:
        return self._batch.states[self._line]

    @property
    def joint_action(self) -> tuple[Label, ...]:
        return self._batch.joint_actions[self._line]


def without_impossible(probabilities: Floats, values: Floats, floors: Floats | None) -> tuple[RowBatch, Ints]:
    """A batch of the outcomes that can happen, and the column that each came from. `floors` is for free mass."""
    possible = probabilities > 0
    lengths = possible.sum(axis=1)
    source = np.argsort(~possible, axis=1, kind="stable")[:, : lengths.max()]
    padding = np.arange(source.shape[1]) >= lengths[:, None]
    source = np.where(padding, source[:, :1], source)
    chances = np.where(padding, 0.0, np.take_along_axis(probabilities, source, axis=1))
    batch = RowBatch(chances, np.take_along_axis(values, source, axis=1), source, lengths, False)
    return (batch if floors is None else with_free_mass(batch, floors)), source


def with_free_mass(rows: RowBatch, floors: Floats) -> RowBatch:
    rows.probabilities = np.column_stack([rows.probabilities, np.zeros(len(rows))])
    rows.values = np.column_stack([rows.values, floors])
    rows._next_states = np.column_stack([rows._next_states, np.full(len(rows), -1)])
    rows.free = True
    return rows

"""Counts of every row's outcomes, drawn in amounts that a generative learner chooses."""

import numpy as np

from drmg.certificate.counts import Counts
from drmg.certificate.facts import shares_counts
from drmg.kernels.arrays import Floats, Ints, ints, starts_of
from drmg.model.problem import Problem
from drmg.training.algorithm import Memory
from drmg.training.draws import Draws
from drmg.training.memory import counts_memory, restore_counts

# Draws in one call: enough to hide Python's cost, and few enough to stay in the processor's cache.
_DRAWS_IN_A_CALL = 1 << 15


class RowCounts:
    def __init__(self, problem: Problem, *, stationary: bool | None, noisy: bool) -> None:
        layout = problem.layout
        self.shared = shares_counts(stationary, changes_with_step=problem.changes_with_step)
        self.problem = problem.for_counting(shared=self.shared)
        self.rows = self.problem.layout.row_count
        self._source_row = np.arange(self.rows) if self.shared else layout.rows_by_step()
        self.counts = Counts(self.rows, len(layout.owner), noisy=noisy and problem.rewards is None)

    @property
    def visits(self) -> Floats:
        return self.counts.tally.visits

    def take(self, source: Draws, amounts: Ints) -> None:
        """Draw and count `amounts[row]` more outcomes of each row."""
        rows = np.flatnonzero(amounts)
        starts = starts_of(amounts[rows])
        for first in range(0, int(starts[-1]), _DRAWS_IN_A_CALL):
            stop = min(first + _DRAWS_IN_A_CALL, starts[-1])
            low = np.searchsorted(starts, first, side="right") - 1
            high = np.searchsorted(starts, stop)
            some = rows[low:high]
            each = ints(np.diff(np.clip(starts[low : high + 1], first, stop)))
            self.counts.add(np.repeat(some, each), *source.of_rows(self._source_row[some], each))

    def take_equally(self, source: Draws, total: int) -> None:
        """Draw `total` more, going round the rows from where equal draws left off."""
        amounts = np.full(self.rows, total // self.rows)
        amounts[(self.counts.samples + np.arange(total % self.rows)) % self.rows] += 1
        self.take(source, amounts)

    def memory(self) -> Memory:
        return {"counts": counts_memory(self.counts, self.rows)}

    def restore(self, memory: Memory) -> None:
        restore_counts(self.counts, memory["counts"], self.rows, len(self.problem.layout.states))

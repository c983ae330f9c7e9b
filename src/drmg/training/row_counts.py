"""Counts of every row's outcomes, drawn in amounts that a generative learner chooses."""

import numpy as np

from drmg.certificate.counts import Counts
from drmg.certificate.facts import shares_counts
from drmg.kernels.arrays import Floats, Ints, ints, runs, starts_of
from drmg.training.sampling import Sampler

# Draws in one call: enough to hide Python's cost, and few enough to stay in the processor's cache.
_DRAWS_IN_A_CALL = 1 << 15


class RowCounts:
    def __init__(self, sampler: Sampler, *, stationary: bool | None, noisy: bool) -> None:
        self._sampler, problem = sampler, sampler.problem
        layout = problem.layout
        self.problem = problem.for_counting(shared=shares_counts(stationary, changes_with_step=layout.layers > 1))
        self.rows, copies = self.problem.layout.row_count, self.problem.layout.layers // layout.layers
        self._source_row = runs(np.repeat(layout.row_start[:-1], copies), np.repeat(np.diff(layout.row_start), copies))
        self.counts = Counts(self.rows, len(layout.owner), noisy=noisy and problem.rewards is None)

    @property
    def visits(self) -> Floats:
        return self.counts.tally.visits

    def take(self, amounts: Ints) -> None:
        """Draw and count `amounts[row]` more outcomes of each row."""
        rows = np.flatnonzero(amounts)
        starts = starts_of(amounts[rows])
        for first in range(0, int(starts[-1]), _DRAWS_IN_A_CALL):
            stop = min(first + _DRAWS_IN_A_CALL, starts[-1])
            low, high = np.searchsorted(starts, first, side="right") - 1, np.searchsorted(starts, stop)
            some, each = rows[low:high], ints(np.diff(np.clip(starts[low : high + 1], first, stop)))
            self.counts.add(np.repeat(some, each), *self._sampler.draw_rows(self._source_row[some], each))

    def take_equally(self, total: int) -> None:
        """Draw `total` more, going round the rows from where equal draws left off."""
        amounts = np.full(self.rows, total // self.rows)
        amounts[(self.counts.samples + np.arange(total % self.rows)) % self.rows] += 1
        self.take(amounts)

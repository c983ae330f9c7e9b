"""Eight rows side by side, as the balls' kernels take them."""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import Lanes, greater, lesser, load, spread, store


class Batch(NamedTuple):
    """Each array is (outcomes, WIDTH). A short row repeats its last value with weight 0."""

    values: Floats
    weights: Floats  # each lane sums to 1
    worst: Floats  # on request, the worst distribution, followed by the mass that moved freely


def new_batch(longest: int) -> Batch:
    # One spare line for an outcome not yet seen, and one for free mass.
    shape = (longest + 2, WIDTH)
    return Batch(np.zeros(shape), np.zeros(shape), np.zeros(shape))


@inline
def mean_of(values: Floats, weights: Floats, length: int) -> Lanes:
    mean = spread(0.0)
    for j in range(length):
        mean += load(weights, j) * load(values, j)
    return mean


@inline
def variance_of(batch: Batch, length: int) -> Lanes:
    mean = mean_of(batch.values, batch.weights, length)
    variance = spread(0.0)
    for j in range(length):
        variance += load(batch.weights, j) * (load(batch.values, j) - mean) * (load(batch.values, j) - mean)
    return variance


@inline
def span_of(values: Floats, length: int) -> tuple[Lanes, Lanes]:
    lowest = highest = load(values, 0)
    for j in range(1, length):
        lowest = lesser(lowest, load(values, j))
        highest = greater(highest, load(values, j))
    return lowest, highest


@inline
def load_table(table: Floats, first: int, work: Floats) -> tuple[Batch, int, Lanes]:
    """A batch of a user's rows from `first` on, with its length and each row's lowest value. A bad row gives length 0.

    `table` is (2, rows, outcomes): probabilities, then values. `work` is (4, outcomes + 2, WIDTH).
    """
    batch = Batch(work[0], work[1], work[2])
    columns = work[3]
    spare = table.shape[2] + 1
    length = 0
    for lane in range(WIDTH):
        if lane and first + lane >= table.shape[1]:
            # A lane with no row of its own repeats the first.
            for j in range(spare + 1):
                batch.values[j, lane] = batch.values[j, 0]
                batch.weights[j, lane] = batch.weights[j, 0]
            continue
        chances = table[0, first + lane]
        values = table[1, first + lane]
        total = 0.0
        lowest = 0
        for column in range(len(values)):
            total += chances[column] if chances[column] >= 0.0 and abs(values[column]) < np.inf else np.nan
            lowest = column if values[column] < values[lowest] else lowest
        if not abs(total - 1.0) <= 1e-6:
            return batch, 0, spread(0.0)
        filled = 0
        for column in range(len(values)):
            if chances[column] > 0.0:
                batch.values[filled, lane] = values[column]
                batch.weights[filled, lane] = chances[column] / total
                columns[filled, lane] = column
                filled += 1
        for j in range(filled, spare):
            batch.values[j, lane] = batch.values[filled - 1, lane]
            batch.weights[j, lane] = 0.0
            columns[j, lane] = columns[filled - 1, lane]
        batch.values[spare, lane] = values[lowest]
        columns[spare, lane] = lowest
        length = max(length, filled)
    return batch, length, load(batch.values, spare)


@inline
def unload_table(first: int, work: Floats, length: int, found: Lanes, worst: Floats, distributions: Floats) -> None:
    """Write the answers for the batch that `load_table` made. After a bad row, the first worst value is NaN."""
    store(work[0], 0, found)
    for lane in range(min(WIDTH, len(worst) - first)):
        worst[first + lane] = work[0, 0, lane]
        if length:
            for j in range(length + 1):
                column = work[3, j if j < length else distributions.shape[1] + 1, lane]
                distributions[first + lane, int(column)] += work[2, j, lane]
    if length == 0:
        worst[0] = np.nan

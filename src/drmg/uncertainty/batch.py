"""Eight rows side by side, as the balls' kernels take them."""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import WIDTH, Lanes, greater, lesser, load, spread


class Batch(NamedTuple):
    """Each array is (outcomes, WIDTH). A short row repeats its last value with weight 0."""

    values: Floats
    weights: Floats  # each lane sums to 1
    states: Ints
    worst: Floats  # on request, the worst distribution, followed by the mass that moved freely


def new_batch(longest: int) -> Batch:
    # One spare line for an outcome not yet seen, and one for free mass.
    shape = (longest + 2, WIDTH)
    return Batch(np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape))


@inline
def mean_of(values: Floats, weights: Floats, length: int) -> Lanes:
    mean = spread(0.0)
    for j in range(length):
        mean += load(weights, j) * load(values, j)
    return mean


@inline
def variance_of(batch: Batch, length: int) -> Lanes:
    mean, variance = mean_of(batch.values, batch.weights, length), spread(0.0)
    for j in range(length):
        variance += load(batch.weights, j) * (load(batch.values, j) - mean) * (load(batch.values, j) - mean)
    return variance


@inline
def span_of(values: Floats, length: int) -> tuple[Lanes, Lanes]:
    lowest = highest = load(values, 0)
    for j in range(1, length):
        lowest, highest = lesser(lowest, load(values, j)), greater(highest, load(values, j))
    return lowest, highest

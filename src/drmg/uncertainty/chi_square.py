"""The chi-square ball."""

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import direct, inline, kernel
from drmg.kernels.lanes import Lanes, any_lane, greater, lesser, load, spread, sqrt, store, where
from drmg.uncertainty.ball import CHI_SQUARE, Ball
from drmg.uncertainty.batch import Batch, load_table, unload_table


@inline
def worst_chi_square(batch: Batch, length: int, radius: Lanes, explain: bool) -> Lanes:
    """The worst q is proportional to p (t − V)₊.

    On a guess of the outcomes below t, with mass M, mean μ and deviation s, the radius is met at
    t = μ + s / k with k² = (1 + ρ) M − 1, for a value of μ − s k. That t is never too low, so the outcomes
    above it can be dropped until none is left.
    """
    values = batch.values
    weights = batch.weights
    lowest = spread(np.inf)
    for j in range(length):
        lowest = lesser(lowest, where(load(weights, j) > 0.0, load(values, j), np.inf))
    cut = spread(np.inf)
    unsettled = True
    mass = mean = deviation = stretch = spread(0.0)
    while unsettled:
        mass = dropped = mean = top = variance = spread(0.0)
        for j in range(length):
            excess = load(values, j) - lowest
            kept = where(excess <= cut, load(weights, j), 0.0)
            mass = mass + kept
            dropped = dropped + (load(weights, j) - kept)
            mean = mean + kept * excess
            top = greater(top, where(kept > 0.0, excess, 0.0))
        mean /= mass
        for j in range(length):
            excess = load(values, j) - lowest
            variance += where(excess <= cut, load(weights, j), 0.0) * (excess - mean) * (excess - mean)
        deviation = sqrt(variance / mass)
        stretch = sqrt(greater(radius * mass - dropped, 0.0))
        overshot = stretch * (top - mean) > deviation
        overshot = overshot & (mean + deviation / stretch < top)
        cut = where(overshot, mean + deviation / stretch, cut)
        unsettled = any_lane(overshot)
    if explain:
        slope = where(deviation > 0.0, stretch / deviation, 0.0)
        for j in range(length):
            excess = load(values, j) - lowest
            ratio = where(excess <= cut, greater(1.0 - slope * (excess - mean), 0.0) / mass, 0.0)
            store(batch.worst, j, ratio * load(weights, j))
        store(batch.worst, length, spread(0.0))
    return lowest + greater(mean - deviation * stretch, 0.0)


@kernel
def _worst_of_table(
    table: Floats, radius: float, free: bool, work: Floats, worst: Floats, distributions: Floats
) -> None:
    for first in range(0, len(worst), WIDTH):
        batch, length, _ = load_table(table, first, work)
        found = worst_chi_square(batch, length, spread(radius), True) if length else spread(0.0)
        unload_table(first, work, length, found, worst, distributions)


class ChiSquare(Ball):
    """Σ (q − p)² / p is at most `radius`. The worst case stays on the row's own outcomes.

    >>> ChiSquare(0.25).worst_case([0.5, 0.5], [0, 8]).value
    2.0
    """

    kind = CHI_SQUARE
    depends_on_values_alone = True
    table_kernel = staticmethod(direct(_worst_of_table))

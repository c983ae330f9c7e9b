"""The Kullback-Leibler ball."""

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import direct, inline, kernel
from drmg.kernels.lane_math import exp, log
from drmg.kernels.lanes import Lanes, any_lane, greater, lesser, load, spread, sqrt, store, where
from drmg.uncertainty.ball import KULLBACK_LEIBLER, Ball
from drmg.uncertainty.batch import Batch, load_table, unload_table

_MOST_STEPS = 200
# Below this tilt the series in √ρ is exact to 1e-12 of the values' range, and log Z is mostly rounding.
_SLIGHT = 1e-5


@inline
def worst_kl(batch: Batch, length: int, radius: Lanes, explain: bool) -> Lanes:
    """The worst q is proportional to p exp(−βV), with the tilt β at which KL(q ‖ p) = ρ.

    Halley's method finds β inside a bracket. The value comes from the dual, −(log Z + ρ) / β, whose error is
    of a higher order than β's.
    """
    weights = batch.weights
    scaled = batch.worst
    lowest = spread(np.inf)
    highest = spread(-np.inf)
    for j in range(length):
        possible = load(weights, j) > 0.0
        lowest = lesser(lowest, where(possible, load(batch.values, j), np.inf))
        highest = greater(highest, where(possible, load(batch.values, j), -np.inf))
    span = highest - lowest
    unit = 1.0 / greater(span, 1e-300)
    mean = at_lowest = variance = skew = spread(0.0)
    for j in range(length):
        weight = load(weights, j)
        excess = where(weight > 0.0, (load(batch.values, j) - lowest) * unit, 0.0)
        store(scaled, j, excess)
        mean += weight * excess
        at_lowest += where(excess > 0.0, 0.0, weight)
    # With this much mass on the lowest value, the ball holds a distribution with all of it there.
    enough = where(radius < 700.0, exp(-lesser(radius, 700.0)), 0.0)
    saturated = at_lowest >= enough - 1e-15 * lesser(radius, enough)
    saturated = saturated | (span <= 0.0)
    for j in range(length):
        centred = load(scaled, j) - mean
        variance += load(weights, j) * centred * centred
        skew += load(weights, j) * centred * centred * centred
    tilt = sqrt(2.0 * radius / greater(variance, 1e-300))
    value = mean - tilt * variance + tilt * tilt * skew * (1 / 6)
    unsettled = ~saturated & (tilt > _SLIGHT)
    tilt *= greater(lesser(1.0 + tilt * skew / greater(3.0 * variance, 1e-300), 2.0), 0.5)

    tolerance = 1e-7 if explain else 1e-4
    too_low = spread(0.0)
    too_high = spread(np.inf)
    for _ in range(_MOST_STEPS):
        if not any_lane(unsettled):
            break
        total = first = second = third = spread(0.0)
        for j in range(length):
            excess = load(scaled, j)
            term = load(weights, j) * exp(-tilt * excess)
            total += term
            first += term * excess
            second += term * excess * excess
            third += term * excess * excess * excess
        share = 1.0 / total
        log_total = log(total)
        first = first * share
        second = second * share
        variance = greater(second - first * first, 1e-300)
        skew = third * share - first * (3.0 * variance + first * first)
        shortfall = radius + tilt * first + log_total
        newton = shortfall / (tilt * variance * tilt)  # as a share of the tilt, like `change`
        change = newton / greater(1.0 + 0.5 * newton * (1.0 - tilt * skew / variance), 0.5)
        settled = (newton < tolerance) & (newton > -tolerance)
        dual = (where(settled, 0.5 * shortfall * change, 0.0) - log_total - radius) / tilt
        value = where(unsettled, dual, value)
        too_low = where(shortfall > 0.0, tilt, too_low)
        too_high = where(shortfall > 0.0, too_high, tilt)
        guess = tilt + tilt * lesser(change, 30.0)
        halved = where(too_low > 0.0, sqrt(too_low) * sqrt(too_high), 0.1 * too_high)
        inside = (guess >= too_low) & (guess <= too_high) & (newton > -0.9)
        tilt = where(unsettled, where(inside | (too_high > 1e300), guess, halved), tilt)
        unsettled = unsettled & ~settled & (too_high > too_low * (1.0 + 1e-12))

    if explain:
        total = spread(0.0)
        for j in range(length):
            excess = load(scaled, j)
            factor = where(saturated, where(excess > 0.0, 0.0, 1.0), exp(-tilt * excess))
            store(batch.worst, j, load(weights, j) * factor)
            total += load(batch.worst, j)
        for j in range(length):
            store(batch.worst, j, load(batch.worst, j) / total)
        store(batch.worst, length, spread(0.0))
    return lowest + span * where(saturated, 0.0, lesser(greater(value, 0.0), mean))


@kernel
def _worst_of_table(
    table: Floats, radius: float, free: bool, work: Floats, worst: Floats, distributions: Floats
) -> None:
    for first in range(0, len(worst), WIDTH):
        batch, length, _ = load_table(table, first, work)
        found = worst_kl(batch, length, spread(radius), True) if length else spread(0.0)
        unload_table(first, work, length, found, worst, distributions)


class KL(Ball):
    """KL(worst ‖ nominal) is at most `radius`. The worst case stays on the row's own outcomes.

    >>> round(KL(0.1).worst_case([0.5, 0.5], [0, 8]).value, 3)
    2.242
    """

    kind = KULLBACK_LEIBLER
    depends_on_values_alone = True
    table_kernel = staticmethod(direct(_worst_of_table))

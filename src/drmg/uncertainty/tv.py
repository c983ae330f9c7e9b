"""The total variation ball."""

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import direct, inline, kernel
from drmg.kernels.lanes import Lanes, any_lane, greater, lesser, load, spread, store, where
from drmg.model.errors import one_of
from drmg.uncertainty.ball import TV_ANYWHERE, TV_ON_SUPPORT, Ball
from drmg.uncertainty.batch import Batch, load_table, span_of, unload_table
from drmg.uncertainty.radii import GivenRadius


@inline
def worst_tv(batch: Batch, length: int, radius: Lanes, free: bool, floor: Lanes, explain: bool) -> Lanes:
    """E min(V, x) − ρ (x − floor), where x is the lowest value with at most ρ of the mass above it."""
    values = batch.values
    weights = batch.weights
    lowest, cut = span_of(values, length)
    low = lowest
    probes = 0
    while any_lane(low < cut):
        # A small radius is spent on the top few values. Past those, halving beats picking them off.
        halving = probes >= 4
        probe = 0.5 * (low + cut) if halving else cut
        probe = where(probe > low, probe, cut)
        mass = spread(0.0)
        below = low
        above = cut
        for j in range(length):
            value = load(values, j)
            reached = value >= probe
            mass += where(reached, load(weights, j), 0.0)
            below = greater(below, where(reached, -np.inf, value))
            if halving:
                above = lesser(above, where(reached, value, np.inf))
        low = where(mass <= radius, low, above)
        cut = where(mass <= radius, below, cut)
        probes += 1
    clipped = spread(0.0)
    for j in range(length):
        clipped += load(weights, j) * lesser(load(values, j), cut)
    if explain:
        _move_mass(batch, length, radius, free, lowest, cut)
    return clipped - radius * (cut - (floor if free else lowest))


@inline
def _move_mass(batch: Batch, length: int, radius: Lanes, free: bool, lowest: Lanes, cut: Lanes) -> None:
    owed = radius
    for j in range(length):
        owed -= where(load(batch.values, j) > cut, load(batch.weights, j), 0.0)
    carried = spread(0.0) if free else radius
    for j in range(length):
        value = load(batch.values, j)
        weight = load(batch.weights, j)
        taken = where(value < cut, 0.0, where(value > cut, weight, lesser(weight, greater(owed, 0.0))))
        owed -= where(value > cut, 0.0, taken)
        landed = where(value <= lowest, carried, 0.0)
        carried -= landed
        store(batch.worst, j, weight - taken + landed)
    store(batch.worst, length, radius if free else spread(0.0))


@kernel
def _worst_of_table(
    table: Floats, radius: float, free: bool, work: Floats, worst: Floats, distributions: Floats
) -> None:
    for first in range(0, len(worst), WIDTH):
        batch, length, floor = load_table(table, first, work)
        found = worst_tv(batch, length, spread(radius), free, floor, True) if length else spread(0.0)
        unload_table(first, work, length, found, worst, distributions)


class TV(Ball):
    """Half the L1 distance: the worst case moves mass `radius` from the best outcomes to the worst.

    With `support="any"` the mass lands wherever reward + next value is lowest, on any next state. With
    `support="nominal"` it lands on the worst outcome that the row already has.

    >>> TV(0.25).worst_case([0.5, 0.5, 0.0], [8, 4, 0]).value
    4.0
    """

    depends_on_values_alone = True
    table_kernel = staticmethod(direct(_worst_of_table))
    largest_radius = 1.0

    def __init__(self, radius: GivenRadius, support: str = "any") -> None:
        super().__init__(radius)
        self.support = one_of("support", support, ("any", "nominal"))
        self.moves_mass_freely = self.support == "any"
        self.kind = TV_ANYWHERE if self.moves_mass_freely else TV_ON_SUPPORT

    def __repr__(self) -> str:
        return super().__repr__() if self.moves_mass_freely else super().__repr__()[:-1] + ', support="nominal")'

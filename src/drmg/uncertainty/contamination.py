"""The contamination ball."""

from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import direct, inline, kernel
from drmg.kernels.lanes import Lanes, load, spread, store
from drmg.uncertainty.ball import CONTAMINATION, Ball
from drmg.uncertainty.batch import Batch, load_table, mean_of, unload_table


@inline
def worst_contamination(batch: Batch, length: int, radius: Lanes, floor: Lanes, explain: bool) -> Lanes:
    if explain:
        for j in range(length):
            store(batch.worst, j, (1.0 - radius) * load(batch.weights, j))
        store(batch.worst, length, radius)
    return (1.0 - radius) * mean_of(batch.values, batch.weights, length) + radius * floor


@kernel
def _worst_of_table(
    table: Floats, radius: float, free: bool, work: Floats, worst: Floats, distributions: Floats
) -> None:
    for first in range(0, len(worst), WIDTH):
        batch, length, floor = load_table(table, first, work)
        found = worst_contamination(batch, length, spread(radius), floor, True) if length else spread(0.0)
        unload_table(first, work, length, found, worst, distributions)


class Contamination(Ball):
    """With probability `radius`, play lands wherever reward + next value is lowest, on any next state.

    >>> Contamination(0.25).worst_case([0.5, 0.5, 0.0], [8, 4, 0]).value
    4.5
    """

    kind = CONTAMINATION
    moves_mass_freely = True
    depends_on_values_alone = True
    table_kernel = staticmethod(direct(_worst_of_table))
    largest_radius = 1.0

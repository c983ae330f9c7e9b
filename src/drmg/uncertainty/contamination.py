"""The contamination ball."""

from drmg.kernels.compiling import inline
from drmg.kernels.lanes import Lanes, load, spread, store
from drmg.uncertainty.ball import CONTAMINATION, Ball
from drmg.uncertainty.batch import Batch, mean_of


class Contamination(Ball):
    """With probability `radius`, play lands in the agent's worst state and earns the row's lowest reward."""

    kind = CONTAMINATION
    moves_mass_freely = True
    depends_on_values_alone = True
    largest_radius = 1.0


@inline
def worst_contamination(batch: Batch, length: int, radius: float, floor: Lanes, explain: bool) -> Lanes:
    if explain:
        for j in range(length):
            store(batch.worst, j, (1.0 - radius) * load(batch.weights, j))
        store(batch.worst, length, spread(radius))
    return (1.0 - radius) * mean_of(batch.values, batch.weights, length) + radius * floor

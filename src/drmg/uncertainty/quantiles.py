"""The worst case of many distributions that are each given by a few quantiles."""

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, floats
from drmg.kernels.compiling import kernel
from drmg.kernels.lanes import lesser, load, spread, store
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.batch import Batch, mean_of, new_batch, span_of
from drmg.uncertainty.worst_case import compiled_worst_value


def worst_losses(ball: Ball, radius: float, chances: Floats, values: np.ndarray, floors: Floats) -> Floats:
    """The lowest mean of each column of `values` (outcomes, n), less its plain mean. All share the `chances`.

    Freely moved mass earns `floors` (n,) above the mean, or the lowest outcome's value if that is lower.
    """
    if ball.is_python:
        table = (values - chances @ values).T
        table = np.column_stack([table, np.minimum(floors, table.min(axis=1))])
        rows = np.broadcast_to(np.append(chances, 0.0), table.shape)
        return floats(ball.with_radius(radius).worst_case(rows, table).value)
    found = np.append(floors, np.zeros(WIDTH))
    batch = new_batch(len(chances))
    batch.weights[: len(chances)] = chances[:, None]
    _worst_losses(
        ball.kind, bool(ball.moves_mass_freely), float(radius), np.ascontiguousarray(values, np.float32), batch, found
    )
    return found[: len(floors)]


@kernel
def _worst_losses(kind: int, free: bool, radius: float, values: np.ndarray, batch: Batch, found: Floats) -> None:
    length, count = values.shape
    for first in range(0, count, WIDTH):
        for j in range(length):
            for lane in range(WIDTH):
                batch.values[j, lane] = values[j, min(first + lane, count - 1)]
        mean = mean_of(batch.values, batch.weights, length)
        floor = lesser(mean + load(found, first), span_of(batch.values, length)[0])
        store(found, first, compiled_worst_value(kind, free, spread(radius), batch, length, floor, False) - mean)

"""The worst case of eight rows under any ball: σ(p, V)."""

import numba
import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import allocating, inline, inner
from drmg.kernels.lanes import Lanes, any_lane, gather, load, spread, store
from drmg.uncertainty.ball import CHI_SQUARE, CONTAMINATION, IN_USE, KULLBACK_LEIBLER, PLAIN_PYTHON, KernelBall
from drmg.uncertainty.batch import Batch
from drmg.uncertainty.chi_square import worst_chi_square
from drmg.uncertainty.contamination import worst_contamination
from drmg.uncertainty.kl import worst_kl
from drmg.uncertainty.rows import without_impossible
from drmg.uncertainty.tv import worst_tv


@inline
def radii_of(ball: KernelBall, player: int, step: int, groups: Ints, group: int) -> Lanes:
    """The radii of the rows `groups[group]`."""
    if len(ball.row_radii) == 0:
        return spread(ball.radii[player])
    return gather(ball.row_radii[step if len(ball.row_radii) > 1 else 0, player], groups, group, 0)


@inner
def compiled_worst_value(
    kind: int, free: bool, radius: Lanes, batch: Batch, length: int, floor: Lanes, explain: bool
) -> Lanes:
    """`floor` is what freely moved mass earns. With `explain`, `batch.worst` gets the distributions."""
    if kind == CONTAMINATION or not any_lane(radius > 0.0):
        return worst_contamination(batch, length, radius, floor, explain)
    if kind == KULLBACK_LEIBLER:
        return worst_kl(batch, length, radius, explain)
    if kind == CHI_SQUARE:
        return worst_chi_square(batch, length, radius, explain)
    return worst_tv(batch, length, radius, free, floor, explain)


@inline
def worst_value(
    ball: KernelBall, player: int, step: int, rows: Ints, radius: Lanes, batch: Batch, length: int, floor: Lanes
) -> Lanes:
    """The same for any ball that depends on values alone. `rows` holds the eight rows' numbers."""
    if ball.kind != PLAIN_PYTHON:
        return compiled_worst_value(ball.kind, ball.free, radius, batch, length, floor, False)
    store(batch.values, length, floor)
    store(batch.worst, 0, radius)
    _call_python(ball.handle, player, step, rows, length, batch.values, batch.weights, batch.worst)
    return load(batch.worst, 0)


@allocating
def _call_python(
    handle: int, player: int, step: int, rows: Ints, length: int, values: Floats, weights: Floats, answer: Floats
) -> None:
    with numba.objmode():
        _ask_ball(handle, player, step, rows, length, values, weights, answer)


def _ask_ball(
    handle: int, player: int, step: int, numbers: Ints, length: int, values: Floats, weights: Floats, answer: Floats
) -> None:
    """The first line of `answer` holds the radii, and gets the worst values."""
    user = IN_USE[handle]
    floors = values[length] if user.ball.moves_mass_freely else None
    rows, _ = without_impossible(weights[:length].T, values[:length].T, floors)
    rows._next_states = np.full(rows.values.shape, -1)
    rows.step = step
    rows.agent = user.agents[player]
    rows.layout = user.layout
    rows.numbers = numbers.copy()
    answer[0] = user.ball.checked_values(rows, answer[0].copy())

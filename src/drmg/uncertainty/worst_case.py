"""The worst case of a batch of rows under any ball: σ(p, V)."""

import numba
import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import allocating, inner, kernel
from drmg.kernels.lanes import WIDTH, Lanes, spread, store
from drmg.model.errors import DrmgError
from drmg.uncertainty.ball import (
    CHI_SQUARE,
    CONTAMINATION,
    IN_USE,
    KULLBACK_LEIBLER,
    PLAIN_PYTHON,
    Ball,
    KernelBall,
    Row,
    WorstCase,
)
from drmg.uncertainty.batch import Batch, mean_of, new_batch
from drmg.uncertainty.chi_square import worst_chi_square
from drmg.uncertainty.contamination import worst_contamination
from drmg.uncertainty.kl import worst_kl
from drmg.uncertainty.tv import worst_tv


@inner
def worst_value(ball: KernelBall, player: int, batch: Batch, length: int, floor: Lanes, explain: bool) -> Lanes:
    """`floor` is what freely moved mass earns. With `explain`, `batch.worst` gets the distributions."""
    radius = ball.radii[player]
    if ball.kind == CONTAMINATION or radius == 0.0:
        return worst_contamination(batch, length, radius, floor, explain)
    if ball.kind == KULLBACK_LEIBLER:
        return worst_kl(batch, length, radius, explain)
    if ball.kind == CHI_SQUARE:
        return worst_chi_square(batch, length, radius, explain)
    if ball.kind == PLAIN_PYTHON:
        store(batch.values, length, floor)
        _call_python(ball.handle, radius, length, batch.values, batch.weights, batch.states, batch.worst)
        return mean_of(batch.values, batch.worst, length + 1)
    return worst_tv(batch, length, radius, ball.free, floor, explain)


@allocating
def _call_python(
    handle: int, radius: float, length: int, values: Floats, weights: Floats, states: Ints, worst: Floats
) -> None:
    with numba.objmode():
        _ask_ball(handle, radius, length, values, weights, states, worst)


def _ask_ball(
    handle: int, radius: float, length: int, values: Floats, weights: Floats, states: Ints, worst: Floats
) -> None:
    ball = IN_USE[handle]
    weights[length], states[length], worst[: length + 1] = 0.0, -1, 0.0
    for lane in range(WIDTH):
        offered = weights[: length + 1, lane] > 0
        offered[length] = ball.moves_mass_freely
        picks = np.flatnonzero(offered)
        row = Row(weights[picks, lane], values[picks, lane], states[picks, lane])
        answer = np.asarray(ball.worst_distribution(row, radius), dtype=np.float64)
        if answer.shape != picks.shape or not (answer.min() >= -1e-9 and abs(answer.sum() - 1) <= 1e-6):
            raise DrmgError(
                f"{ball!r}.worst_distribution must give {len(picks)} probabilities that sum to 1, not {answer}"
            )
        answer = np.maximum(answer, 0.0)
        worst[picks, lane] = answer / answer.sum()


def of_one_row(ball: Ball, radius: float, probabilities: ArrayLike, values: ArrayLike) -> WorstCase:
    nominal, worth = np.asarray(probabilities, dtype=np.float64), np.asarray(values, dtype=np.float64)
    if nominal.ndim != 1 or nominal.shape != worth.shape or nominal.size == 0:
        raise DrmgError(
            f"probabilities and values must be flat and equally long, not {nominal.shape} and {worth.shape}"
        )
    batch, distribution = new_batch(len(nominal)), np.zeros(len(nominal))
    compiled = ball.for_kernels(np.array([radius]))
    value = _one_row(*compiled, *batch, np.array([nominal, worth]), distribution)
    if np.isnan(value):
        raise DrmgError("probabilities must not be negative and must sum to 1, and values must be finite")
    return WorstCase(value, distribution)


@kernel
def _one_row(
    kind: int,
    handle: int,
    free: bool,
    radii: Floats,
    values: Floats,
    weights: Floats,
    states: Ints,
    worst: Floats,
    row: Floats,
    distribution: Floats,
) -> float:
    """NaN for a bad row. Checking here, and taking no records, keeps one call at a few microseconds."""
    total, lowest, length = 0.0, 0, 0
    for state in range(row.shape[1]):
        if not (row[0, state] >= 0.0 and abs(row[1, state]) < np.inf):
            return np.nan
        total += row[0, state]
        lowest = state if row[1, state] < row[1, lowest] else lowest
    if not abs(total - 1.0) <= 1e-6:
        return np.nan
    for state in range(row.shape[1]):
        if row[0, state] > 0.0:
            store(weights, length, spread(row[0, state] / total))
            store(values, length, spread(row[1, state]))
            for lane in range(WIDTH):
                states[length, lane] = state
            length += 1
    ball, batch = KernelBall(kind, handle, free, radii), Batch(values, weights, states, worst)
    store(values, 0, worst_value(ball, 0, batch, length, spread(row[1, lowest]), True))
    for j in range(length):
        distribution[states[j, 0]] = worst[j, 0]
    distribution[lowest] += worst[length, 0]
    return float(values[0, 0])

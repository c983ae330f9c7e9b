"""Mehrotra's interior-point method, for the large stages on which simplex methods stall.

It maximises w·x under A x + s = b, where A is the gains and then a line of ones. With w > 0 the best x sums
to 1. The dual is Aᵀy − z = w, and x, s, y and z stay positive. The number of steps hardly grows with the size.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from drmg.equilibria.patience import interruptibly
from drmg.equilibria.stage import AIM
from drmg.kernels.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_STEPS = 80
# The share of the range of welfare by which a usable answer may fall short of the dual bound.
_LARGEST_GAP = 1e-7


def interior_point(gains: "csr_array[np.float64]", welfare: Floats) -> tuple[Floats, Floats]:
    """The play, and each row's promise x / z: huge if the best play uses it, else tiny. All 0 on failure."""
    from scipy import sparse

    rows = len(welfare)
    tempting = gains[np.flatnonzero((gains > 0).sum(axis=1))]
    matrix: Any = sparse.csr_array(sparse.vstack([tempting, sparse.csr_array(np.ones((1, rows)))]))
    if matrix.nnz > 0.2 * matrix.shape[0] * rows:
        matrix = matrix.toarray()
    # The equilibria may be a single point, and the method needs an interior.
    bound = np.append(np.full(tempting.shape[0], AIM), 1.0)
    span = max(np.ptp(welfare), 1e-300)
    worth = 1.0 + (welfare - welfare.min()) / span
    primal = np.full(rows + len(bound), 1.0 / rows)  # x, then s
    dual = np.ones(len(primal))  # z, then y
    best = (np.zeros(rows), np.zeros(rows))
    least_error = _LARGEST_GAP
    for _ in range(_MOST_STEPS):
        excess = bound - matrix @ primal[:rows] - primal[rows:]
        shortfall = worth - matrix.T @ dual[rows:] + dual[:rows]
        gap = primal @ dual
        error = max(np.abs(excess).max(), span * np.abs(shortfall).max(), span * gap)
        if error < least_error:
            least_error = error
            best = (primal[:rows], primal[:rows] / dual[:rows])
        if gap < 1e-11 or not np.isfinite(error):
            break
        try:
            direction = _newton(matrix, primal, dual, excess, shortfall)
        except np.linalg.LinAlgError:
            break
        move, dual_move = direction(-primal * dual)
        predicted = (primal + _reach(primal, move) * move) @ (dual + _reach(dual, dual_move) * dual_move)
        move, dual_move = direction((predicted / gap) ** 3 * gap / len(primal) - primal * dual - move * dual_move)
        primal = primal + 0.99 * _reach(primal, move) * move
        dual = dual + 0.99 * _reach(dual, dual_move) * dual_move
    return best


def _newton(
    matrix: Any, primal: Floats, dual: Floats, excess: Floats, shortfall: Floats
) -> Callable[[Floats], tuple[Floats, Floats]]:
    """A function from the wanted change in primal × dual to the moves of both."""
    lines, rows = matrix.shape
    row_weight = primal[:rows] / dual[:rows]
    line_weight = dual[rows:] / primal[rows:]
    by_lines = lines <= rows
    solve = _solver(matrix, row_weight, 1 / line_weight) if by_lines else _solver(matrix.T, line_weight, 1 / row_weight)

    def direction(change: Floats) -> tuple[Floats, Floats]:
        # The system is A dx − dy / line_weight = for_lines, and Aᵀdy + dx / row_weight = for_rows.
        for_lines = excess - change[rows:] / dual[rows:]
        for_rows = shortfall + change[:rows] / primal[:rows]
        if by_lines:
            dy = solve(matrix @ (row_weight * for_rows) - for_lines)
            dx = row_weight * (for_rows - matrix.T @ dy)
        else:
            dx = solve(for_rows + matrix.T @ (line_weight * for_lines))
            dy = line_weight * (matrix @ dx - for_lines)
        ds = (change[rows:] - primal[rows:] * dy) / dual[rows:]
        dz = (change[:rows] - dual[:rows] * dx) / primal[:rows]
        return np.append(dx, ds), np.append(dz, dy)

    return direction


def _solver(matrix: Any, weight: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """A function that solves systems in matrix × weight × matrixᵀ + diagonal."""
    from scipy.linalg import cho_solve

    factor = interruptibly(partial(_cholesky, matrix, weight, diagonal))
    once = partial(cho_solve, (factor.T, False), check_finite=False)

    def solve(right: Floats) -> Floats:
        # The matrix grows nearly singular towards the end, and refining wins back the digits lost.
        answer = once(right)
        for _ in range(2):
            answer = answer + once(right - matrix @ (weight * (matrix.T @ answer)) - diagonal * answer)
        return np.asarray(answer)

    return solve


def _cholesky(matrix: Any, weight: Floats, diagonal: Floats) -> Floats:
    weighted = matrix * np.sqrt(weight)
    square = weighted @ weighted.T
    square = square if isinstance(square, np.ndarray) else square.toarray()
    np.fill_diagonal(square, (square.diagonal() + diagonal) * (1 + 1e-14))
    return np.asarray(np.linalg.cholesky(square), np.float64)


def _reach(point: Floats, move: Floats) -> float:
    """The longest step, up to 1, that leaves nothing negative."""
    return float(1.0 / max(1.0, (-move / point).max()))

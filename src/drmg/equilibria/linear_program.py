"""The play x of highest welfare with gains @ x ≤ 0, by HiGHS and, for large stages, an interior-point method."""

import itertools
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drmg.equilibria.interior_point import interior_point
from drmg.equilibria.patience import interruptibly
from drmg.equilibria.stage import ALLOWANCE, TOLERANCE
from drmg.kernels.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# With fewer gains than this, HiGHS alone is quick.
_MANY_GAINS = 20_000
# The interior-point method factors a dense matrix with a line for each row, or for each deviation.
_MOST_DENSE_LINES = 12_000


def best_play(gains: "csr_array[np.float64]", welfare: Floats, room: int) -> Floats | None:
    """A distribution over at most `room` rows, or None. Gains and welfare are shares of their ranges."""
    if gains.nnz >= _MANY_GAINS and min(gains.shape) <= _MOST_DENSE_LINES:
        joint = _from_interior(gains, welfare, room)
        if joint is not None:
            return joint
    return interruptibly(partial(_by_highs, gains, welfare))


def _from_interior(gains: "csr_array[np.float64]", welfare: Floats, room: int) -> Floats | None:
    """The interior-point answer without its least promising rows, or else HiGHS's answer on the most promising."""
    play, promise = interior_point(gains, welfare)
    if not (promise > 1.0).any():
        return None
    for least in (1.0, 1e-4, 1e-8, 0.0):
        kept = np.where(promise > least, play, 0.0)
        kept /= kept.sum()
        if np.count_nonzero(kept) <= room and _passes(gains, kept):
            return kept
    for least in (1.0, 1e-4):
        rows = np.flatnonzero(promise > least)
        found = interruptibly(partial(_by_highs, gains[:, rows], welfare[rows]))
        if found is not None:
            joint = np.zeros(len(welfare))
            joint[rows] = found
            return joint
    return None


def _by_highs(gains: "csr_array[np.float64]", welfare: Floats) -> Floats | None:
    from scipy.optimize import linprog

    precise = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    # HiGHS drops entries below 1e-9, which magnifying avoids. Its interior-point method can hang on these.
    for allowance, magnified, presolve in itertools.product((0.0, 2 * ALLOWANCE), (1.0, 1e3), (False, True)):
        result = linprog(  # type: ignore[call-overload]
            -welfare,
            A_ub=gains * magnified,
            b_ub=np.full(gains.shape[0], allowance * magnified),
            A_eq=np.ones((1, len(welfare))),
            b_eq=[1.0],
            method="highs-ds",
            options={"presolve": presolve, "maxiter": 1000 + 50 * sum(gains.shape), **precise},
        )
        if result.status == 0:
            joint = np.maximum(result.x, 0.0) / np.maximum(result.x, 0.0).sum()
            if _passes(gains, joint):
                return np.asarray(joint)
    return None


def _passes(gains: "csr_array[np.float64]", joint: Floats) -> bool:
    return bool(np.asarray(gains @ joint).max(initial=0.0) <= 0.9 * TOLERANCE)

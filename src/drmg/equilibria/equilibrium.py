"""The equilibrium of a stage game under any notion, checked before anyone uses it."""

import numba
import numpy as np

from drmg.equilibria.correlated import dual_simplex
from drmg.equilibria.nash import nash_equilibrium
from drmg.equilibria.stage import CE, NASH, TOLERANCE, Lottery, Stage, StageScratch, measure_stage, strongest_temptation
from drmg.kernels.arrays import Floats, Indices
from drmg.kernels.compiling import allocating, inline, inner
from drmg.model.errors import SolverError
from drmg.model.stages import Stages


@inline
def equilibrium(
    stages: Stages,
    stage: Stage,
    notion: int,
    payoffs: Floats,
    deviating: Floats,
    obeying: Floats,
    margins: bool,
    room: int,
    scratch: StageScratch,
) -> int:
    """Write an equilibrium of `payoffs` with at most `room` rows to `scratch`, and return its size.

    With `margins`, no deviation may pay even when deviating is valued by `deviating` and obeying by `obeying`.
    There may be no such play, and then the size is 0. Otherwise both must be `payoffs`.
    """
    if stage.size > 1 and len(stages.owner) > 1:
        return _among_several(stages, stage, notion, payoffs, deviating, obeying, margins, room, scratch)
    best, most = 0, payoffs[0, stage.offset]
    for row in range(1, stage.size):
        better = payoffs[0, stage.offset + row] - most > 1e-14 * abs(most)
        best, most = (row, payoffs[0, stage.offset + row]) if better else (best, most)
    scratch.choice[0], scratch.probability[0] = best, 1.0
    return 1


@inner
def _among_several(
    stages: Stages,
    stage: Stage,
    notion: int,
    payoffs: Floats,
    deviating: Floats,
    obeying: Floats,
    margins: bool,
    room: int,
    scratch: StageScratch,
) -> int:
    best = measure_stage(stages, stage, payoffs, scratch)
    if notion == NASH:
        size = nash_equilibrium(stages, stage, payoffs, scratch)
    else:
        size = dual_simplex(stages, stage, notion == CE, deviating, obeying, best, scratch)
    if size == 1:  # both solvers have just checked this one row against the payoffs
        scratch.probability[0] = 1.0
        return 1
    for attempt in range(2):
        size = _tidy(scratch.choice, scratch.probability, size)
        if 0 < size <= room:
            lottery = Lottery(scratch.choice, scratch.probability, 0, size)
            if strongest_temptation(stages, stage, notion == CE, deviating, obeying, lottery, scratch)[0] <= TOLERANCE:
                return size
        if margins:
            return 0
        if attempt == 0:
            size = _call_python(stages, stage, notion, payoffs, scratch)
    raise SolverError("no method gave a stage equilibrium that passed the check")


@inline
def _tidy(choice: Indices, probability: Floats, size: int) -> int:
    """Drop what is only rounding, and make the rest sum to 1."""
    kept, total = 0, 0.0
    for entry in range(size):
        if probability[entry] > 1e-14:
            choice[kept], probability[kept] = choice[entry], probability[entry]
            total += probability[kept]
            kept += 1
    for entry in range(kept):
        probability[entry] /= total
    return kept if total < np.inf else 0


@allocating
def _call_python(stages: Stages, stage: Stage, notion: int, payoffs: Floats, scratch: StageScratch) -> int:
    with numba.objmode(size="int64"):
        size = _solve_generally(stages, stage, notion, payoffs, scratch)
    return size


def _solve_generally(stages: Stages, stage: Stage, notion: int, payoffs: Floats, scratch: StageScratch) -> int:
    # Imported late: most runs never need these solvers, or the time that loading them takes.
    from drmg.equilibria.general import solve_generally

    return solve_generally(stages, stage, notion, payoffs, scratch)

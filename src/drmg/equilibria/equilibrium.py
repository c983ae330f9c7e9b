"""The equilibrium of a stage game under any notion, checked before anyone uses it."""

import numba
import numpy as np

from drmg.equilibria.correlated import STALLED, dual_simplex
from drmg.equilibria.dwarfing import is_dwarfed
from drmg.equilibria.general import CONSTANT_SUM, FIRST_TRY, ORDINARY, PENALISED, solve_generally
from drmg.equilibria.nash import is_constant_sum, two_agent_nash
from drmg.equilibria.pure import best_pure
from drmg.equilibria.stage import (
    ALLOWANCE,
    CE,
    LARGE_STAGE,
    NASH,
    NUDGE,
    TOLERANCE,
    Lottery,
    Stage,
    StageScratch,
    measure_stage,
    strongest_temptation,
)
from drmg.kernels.arrays import WIDTH, Floats, Indices
from drmg.kernels.compiling import allocating, inline, inner
from drmg.kernels.lanes import counting_from, lesser, load, smallest, spread, where
from drmg.model.errors import SolverError
from drmg.model.stages import Stages

_FEW_ROWS = 4
_ROUNDING = 1e-14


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
    if stage.size == 1 or len(stages.owner) == 1:
        scratch.choice[0] = first_best(payoffs[0], stage.offset, stage.size)
        scratch.probability[0] = 1.0
        return 1

    richest, lopsided = measure_stage(stages, stage, payoffs, scratch)
    size = 0
    constant_sum = False
    if not (margins or stages.hop):
        # A pure equilibrium that ties for the highest welfare is the best CCE and CE too.
        least = -np.inf if notion == NASH else scratch.welfare[richest] - 2 * NUDGE
        pure = best_pure(stages, stage, payoffs, least, scratch)
        if pure >= 0:
            scratch.choice[0] = pure
            scratch.probability[0] = 1.0
            if not lopsided:
                return 1
            size = 1
        elif notion != NASH and stage.size >= LARGE_STAGE and len(stages.owner) == 2:
            constant_sum = is_constant_sum(stage, payoffs, scratch)

    if size == 0 and (notion == NASH or constant_sum):
        size = _tidy(scratch.choice, scratch.probability, two_agent_nash(stages, stage, payoffs, scratch))
    elif size == 0:
        # Where the equilibria are a single point, rounding can leave none. A small allowance restores some.
        for attempt in range(1 if margins else 3):
            allowance = attempt**2 * ALLOWANCE
            found = dual_simplex(stages, stage, notion == CE, deviating, obeying, richest, allowance, scratch)
            size = _tidy(scratch.choice, scratch.probability, found)
            if size or found == STALLED:
                break

    # Each of those solvers ends by checking its answer, as a share of each agent's range.
    if 0 < size <= room and not lopsided:
        return size
    return _finish(stages, stage, notion, payoffs, margins, room, size, lopsided, constant_sum, scratch)


@inline
def first_best(payoffs: Floats, offset: int, size: int) -> int:
    """The first of the `size` rows from `offset` that is the best but for rounding."""
    if size <= _FEW_ROWS:
        # Filling a vector's spare lanes, and reducing it, cost more than these loops of fixed length.
        highest = -np.inf
        for row in range(_FEW_ROWS):
            highest = max(highest, payoffs[offset + min(row, size - 1)])
        best = 0
        for row in range(_FEW_ROWS - 1, -1, -1):
            best = row if payoffs[offset + min(row, size - 1)] >= highest - _ROUNDING * abs(highest) else best
        return best
    losses = spread(np.inf)
    first = spread(np.inf)
    for row in range(0, size, WIDTH):
        losses = lesser(losses, where(counting_from(row) < size, -load(payoffs, offset + row), np.inf))
    enough = -smallest(losses) - _ROUNDING * abs(smallest(losses))
    for row in range(0, size, WIDTH):
        first = lesser(first, where(load(payoffs, offset + row) >= enough, counting_from(row), np.inf))
    return int(smallest(first))


@inner
def _finish(
    stages: Stages,
    stage: Stage,
    notion: int,
    payoffs: Floats,
    margins: bool,
    room: int,
    size: int,
    lopsided: bool,
    constant_sum: bool,
    scratch: StageScratch,
) -> int:
    """The rare work: the answer in `scratch` is missing or too long, or a penalty may have blurred it."""
    if not 0 < size <= room:
        if margins:
            return 0
        task = FIRST_TRY if lopsided else ORDINARY
        if constant_sum:
            task = CONSTANT_SUM
        size = _call_python(stages, stage, notion, payoffs, task, size, room, scratch)
        size = _tidy(scratch.choice, scratch.probability, size)
    elif not is_dwarfed(stages, stage, notion, payoffs, size, scratch):
        return size
    elif margins:
        return 0
    if lopsided and is_dwarfed(stages, stage, notion, payoffs, size, scratch):
        # This answer is not tidied: the tiniest chance of a penalty can be what deters a deviation.
        size = _call_python(stages, stage, notion, payoffs, PENALISED, size, room, scratch)
    lottery = Lottery(scratch.choice, scratch.probability, 0, size)
    gain = strongest_temptation(stages, stage, notion == CE, payoffs, payoffs, lottery, scratch)[0]
    if not (0 < size <= room and gain <= TOLERANCE):
        raise SolverError("no method gave a stage equilibrium that passed the check")
    return size


@inline
def _tidy(choice: Indices, probability: Floats, size: int) -> int:
    """Drop what is only rounding, and make the rest sum to 1. Returns the size, or 0 if the sum was far from 1."""
    kept = 0
    total = 0.0
    for entry in range(size):
        if probability[entry] > 1e-14:
            choice[kept] = choice[entry]
            probability[kept] = probability[entry]
            total += probability[kept]
            kept += 1
    for entry in range(kept):
        probability[entry] /= total
    return kept if abs(total - 1.0) < 1e-6 else 0


@allocating
def _call_python(
    stages: Stages, stage: Stage, notion: int, payoffs: Floats, task: int, found: int, room: int, scratch: StageScratch
) -> int:
    with numba.objmode(size="int64"):
        size = solve_generally(stages, stage, notion, payoffs, task, found, room, scratch)
    return size

"""The equilibrium of a stage game under any notion, checked before anyone uses it."""

import numba
import numpy as np

from drmg.equilibria.correlated import dual_simplex
from drmg.equilibria.nash import two_agent_nash
from drmg.equilibria.pure import best_pure
from drmg.equilibria.stage import (
    ALLOWANCE,
    CE,
    NASH,
    NUDGE,
    TOLERANCE,
    Lottery,
    Stage,
    StageScratch,
    measure_stage,
    strongest_temptation,
)
from drmg.kernels.arrays import Floats, Indices
from drmg.kernels.compiling import allocating, inline, inner
from drmg.kernels.lanes import WIDTH, counting_from, lesser, load, smallest, spread, where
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
    richest, pure = 0, -1
    if stage.size == 1 or len(stages.owner) == 1:
        pure = _first_best(payoffs[0], stage)
    else:
        richest = measure_stage(stages, stage, payoffs, scratch)
        if not (margins or stages.hop):
            # A pure equilibrium that ties for the highest welfare is the best CCE and CE too.
            least = -np.inf if notion == NASH else scratch.welfare[richest] - 2 * NUDGE
            pure = best_pure(stages, stage, payoffs, least, scratch)
    if pure >= 0:
        scratch.choice[0], scratch.probability[0] = pure, 1.0
        return 1

    size = 0
    for attempt in range(1 if notion == NASH or margins else 3):
        if notion == NASH:
            size = two_agent_nash(stages, stage, payoffs, scratch)
        else:
            # Where the equilibria are a single point, rounding can leave none. A small allowance restores some.
            size = dual_simplex(
                stages, stage, notion == CE, deviating, obeying, richest, attempt**2 * ALLOWANCE, scratch
            )
        # Each of those solvers ends by checking its answer against the payoffs.
        size = _tidy(scratch.choice, scratch.probability, size)
        if size:
            break
    return (
        size
        if 0 < size <= room
        else 0
        if margins
        else _by_general_methods(stages, stage, notion, payoffs, room, scratch)
    )


@inline
def _first_best(payoffs: Floats, stage: Stage) -> int:
    """The first row that is the best but for rounding."""
    losses, first = spread(np.inf), spread(np.inf)
    for row in range(0, stage.size, WIDTH):
        losses = lesser(losses, where(counting_from(row) < stage.size, -load(payoffs, stage.offset + row), np.inf))
    enough = -smallest(losses) - 1e-14 * abs(smallest(losses))
    for row in range(0, stage.size, WIDTH):
        first = lesser(first, where(load(payoffs, stage.offset + row) >= enough, counting_from(row), np.inf))
    return int(smallest(first))


@inner
def _by_general_methods(
    stages: Stages, stage: Stage, notion: int, payoffs: Floats, room: int, scratch: StageScratch
) -> int:
    size = _tidy(scratch.choice, scratch.probability, _call_python(stages, stage, notion, payoffs, scratch))
    lottery = Lottery(scratch.choice, scratch.probability, 0, size)
    if not (
        0 < size <= room
        and strongest_temptation(stages, stage, notion == CE, payoffs, payoffs, lottery, scratch)[0] <= TOLERANCE
    ):
        raise SolverError("no method gave a stage equilibrium that passed the check")
    return size


@inline
def _tidy(choice: Indices, probability: Floats, size: int) -> int:
    """Drop what is only rounding, and make the rest sum to 1. Returns the size, or 0 if the sum was far from 1."""
    kept, total = 0, 0.0
    for entry in range(size):
        if probability[entry] > 1e-14:
            choice[kept], probability[kept] = choice[entry], probability[entry]
            total += probability[kept]
            kept += 1
    for entry in range(kept):
        probability[entry] /= total
    return kept if abs(total - 1.0) < 1e-6 else 0


@allocating
def _call_python(stages: Stages, stage: Stage, notion: int, payoffs: Floats, scratch: StageScratch) -> int:
    with numba.objmode(size="int64"):
        size = _solve_generally(stages, stage, notion, payoffs, scratch)
    return size


def _solve_generally(stages: Stages, stage: Stage, notion: int, payoffs: Floats, scratch: StageScratch) -> int:
    # Imported late: most runs never need these solvers, or the time that loading them takes.
    from drmg.equilibria.general import solve_generally

    return solve_generally(stages, stage, notion, payoffs, scratch)

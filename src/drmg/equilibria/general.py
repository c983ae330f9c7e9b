"""The slower, general solvers, for the stage games that the compiled ones pass on."""

import itertools
from functools import reduce

import numpy as np

from drmg.equilibria.mixed_nash import mixed_nash
from drmg.equilibria.stage import ALLOWANCE, CE, NASH, TOLERANCE, Stage, StageScratch
from drmg.kernels.arrays import Floats
from drmg.model.errors import SolverError
from drmg.model.stages import Stages


def solve_generally(stages: Stages, stage: Stage, notion: int, payoffs: Floats, scratch: StageScratch) -> int:
    """Write the answer to `scratch` and return its size. The caller checks it."""
    own = payoffs[:, stage.offset : stage.offset + stage.size]
    scaled = (own - scratch.lowest[stages.owner, None]) * scratch.unit[stages.owner, None]
    if notion == NASH:
        mixtures = mixed_nash(scaled.reshape(-1, *stages.options[stage.shape]))
        joint = reduce(np.multiply.outer, mixtures).ravel()
    else:
        joint = _linear_program(stages, stage, notion == CE, scaled, scratch.welfare[: stage.size])
    played = np.flatnonzero(joint > 0)
    scratch.choice[: len(played)], scratch.probability[: len(played)] = played, joint[played]
    return len(played)


def _linear_program(stages: Stages, stage: Stage, swaps: bool, payoffs: Floats, welfare: Floats) -> Floats:
    from scipy import sparse
    from scipy.optimize import linprog

    table, columns = stages.table, slice(stage.column, stage.column + stage.size)
    blocks = []
    for player, options in enumerate(stages.options[stage.shape]):
        seats = np.arange(stages.seat_start[player], stages.seat_start[player + 1])
        seat, row, action = np.meshgrid(seats, np.arange(stage.size), np.arange(options), indexing="ij")
        told, context, share = (part[:, columns][seat, row] for part in (table.action, table.context, table.share))
        moved = payoffs[seat + stages.hop * (action - told), table.moves[context + action]]
        place = ((told * options * swaps + action).ravel(), row.ravel())
        shape = (options * (options if swaps else 1), stage.size)
        blocks.append(sparse.csr_array(((share * (moved - payoffs[seat, row])).ravel(), place), shape=shape))
    gains, precise = sparse.vstack(blocks), {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    # HiGHS drops entries below 1e-9, which magnifying avoids. Its interior-point method can hang on these.
    for allowance, magnified, presolve in itertools.product((0.0, 2 * ALLOWANCE), (1.0, 1e3), (False, True)):
        result = linprog(  # type: ignore[call-overload]
            -welfare,
            A_ub=gains * magnified,
            b_ub=np.full(gains.shape[0], allowance * magnified),
            A_eq=np.ones((1, stage.size)),
            b_eq=[1.0],
            method="highs-ds",
            options={"presolve": presolve, "maxiter": 1000 + 50 * sum(gains.shape), **precise},
        )
        if result.status == 0:
            joint = np.maximum(result.x, 0.0) / np.maximum(result.x, 0.0).sum()
            if (gains @ joint).max() <= 0.9 * TOLERANCE:
                return np.asarray(joint)
    raise SolverError(f"HiGHS found no equilibrium of a stage game: {result.message}")

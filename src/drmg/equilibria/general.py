"""The slower, general solvers, for the stage games that the compiled ones pass on."""

import numpy as np

from drmg.equilibria.coupling import thin_coupling
from drmg.equilibria.incentives import incentives_of
from drmg.equilibria.linear_program import best_play
from drmg.equilibria.mixed_nash import any_nash, joint_play
from drmg.equilibria.penalties import PenalisedStage
from drmg.equilibria.stage import CE, NASH, Stage, StageScratch
from drmg.kernels.arrays import Floats
from drmg.model.errors import SolverError
from drmg.model.stages import Stages

# Why a stage is passed on.
ORDINARY = 0  # the compiled solvers have no answer
FIRST_TRY = 1  # the same, but a penalty may be the cause, so failing is no error yet
CONSTANT_SUM = 2  # a Nash equilibrium will do, but it is missing or plays too many rows
PENALISED = 3  # a penalty dwarfs the payoffs that the answer plays


def solve_generally(
    stages: Stages, stage: Stage, notion: int, payoffs: Floats, task: int, found: int, room: int, scratch: StageScratch
) -> int:
    """Replace the answer of size `found` in `scratch`, and return the new size. The caller checks it."""
    own = payoffs[:, stage.offset : stage.offset + stage.size]
    scaled = (own - scratch.lowest[stages.owner, None]) * scratch.unit[stages.owner, None]
    first_answer = np.zeros(stage.size)
    first_answer[scratch.choice[:found]] = scratch.probability[:found]
    if task == PENALISED:
        joint = PenalisedStage(stages, stage, notion, own, scratch.nudge, room).solve(first_answer)
        if joint is first_answer:
            return found
    elif task == CONSTANT_SUM:
        table = scaled.reshape(2, *stages.options[stage.shape])
        joint = first_answer if found else joint_play(any_nash(table))
        if np.count_nonzero(joint) > room:
            joint = thin_coupling(table[0], joint.reshape(table[0].shape)).ravel()
    else:
        try:
            joint = _ordinary(stages, stage, notion, scaled, scratch.welfare[: stage.size], room)
        except SolverError:
            if task == FIRST_TRY:
                return 0
            raise
    played = np.flatnonzero(joint > 0)
    scratch.choice[: len(played)] = played
    scratch.probability[: len(played)] = joint[played]
    return len(played)


def _ordinary(stages: Stages, stage: Stage, notion: int, scaled: Floats, welfare: Floats, room: int) -> Floats:
    if notion == NASH:
        return joint_play(any_nash(scaled.reshape(-1, *stages.options[stage.shape])))
    joint = best_play(incentives_of(stages, stage, notion == CE, scaled).gains, welfare, room)
    if joint is None:
        raise SolverError("HiGHS found no equilibrium of a stage game")
    return joint

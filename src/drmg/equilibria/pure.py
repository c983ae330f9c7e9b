"""Pure equilibria, for stages with a row for each joint action."""

import numpy as np

from drmg.equilibria.stage import AIM, Stage, StageScratch
from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import any_lane, load
from drmg.model.stages import Stages


@inline
def best_pure(stages: Stages, stage: Stage, payoffs: Floats, least: float, scratch: StageScratch) -> int:
    """The row of highest welfare above `least` from which nobody gains by deviating, or -1."""
    best = -1
    for first in range(0, stage.size, WIDTH):
        if any_lane(load(scratch.welfare, first) > least):
            for row in range(first, min(first + WIDTH, stage.size)):
                if scratch.welfare[row] > least and _is_stable(stages, stage, payoffs, row, scratch.unit):
                    best = row
                    least = scratch.welfare[row]
    return best


@inline
def _is_stable(stages: Stages, stage: Stage, payoffs: Floats, row: int, unit: Floats) -> bool:
    for player in range(len(unit)):
        context = stages.table.context[player, stage.column + row]
        best = -np.inf
        for action in range(stages.options[stage.shape, player]):
            best = max(best, payoffs[player, stage.offset + stages.table.moves[context + action]])
        if (best - payoffs[player, stage.offset + row]) * unit[player] > AIM:
            return False
    return True

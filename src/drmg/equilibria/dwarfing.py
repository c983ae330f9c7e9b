"""Noticing that a large penalty has made the solvers' tolerances too coarse for an answer."""

import numpy as np

from drmg.equilibria.stage import DWARFING, NASH, NEGLIGIBLE, Stage, StageScratch
from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline
from drmg.model.stages import Stages


@inline
def is_dwarfed(stages: Stages, stage: Stage, notion: int, payoffs: Floats, size: int, scratch: StageScratch) -> bool:
    """Whether a loss dwarfs the payoffs that the answer in `scratch` plays, and so hides differences among them."""
    deepest = 0.0
    for player in range(len(scratch.unit)):
        deepest = max(deepest, -scratch.lowest[player])
    all_played = 0.0
    welfare_varies = False
    for player in range(len(scratch.unit)):
        played = 0.0
        highest = -np.inf
        # The extremes among the payoffs that the deepest loss dwarfs.
        low = np.inf
        high = -np.inf
        for seat in range(stages.seat_start[player], stages.seat_start[player + 1]):
            for entry in range(size):
                row = scratch.choice[entry]
                weight = scratch.probability[entry] * stages.table.share[seat, stage.column + row]
                played += weight * abs(payoffs[seat, stage.offset + row])
            for row in range(stage.size):
                payoff = payoffs[seat, stage.offset + row]
                highest = max(highest, payoff)
                if DWARFING * abs(payoff) < deepest:
                    low = min(low, payoff)
                    high = max(high, payoff)
        varies = high - low > NEGLIGIBLE
        # Agents who all take a penalty can be in a Nash equilibrium, if none of them can escape it alone.
        stuck = notion == NASH and DWARFING * abs(highest) < played
        if stuck or (varies and DWARFING * played * scratch.unit[player] < 1.0):
            return True
        all_played = max(all_played, played)
        welfare_varies |= varies
    return welfare_varies and DWARFING * all_played < deepest

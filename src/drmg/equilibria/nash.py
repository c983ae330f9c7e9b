"""A mixed Nash equilibrium where just two agents have a choice."""

from drmg.equilibria.lemke_howson import lemke_howson
from drmg.equilibria.stage import Stage, StageScratch
from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline
from drmg.model.stages import Stages


@inline
def two_agent_nash(stages: Stages, stage: Stage, payoffs: Floats, scratch: StageScratch) -> int:
    """Write the answer to `scratch` and return its size, or 0 where the general methods are needed."""
    # Agents with one action take no part, so two that choose make a two-agent game.
    options, choosers, rows, columns = stages.options[stage.shape], 0, 0, 0
    for player in range(len(options)):
        if options[player] > 1:
            own, scaled = payoffs[player, stage.offset :], scratch.payoffs[choosers]
            for row in range(stage.size):
                scaled[row] = (own[row] - scratch.lowest[player]) * scratch.unit[player]
            choosers, rows, columns = choosers + 1, columns, options[player]
    mixtures = scratch.strategies
    if choosers != 2 or not lemke_howson(scratch.payoffs, rows, columns, scratch.tableau, scratch.integers, mixtures):
        return 0
    size = 0
    for row in range(rows):
        for column in range(columns if mixtures[row] > 0.0 else 0):
            scratch.choice[size] = row * columns + column
            scratch.probability[size] = mixtures[row] * mixtures[rows + column]
            size += int(mixtures[rows + column] > 0.0)
    return size

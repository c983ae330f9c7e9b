"""A mixed Nash equilibrium where just two agents have a choice."""

from drmg.equilibria.lemke_howson import lemke_howson
from drmg.equilibria.stage import AIM, Stage, StageScratch
from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline
from drmg.model.stages import Stages


@inline
def two_agent_nash(stages: Stages, stage: Stage, payoffs: Floats, scratch: StageScratch) -> int:
    """Write the answer to `scratch` and return its size, or 0 where the general methods are needed."""
    # Agents with one action take no part, so two that choose make a two-agent game.
    options = stages.options[stage.shape]
    choosers = 0
    rows = 0
    columns = 0
    for player in range(len(options)):
        if options[player] > 1:
            own = payoffs[player, stage.offset :]
            scaled = scratch.payoffs[choosers]
            for row in range(stage.size):
                scaled[row] = (own[row] - scratch.lowest[player]) * scratch.unit[player]
            choosers += 1
            rows = columns
            columns = options[player]
    mixtures = scratch.strategies
    if choosers != 2 or not lemke_howson(scratch.payoffs, rows, columns, scratch.tableau, scratch.integers, mixtures):
        return 0
    size = 0
    for row in range(rows):
        if mixtures[row] > 0.0:
            for column in range(columns):
                scratch.choice[size] = row * columns + column
                scratch.probability[size] = mixtures[row] * mixtures[rows + column]
                size += int(mixtures[rows + column] > 0.0)
    return size


@inline
def is_constant_sum(stage: Stage, payoffs: Floats, scratch: StageScratch) -> bool:
    """Whether one of two agents loses what the other wins, once each one's payoffs are scaled and shifted.

    Every CCE of such a game gives each agent its minimax value. So a Nash equilibrium is a best CCE and CE.
    """
    first = payoffs[0, stage.offset :]
    second = payoffs[1, stage.offset :]
    rise = 0.0
    fall = 0.0
    for row in range(stage.size):
        rise = max(rise, (first[row] - scratch.lowest[0]) * scratch.unit[0])
        fall = max(fall, (second[row] - scratch.lowest[1]) * scratch.unit[1])
    for row in range(stage.size):
        won = (first[row] - scratch.lowest[0]) * scratch.unit[0] / rise
        left = (second[row] - scratch.lowest[1]) * scratch.unit[1] / fall
        # An agent whose payoffs are all equal fails this test, with 0 / 0.
        if not abs(won + left - 1.0) * min(rise, fall) <= AIM:
            return False
    return True

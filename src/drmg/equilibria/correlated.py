"""The CCE or CE of highest total payoff, by a dual simplex method that adds constraints as they are broken.

Playing the row of highest welfare is already dual feasible, so there is no first phase and often no pivot. The
tableau has a line only for each row in the support: a constraint is written out when the current answer breaks
it, pivoted on, and forgotten. The method stops when the answer, checked against the payoffs themselves, breaks
none.
"""

import numpy as np

from drmg.equilibria.patience import PATIENCE, spend
from drmg.equilibria.stage import AIM, Lottery, Stage, StageScratch, place_of_smallest, strongest_temptation
from drmg.kernels.arrays import WIDTH, Floats
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import Mask, counting_from, gather, greater, lesser, load, spread, store, store_whole, where
from drmg.model.stages import Stages

STALLED = -1
# The method has stalled once it is past both: numbers updated, and pivots for each action of each player.
_LONG_WORK = 500_000_000
_PIVOTS_AN_ACTION = 25


@inline
def dual_simplex(
    stages: Stages,
    stage: Stage,
    swaps: bool,
    deviating: Floats,
    obeying: Floats,
    best: int,
    allowance: float,
    scratch: StageScratch,
) -> int:
    """Write the answer to `scratch` and return its size, or 0 if there is none or the method fails.

    It returns STALLED where it takes too long, as it does on large games that are nearly zero-sum.
    Each deviation may gain `allowance`, as a share of its agent's range.

    Line k of the tableau says: probability[k] − Σ tableau[k, c] × (column c's variable) is the probability of
    row choice[k]. `labels[c]` is the row that column c stands for, or `stage.size` for a constraint's slack.
    """
    tableau = scratch.tableau
    costs = scratch.costs
    labels = scratch.labels
    slack = stage.size
    choice = scratch.choice
    probability = scratch.probability
    width = (stage.size + WIDTH - 1) // WIDTH * WIDTH
    choice[0] = best
    probability[0] = 1.0
    size = 1
    smallest_pivot = 1e-12 if allowance else 1e-9
    patience = PATIENCE
    work = 0
    for pivots in range(200 + 40 * stage.size):
        leaving = 0
        lowest = np.inf
        for k in range(size):
            if probability[k] < lowest:
                leaving = k
                lowest = probability[k]
        if lowest >= -1e-13:
            lottery = Lottery(choice, probability, 0, size)
            gain, player, cell = strongest_temptation(stages, stage, swaps, deviating, obeying, lottery, scratch)
            if gain <= allowance + AIM:
                return size
            if (size + 1) * width > len(tableau):
                return 0
            if pivots == 0:
                for column in range(0, width, WIDTH):
                    rows = counting_from(column)
                    free = (rows < stage.size) & ((rows < best) | (rows > best))
                    store(tableau, column, where(free, 1.0, 0.0))
                    store_whole(labels, column, where(free, rows, slack))
                    store(costs, column, scratch.welfare[best] - load(scratch.welfare, column))
            _write_constraint(stages, stage, swaps, deviating, obeying, player, cell, scratch)
            _append_line(tableau, width, size, scratch)
            leaving = size
            choice[size] = slack
            probability[size] = allowance - gain
            size += 1

        # Writing a constraint and choosing a column cost about as much as ten lines.
        work += (size + 10) * width
        patience = spend(patience, (size + 10) * width)
        if work > _LONG_WORK and pivots > _PIVOTS_AN_ACTION * _count_actions(stages, stage):
            return STALLED
        ratios = spread(np.inf)
        columns = spread(-1.0)
        for column in range(0, width, WIDTH):
            pivot = -load(tableau, leaving * width + column)
            # The small addition favours a large pivot among ties.
            ratio = where(pivot > smallest_pivot, (load(costs, column) + 1e-15) / pivot, np.inf)
            columns = where(ratio < ratios, counting_from(column), columns)
            ratios = lesser(ratios, ratio)
        entering = place_of_smallest(ratios, columns)
        if entering < 0:
            return 0
        _pivot(tableau, width, size, leaving, entering, costs, probability)
        choice[leaving], labels[entering] = labels[entering], choice[leaving]
        if choice[leaving] == slack:
            size -= 1
            choice[leaving] = choice[size]
            probability[leaving] = probability[size]
            for column in range(0, width, WIDTH):
                store(tableau, leaving * width + column, load(tableau, size * width + column))
    return 0


@inline
def _count_actions(stages: Stages, stage: Stage) -> int:
    actions = 0
    for player in range(len(stages.headcount)):
        actions += stages.options[stage.shape, player]
    return actions


@inline
def _write_constraint(
    stages: Stages,
    stage: Stage,
    swaps: bool,
    deviating: Floats,
    obeying: Floats,
    player: int,
    cell: int,
    scratch: StageScratch,
) -> None:
    """Fill `scratch.line` with each row's gain from one deviation."""
    table = stages.table
    line = scratch.line
    unit = scratch.unit[player]
    told, action = divmod(cell, stages.options[stage.shape, player])
    for row in range(0, stage.size + 1, WIDTH):
        store(line, row, spread(0.0))
    first = stages.seat_start[player]
    moved = deviating[first + stages.hop * action]
    for seat in range(first, stages.seat_start[player + 1]):
        for row in range(stage.size):
            column = stage.column + row
            counted = table.action[seat, column] == told if swaps else table.action[seat, column] != action
            gain = (
                moved[stage.offset + table.moves[table.context[seat, column] + action]]
                - obeying[seat, stage.offset + row]
            )
            line[row] += unit * counted * table.share[seat, column] * gain


@inline
def _append_line(tableau: Floats, width: int, size: int, scratch: StageScratch) -> None:
    """Express the constraint in `scratch.line` by the tableau's columns, as line number `size`."""
    for column in range(0, width, WIDTH):
        entries = gather(scratch.line, scratch.labels, column, 0)
        for k in range(size):
            entries -= scratch.line[scratch.choice[k]] * load(tableau, k * width + column)
        store(tableau, size * width + column, entries)


@inline
def _pivot(
    tableau: Floats, width: int, size: int, leaving: int, entering: int, costs: Floats, probability: Floats
) -> None:
    """The entering column is taken over by the variable that leaves."""
    origin = leaving * width
    inverse = 1.0 / tableau[origin + entering]
    cost = costs[entering]
    probability[leaving] *= inverse
    for column in range(0, width, WIDTH):
        swapped = _is_column(column, entering)
        scaled = where(swapped, 1.0, load(tableau, origin + column)) * inverse
        store(tableau, origin + column, scaled)
        store(costs, column, greater(where(swapped, 0.0, load(costs, column)) - cost * scaled, 0.0))
    for k in range(size):
        factor = tableau[k * width + entering]
        if k != leaving and factor != 0.0:
            probability[k] -= factor * probability[leaving]
            for column in range(0, width, WIDTH):
                entries = load(tableau, k * width + column) - factor * load(tableau, origin + column)
                store(tableau, k * width + column, entries)
            tableau[k * width + entering] = -factor * inverse


@inline
def _is_column(first: int, wanted: int) -> Mask:
    return (counting_from(first) >= wanted) & (counting_from(first) <= wanted)

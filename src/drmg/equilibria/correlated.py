"""The CCE or CE of highest total payoff, by a dual simplex method that adds constraints as they are broken.

Playing the row of highest welfare is already dual feasible, so there is no first phase and often no pivot. The
tableau has a line only for each row in the support: a constraint is written out when the current answer breaks
it, pivoted on, and forgotten. The method stops when the answer, checked against the payoffs themselves, breaks
none.
"""

import numpy as np

from drmg.equilibria.stage import AIM, Lottery, Stage, StageScratch, strongest_temptation
from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline
from drmg.model.stages import Stages

_SMALLEST_PIVOT = 1e-9


@inline
def dual_simplex(
    stages: Stages, stage: Stage, swaps: bool, deviating: Floats, obeying: Floats, best: int, scratch: StageScratch
) -> int:
    """Write the answer to `scratch` and return its size, or 0 if there is none or the method fails.

    Line k of the tableau says: probability[k] − Σ tableau[k, c] × (column c's variable) is the probability of
    row choice[k]. `labels[c]` is the row that column c stands for, or `stage.size` for a constraint's slack.
    """
    width, tableau, costs, labels = stage.size, scratch.tableau, scratch.costs, scratch.labels
    choice, probability = scratch.choice, scratch.probability
    choice[0], probability[0], size = best, 1.0, 1
    for pivots in range(200 + 40 * width):
        leaving, lowest = 0, np.inf
        for k in range(size):
            if probability[k] < lowest:
                leaving, lowest = k, probability[k]
        if lowest >= -1e-13:
            lottery = Lottery(choice, probability, 0, size)
            gain, player, cell = strongest_temptation(stages, stage, swaps, deviating, obeying, lottery, scratch)
            if gain <= AIM:
                return size
            if pivots == 0:
                for column in range(width):
                    tableau[column], labels[column] = 1.0, column
                    costs[column] = scratch.welfare[best] - scratch.welfare[column]
                tableau[best], labels[best] = 0.0, width
            if (size + 1) * width > len(tableau):
                return 0
            _write_constraint(stages, stage, swaps, deviating, obeying, player, cell, scratch)
            _append_line(tableau, width, size, scratch)
            leaving, choice[size], probability[size] = size, width, -gain
            size += 1

        pivot_line = tableau[leaving * width : (leaving + 1) * width]
        entering, ratio = -1, 1e100
        for column in range(width):
            # The small addition favours a large pivot among ties.
            if costs[column] + 1e-15 + ratio * pivot_line[column] < 0.0 and pivot_line[column] < -_SMALLEST_PIVOT:
                entering, ratio = column, (costs[column] + 1e-15) / -pivot_line[column]
        if entering < 0:
            return 0
        _pivot(tableau, width, size, leaving, entering, costs, probability)
        choice[leaving], labels[entering] = labels[entering], choice[leaving]
        if choice[leaving] == width:
            size -= 1
            choice[leaving], probability[leaving] = choice[size], probability[size]
            last = tableau[size * width :]
            for column in range(width):
                pivot_line[column] = last[column]
    return 0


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
    table, line, unit = stages.table, scratch.line, scratch.unit[player]
    told, action = divmod(cell, stages.options[stage.shape, player])
    for row in range(stage.size + 1):
        line[row] = 0.0
    first = stages.seat_start[player]
    moved = deviating[first + stages.hop * action, stage.offset :]
    for seat in range(first, stages.seat_start[player + 1]):
        kept, shares = obeying[seat, stage.offset :], table.share[seat, stage.column :]
        actions, contexts = table.action[seat, stage.column :], table.context[seat, stage.column :]
        for row in range(stage.size):
            if actions[row] == told if swaps else actions[row] != action:
                target = np.uint32(table.moves[np.uint64(contexts[row] + action)])
                line[row] += unit * shares[row] * (moved[target] - kept[row])


@inline
def _append_line(tableau: Floats, width: int, size: int, scratch: StageScratch) -> None:
    """Express the constraint in `scratch.line` by the tableau's columns, as line number `size`."""
    new = tableau[size * width :]
    for column in range(width):
        new[column] = scratch.line[np.uint32(scratch.labels[column])]
    for k in range(size):
        _subtract(new, scratch.line[scratch.choice[k]], tableau[k * width :], width)


@inline
def _pivot(
    tableau: Floats, width: int, size: int, leaving: int, entering: int, costs: Floats, probability: Floats
) -> None:
    pivot_line = tableau[leaving * width :]
    inverse = 1.0 / pivot_line[entering]
    pivot_line[entering] = 1.0
    for column in range(width):
        pivot_line[column] *= inverse
    probability[leaving] *= inverse
    for k in range(size):
        if k != leaving:
            line = tableau[k * width :]
            factor, line[entering] = line[entering], 0.0
            _subtract(line, factor, pivot_line, width)
            probability[k] -= factor * probability[leaving]
    factor, costs[entering] = costs[entering], 0.0
    for column in range(width):
        costs[column] = max(costs[column] - factor * pivot_line[column], 0.0)


@inline
def _subtract(line: Floats, factor: float, other: Floats, width: int) -> None:
    if factor != 0.0:
        for column in range(width):
            line[column] -= factor * other[column]

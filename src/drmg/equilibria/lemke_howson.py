"""A Nash equilibrium of a two-agent game, by Lemke and Howson's complementary pivoting.

Labels number the row agent's actions, then the column agent's. Each has a condensed tableau: a column for
each variable outside the basis, then the right-hand side, and a line for each of the other agent's actions.
`labels` holds each line's label (the row agent's tableau first), then each label's column in the row agent's
tableau, then in the column agent's, with −1 for a label in the basis.
"""

import numpy as np

from drmg.equilibria.patience import PATIENCE, spend
from drmg.kernels.arrays import Floats, Ints, floats
from drmg.kernels.compiling import inner, kernel

MOST_REGRET = 1e-10
# Ratios this close are equal, so that rounding cannot change the path.
_TIE = 1e-11
_SMALLEST_PIVOT = 1e-11


def scratch_sizes(rows: int, columns: int) -> tuple[int, int]:
    """The lengths of `scratch` and `labels`."""
    return 2 * rows * columns + rows + columns, 3 * (rows + columns)


def pivoted_nash(payoffs: Floats) -> list[Floats] | None:
    """Both mixtures for payoffs (2, A1, A2) in [0, 1], or None if every path fails."""
    _, rows, columns = payoffs.shape
    numbers, integers = scratch_sizes(rows, columns)
    strategies = np.empty(rows + columns)
    flat = floats(payoffs.reshape(2, -1))
    found = _from_python(flat, rows, columns, np.empty(numbers), np.empty(integers, np.int64), strategies)
    return np.split(strategies, [rows]) if found else None


@kernel
def _from_python(payoffs: Floats, rows: int, columns: int, scratch: Floats, labels: Ints, strategies: Floats) -> bool:
    return lemke_howson(payoffs, rows, columns, scratch, labels, strategies)


@inner
def lemke_howson(payoffs: Floats, rows: int, columns: int, scratch: Floats, labels: Ints, strategies: Floats) -> bool:
    """Write the row agent's mixture to `strategies`, then the column agent's. False if none passed the check.

    `payoffs[agent, row * columns + column]` lies in [0, 1].
    """
    total = rows + columns
    second = columns * (rows + 1)
    patience = PATIENCE
    # Paths differ greatly in length, so every start gets a short try before any gets a long one.
    for attempt in range(2 * total):
        dropped = attempt % total
        most_pivots = 10 * total if attempt < total else 20 * total * total
        for row in range(rows):
            for column in range(columns):
                scratch[np.uint64(column * (rows + 1) + row)] = 1.0 + payoffs[1, row * columns + column]
                scratch[np.uint64(second + row * (columns + 1) + column)] = 1.0 + payoffs[0, row * columns + column]
            scratch[second + row * (columns + 1) + columns] = 1.0
            labels[columns + row] = row
            labels[total + row] = row
            labels[2 * total + row] = -1
        for column in range(columns):
            scratch[column * (rows + 1) + rows] = 1.0
            label = rows + column
            labels[column] = label
            labels[total + label] = -1
            labels[2 * total + label] = column

        label = dropped
        row_agent = dropped < rows
        for _ in range(most_pivots):
            patience = spend(patience, rows * columns)
            if row_agent:
                label = _enter(scratch, columns, rows, labels, labels[total:], rows, label)
            else:
                label = _enter(scratch[second:], rows, columns, labels[columns:], labels[2 * total :], 0, label)
            if label < 0 or label == dropped:
                break
            row_agent = not row_agent
        if label == dropped and _read_checked(payoffs, rows, columns, scratch, labels, strategies):
            return True
    return False


@inner
def _enter(tableau: Floats, lines: int, last: int, basis: Ints, column_of: Ints, first_slack: int, label: int) -> int:
    """Make `label` basic. Returns the label that left, or −1. The right side is column `last`."""
    width = last + 1
    entering = column_of[label]
    leaving = -1
    lowest = np.inf
    for line in range(lines):
        pivot = tableau[np.uint64(line * width + entering)]
        ratio = tableau[np.uint64(line * width + last)] / pivot if pivot > _SMALLEST_PIVOT else np.inf
        if abs(ratio - lowest) <= _TIE:
            # The lexicographic rule: compare the two lines of the basis's inverse.
            rival = tableau[leaving * width + entering]
            for slack in range(first_slack, first_slack + lines):
                column = column_of[slack]
                if column < 0:
                    mine = 1.0 * (basis[line] == slack)
                    theirs = 1.0 * (basis[leaving] == slack)
                else:
                    mine = tableau[line * width + column]
                    theirs = tableau[leaving * width + column]
                mine /= pivot
                theirs /= rival
                if abs(mine - theirs) > _TIE * (1.0 + abs(mine)):
                    if mine < theirs:
                        leaving = line
                        lowest = ratio
                    break
        elif ratio < lowest:
            leaving = line
            lowest = ratio
    if leaving < 0:
        return -1

    pivot_line = tableau[leaving * width :]
    inverse = 1.0 / pivot_line[entering]
    for line in range(lines):
        if line != leaving:
            other = tableau[line * width :]
            factor = other[entering] * inverse
            for column in range(width):
                other[column] -= factor * pivot_line[column]
            other[entering] = -factor
    for column in range(width):
        pivot_line[column] *= inverse
    pivot_line[entering] = inverse
    left: int = basis[leaving]
    basis[leaving] = label
    column_of[left] = entering
    column_of[label] = -1
    return left


@inner
def _read_checked(payoffs: Floats, rows: int, columns: int, scratch: Floats, labels: Ints, strategies: Floats) -> bool:
    """Read both mixtures off the tableaux, and test them against the payoffs themselves."""
    for label in range(rows + columns):
        strategies[label] = 0.0
    row_mass = 0.0
    column_mass = 0.0
    for line in range(columns):
        weight = scratch[line * (rows + 1) + rows]
        if labels[line] < rows and weight > 1e-13:
            strategies[labels[line]] = weight
            row_mass += weight
    for line in range(rows):
        weight = scratch[columns * (rows + 1) + line * (columns + 1) + columns]
        if labels[columns + line] >= rows and weight > 1e-13:
            strategies[labels[columns + line]] = weight
            column_mass += weight
    if row_mass == 0.0 or column_mass == 0.0:
        return False
    for label in range(rows + columns):
        strategies[label] /= row_mass if label < rows else column_mass

    own = strategies
    others = strategies[rows:]
    step = columns
    other_step = 1
    for agent in range(2):
        best = 0.0
        expected = 0.0
        for action in range(rows):
            value = 0.0
            for other in range(columns):
                value += payoffs[agent, np.uint64(action * step + other * other_step)] * others[other]
            best = value if value > best else best
            expected += own[action] * value
        if not best - expected <= 0.99 * MOST_REGRET:
            return False
        own, others = others, own
        step, other_step = other_step, step
        rows, columns = columns, rows
    return True

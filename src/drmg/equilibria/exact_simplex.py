"""The dual simplex method in whole numbers, for gains too far apart in size for floating point."""

import numpy as np
from numpy.typing import NDArray

from drmg.kernels.arrays import Floats


def exact_best_play(gains: Floats, welfare: Floats) -> Floats | None:
    """The distribution x of highest welfare with gains @ x ≤ 0, or None if there is none.

    A line of the tableau says: divisor × its variable + Σ entry × (the column's variable) = its last entry. The last
    line holds the costs. Pivots divide by the previous pivot, which Bareiss showed to leave no remainder.
    """
    lines, rows = gains.shape
    best = int(np.argmax(welfare))
    whole = _whole_numbers(gains)
    worth = _whole_numbers(welfare)
    tableau = np.zeros((lines + 2, rows + 1), object)
    tableau[0] = 1
    tableau[1:-1, :-1] = whole - whole[:, [best]]
    tableau[1:-1, -1] = -whole[:, best]
    tableau[-1, :-1] = worth[best] - worth
    tableau = np.delete(tableau, best, axis=1)
    # Variables are numbered by row, and then by constraint.
    basic = [best, *range(rows, rows + lines)]
    free = [row for row in range(rows) if row != best]
    divisor = 1
    pivots = 0
    while broken := [line for line in range(lines + 1) if tableau[line, -1] < 0]:
        # The most broken line is the quicker choice. The lowest numbers, Bland's rule, cannot cycle.
        pivots += 1
        leaving = min(broken, key=tableau[:, -1].__getitem__ if pivots < 10 * rows else basic.__getitem__)
        line = tableau[leaving].copy()
        candidates = sorted((column for column in range(rows - 1) if line[column] < 0), key=free.__getitem__)
        if not candidates:
            return None
        entering = candidates[0]
        for column in candidates:
            if tableau[-1, column] * line[entering] > tableau[-1, entering] * line[column]:
                entering = column
        factors = tableau[:, entering].copy()
        for other, factor in enumerate(factors):
            tableau[other] = (factor * line - line[entering] * tableau[other]) // divisor
        tableau[:, entering] = factors
        tableau[leaving] = -line
        tableau[leaving, entering] = -divisor
        divisor = -line[entering]
        basic[leaving], free[entering] = free[entering], basic[leaving]
    joint = np.zeros(rows)
    for variable, amount in zip(basic, tableau[:-1, -1], strict=True):
        if variable < rows:
            joint[variable] = amount / divisor
    return joint


def _whole_numbers(numbers: Floats) -> NDArray[np.object_]:
    """The numbers times the least power of 2 that makes them all whole."""
    ratios = [number.as_integer_ratio() for number in numbers.ravel().tolist()]
    common = max((below for _, below in ratios), default=1)
    return np.array([above * (common // below) for above, below in ratios], object).reshape(numbers.shape)

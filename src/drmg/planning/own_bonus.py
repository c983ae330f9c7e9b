"""A bonus written in Python: the kernel measures a block of rows, asks for their bonuses, and then adds them."""

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats
from drmg.planning.valuation import OWN_BONUS, RADIUS, RAREST, VARIANCE, VISITS, WIDTH_AHEAD, Valuation


class RowStatistics(NamedTuple):
    step: int
    visits: Floats  # (rows, 1)
    variance: Floats  # (rows, seats)
    width: Floats  # (rows, seats)
    rarest: Floats  # (rows, 1)
    radius: Floats  # (rows, seats)


# Kernels cannot hold a function, so it is filed for as long as they hold the valuation's array of terms.
_IN_USE: dict[int, Callable[[RowStatistics], Floats]] = {}


def with_own_bonus(valuation: Valuation, bonus: Callable[[RowStatistics], Floats]) -> Valuation:
    key = id(valuation.bonus)
    _IN_USE[key] = bonus
    weakref.finalize(valuation.bonus, _IN_USE.pop, key, None)
    return valuation._replace(own_bonus=key)


def fill_bonuses(key: int, step: int, count: int, statistics: Floats) -> None:
    """`statistics` is (measures, seats, at least `count` rows)."""
    measured = statistics[:, :, :count].swapaxes(1, 2).copy()
    visits, rarest = np.maximum(measured[[VISITS, RAREST], :, :1], 1.0)
    rows = RowStatistics(step, visits, measured[VARIANCE], measured[WIDTH_AHEAD], rarest, measured[RADIUS])
    statistics[OWN_BONUS, :, :count].T[...] = _IN_USE[key](rows)

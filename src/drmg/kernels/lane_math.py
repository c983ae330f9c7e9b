"""Exponentials, logarithms and sorting across lanes."""

import math

from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import Lanes, exponent_of, greater, load, spread, store, to_exponent, where

_LOG_2 = math.log(2)
# log 2 in two parts, the first short enough that a whole multiple of it is exact.
_LOG_2_HEAD = math.floor(_LOG_2 * 2**32) / 2**32
_LOG_2_TAIL = 1.9082149292705877e-10
# Adding this rounds to a whole number and leaves it, with the exponent's bias, in the lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inline
def exp(x: Lanes) -> Lanes:
    """e^x for x up to 700, to about 1e-15 relative. Anything below e^-700 is given as that."""
    x = greater(x, -700.0)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    doublings = rounded - _ROUNDER
    rest = x - doublings * _LOG_2_HEAD - doublings * _LOG_2_TAIL
    series = spread(0.0)
    for term in _EXP_SERIES:
        series = series * rest + term
    return series * to_exponent(rounded)


@inline
def log(x: Lanes) -> Lanes:
    """The natural logarithm, to about 1e-15 relative. Anything below 1e-300 counts as that."""
    x = greater(x, 1e-300)
    doublings = exponent_of(x * math.sqrt(2)) - 1023.0
    near_one = x * to_exponent(_ROUNDER - doublings)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    series = spread(0.0)
    for term in _LOG_SERIES:
        series = series * (ratio * ratio) + term
    return series * ratio + doublings * _LOG_2


@inline
def sort_lanes(keys: Floats, cargo: Floats, length: int) -> None:
    """Sort each lane of `keys[:length]` upwards, moving `cargo` with it (Batcher's merge exchange)."""
    top = 1
    while 2 * top < length:
        top *= 2
    stride = top
    while stride > 0:
        reach = top
        wanted = 0
        distance = stride
        while distance > 0:
            for low in range(length - distance):
                if low & stride == wanted:
                    high = low + distance
                    crossed = load(keys, low) > load(keys, high)
                    for table in (keys, cargo):
                        first = load(table, low)
                        second = load(table, high)
                        store(table, low, where(crossed, second, first))
                        store(table, high, where(crossed, first, second))
            distance = reach - stride
            reach = reach // 2
            wanted = stride
        stride //= 2

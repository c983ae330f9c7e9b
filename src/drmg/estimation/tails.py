"""From a row's confidence set to the most extreme distribution that it allows."""

from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inline
from drmg.kernels.lane_math import exp, log
from drmg.kernels.lanes import Lanes, any_lane, greater, lesser, load, spread, sqrt, store, where


@inline
def largest_chance(share: Lanes, slack: Lanes) -> Lanes:
    """At least the largest q with kl(share, q) ≤ slack, and close to it.

    kl(share, ·) is convex and rising there, so Newton's method, started too high, stays too high.
    """
    rest = 1.0 - share
    entropy = -share * log(share) - rest * log(rest)
    chance = lesser(share + slack + sqrt(slack * (slack + 2.0 * share)), share + sqrt(0.5 * slack))
    chance = lesser(chance, 1.0 - exp(-(slack + entropy) / greater(rest, 1e-300)))
    for _ in range(2):
        excess = -entropy - share * log(chance) - rest * log(1.0 - chance) - slack
        change = excess * chance * (1.0 - chance) / (chance - share)
        chance -= where((excess > 0.0) & (chance > share), change, 0.0)
    return where(rest > 0.0, chance, 1.0)


@inline
def push_tails(weights: Floats, length: int, slack: Lanes) -> None:
    """Turn counts into the distribution that gives each head of the list the most mass that the set allows.

    `weights[0]` stands for all outcomes not yet seen. `weights[1:length]` hold each count less one.
    """
    total = spread(0.0)
    for j in range(1, length):
        total += load(weights, j)
    counted, placed = spread(0.0), 1.0 - exp(-slack)
    store(weights, 0, placed)
    for j in range(1, length):
        counted += load(weights, j)
        reach = spread(1.0)
        if any_lane(counted < total):
            reach = where(counted < total, greater(largest_chance(counted / total, slack), placed), 1.0)
        store(weights, j, reach - placed)
        placed = reach

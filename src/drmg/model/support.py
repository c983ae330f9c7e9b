"""A policy as kernels read and write it."""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Indices, Ints, floats, runs, starts_of


class Support(NamedTuple):
    """At (step, state), the entries `first : first + size` are played."""

    first: Ints  # (horizon, states)
    size: Indices  # (horizon, states)
    choice: Indices  # (entries,): a row's number within its state
    probability: Floats  # (entries,)


def joint_play(support: Support, step: int, states: Ints, sizes: Ints) -> Floats:
    """The probability of each of some states' rows, in turn. `sizes` counts those."""
    played = support.size[step, states]
    entries = runs(support.first[step, states], played)
    rows = np.repeat(starts_of(sizes)[:-1], played) + support.choice[entries]
    return floats(np.bincount(rows, support.probability[entries], sizes.sum()))


def write_play(support: Support, step: int, states: Ints, sizes: Ints, joint: Floats) -> None:
    """The inverse of `joint_play`, where each state has room for all its rows."""
    first = starts_of(sizes)
    rows = np.flatnonzero(joint)
    played = np.diff(np.searchsorted(rows, first))
    entries = runs(support.first[step, states], played)
    support.size[step, states] = played
    support.choice[entries] = rows - np.repeat(first[:-1], played)
    support.probability[entries] = joint[rows]

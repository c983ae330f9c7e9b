"""A policy as kernels read and write it."""

from typing import NamedTuple

from drmg.kernels.arrays import Floats, Indices, Ints
from drmg.kernels.compiling import kernel


class Support(NamedTuple):
    """At (step, state), the entries `first : first + size` are played."""

    first: Ints  # (horizon, states)
    size: Indices  # (horizon, states)
    choice: Indices  # (entries,): a row's number within its state
    probability: Floats  # (entries,)


@kernel
def pack_support(loose: Support, choice: Indices, probability: Floats, base: int) -> None:
    """Copy the entries in use end to end, and point `loose.first` to where they will stand if put at `base`."""
    packed = 0
    for step in range(loose.first.shape[0]):
        for state in range(loose.first.shape[1]):
            start = loose.first[step, state]
            loose.first[step, state] = base + packed
            for entry in range(start, start + loose.size[step, state]):
                choice[packed] = loose.choice[entry]
                probability[packed] = loose.probability[entry]
                packed += 1

"""What the data prove about each row, as kernels read it."""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats

LOW = 0
HIGH = 1


class ConfidenceSets(NamedTuple):
    """Goes with rows of counts. The axes of length 2 are LOW and HIGH."""

    slack: Floats  # (rows,): ε, the radius of the row's confidence set
    complete: Floats  # (rows,): 1 where the row has no outcome left to discover
    seen_reward: Floats  # (2, outcomes, seats): bounds on each outcome's mean reward
    unseen_reward: Floats  # (2, seats, rows): bounds on the reward of an outcome not yet seen
    outside: Floats  # (horizon + 1, 2, players): bounds on the value of a state not yet seen; ±inf if none can be
    # (seats, rows), or empty: 1 where the row was never visited, and the seat's action may stand for others
    spare: Floats = np.zeros((0, 0))


NO_SETS = ConfidenceSets(np.zeros(0), np.zeros(0), np.zeros((2, 0, 0)), np.zeros((2, 0, 0)), np.zeros((0, 2, 0)))

"""How a row is valued: by a known model, a model with a bonus, or the best or worst model in a confidence set.

A backward pass carries several *tracks* of values at once, such as an upper and a lower bound. Column
`track * players + player` of a state's values belongs to one track and player.
"""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import Lanes, load, store
from drmg.model.rows import Rows
from drmg.planning.confidence_sets import ConfidenceSets
from drmg.planning.landing import Destinations, Ranking, find_floors, new_ranking, rank_states
from drmg.uncertainty.ball import KernelBall
from drmg.uncertainty.batch import Batch, new_batch

KNOWN, WITH_BONUS, WITHIN_SETS = range(3)
# A track's side. DIFFERENCE bounds the UPPER track's true value less the LOWER track's, and comes after both.
LOWER = -1
MIDDLE = 0
UPPER = 1
DIFFERENCE = 2
# The terms of a bonus, for a row with N visits. Var and the width are of the first and last tracks' mean and gap.
PER_DEVIATION = 0  # √(Var / N)
PER_WIDTH = 1  # the mean width at the next step
PER_VISIT = 2  # 1 / N
PER_ROOT_VISIT = 3  # 1 / √N
PER_RAREST = 4  # 1 / √(the count of the rarest outcome seen)
PER_SURPRISE = 5  # the range of conceivable values / N
CONSTANT = 6
PER_OPTIMISM = 7  # upwards only: the distance to the best conceivable value / N
BONUS_TERMS = 8

# What a bonus written in Python is told of a row, and then its answer.
VISITS, VARIANCE, WIDTH_AHEAD, RAREST, RADIUS, OWN_BONUS = range(6)


class Valuation(NamedTuple):
    method: int
    rows: Rows
    ball: KernelBall
    destinations: Destinations
    discount: float
    owner: Ints  # (seats,)
    sides: Ints  # (tracks,)
    sources: Ints  # (tracks,): the track whose next values this one backs up
    sets: ConfidenceSets
    bonus: Floats  # (players, BONUS_TERMS)
    clip: Floats  # (horizon, 2, players): limits on a value with its bonus; if empty, what is conceivable
    own_bonus: int = 0  # if not 0, the key of a bonus written in Python, which takes the place of the terms
    # The best case is minus the worst case of minus the values. The rewards are negated, and `RowValuer` does
    # the rest.
    mirrored: bool = False
    # (seats, rows): where weights are probabilities and every radius is 0, each row's mean reward. Otherwise empty.
    mean_rewards: Floats = np.zeros((0, 0))


class RowScratch(NamedTuple):
    batch: Batch
    positions: Ints  # (outcomes, WIDTH): where each outcome stands in the rows
    reward_places: Ints  # (outcomes, WIDTH): where its rewards start, in the flattened rewards
    value_places: Ints  # (outcomes, WIDTH): where its next state's values start, likewise
    spare: Floats  # (outcomes, WIDTH): keeps what the batch is about to lose
    counts: Floats  # (outcomes, WIDTH): its weight there, or 0 past the row's end
    ranking: Ranking
    statistics: Floats  # (measures, seats, rows), for a bonus written in Python


class NextValues(NamedTuple):
    """The values one step ahead."""

    step: int  # the step whose rows are valued
    values: Floats  # (states, tracks * players)
    extremes: Floats  # (2, tracks * players): the lowest and highest over the states

    def negative(self) -> "NextValues":
        return NextValues(self.step, -self.values, -self.extremes[::-1].copy())


def new_row_scratch(longest: int, columns: int) -> RowScratch:
    """For rows of up to `longest` outcomes, and next values in this many columns."""
    batch = new_batch(longest)
    shape = batch.values.shape
    positions, reward_places, value_places = (np.zeros(shape, np.int64) for _ in range(3))
    spare = np.zeros(shape)
    counts = np.zeros(shape)
    return RowScratch(
        batch, positions, reward_places, value_places, spare, counts, new_ranking(columns), np.zeros((0, 0, 0))
    )


@inline
def lands_by_table(valuation: Valuation) -> bool:
    """Whether what freely moved mass earns depends on where it lands."""
    return valuation.ball.free and len(valuation.destinations.rewards.arrival) > 0


@inline
def floor_by_table(
    valuation: Valuation, next_values: NextValues, rows: Ints, seat: int, column: int, paid: Lanes, ranking: Ranking
) -> Lanes:
    """The least that freely moved mass can earn from eight rows, each known to pay as little as `paid`."""
    store(ranking.floors, 0, paid)
    find_floors(
        valuation.destinations, valuation.discount, next_values.step, next_values.values, rows, seat, column, ranking
    )
    return load(ranking.floors, 0)


def prepare_step(valuation: Valuation, next_values: NextValues, scratch: RowScratch) -> None:
    """What Python must call before `value_rows`, whenever the next values have changed."""
    if len(valuation.destinations.rewards.arrival):
        rank_states(valuation.destinations, valuation.discount, next_values.step, next_values.values, scratch.ranking)

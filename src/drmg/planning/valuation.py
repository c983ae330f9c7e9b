"""How a row is valued: by a known model, a model with a bonus, or the best or worst model in a confidence set.

A backward pass carries several *tracks* of values at once, such as an upper and a lower bound. Column
`track * players + player` of a state's values belongs to one track and player.
"""

from typing import NamedTuple

from drmg.estimation.evidence import Evidence
from drmg.kernels.arrays import Floats, Ints
from drmg.model.rows import Rows
from drmg.uncertainty.ball import KernelBall
from drmg.uncertainty.batch import Batch, new_batch

KNOWN, WITH_BONUS, WITHIN_SETS = range(3)
# A track's side. DIFFERENCE bounds the UPPER track's true value less the LOWER track's, and comes after both.
LOWER, MIDDLE, UPPER, DIFFERENCE = -1, 0, 1, 2
# The terms of a bonus, for a row with N visits. Var and the width are of the first and last tracks' mean and gap.
PER_DEVIATION = 0  # √(Var / N)
PER_WIDTH = 1  # the mean width at the next step
PER_VISIT = 2  # 1 / N
PER_ROOT_VISIT = 3  # 1 / √N
PER_RAREST = 4  # 1 / √(the count of the rarest outcome seen)
PER_SURPRISE = 5  # the range of conceivable values / N
CONSTANT = 6
PER_HOPE = 7  # upwards only: the distance to the best conceivable value / N
BONUS_TERMS = 8


class Valuation(NamedTuple):
    method: int
    rows: Rows
    ball: KernelBall
    discount: float
    owner: Ints  # (seats,)
    sides: Ints  # (tracks,)
    sources: Ints  # (tracks,): the track whose next values this one backs up
    evidence: Evidence
    bonus: Floats  # (players, BONUS_TERMS)
    clip: Floats  # (horizon, 2, players): limits on a value with its bonus; if empty, what is conceivable


class RowScratch(NamedTuple):
    batch: Batch
    positions: Ints  # (outcomes, WIDTH): where each outcome stands in the rows
    reward_places: Ints  # (outcomes, WIDTH): where its rewards start, in the flattened rewards
    value_places: Ints  # (outcomes, WIDTH): where its next state's values start, likewise
    spare: Floats  # (outcomes, WIDTH): keeps what the batch is about to lose
    counts: Floats  # (outcomes, WIDTH): its weight there, or 0 past the row's end


class Outlook(NamedTuple):
    """The values one step ahead."""

    step: int  # the step whose rows are valued
    values: Floats  # (states, tracks * players)
    extremes: Floats  # (2, tracks * players): the lowest and highest over the states


def new_row_scratch(longest: int) -> RowScratch:
    batch = new_batch(longest)
    return RowScratch(
        batch, batch.states.copy(), batch.states.copy(), batch.states.copy(), batch.values.copy(), batch.weights.copy()
    )

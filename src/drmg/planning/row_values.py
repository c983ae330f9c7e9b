"""How a row is valued: by a known model, a model with a bonus, or the best or worst model in a confidence set.

A backward pass carries several *tracks* of values at once, such as an upper and a lower bound. Column
`track * players + player` of a state's values belongs to one track and player.
"""

from typing import NamedTuple

import numpy as np

from drmg.estimation.evidence import HIGH, LOW, Evidence
from drmg.estimation.tails import push_tails
from drmg.kernels.arrays import Floats, Ints
from drmg.kernels.compiling import inline, kernel
from drmg.kernels.lane_math import sort_lanes
from drmg.kernels.lanes import (
    WIDTH,
    Lanes,
    gather,
    greater,
    lesser,
    load,
    smallest,
    spread,
    sqrt,
    store,
    store_whole,
    where,
)
from drmg.model.rows import Rows
from drmg.uncertainty.ball import PLAIN_PYTHON, KernelBall
from drmg.uncertainty.batch import Batch, mean_of, new_batch
from drmg.uncertainty.worst_case import worst_value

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
BONUS_TERMS = 7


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
    leading: Floats  # (outcomes, WIDTH): its value in the first track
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


@kernel
def value_rows(
    valuation: Valuation, outlook: Outlook, groups: Ints, scratch: RowScratch, payoffs: Floats, worst: Floats
) -> None:
    """Fill `payoffs` (tracks, seats, rows) for the row numbers in `groups`, which is (n, WIDTH).

    If `worst` (seats, outcomes + rows) is not empty, it gets the first track's worst distributions: each
    outcome's probability and, after all outcomes, each row's free mass.
    """
    for group in range(len(groups)):
        length, visits = _load_rows(valuation.rows, outlook.values.shape[1], groups, group, scratch)
        for j in range(length if valuation.ball.kind == PLAIN_PYTHON else 0):
            store_whole(scratch.batch.states, j, gather(valuation.rows.next_state, scratch.positions, j, 0))
        if valuation.method != WITHIN_SETS:
            share = 1.0 / greater(visits, 1e-300)
            for j in range(length):
                store(scratch.batch.weights, j, load(scratch.counts, j) * share)
            store(scratch.batch.weights, 0, where(visits > 0.0, load(scratch.batch.weights, 0), 1.0))
        for seat in range(len(valuation.owner)):
            if valuation.method == WITHIN_SETS:
                _bound_tracks(valuation, outlook, groups, group, seat, length, visits, scratch, payoffs)
                continue
            _value_tracks(valuation, outlook, group, seat, length, scratch, payoffs, len(worst) > 0)
            if valuation.method == WITH_BONUS:
                _add_bonus(valuation, outlook, groups, group, seat, length, visits, scratch, payoffs)
            if len(worst):
                _keep_distributions(valuation.rows, groups[group], length, scratch.batch.worst, worst[seat])


@inline
def _load_rows(rows: Rows, columns: int, groups: Ints, group: int, scratch: RowScratch) -> tuple[int, Lanes]:
    start, last = gather(rows.start, groups, group, 0), gather(rows.stop, groups, group, 0) - 1.0
    length, visits = max(1, 1 - int(smallest(start - last))), spread(0.0)
    for j in range(length):
        position = greater(lesser(start + j, last), 0.0)
        store_whole(scratch.positions, j, position)
        if j == 0 or not rows.one_reward:
            store_whole(scratch.reward_places, j, position * rows.reward.shape[1])
    for j in range(length):
        count = where(start + j <= last, gather(rows.weight, scratch.positions, j, 0), 0.0)
        state = gather(rows.next_state, scratch.positions, j, 0)
        store(scratch.counts, j, count)
        store_whole(scratch.value_places, j, state * columns)
        visits += count
    return length, visits


@inline
def _value_tracks(
    valuation: Valuation,
    outlook: Outlook,
    group: int,
    seat: int,
    length: int,
    scratch: RowScratch,
    payoffs: Floats,
    explain: bool,
) -> None:
    batch, player, discount = scratch.batch, valuation.owner[seat], valuation.discount
    value = reward = spread(0.0)
    for track, source in enumerate(valuation.sources):
        if track == 0 or source != valuation.sources[track - 1]:
            column, lowest = source * len(valuation.ball.radii) + player, spread(np.inf)
            for j in range(length):
                if j == 0 or not valuation.rows.one_reward:
                    reward = gather(valuation.rows.reward, scratch.reward_places, j, seat)
                    lowest = lesser(lowest, reward)
                store(batch.values, j, reward + discount * gather(outlook.values, scratch.value_places, j, column))
                if track == 0:
                    store(scratch.leading, j, load(batch.values, j))
            floor = lowest + discount * outlook.extremes[LOW, column]
            value = worst_value(valuation.ball, player, batch, length, floor, explain)
        store(payoffs[track, seat], group * WIDTH, value)


@inline
def _add_bonus(
    valuation: Valuation,
    outlook: Outlook,
    groups: Ints,
    group: int,
    seat: int,
    length: int,
    visits: Lanes,
    scratch: RowScratch,
    payoffs: Floats,
) -> None:
    """Move each track by the bonus, towards its side. A row never visited takes the limit on that side."""
    batch, player, players = scratch.batch, valuation.owner[seat], len(valuation.ball.radii)
    first = valuation.sources[0] * players + player
    width, rarest, variance = spread(0.0), visits, spread(0.0)
    for j in range(length):
        one, other = load(scratch.leading, j), load(batch.values, j)
        store(batch.values, j, 0.5 * (one + other))
        width += load(batch.weights, j) * (one - other)
        rarest = lesser(rarest, where(load(scratch.counts, j) > 0.0, load(scratch.counts, j), visits))
    mean = mean_of(batch.values, batch.weights, length)
    for j in range(length):
        variance += load(batch.weights, j) * (load(batch.values, j) - mean) * (load(batch.values, j) - mean)
    if len(valuation.clip):
        low, high = (
            spread(valuation.clip[outlook.step, LOW, player]),
            spread(valuation.clip[outlook.step, HIGH, player]),
        )
    else:
        low = _conceivable(valuation, outlook, groups, group, seat, first, LOW)
        high = _conceivable(valuation, outlook, groups, group, seat, first, HIGH)
    terms, share = valuation.bonus[player], 1.0 / greater(visits, 1.0)
    bonus = terms[PER_DEVIATION] * sqrt(variance * share) + terms[PER_WIDTH] * width + terms[CONSTANT]
    bonus += (terms[PER_VISIT] + terms[PER_SURPRISE] * (high - low)) * share
    if terms[PER_ROOT_VISIT] != 0.0 or terms[PER_RAREST] != 0.0:
        bonus += terms[PER_ROOT_VISIT] * sqrt(share) + terms[PER_RAREST] / sqrt(greater(rarest, 1.0))
    for track, side in enumerate(valuation.sides):
        moved = greater(lesser(load(payoffs[track, seat], group * WIDTH) + side * bonus, high), low)
        store(payoffs[track, seat], group * WIDTH, where(visits > 0.0, moved, high if side == UPPER else low))


@inline
def _furthest_value(valuation: Valuation, outlook: Outlook, player: int, column: int, end: int) -> float:
    """The lowest or highest discounted value of any next state, seen or not."""
    known, outside = outlook.extremes[end, column], valuation.evidence.outside[outlook.step + 1, end, player]
    return float(valuation.discount * (max(known, outside) if end == HIGH else min(known, outside)))


@inline
def _conceivable(
    valuation: Valuation, outlook: Outlook, groups: Ints, group: int, seat: int, column: int, end: int
) -> Lanes:
    reward = gather(valuation.evidence.unseen_reward[end, seat], groups, group, 0)
    return reward + _furthest_value(valuation, outlook, valuation.owner[seat], column, end)


@inline
def _bound_tracks(
    valuation: Valuation,
    outlook: Outlook,
    groups: Ints,
    group: int,
    seat: int,
    length: int,
    visits: Lanes,
    scratch: RowScratch,
    payoffs: Floats,
) -> None:
    """Bound σ(p, V) over every p in the row's confidence set. docs/certificate.md has the proof."""
    batch, evidence, discount = scratch.batch, valuation.evidence, valuation.discount
    player, players = valuation.owner[seat], len(valuation.ball.radii)
    slack, seen = gather(evidence.slack, groups, group, 0), visits > 0.0
    complete = gather(evidence.complete, groups, group, 0) > 0.0
    width = spread(0.0)
    for track, side in enumerate(valuation.sides):
        column, end = valuation.sources[track] * players + player, HIGH if side == UPPER else LOW
        # A difference D is bounded above by bounding −D below, with no rewards.
        sign, paid = (-1.0, 0.0) if side == DIFFERENCE else (1.0, 1.0)
        if side == DIFFERENCE:
            outside = evidence.outside[outlook.step + 1]
            furthest = -discount * max(outlook.extremes[HIGH, column], outside[HIGH, player] - outside[LOW, player])
        else:
            furthest = _furthest_value(valuation, outlook, player, column, end)
        unseen_reward = paid * gather(evidence.unseen_reward[end, seat], groups, group, 0)

        # Sorted so that the end being bounded comes first, behind one line for all outcomes not yet seen.
        order, lowest = -1.0 if side == UPPER else 1.0, spread(np.inf)
        for j in range(length):
            reward = paid * gather(evidence.seen_reward[end], scratch.reward_places, j, seat)
            value = reward + sign * discount * gather(outlook.values, scratch.value_places, j, column)
            store(batch.values, j + 1, order * where(seen, value, unseen_reward + furthest))
            store(batch.weights, j + 1, greater(load(scratch.counts, j) - 1.0, 0.0))
            lowest = lesser(lowest, where(seen, reward, unseen_reward))
        sort_lanes(batch.values[1:], batch.weights[1:], length)
        leader = load(batch.values, 1)
        store(batch.values, 0, where(complete, leader, lesser(leader, order * (unseen_reward + furthest))))
        for j in range(length + 1):
            store(batch.values, j, order * load(batch.values, j))
        push_tails(batch.weights, length + 1, slack)

        if side == UPPER:  # only what has been seen is sure to be open to the adversary
            floor = lowest + discount * outlook.extremes[LOW, column]
        else:
            floor = where(complete, lowest, lesser(lowest, unseen_reward)) + furthest
        bound = sign * worst_value(valuation.ball, player, batch, length + 1, floor, False)
        if side == DIFFERENCE:
            bound = lesser(bound, width)
        else:
            width += side * bound
        store(payoffs[track, seat], group * WIDTH, bound)


@inline
def _keep_distributions(rows: Rows, numbers: Ints, length: int, found: Floats, worst: Floats) -> None:
    for lane, row in enumerate(numbers):
        for j in range(rows.stop[row] - rows.start[row]):
            worst[rows.start[row] + j] = found[j, lane]
        worst[len(rows.weight) + row] = found[length, lane]

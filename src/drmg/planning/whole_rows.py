"""Valuing and bounding rows under a set that is compiled apart. docs/certificate.md has the proof of the bounds."""

from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, Ints, floats, ints, starts_of
from drmg.kernels.compiling import kernel
from drmg.kernels.lane_math import sort_lanes
from drmg.kernels.lanes import greater, lesser, load, spread, store, where
from drmg.model.moved_mass import ROWS_OWN_REWARD
from drmg.planning.confidence_sets import HIGH, LOW, ConfidenceSets
from drmg.planning.landing import existing_states
from drmg.planning.tails import largest_chance, lowest_mean, push_tails
from drmg.planning.valuation import DIFFERENCE, LOWER, UPPER, WITHIN_SETS, NextValues, Valuation
from drmg.uncertainty.ball import IN_USE
from drmg.uncertainty.batch import mean_of
from drmg.uncertainty.whole_rows import Block, Doubt, Moves, WholeRowBall


def fill_whole_rows(valuation: Valuation, next_values: NextValues, numbers: Ints, payoffs: Floats) -> None:
    """Write the values of some rows to `payoffs`, which is (tracks, seats, at least that many)."""
    user = IN_USE[valuation.ball.handle]
    ball = cast(WholeRowBall, user.ball)
    count = len(numbers)
    for seat in range(len(valuation.owner)):
        if valuation.method == WITHIN_SETS:
            payoffs[:, seat, :count] = list(_bounds(valuation, next_values, numbers, seat))
            continue
        for track, source in enumerate(valuation.sources.tolist()):
            if track and source == valuation.sources[track - 1]:
                payoffs[track, seat, :count] = payoffs[track - 1, seat, :count]
            else:
                block = _block(valuation, next_values, numbers, seat, source)
                payoffs[track, seat, :count] = ball.lowest_means(block, user.layout)


def whole_row_moves(valuation: Valuation, next_values: NextValues, numbers: Ints, seat: int) -> Moves:
    """The first track's worst distributions."""
    user = IN_USE[valuation.ball.handle]
    block = _block(valuation, next_values, numbers, seat, int(valuation.sources[0]))
    return cast(WholeRowBall, user.ball).worst_moves(block, user.layout)


def _block(valuation: Valuation, next_values: NextValues, numbers: Ints, seat: int, track: int) -> Block:
    ball = valuation.ball
    step = next_values.step
    player = int(valuation.owner[seat])
    ahead = valuation.discount * next_values.values[:, track * len(ball.radii) + player]
    moved = valuation.destinations.rewards
    if IN_USE[ball.handle].ball.may_leave_support:
        ahead = np.where(existing_states(valuation.destinations, step), ahead, np.inf)
    if len(ball.row_radii):
        radii = ball.row_radii[step % len(ball.row_radii), player, numbers]
    else:
        radii = np.full(len(numbers), ball.radii[player])
    return Block(valuation.rows, ints(numbers), radii, seat, player, step, floats(ahead), moved)


def _bounds(valuation: Valuation, next_values: NextValues, numbers: Ints, seat: int) -> Iterator[Floats]:
    """Each track's bound over the rows' confidence sets."""
    user = IN_USE[valuation.ball.handle]
    ball = cast(WholeRowBall, user.ball)
    assert user.layout is not None
    sets = valuation.sets
    visited = valuation.rows.stop[numbers] > valuation.rows.start[numbers]
    width = np.zeros(len(numbers))
    for side, source in zip(valuation.sides.tolist(), valuation.sources.tolist(), strict=True):
        block, doubt = _with_doubt(valuation, next_values, numbers, seat, side, source)
        bound = (ball.at_most if side == UPPER else ball.at_least)(block, user.layout, doubt)
        bound = np.where(visited, bound, doubt.unseen)
        if side != DIFFERENCE:
            width += side * bound
            yield bound
        elif len(sets.spare):
            # An agent that is told to take a spare action may take another of those that it stands for.
            yield np.where(sets.spare[seat, numbers] > 0, width, np.minimum(-bound, width))
        else:
            yield np.minimum(-bound, width)


def _with_doubt(
    valuation: Valuation, next_values: NextValues, numbers: Ints, seat: int, side: int, source: int
) -> tuple[Block, Doubt]:
    """A difference D is bounded above by bounding −D below, with no rewards."""
    sets = valuation.sets
    block = _block(valuation, next_values, numbers, seat, source)
    end = HIGH if side == UPPER else LOW
    known = valuation.discount * next_values.extremes[:, source * len(valuation.ball.radii) + block.player]
    outside = sets.outside[next_values.step + 1, :, block.player]
    is_open = bool(np.isfinite(outside).all())
    outside = valuation.discount * outside if is_open else known
    if side == DIFFERENCE:
        ahead = np.where(block.ahead < np.inf, -block.ahead, np.inf)
        block = block._replace(
            rows=block.rows._replace(reward=np.zeros_like(block.rows.reward)), ahead=ahead, moved=ROWS_OWN_REWARD
        )
        elsewhere = outside[LOW] - outside[HIGH] if is_open else np.inf
        unseen = np.full(len(numbers), min(-known[HIGH], elsewhere))
    else:
        block = block._replace(rows=block.rows._replace(reward=sets.seen_reward[end]))
        elsewhere = outside[LOW] if is_open and side == LOWER else np.inf
        unseen = sets.unseen_reward[end, seat, numbers] + (max if side == UPPER else min)(known[end], outside[end])
        if not len(block.moved.arrival):  # moved mass may earn whatever an outcome not yet seen may
            block = block._replace(moved=ROWS_OWN_REWARD._replace(row_lowest=floats(sets.unseen_reward[end].T)))
        elif side == LOWER:
            arrival = block.moved.arrival[block.step % len(block.moved.arrival), :, block.player]
            unseen = np.minimum(block.moved.row_lowest[numbers, seat] + known[LOW], (arrival + block.ahead).min())
    rarest = _least_probabilities(block, sets.slack) if side == UPPER else np.zeros(0)
    mean = partial(_mean_bound, block, sets, -1 if side == UPPER else 1)
    return block, Doubt(sets.complete[numbers] > 0, rarest, unseen, float(elsewhere), mean)


def _mean_bound(block: Block, sets: ConfidenceSets, sign: int, seen: Floats, unseen: Floats) -> Floats:
    """A lower bound on the true mean or, with a `sign` of -1, an upper one."""
    outcome = block.outcomes()[1]
    numbers = block.numbers
    starts = starts_of(block.rows.stop[numbers] - block.rows.start[numbers])
    by_row = np.ones((3, len(numbers) + WIDTH))
    by_row[:, : len(numbers)] = sign * unseen, sets.complete[numbers], sets.slack[numbers]
    work = np.zeros((3, int(np.diff(starts).max(initial=1)) + 2, WIDTH))
    _lowest_means(starts, floats(sign * seen), block.rows.weight[outcome], by_row, work)
    return floats(sign * by_row[0, : len(numbers)])


@kernel
def _lowest_means(starts: Ints, seen: Floats, counts: Floats, by_row: Floats, work: Floats) -> None:
    """`by_row` holds the value of what is unseen, which gets the answer; whether the row is complete; and its slack."""
    values = work[0]
    repeats = work[1]
    pushed = work[2]
    rows = len(starts) - 1
    for first in range(0, rows, WIDTH):
        length = 1
        for row in range(first, min(first + WIDTH, rows)):
            length = max(length, starts[row + 1] - starts[row])
        for row in range(first, min(first + WIDTH, rows)):
            value = by_row[0, row]
            for j in range(length):
                inside = starts[row] + j < starts[row + 1]
                value = seen[starts[row] + j] if inside else value
                values[j + 1, row - first] = value
                repeats[j + 1, row - first] = max(counts[starts[row] + j] - 1.0, 0.0) if inside else 0.0
        sort_lanes(values[1:], repeats[1:], length)
        leader = load(values, 1)
        store(values, 0, where(load(by_row[1], first) > 0.0, leader, lesser(leader, load(by_row[0], first))))
        for j in range(length + 1):
            store(pushed, j, load(repeats, j))
        slack = load(by_row[2], first)
        push_tails(pushed, length + 1, slack)
        by_the_mean = lowest_mean(values, repeats, length + 1, spread(np.inf), slack)
        store(by_row[0], first, greater(mean_of(values, pushed, length + 1), by_the_mean))


def _least_probabilities(block: Block, slack: Floats) -> Floats:
    line, outcome = block.outcomes()
    repeats = np.maximum(block.rows.weight[outcome] - 1, 0)
    others = 1 - repeats / np.maximum(np.bincount(line, repeats)[line], 1)
    padded = np.ones((2, len(line) + WIDTH))
    padded[:, : len(line)] = others, slack[block.numbers[line]]
    _raise_to_largest_chance(padded[0], padded[1])
    return floats(np.where(repeats > 0, np.maximum(1 - padded[0, : len(line)], 0), 0))


@kernel
def _raise_to_largest_chance(shares: Floats, slack: Floats) -> None:
    for first in range(0, len(shares) - WIDTH, WIDTH):
        store(shares, first, largest_chance(load(shares, first), load(slack, first)))

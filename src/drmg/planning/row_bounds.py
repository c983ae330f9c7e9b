"""Bounds on a row's value over its confidence set. docs/certificate.md has the proof."""

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, Ints
from drmg.kernels.compiling import inline
from drmg.kernels.lane_math import exp, log, sort_lanes
from drmg.kernels.lanes import Lanes, any_lane, gather, greater, lesser, load, spread, sqrt, store, where
from drmg.planning.confidence_sets import HIGH, LOW
from drmg.planning.tails import lowest_mean, push_tails
from drmg.planning.valuation import DIFFERENCE, UPPER, NextValues, RowScratch, Valuation, floor_by_table, lands_by_table
from drmg.uncertainty.ball import CONTAMINATION, KULLBACK_LEIBLER, PLAIN_PYTHON, TV_ANYWHERE, TV_ON_SUPPORT, KernelBall
from drmg.uncertainty.batch import variance_of
from drmg.uncertainty.worst_case import radii_of, worst_value

# KL's dual divides a logarithm near 0 by the tilt. A floor on the tilt, over the values' span, bounds the rounding.
_LEAST_TILT = 1e-5
_ROUNDING_OF_A_LOGARITHM = 1e-14
_CAPS_TRIED = 2


@inline
def furthest_value(valuation: Valuation, next_values: NextValues, player: int, column: int, end: int) -> float:
    """The lowest or highest discounted value of any next state, seen or not."""
    known = next_values.extremes[end, column]
    outside = valuation.sets.outside[next_values.step + 1, end, player]
    return float(valuation.discount * (max(known, outside) if end == HIGH else min(known, outside)))


@inline
def conceivable(
    valuation: Valuation, next_values: NextValues, groups: Ints, group: int, seat: int, column: int, end: int
) -> Lanes:
    reward = gather(valuation.sets.unseen_reward[end, seat], groups, group, 0)
    return reward + furthest_value(valuation, next_values, valuation.owner[seat], column, end)


@inline
def bound_tracks(
    valuation: Valuation,
    next_values: NextValues,
    groups: Ints,
    group: int,
    seat: int,
    length: int,
    visits: Lanes,
    scratch: RowScratch,
    payoffs: Floats,
) -> None:
    """Bound σ(p, V) over every p in the row's confidence set."""
    batch = scratch.batch
    sets = valuation.sets
    discount = valuation.discount
    player = valuation.owner[seat]
    players = len(valuation.ball.radii)
    slack = gather(sets.slack, groups, group, 0)
    seen = visits > 0.0
    complete = gather(sets.complete, groups, group, 0) > 0.0
    radius = radii_of(valuation.ball, player, next_values.step, groups, group)
    width = spread(0.0)
    for track, side in enumerate(valuation.sides):
        column = valuation.sources[track] * players + player
        end = HIGH if side == UPPER else LOW
        # A difference D is bounded above by bounding −D below, with no rewards.
        sign, paid = (-1.0, 0.0) if side == DIFFERENCE else (1.0, 1.0)
        if side == DIFFERENCE:
            outside = sets.outside[next_values.step + 1]
            furthest = -discount * max(next_values.extremes[HIGH, column], outside[HIGH, player] - outside[LOW, player])
        else:
            furthest = furthest_value(valuation, next_values, player, column, end)
        unseen_reward = paid * gather(sets.unseen_reward[end, seat], groups, group, 0)

        unseen = unseen_reward + furthest
        by_table = lands_by_table(valuation) and side != DIFFERENCE
        floor = unseen
        if by_table:
            floor = floor_by_table(valuation, next_values, groups[group], seat, column, spread(np.inf), scratch.ranking)
            # Every outcome, seen or not, is among those that mass can be moved to.
            unseen = unseen if side == UPPER else greater(unseen, floor)
        elif side == UPPER:  # only the states that are known to exist are sure to be open to the adversary
            floor = unseen_reward + discount * next_values.extremes[LOW, column]
        # Sorted so that the end being bounded comes first, behind one line for all outcomes not yet seen.
        order = -1.0 if side == UPPER else 1.0
        for j in range(length):
            reward = paid * gather(sets.seen_reward[end], scratch.reward_places, j, seat)
            value = reward + sign * discount * gather(next_values.values, scratch.value_places, j, column)
            value = where(seen, value, unseen)
            store(batch.values, j + 1, order * value)
            store(batch.weights, j + 1, greater(load(scratch.counts, j) - 1.0, 0.0))
            floor = lesser(floor, value)
        sort_lanes(batch.values[1:], batch.weights[1:], length)
        leader = load(batch.values, 1)
        store(batch.values, 0, where(complete, leader, lesser(leader, order * unseen)))
        for j in range(length + 1):
            store(batch.values, j, order * load(batch.values, j))
            store(scratch.spare, j, load(batch.weights, j))
        push_tails(batch.weights, length + 1, slack)
        bound = worst_value(valuation.ball, player, next_values.step, groups[group], radius, batch, length + 1, floor)
        if side != UPPER:
            bound = greater(bound, _by_the_mean(valuation.ball, radius, length + 1, floor, slack, scratch))
        else:
            bound = lesser(bound, _under_the_mean(valuation.ball, radius, length + 1, floor, slack, scratch))
        if side == UPPER and (len(valuation.ball.row_radii) or valuation.ball.kind == PLAIN_PYTHON):
            # A row never visited may stand for others, whose balls may be smaller than its own.
            bound = where(seen, bound, unseen)
        bound *= sign
        if side == DIFFERENCE:
            bound = lesser(bound, width)
            if len(sets.spare):
                # An agent that is told to take a spare action may take another of those that it stands for.
                bound = where(gather(sets.spare[seat], groups, group, 0) > 0.0, width, bound)
        else:
            width += side * bound
        store(payoffs[track, seat], group * WIDTH, bound)


@inline
def _by_the_mean(
    ball: KernelBall, radius: Lanes, length: int, floor: Lanes, slack: Lanes, scratch: RowScratch
) -> Lanes:
    """A second lower bound, for the balls whose σ is built on one mean. The batch is sorted and pushed."""
    values = scratch.batch.values
    cap = spread(np.inf)
    if ball.kind == CONTAMINATION or not any_lane(radius > 0.0):
        return (1.0 - radius) * lowest_mean(values, scratch.spare, length, cap, slack) + radius * floor
    if ball.kind == KULLBACK_LEIBLER:
        # Every tilt gives a bound, by KL's dual. Take about the one that suits the pushed distribution.
        lowest = load(values, 0)
        span = greater(load(values, length - 1) - lowest, 1e-100)
        tilt = sqrt(2.0 * lesser(radius, 1e50) / greater(variance_of(scratch.batch, length), 1e-200))
        tilt = greater(tilt, _LEAST_TILT / span)
        for j in range(length):
            store(values, j, -exp(tilt * (lowest - load(values, j))))
        moment = -lowest_mean(values, scratch.spare, length, cap, slack)
        return lowest - (log(moment) + radius + _ROUNDING_OF_A_LOGARITHM) / tilt
    if ball.kind not in (TV_ANYWHERE, TV_ON_SUPPORT):
        return -cap
    # Every cap gives a bound, by TV's dual. Take the one that suits the pushed distribution.
    cap = load(values, 0)
    below = spread(0.0)
    for j in range(length):
        cap = where(below < 1.0 - radius, load(values, j), cap)
        below += load(scratch.batch.weights, j)
    return lowest_mean(values, scratch.spare, length, cap, slack) - radius * (
        cap - (floor if ball.free else load(values, 0))
    )


@inline
def _under_the_mean(
    ball: KernelBall, radius: Lanes, length: int, floor: Lanes, slack: Lanes, scratch: RowScratch
) -> Lanes:
    """A second upper bound, for the same balls but KL. The batch is pushed, with its highest value first."""
    values = scratch.batch.values
    weights = scratch.batch.weights
    if ball.kind == CONTAMINATION or not any_lane(radius > 0.0):
        return (1.0 - radius) * _highest_mean(length, spread(np.inf), slack, scratch) + radius * floor
    if ball.kind not in (TV_ANYWHERE, TV_ON_SUPPORT):
        return spread(np.inf)
    # TV's dual is largest at one of the values, and at none above the pushed distribution's cap.
    floor = floor if ball.free else load(values, length - 1)
    cap = load(values, 0)
    above = spread(0.0)
    for j in range(length):
        cap = where(above <= radius, load(values, j), cap)
        above += load(weights, j)
    bound = rest = spread(-np.inf)
    for _ in range(_CAPS_TRIED):
        bound = greater(bound, _highest_mean(length, cap, slack, scratch) - radius * (cap - floor))
        lower = load(values, length - 1)
        for j in range(length):
            lower = where(load(values, j) < cap, greater(lower, load(values, j)), lower)
        # Where no value is lower, every cap has been tried.
        rest = where(lower < cap, 0.0, -np.inf)
        cap = lower
    # The pushed distribution bounds the dual at all lower caps, and there it rises with the cap.
    for j in range(length):
        rest += load(weights, j) * lesser(load(values, j), cap)
    return greater(bound, rest - radius * (cap - floor))


@inline
def _highest_mean(length: int, cap: Lanes, slack: Lanes, scratch: RowScratch) -> Lanes:
    """At least the mean of min(V, cap) under any distribution in the set."""
    negated = scratch.batch.worst
    for j in range(length):
        store(negated, j, -lesser(load(scratch.batch.values, j), cap))
    return -lowest_mean(negated, scratch.spare, length, spread(np.inf), slack)

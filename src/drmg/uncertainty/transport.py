"""The cheapest way to lower a row's mean by carrying mass to other states.

Mass at one outcome can reach the points (distance, value) of all states, and only their lower convex hull matters.
The budget goes to the steepest piece of any outcome's hull first. Hulls are found a corner at a time, as they are
needed, and are shared by the rows that pay alike.
"""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, Ints, floats
from drmg.kernels.compiling import inline, inner, kernel
from drmg.kernels.lanes import (
    Lanes,
    any_lane,
    counting_from,
    greater,
    lesser,
    load,
    smallest,
    spread,
    store_whole,
    where,
)
from drmg.model.moved_mass import MovedRewards
from drmg.model.rows import Rows
from drmg.uncertainty.distances import CLUSTER, Geometry, least_by_cluster
from drmg.uncertainty.whole_rows import Block

_CORNERS_KEPT = 6
_TINY = 1e-150
# A slope must beat another by this factor, which spares a search among the many ties of a grid.
_STEEPER = 1.0 + 1e-13
# What is known of a corner.
_DISTANCE, _VALUE, _PLACE, _SLOPE = range(4)
# What is found for each outcome. A share of its mass goes on from one corner to the next, and -1 is to stay put.
MEAN_VALUE, MEAN_DISTANCE, NEAR, FAR, SHARE = range(5)


class _Landscape(NamedTuple):
    """What mass earns at each place, for one row: min(usual + `ahead`, `arriving`), or else by an exception."""

    ahead: Floats  # (places,)
    arriving: Floats  # (places,), or empty where every place pays the usual reward
    least: Floats  # (2, clusters): of both
    place_of: Ints  # (states,)
    hidden: Floats  # (2, most exceptions): what the row's exceptions cover up
    listed: Ints  # (clusters + 2 × WIDTH,): those that a search must look through


class _Hulls(NamedTuple):
    key: Floats  # (states, 2): the rewards that the corners were found for
    known: Ints  # (states,)
    corners: Floats  # (states, kept, 4)


class Carried(NamedTuple):
    means: Floats  # (rows,)
    prices: Floats  # (rows,): what one more unit of radius would take off the mean
    outcomes: Floats  # (5, the rows' outcomes in turn), on request


def carry(block: Block, geometry: Geometry, usual: Floats, *, explain: bool) -> Carried:
    """`usual` is what each row pays moved mass, unless `block.moved` has a lower reward or an exception."""
    moved = block.moved
    states = len(geometry.distance)
    ahead = np.append(block.ahead, np.inf)[geometry.order]
    arriving = ahead[:0]
    if len(moved.arrival):
        arrival = np.append(moved.arrival[block.step % len(moved.arrival), :, block.player], 0.0)[geometry.order]
        arriving = np.where(ahead < np.inf, np.where(ahead < np.inf, ahead, 0.0) + arrival, np.inf)
    least = least_by_cluster(np.array([ahead, arriving if len(arriving) else ahead]))
    hidden = np.empty((2, states * (len(moved.reward) > 0)))
    listed = np.empty(least.shape[1] + 2 * WIDTH, np.int64)
    landscape = _Landscape(ahead, arriving, least, np.argsort(geometry.order), hidden, listed)
    hulls = _Hulls(np.zeros((states, 2)), np.zeros(states, np.int64), np.empty((states, _CORNERS_KEPT, 4)))
    lengths = block.rows.stop[block.numbers] - block.rows.start[block.numbers]
    found = Carried(np.zeros(len(lengths)), np.zeros(len(lengths)), np.empty((5, int(lengths.sum()) * explain)))
    work = np.empty((int(lengths.max(initial=1)), 3, 4))
    _carry_rows(block, floats(usual), geometry, landscape, hulls, work, found)
    return found


@kernel
def _carry_rows(
    block: Block, usual: Floats, geometry: Geometry, land: _Landscape, hulls: _Hulls, work: Floats, found: Carried
) -> None:
    """For each of a row's outcomes, `work` holds the corner reached, the next one, and how many came before."""
    rows = block.rows
    written = 0
    for place, row in enumerate(block.numbers):
        first = rows.start[row]
        length = rows.stop[row] - first
        budget = block.radii[place]
        _hide_exceptions(block.moved, row, land, True)
        total = 0.0
        for j in range(length):
            total += rows.weight[first + j]
            work[j, 0, _DISTANCE] = 0.0
            work[j, 0, _VALUE] = rows.reward[first + j, block.seat] + block.ahead[rows.next_state[first + j]]
            work[j, 0, _PLACE] = -1.0
            work[j, 2, 0] = 0.0
        price = share = 0.0
        mover = -1
        stale = 0
        stop = length
        while length:
            for j in range(stale, stop):
                _next_corner(block, rows, row, first + j, usual[place], geometry, land, hulls, work[j])
            mover = 0
            for j in range(1, length):
                mover = j if work[j, 1, _SLOPE] > work[mover, 1, _SLOPE] else mover
            price = work[mover, 1, _SLOPE]
            cost = rows.weight[first + mover] / total * max(work[mover, 1, _DISTANCE] - work[mover, 0, _DISTANCE], 0.0)
            if price == 0.0 or cost > budget or block.radii[place] == 0.0:
                share = budget / cost if price > 0.0 and cost > 0.0 else 0.0
                break
            budget -= cost
            for field in range(3):
                work[mover, 0, field] = work[mover, 1, field]
            work[mover, 2, 0] += 1.0
            stale = mover
            stop = mover + 1
        _hide_exceptions(block.moved, row, land, False)
        found.prices[place] = price
        for j in range(length):
            part = share if j == mover else 0.0
            value = work[j, 0, _VALUE] + part * (work[j, 1, _VALUE] - work[j, 0, _VALUE])
            found.means[place] += rows.weight[first + j] / total * value
            if found.outcomes.shape[1]:
                found.outcomes[MEAN_VALUE, written] = value
                further = work[j, 1, _DISTANCE] - work[j, 0, _DISTANCE]
                found.outcomes[MEAN_DISTANCE, written] = work[j, 0, _DISTANCE] + part * further
                found.outcomes[NEAR, written] = work[j, 0, _PLACE]
                found.outcomes[FAR, written] = work[j, 1, _PLACE]
                found.outcomes[SHARE, written] = part
                written += 1


@inline
def _hide_exceptions(moved: MovedRewards, row: int, land: _Landscape, hiding: bool) -> None:
    """A place with a reward of its own is taken out of the landscape while its row is valued."""
    if len(moved.reward):
        for k in range(moved.stop[row] - moved.start[row]):
            place = land.place_of[moved.next_state[moved.start[row] + k]]
            if hiding:
                land.hidden[0, k] = land.ahead[place]
                land.hidden[1, k] = land.arriving[place]
            land.ahead[place] = np.inf if hiding else land.hidden[0, k]
            land.arriving[place] = np.inf if hiding else land.hidden[1, k]


@inline
def _next_corner(
    block: Block,
    rows: Rows,
    row: int,
    outcome: int,
    usual: float,
    geometry: Geometry,
    land: _Landscape,
    hulls: _Hulls,
    work: Floats,
) -> None:
    """Write `work[1]`, which has slope 0 if there is no lower value."""
    moved = block.moved
    state = rows.next_state[outcome]
    number = int(work[2, 0])
    shared = len(moved.reward) == 0 or moved.start[row] == moved.stop[row]
    # Values are kept less the usual reward, so that rows with different rewards can share them.
    head_start = rows.reward[outcome, block.seat] - usual
    key = usual if len(land.arriving) else 0.0
    matches = hulls.key[state, 0] == key and hulls.key[state, 1] == head_start
    if shared and matches and number < hulls.known[state]:
        for field in range(4):
            work[1, field] = hulls.corners[state, number, field]
    else:
        _search(block, row, state, usual, geometry, land, work)
        if shared and number < _CORNERS_KEPT and (number == 0 or (matches and number == hulls.known[state])):
            hulls.key[state, 0] = key
            hulls.key[state, 1] = head_start
            hulls.known[state] = number + 1
            for field in range(4):
                hulls.corners[state, number, field] = work[1, field]
    work[1, _VALUE] += usual


class _Search(NamedTuple):
    """From one corner. Values are less the usual reward."""

    distances: Floats  # (places,)
    reached: float  # the corner's distance
    level: float  # what a value must be below
    usual: float
    negated: bool


@inner
def _search(
    block: Block, row: int, state: int, usual: float, geometry: Geometry, land: _Landscape, work: Floats
) -> None:
    """Write to `work[1]` the place to which the value falls most steeply from the corner `work[0]`."""
    moved = block.moved
    value = work[0, _VALUE] - usual
    # Rounding must not pass for a fall. This also settles ties in favour of going far, which saves searches.
    level = value - 1e-14 * (abs(work[0, _VALUE]) + abs(usual))
    search = _Search(geometry.distance[state], work[0, _DISTANCE], level, usual, moved.negated)
    best = work[1]
    _note(best, -1, value, 0.0)
    if len(moved.reward):
        for exception in range(moved.start[row], moved.stop[row]):
            place = land.place_of[moved.next_state[exception]]
            earned = moved.reward[exception, block.seat] - usual + block.ahead[moved.next_state[exception]]
            slope = (level - earned) / max(search.distances[place] - search.reached, _TINY)
            if slope > best[_SLOPE]:
                _note(best, place, earned, slope)
    listed = land.listed
    listed[0] = geometry.home[state]
    _scan(search, land, 1, best)
    # No place of a cluster is lower than its lowest, or nearer than its nearest.
    nearest = geometry.nearest[state]
    count = 0
    for first in range(0, len(nearest), WIDTH):
        lowest = _earned(search, land, load(land.least[0], first), load(land.least[1], first))
        hopeful = level - lowest > best[_SLOPE] * _STEEPER * greater(load(nearest, first) - search.reached, _TINY)
        if any_lane(hopeful):
            store_whole(listed, count + WIDTH, where(hopeful, counting_from(first), -1.0))
            for cluster in listed[count + WIDTH : count + 2 * WIDTH]:
                listed[count] = cluster
                count += cluster >= 0
    _scan(search, land, count, best)
    best[_DISTANCE] = search.distances[int(best[_PLACE])] if best[_PLACE] >= 0 else search.reached


@inline
def _scan(search: _Search, land: _Landscape, count: int, best: Floats) -> None:
    """Look through the first `count` listed clusters."""
    falls = values = places = spread(0.0)
    for cluster in land.listed[:count]:
        for first in range(cluster * CLUSTER, (cluster + 1) * CLUSTER, WIDTH):
            ahead = load(land.ahead, first)
            earned = _earned(search, land, ahead, load(land.arriving, first) if len(land.arriving) else ahead)
            fall = (earned - search.level) / greater(load(search.distances, first) - search.reached, _TINY)
            steeper = fall < falls
            values = where(steeper, earned, values)
            places = where(steeper, counting_from(first), places)
            falls = where(steeper, fall, falls)
    if -smallest(falls) > best[_SLOPE]:
        place = smallest(where(falls <= smallest(falls), places, np.inf))
        chosen = (falls <= smallest(falls)) & (places <= place)
        _note(best, int(place), smallest(where(chosen, values, np.inf)), -smallest(falls))


@inline
def _earned(search: _Search, land: _Landscape, ahead: Lanes, arriving: Lanes) -> Lanes:
    if len(land.arriving) == 0:
        return ahead
    return greater(ahead, arriving - search.usual) if search.negated else lesser(ahead, arriving - search.usual)


@inline
def _note(corner: Floats, place: int, value: float, slope: float) -> None:
    corner[_PLACE] = place
    corner[_VALUE] = value
    corner[_SLOPE] = slope

"""Valuing rows, eight at a time."""

import numba
import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, Ints
from drmg.kernels.compiling import allocating, inline, inner, kernel
from drmg.kernels.lanes import (
    Lanes,
    gather,
    greater,
    lesser,
    load,
    prefetch,
    smallest,
    spread,
    sqrt,
    store,
    store_whole,
    where,
)
from drmg.model.rows import Rows, fetch_row
from drmg.planning.confidence_sets import HIGH, LOW
from drmg.planning.own_bonus import fill_bonuses
from drmg.planning.python_balls import fill_payoffs
from drmg.planning.row_bounds import bound_tracks, conceivable
from drmg.planning.valuation import (
    CONSTANT,
    KNOWN,
    OWN_BONUS,
    PER_DEVIATION,
    PER_OPTIMISM,
    PER_RAREST,
    PER_ROOT_VISIT,
    PER_SURPRISE,
    PER_VISIT,
    PER_WIDTH,
    RADIUS,
    RAREST,
    UPPER,
    VARIANCE,
    VISITS,
    WIDTH_AHEAD,
    WITH_BONUS,
    WITHIN_SETS,
    NextValues,
    RowScratch,
    Valuation,
    floor_by_table,
    lands_by_table,
)
from drmg.uncertainty.ball import PLAIN_PYTHON
from drmg.uncertainty.batch import span_of, variance_of
from drmg.uncertainty.worst_case import compiled_worst_value, radii_of

# Arrays longer than this are fetched a few groups before they are needed.
_FITS_IN_CACHE = 300_000
_LOOK_AHEAD = 2


@kernel
def value_rows(
    valuation: Valuation, next_values: NextValues, groups: Ints, scratch: RowScratch, payoffs: Floats, worst: Floats
) -> None:
    """Fill `payoffs` (tracks, seats, rows) for the row numbers in `groups`, which is (n, WIDTH).

    If `worst` (seats, outcomes + rows) is not empty, it gets the first track's worst distributions: each
    outcome's probability and, after all outcomes, each row's free mass.
    """
    if valuation.method == KNOWN and len(worst) == 0 and len(valuation.mean_rewards):
        _take_means(valuation, next_values.values, groups, payoffs)
        return
    if valuation.ball.kind == PLAIN_PYTHON and (valuation.method != WITHIN_SETS or valuation.ball.whole_rows):
        _call_python(valuation, next_values, groups, payoffs)
        if valuation.method != WITH_BONUS:
            return
    # A bonus written in Python takes two rounds: one to measure the rows, and one to add its answers.
    for round_ in range(2 if valuation.own_bonus else 1):
        if round_:
            _ask_for_bonuses(valuation.own_bonus, next_values.step, groups.size, scratch.statistics)
        measuring = valuation.own_bonus != 0 and round_ == 0
        for group in range(len(groups)):
            _value_group(valuation, next_values, groups, group, scratch, payoffs, worst, measuring)


@inner
def _take_means(valuation: Valuation, values: Floats, groups: Ints, payoffs: Floats) -> None:
    """With no worst case to find, plain loops beat gathering the rows into lanes."""
    rows = valuation.rows
    scattered = len(groups) > 0 and groups[len(groups) - 1, 0] - groups[0, 0] > groups.size
    for track, source in enumerate(valuation.sources):
        for seat, player in enumerate(valuation.owner):
            column = source * len(valuation.ball.radii) + player
            rewards = valuation.mean_rewards[seat]
            means = payoffs[track, seat]
            for group in range(len(groups)):
                if scattered and group + _LOOK_AHEAD < len(groups):
                    for row in groups[group + _LOOK_AHEAD]:
                        fetch_row(rows, row)
                for lane in range(WIDTH):
                    row = groups[group, lane]
                    means[group * WIDTH + lane] = rewards[row] + valuation.discount * _ahead(rows, row, values, column)


@inline
def _ahead(rows: Rows, row: int, values: Floats, column: int) -> float:
    """A row's mean next value. Two sums run side by side, so that one addition need not wait for the last."""
    stop = rows.stop[row]
    even = 0.0
    odd = 0.0
    outcome = rows.start[row]
    while outcome + 1 < stop:
        even += rows.weight[outcome] * values[rows.next_state[outcome], column]
        odd += rows.weight[outcome + 1] * values[rows.next_state[outcome + 1], column]
        outcome += 2
    if outcome < stop:
        even += rows.weight[outcome] * values[rows.next_state[outcome], column]
    return even + odd


@inline
def _value_group(
    valuation: Valuation,
    next_values: NextValues,
    groups: Ints,
    group: int,
    scratch: RowScratch,
    payoffs: Floats,
    worst: Floats,
    measuring: bool,
) -> None:
    if len(valuation.rows.weight) > _FITS_IN_CACHE and group + _LOOK_AHEAD < len(groups):
        _fetch(valuation.rows, groups[group + _LOOK_AHEAD], next_values.values)
    length, visits = _load_rows(valuation.rows, next_values.values.shape[1], groups, group, scratch)
    if valuation.method != WITHIN_SETS:
        share = 1.0 / greater(visits, 1e-300)
        for j in range(length):
            store(scratch.batch.weights, j, load(scratch.counts, j) * share)
        store(scratch.batch.weights, 0, where(visits > 0.0, load(scratch.batch.weights, 0), 1.0))
    for seat in range(len(valuation.owner)):
        if valuation.method == WITHIN_SETS:
            bound_tracks(valuation, next_values, groups, group, seat, length, visits, scratch, payoffs)
            continue
        floor = _value_tracks(valuation, next_values, groups, group, seat, length, scratch, payoffs, len(worst) > 0)
        if valuation.method == WITH_BONUS:
            _add_bonus(valuation, next_values, groups, group, seat, length, visits, floor, scratch, payoffs, measuring)
        if len(worst):
            _keep_distributions(valuation.rows, groups[group], length, scratch.batch.worst, worst[seat])


@allocating
def _call_python(valuation: Valuation, next_values: NextValues, groups: Ints, payoffs: Floats) -> None:
    with numba.objmode():
        fill_payoffs(valuation, next_values, groups.ravel(), payoffs)


@allocating
def _ask_for_bonuses(key: int, step: int, count: int, statistics: Floats) -> None:
    with numba.objmode():
        fill_bonuses(key, step, count, statistics)


@inline
def _fetch(rows: Rows, numbers: Ints, values: Floats) -> None:
    for row in numbers:
        fetch_row(rows, row)
        if values.size > _FITS_IN_CACHE:
            for position in range(rows.start[row], rows.stop[row]):
                prefetch(values, rows.next_state[position] * values.shape[1])


@inline
def _load_rows(rows: Rows, columns: int, groups: Ints, group: int, scratch: RowScratch) -> tuple[int, Lanes]:
    start = gather(rows.start, groups, group, 0)
    last = gather(rows.stop, groups, group, 0) - 1.0
    length = max(1, 1 - int(smallest(start - last)))
    visits = spread(0.0)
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
    next_values: NextValues,
    groups: Ints,
    group: int,
    seat: int,
    length: int,
    scratch: RowScratch,
    payoffs: Floats,
    explain: bool,
) -> Lanes:
    """Returns the last track's floor: what freely moved mass earns."""
    batch = scratch.batch
    ball = valuation.ball
    player = valuation.owner[seat]
    discount = valuation.discount
    radius = radii_of(ball, player, next_values.step, groups, group)
    value = reward = floor = spread(0.0)
    for track, source in enumerate(valuation.sources):
        if track == 0 or source != valuation.sources[track - 1]:
            column = source * len(ball.radii) + player
            lowest = spread(np.inf)
            for j in range(length):
                if j == 0 or not valuation.rows.one_reward:
                    reward = gather(valuation.rows.reward, scratch.reward_places, j, seat)
                    lowest = lesser(lowest, reward)
                store(batch.values, j, reward + discount * gather(next_values.values, scratch.value_places, j, column))
                if track == 0:
                    store(scratch.spare, j, load(batch.values, j))
            floor = lowest + discount * next_values.extremes[LOW, column]
            if lands_by_table(valuation):
                # A row with no counts yet has read some other row's reward.
                paid = where(load(scratch.counts, 0) > 0.0, lowest, np.inf)
                floor = floor_by_table(valuation, next_values, groups[group], seat, column, paid, scratch.ranking)
                floor = where(floor < np.inf, floor, load(batch.values, 0))
                floor = where(paid < np.inf, lesser(floor, span_of(batch.values, length)[0]), floor)
            if ball.kind != PLAIN_PYTHON:
                value = compiled_worst_value(ball.kind, ball.free, radius, batch, length, floor, explain)
        if ball.kind != PLAIN_PYTHON:
            store(payoffs[track, seat], group * WIDTH, value)
    return floor


@inline
def _add_bonus(
    valuation: Valuation,
    next_values: NextValues,
    groups: Ints,
    group: int,
    seat: int,
    length: int,
    visits: Lanes,
    floor: Lanes,
    scratch: RowScratch,
    payoffs: Floats,
    measuring: bool,
) -> None:
    """Move each track by the bonus, towards its side. A row never visited takes the limit on that side."""
    batch = scratch.batch
    player = valuation.owner[seat]
    players = len(valuation.ball.radii)
    first = valuation.sources[0] * players + player
    width = spread(0.0)
    rarest = visits
    for j in range(length):
        one = load(scratch.spare, j)
        other = load(batch.values, j)
        store(batch.values, j, 0.5 * (one + other))
        width += load(batch.weights, j) * (one - other)
        rarest = lesser(rarest, where(load(scratch.counts, j) > 0.0, load(scratch.counts, j), visits))
    variance = variance_of(batch, length)
    if measuring:
        measures = scratch.statistics
        store(measures[VISITS, seat], group * WIDTH, visits)
        store(measures[VARIANCE, seat], group * WIDTH, variance)
        store(measures[WIDTH_AHEAD, seat], group * WIDTH, width)
        store(measures[RAREST, seat], group * WIDTH, rarest)
        store(measures[RADIUS, seat], group * WIDTH, radii_of(valuation.ball, player, next_values.step, groups, group))
        return
    if len(valuation.clip):
        low = spread(valuation.clip[next_values.step, LOW, player])
        high = spread(valuation.clip[next_values.step, HIGH, player])
    else:
        low = conceivable(valuation, next_values, groups, group, seat, first, LOW)
        high = conceivable(valuation, next_values, groups, group, seat, first, HIGH)
        if lands_by_table(valuation):
            low = lesser(low, floor)
        if valuation.ball.whole_rows:  # carried mass may earn less than any of the row's own outcomes can
            low = where(visits > 0.0, lesser(low, load(payoffs[len(payoffs) - 1, seat], group * WIDTH)), low)
    terms = valuation.bonus[player]
    share = 1.0 / greater(visits, 1.0)
    bonus = terms[PER_DEVIATION] * sqrt(variance * share) + terms[PER_WIDTH] * width + terms[CONSTANT]
    bonus += (terms[PER_VISIT] + terms[PER_SURPRISE] * (high - low)) * share
    if terms[PER_ROOT_VISIT] != 0.0 or terms[PER_RAREST] != 0.0:
        bonus += terms[PER_ROOT_VISIT] * sqrt(share) + terms[PER_RAREST] / sqrt(greater(rarest, 1.0))
    if valuation.own_bonus:
        bonus = load(scratch.statistics[OWN_BONUS, seat], group * WIDTH)
    for track, side in enumerate(valuation.sides):
        value = load(payoffs[track, seat], group * WIDTH)
        if side == UPPER and terms[PER_OPTIMISM] != 0.0:
            value += terms[PER_OPTIMISM] * (high - value) * share
        moved = greater(lesser(value + side * bonus, high), low)
        store(payoffs[track, seat], group * WIDTH, where(visits > 0.0, moved, high if side == UPPER else low))


@inline
def _keep_distributions(rows: Rows, numbers: Ints, length: int, found: Floats, worst: Floats) -> None:
    for lane, row in enumerate(numbers):
        for j in range(rows.stop[row] - rows.start[row]):
            worst[rows.start[row] + j] = found[j, lane]
        worst[len(rows.weight) + row] = found[length, lane]

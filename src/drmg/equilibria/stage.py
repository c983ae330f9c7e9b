"""One stage game as the solvers see it, and the gains from deviating in it."""

from typing import NamedTuple

import numpy as np

from drmg.equilibria.lemke_howson import scratch_sizes
from drmg.kernels.arrays import WIDTH, Floats, Indices, Ints
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import Lanes, any_lane, counting_from, greater, lesser, load, smallest, spread, store, where
from drmg.model import limits
from drmg.model.rows import node_at
from drmg.model.stages import Stages
from drmg.model.support import Support

CCE = 0
CE = 1
NASH = 2
MAXIMIN = 3  # no kernel sees this one: see maximin.py
NOTIONS = {"cce": CCE, "ce": CE, "nash": NASH, "maximin": MAXIMIN}

# Shares of an agent's range of payoffs.
AIM = 1e-11  # what solvers aim for
ALLOWANCE = 2e-10  # what a second try allows
TOLERANCE = 1e-9  # what an answer must meet
# The share of the range of welfare that breaks ties.
NUDGE = 1e-9
# A loss this many times the size of the payoffs in play is a penalty: shares of the range no longer measure them.
DWARFING = 1e4
# Payoffs nearer to 0 than this are taken for rounding when penalties are sought.
NEGLIGIBLE = 1e-13
# Two-agent stages with this many rows are tested for a constant sum, which makes the simplex method stall.
LARGE_STAGE = 256


class Stage(NamedTuple):
    """Where a stage game stands in `Stages` and in an array of payoffs, which is (seats, rows of many stages)."""

    shape: int
    column: int  # its first column in `stages.table`
    offset: int  # its first column in the payoffs
    size: int  # its number of rows


class Lottery(NamedTuple):
    """A distribution over a stage's rows: the entries `first : first + size`."""

    choice: Indices
    probability: Floats
    first: int
    size: int


class StageScratch(NamedTuple):
    """Arrays of rows are rounded up to whole vectors."""

    gains: Floats  # one player's gains: (recommended action, deviation), flat
    lowest: Floats  # (players,): each player's lowest payoff
    unit: Floats  # (players,): 1 over its range of payoffs
    welfare: Floats  # (rows,)
    nudge: Floats  # (rows,): rising and irregular, to break ties
    costs: Floats  # (rows,)
    line: Floats  # (rows + WIDTH,)
    tableau: Floats
    labels: Ints  # (rows,)
    choice: Indices  # the answer
    probability: Floats
    payoffs: Floats  # for Lemke-Howson alone: (players, rows), scaled to [0, 1]
    strategies: Floats
    integers: Ints


def largest_support(stages: Stages, notion: int) -> Ints:
    """(shapes,): the most rows that an answer can play. A vertex has one for each constraint, and one more."""
    rows = stages.sizes
    options = stages.options
    if len(stages.owner) == 1:
        return np.minimum(rows, 1)
    constraints = (options * (options - 1) if notion == CE else options).sum(axis=1)
    return rows if notion in (NASH, MAXIMIN) else np.minimum(rows, constraints + 1)


def new_stage_scratch(stages: Stages, notion: int, *, solving: bool) -> StageScratch:
    solving &= notion != MAXIMIN
    players = stages.options.shape[1]
    widest = int(stages.options.max())
    gains = widest * (widest if notion == CE and len(stages.owner) > 1 else 1)
    sizes = -(-stages.sizes // WIDTH) * WIDTH
    rows = int(sizes.max()) if solving else 0
    tableau = 0 if notion == NASH else int(((largest_support(stages, notion) + 1) * sizes).max())
    integers = 0
    seeks_nash = notion == NASH or (players == 2 and not stages.hop and rows >= LARGE_STAGE)
    if seeks_nash and players > 1:
        most = np.sort(stages.options.max(axis=0))
        numbers, integers = scratch_sizes(int(most[-1]), int(most[-2]))
        tableau = max(tableau, numbers)
    limits.refuse_past(
        limits.MOST_DENSE_ENTRIES, max(gains, tableau * solving), "one stage game's constraints × joint actions"
    )
    order = np.arange(rows)
    return StageScratch(
        np.empty(gains),
        np.empty(players),
        np.empty(players),
        np.empty(rows),
        order + 0.9 * (np.sqrt(order + 2.0) * 1e3 % 1),
        np.empty(rows),
        np.empty(rows + WIDTH),
        np.empty(tableau * solving),
        np.empty(rows, np.int64),
        np.empty(rows + 1, np.int32),
        np.empty(rows + 1),
        np.empty((players, rows * seeks_nash)),
        np.empty(players * widest),
        np.empty(integers * solving, np.int64),
    )


@inline
def stage_at(stages: Stages, step: int, state: int, offset: int) -> Stage:
    node = node_at(stages.layers, step, state)
    shape = int(np.int64(stages.shape_of[node]))
    return Stage(shape, stages.table_start[shape], offset, stages.row_start[node + 1] - stages.row_start[node])


@inline
def lottery_at(support: Support, step: int, state: int) -> Lottery:
    size = int(np.int64(support.size[step, state]))
    return Lottery(support.choice, support.probability, support.first[step, state], size)


@inline
def expected_payoff(stages: Stages, stage: Stage, player: int, payoffs: Floats, lottery: Lottery) -> float:
    total = 0.0
    for entry in range(lottery.first, lottery.first + lottery.size):
        row = lottery.choice[entry]
        for seat in range(stages.seat_start[player], stages.seat_start[player + 1]):
            share = stages.table.share[seat, stage.column + row]
            total += lottery.probability[entry] * share * payoffs[seat, stage.offset + row]
    return total


@inline
def tabulate_gains(
    stages: Stages,
    stage: Stage,
    player: int,
    swaps: bool,
    deviating: Floats,
    obeying: Floats,
    unchanged: Floats,
    lottery: Lottery,
    gains: Floats,
) -> int:
    """Fill `gains[a * options + b]` with what playing b gains when told a. Returns the number of lines a.

    Without `swaps` the agent deviates whatever it is told, and there is one line. Playing what one was told
    gains nothing at this stage, or `unchanged` where that is not empty.
    """
    table = stages.table
    options = stages.options[stage.shape, player]
    lines = options if swaps else 1
    for cell in range(lines * options):
        gains[cell] = 0.0
    for entry in range(lottery.first, lottery.first + lottery.size):
        row = lottery.choice[entry]
        for seat in range(stages.seat_start[player], stages.seat_start[player + 1]):
            weight = lottery.probability[entry] * table.share[seat, stage.column + row]
            if weight == 0.0:
                continue
            told = table.action[seat, stage.column + row]
            context = table.context[seat, stage.column + row]
            kept = obeying[seat, stage.offset + row]
            line = told * options if swaps else 0
            staying = gains[line + told] + (weight * unchanged[seat, stage.offset + row] if len(unchanged) else 0.0)
            for action in range(options):
                moved = deviating[seat + stages.hop * (action - told), stage.offset + table.moves[context + action]]
                gains[line + action] += weight * (moved - kept)
            gains[line + told] = staying
    return int(lines)


@inline
def best_gain(gains: Floats, lines: int, options: int) -> float:
    """The gain of the best deviation, from `tabulate_gains`."""
    total = 0.0
    for line in range(lines):
        best = -np.inf
        for action in range(options):
            best = max(best, gains[line * options + action])
        total += best
    return total


@inline
def strongest_temptation(
    stages: Stages,
    stage: Stage,
    swaps: bool,
    deviating: Floats,
    obeying: Floats,
    lottery: Lottery,
    scratch: StageScratch,
) -> tuple[float, int, int]:
    """The largest gain as a share of its player's range, with that player and the cell of its gains."""
    largest = -np.inf
    whose = 0
    which = 0
    for player in range(len(scratch.unit)):
        lines = tabulate_gains(stages, stage, player, swaps, deviating, obeying, obeying[:0], lottery, scratch.gains)
        for cell in range(lines * stages.options[stage.shape, player]):
            gain = scratch.gains[cell] * scratch.unit[player]
            if gain > largest:
                largest = gain
                whose = player
                which = cell
    return largest, whose, which


@inline
def measure_stage(stages: Stages, stage: Stage, payoffs: Floats, scratch: StageScratch) -> tuple[int, bool]:
    """Fill each player's scale and each row's welfare.

    Returns the row of highest welfare, and whether the stage is lopsided: some loss dwarfs some other payoff.

    Welfare is nudged slightly towards earlier rows. That makes the best equilibrium unique, so
    rounding cannot change the answer, and it keeps the simplex method from cycling.
    """
    welfare = scratch.welfare
    widest = 0.0
    deepest = 0.0
    for row in range(0, stage.size, WIDTH):
        store(welfare, row, where(counting_from(row) < stage.size, 0.0, -np.inf))
    for player in range(len(scratch.unit)):
        low = spread(np.inf)
        high = spread(-np.inf)
        for seat in range(stages.seat_start[player], stages.seat_start[player + 1]):
            for row in range(0, stage.size, WIDTH):
                inside = counting_from(row) < stage.size
                own = where(inside, load(payoffs[seat], stage.offset + row), payoffs[seat, stage.offset])
                share = stages.headcount[player] * load(stages.table.share[seat], stage.column + row)
                low = lesser(low, own)
                high = greater(high, own)
                store(welfare, row, load(welfare, row) + share * own)
        lowest = smallest(low)
        highest = -smallest(-high)
        # Differences that are only rounding must not pass for incentives.
        span = highest - lowest + 1e-4 * max(abs(lowest), abs(highest))
        scratch.lowest[player] = lowest
        scratch.unit[player] = 1.0 / max(span, 1e-300)
        widest = max(widest, span * stages.headcount[player])
        deepest = max(deepest, -lowest)
    unit = 1.0 / max(widest, 1e-300)
    step = NUDGE / stage.size
    base = welfare[0]
    loss = spread(np.inf)
    best = spread(0.0)
    for row in range(0, stage.size, WIDTH):
        scaled = (load(welfare, row) - base) * unit - step * load(scratch.nudge, row)
        store(welfare, row, greater(scaled, -1e9))
        best = where(-scaled < loss, counting_from(row), best)
        loss = lesser(loss, -scaled)
    return place_of_smallest(loss, best), deepest > 0.0 and _dwarfs_some(deepest, stage, payoffs[: len(stages.owner)])


@inline
def _dwarfs_some(loss: float, stage: Stage, payoffs: Floats) -> bool:
    faintest = spread(np.inf)
    for seat in range(len(payoffs)):
        for row in range(0, stage.size, WIDTH):
            own = where(counting_from(row) < stage.size, load(payoffs[seat], stage.offset + row), 0.0)
            magnitude = greater(own, -own)
            faintest = lesser(faintest, where(magnitude > NEGLIGIBLE, magnitude, np.inf))
    return any_lane(faintest < loss * (1 / DWARFING))


@inline
def place_of_smallest(keys: Lanes, places: Lanes) -> int:
    return int(smallest(where(keys <= smallest(keys), places, np.inf)))

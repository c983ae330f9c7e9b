"""One stage game as the solvers see it, and the gains from deviating in it."""

from typing import NamedTuple

import numpy as np

from drmg.equilibria.lemke_howson import scratch_sizes
from drmg.kernels.arrays import Floats, Indices, Ints
from drmg.kernels.compiling import inline
from drmg.kernels.lanes import WIDTH, Lanes, counting_from, greater, lesser, load, smallest, spread, store, where
from drmg.model import limits
from drmg.model.stages import Stages, node_at
from drmg.model.support import Support

CCE, CE, NASH = range(3)
NOTIONS = {"cce": CCE, "ce": CE, "nash": NASH}

# Shares of an agent's range of payoffs: what solvers aim for, what a second try allows, and what an answer must meet.
AIM, ALLOWANCE, TOLERANCE = 1e-11, 2e-10, 1e-9
# The share of the range of welfare that breaks ties.
NUDGE = 1e-9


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
    payoffs: Floats  # Nash alone: (players, rows), scaled to [0, 1]
    strategies: Floats
    integers: Ints


def largest_support(stages: Stages, notion: int) -> Ints:
    """(shapes,): the most rows that an answer can play. A vertex has one for each constraint, and one more."""
    rows, options = np.diff(stages.table_start), stages.options
    if len(stages.owner) == 1:
        return np.ones_like(rows)
    constraints = (options * (options - 1) if notion == CE else options).sum(axis=1)
    return rows if notion == NASH else np.minimum(rows, constraints + 1)


def new_stage_scratch(stages: Stages, notion: int, *, solving: bool) -> StageScratch:
    players, widest = stages.options.shape[1], int(stages.options.max())
    gains = widest * (widest if notion == CE and len(stages.owner) > 1 else 1)
    sizes = -(-np.diff(stages.table_start) // WIDTH) * WIDTH
    rows = int(sizes.max()) if solving else 0
    tableau, integers = int(((largest_support(stages, notion) + 1) * sizes).max()), 0
    if notion == NASH:
        most = np.sort(np.append(stages.options.max(axis=0), 1))
        tableau, integers = scratch_sizes(int(most[-1]), int(most[-2])) if players > 1 else (0, 0)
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
        np.empty((players, rows * (notion == NASH))),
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
    table, options = stages.table, stages.options[stage.shape, player]
    lines = options if swaps else 1
    for cell in range(lines * options):
        gains[cell] = 0.0
    for entry in range(lottery.first, lottery.first + lottery.size):
        row = lottery.choice[entry]
        for seat in range(stages.seat_start[player], stages.seat_start[player + 1]):
            weight = lottery.probability[entry] * table.share[seat, stage.column + row]
            if weight == 0.0:
                continue
            told, context = table.action[seat, stage.column + row], table.context[seat, stage.column + row]
            kept, line = obeying[seat, stage.offset + row], told * options if swaps else 0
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
    largest, whose, which = -np.inf, 0, 0
    for player in range(len(scratch.unit)):
        lines = tabulate_gains(stages, stage, player, swaps, deviating, obeying, obeying[:0], lottery, scratch.gains)
        for cell in range(lines * stages.options[stage.shape, player]):
            gain = scratch.gains[cell] * scratch.unit[player]
            if gain > largest:
                largest, whose, which = gain, player, cell
    return largest, whose, which


@inline
def measure_stage(stages: Stages, stage: Stage, payoffs: Floats, scratch: StageScratch) -> int:
    """Fill each player's scale and each row's welfare. Returns the row of highest welfare.

    Welfare is nudged slightly towards earlier rows. That makes the best equilibrium unique, so
    rounding cannot change the answer, and it keeps the simplex method from cycling.
    """
    welfare, widest = scratch.welfare, 0.0
    for row in range(0, stage.size, WIDTH):
        store(welfare, row, where(counting_from(row) < stage.size, 0.0, -np.inf))
    for player in range(len(scratch.unit)):
        low, high = spread(np.inf), spread(-np.inf)
        for seat in range(stages.seat_start[player], stages.seat_start[player + 1]):
            for row in range(0, stage.size, WIDTH):
                inside = counting_from(row) < stage.size
                own = where(inside, load(payoffs[seat], stage.offset + row), payoffs[seat, stage.offset])
                share = stages.headcount[player] * load(stages.table.share[seat], stage.column + row)
                low, high = lesser(low, own), greater(high, own)
                store(welfare, row, load(welfare, row) + share * own)
        lowest, highest = smallest(low), -smallest(-high)
        # Differences that are only rounding must not pass for incentives.
        span = highest - lowest + 1e-4 * max(abs(lowest), abs(highest))
        scratch.lowest[player], scratch.unit[player] = lowest, 1.0 / max(span, 1e-300)
        widest = max(widest, span * stages.headcount[player])
    unit, step, base = 1.0 / max(widest, 1e-300), NUDGE / stage.size, welfare[0]
    loss, best = spread(np.inf), spread(0.0)
    for row in range(0, stage.size, WIDTH):
        scaled = (load(welfare, row) - base) * unit - step * load(scratch.nudge, row)
        store(welfare, row, greater(scaled, -1e9))
        loss, best = lesser(loss, -scaled), where(-scaled < loss, counting_from(row), best)
    return place_of_smallest(loss, best)


@inline
def place_of_smallest(keys: Lanes, places: Lanes) -> int:
    return int(smallest(where(keys <= smallest(keys), places, np.inf)))

"""An interval for each probability."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, Ints, floats, ints
from drmg.kernels.compiling import inline, kernel
from drmg.kernels.lane_math import sort_lanes
from drmg.kernels.lanes import lesser, load, store, where
from drmg.model.errors import Argument, DrmgError, real_number
from drmg.model.game import MarkovGame
from drmg.model.layout import Layout
from drmg.model.rows import Rows, fetch_row, rows_from
from drmg.uncertainty.ball import Ball, KernelBall
from drmg.uncertainty.radii import GivenRadius
from drmg.uncertainty.whole_rows import Block, Doubt, Moves, WholeRowBall

_LOOK_AHEAD = 2 * WIDTH
# Mass this small is left over by rounding, and goes nowhere.
_ROUNDING = 2e-15


class Reach(NamedTuple):
    """(outcomes,): how far each probability may fall and rise, in multiples of the radius. Empty stands for 1."""

    down: Floats = np.zeros(0)
    up: Floats = np.zeros(0)


@inline
def _ends(rows: Rows, reach: Reach, outcome: int, share: float, radius: float) -> tuple[float, float]:
    chance = rows.weight[outcome] * share
    down = reach.down[outcome] if len(reach.down) else 1.0
    up = reach.up[outcome] if len(reach.up) else 1.0
    return max(chance - radius * down, 0.0), chance + radius * up


@inline
def _share_of(rows: Rows, row: int) -> float:
    total = 0.0
    for outcome in range(rows.start[row], rows.stop[row]):
        total += rows.weight[outcome]
    return 1.0 / max(total, 1e-300)


@kernel
def _fill_from_below(
    rows: Rows, reach: Reach, numbers: Ints, radii: Floats, seat: int, ahead: Floats, work: Floats, found: Floats
) -> None:
    """Start at the lower ends, and give what is left to the lowest values first, up to their upper ends.

    `work` is (3, longest row + 1, WIDTH). `found` gets the lowest means, and the highest values that were given any.
    """
    values = work[0]
    spare = work[1]
    for first in range(0, len(numbers), WIDTH):
        lanes = min(WIDTH, len(numbers) - first)
        length = 1
        for row in numbers[first : first + lanes]:
            length = max(length, rows.stop[row] - rows.start[row])
        for lane in range(lanes):
            fetch_row(rows, numbers[min(first + lane + _LOOK_AHEAD, len(numbers) - 1)])
            row = numbers[first + lane]
            share = _share_of(rows, row)
            size = rows.stop[row] - rows.start[row]
            mean = value = 0.0
            left = 1.0
            for j in range(size):
                outcome = rows.start[row] + j
                lower, upper = _ends(rows, reach, outcome, share, radii[first + lane])
                value = rows.reward[outcome, seat] + ahead[rows.next_state[outcome]]
                values[j, lane] = value
                spare[j, lane] = upper - lower
                mean += lower * value
                left -= lower
            for j in range(size, length):
                values[j, lane] = value
                spare[j, lane] = 0.0
            work[2, 0, lane] = mean
            work[2, 1, lane] = left
        sort_lanes(values, spare, length)
        means = load(work[2], 0)
        owed = load(work[2], 1)
        cut = load(values, 0)
        for j in range(length):
            given = where(owed > _ROUNDING, lesser(owed, load(spare, j)), 0.0)
            means += given * load(values, j)
            cut = where(given > 0.0, load(values, j), cut)
            owed -= given
        store(found[0], first, means)
        store(found[1], first, cut)


@kernel
def _write_distributions(
    rows: Rows, reach: Reach, numbers: Ints, radii: Floats, seat: int, ahead: Floats, cuts: Floats, worst: Floats
) -> None:
    first = 0
    for place, row in enumerate(numbers):
        share = _share_of(rows, row)
        left = 1.0
        # The outcomes at the cut share what the others leave.
        for at_cut in range(2):
            for j in range(rows.stop[row] - rows.start[row]):
                outcome = rows.start[row] + j
                lower, upper = _ends(rows, reach, outcome, share, radii[place])
                value = rows.reward[outcome, seat] + ahead[rows.next_state[outcome]]
                if not at_cut:
                    worst[first + j] = upper if value < cuts[place] else lower
                    left -= worst[first + j]
                elif value == cuts[place]:
                    given = min(left, upper - lower) if left > _ROUNDING else 0.0
                    worst[first + j] += given
                    left -= given
        first += rows.stop[row] - rows.start[row]


def _lowest_and_cuts(block: Block, reach: Reach) -> Floats:
    longest = int((block.rows.stop[block.numbers] - block.rows.start[block.numbers]).max(initial=1))
    work = np.zeros((3, longest + 1, WIDTH))
    found = np.empty((2, len(block.numbers) + WIDTH))
    _fill_from_below(block.rows, reach, block.numbers, block.radii, block.seat, block.ahead, work, found)
    return found[:, : len(block.numbers)]


class Interval(WholeRowBall):
    """Each probability of a row's support may be off by `radius`, so long as they sum to 1.

    With no radius, the intervals are the game's own, from a table's `lower` and `upper` columns or another tool's file.
    `scale` then stretches each about the game's probability: 0 gives the game itself.

    >>> Interval(0.25).worst_case([0.5, 0.5, 0.0], [8, 4, 0]).value
    5.0
    """

    largest_radius = 1.0

    def __init__(self, radius: GivenRadius | None = None, *, scale: float = 1.0) -> None:
        if radius is not None and scale != 1.0:
            raise DrmgError("scale is for a game's own intervals; with a radius, change the radius")
        super().__init__(real_number("scale", scale, 0.0, 1.0) if radius is None else radius)
        self.from_game = radius is None
        self._reach = None if self.from_game else Reach()

    @property
    def needs_the_game(self) -> bool:
        return self.from_game

    def on(self, game: MarkovGame) -> tuple[Ball, Rows]:
        if not self.from_game:
            return self, game.rows
        own = game.intervals
        if own is None:
            raise DrmgError(
                f"{game.name} has no intervals of its own, which a table gives in the columns lower and upper; "
                "give a radius, as in ",
                Argument("interval", 0.02, "Interval(0.02)"),
            )
        fitted = copy.copy(self)
        fitted._reach = Reach(own.probability - own.lower, own.upper - own.probability)
        return fitted, rows_from(own.start, own.next_state, own.probability, own.reward)

    def for_kernels(self, agents: Sequence[str], layout: Layout | None = None) -> KernelBall:
        self._known_reach()
        return super().for_kernels(agents, layout)

    def lowest_means(self, block: Block, layout: Layout | None) -> Floats:
        return floats(_lowest_and_cuts(block, self._known_reach())[0])

    def worst_moves(self, block: Block, layout: Layout | None) -> Moves:
        reach = self._known_reach()
        line, outcome = block.outcomes()
        worst = np.empty(len(outcome))
        cuts = floats(_lowest_and_cuts(block, reach)[1])
        _write_distributions(block.rows, reach, block.numbers, block.radii, block.seat, block.ahead, cuts, worst)
        return Moves(block.numbers[line], ints(block.rows.next_state[outcome]), outcome, worst)

    def at_least(self, block: Block, layout: Layout, doubt: Doubt) -> Floats:
        """Any cut gives a bound. Outcomes not yet seen may be many, so with them it is no higher than they are."""
        line, outcome = block.outcomes()
        count = len(block.numbers)
        values = block.rows.reward[outcome, block.seat] + block.ahead[block.rows.next_state[outcome]]
        floors = doubt.unseen.copy()
        np.minimum.at(floors, line, values)
        cuts = np.where(doubt.complete, _lowest_and_cuts(block, Reach())[1], floors)
        counts = block.rows.weight[outcome]
        beyond = values - cuts[line]
        # An outcome above the cut that may lose all its mass counts for nothing.
        beyond *= (beyond < 0) | (counts > (block.radii * np.bincount(line, counts, count))[line])
        bound = cuts + doubt.mean(beyond, np.zeros(count)) - block.radii * np.bincount(line, np.abs(beyond), count)
        return floats(np.where(doubt.complete, bound, np.maximum(bound, floors)))

    def at_most(self, block: Block, layout: Layout, doubt: Doubt) -> Floats:
        """Nature can surely take from an outcome the radius, or the least that its probability can be."""
        line, outcome = block.outcomes()
        count = len(block.numbers)
        values = block.rows.reward[outcome, block.seat] + block.ahead[block.rows.next_state[outcome]]
        counts = block.rows.weight[outcome]
        shares = counts / np.bincount(line, counts, count)[line]
        down = np.ones(len(block.rows.weight))
        down[outcome] = np.minimum(doubt.rarest / np.maximum(block.radii[line], 1e-300), 1.0)
        change = _lowest_and_cuts(block, Reach(down))[0] - np.bincount(line, shares * values, count)
        return floats(doubt.mean(values, doubt.unseen) + np.minimum(change, 0.0))

    def _known_reach(self) -> Reach:
        if self._reach is None:
            raise DrmgError(
                f"{self!r} takes its intervals from a known game, so only solving and evaluating that game can use "
                "it; elsewhere give a radius, as in ",
                Argument("interval", 0.02, "Interval(0.02)"),
            )
        return self._reach

    def __repr__(self) -> str:
        if not self.from_game:
            return super().__repr__()
        return "Interval()" if self.radius == 1.0 else f"Interval(scale={self.radius})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interval) and (other.radius, other.from_game) == (self.radius, self.from_game)

    __hash__ = Ball.__hash__

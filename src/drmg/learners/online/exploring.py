"""Exploration that steers towards the rows that a certificate needs.

Each row offers a prize that falls as it is visited, and the agents play as one team that collects prizes in the
estimated dynamics. Choices are revised along each episode's path, so one plan spreads over many paths.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drmg.estimation.counts import Counts, Tally
from drmg.kernels.arrays import Floats, Ints, grown
from drmg.kernels.compiling import direct, inline, kernel, small
from drmg.model.layout import StateActionSpace
from drmg.model.stages import node_at

# A row's width hardly falls over its first few visits.
HEAD_START = 2.0
# Keeps every row in view: a better equilibrium may lie where this certificate needs nothing.
_EVEN_SHARE = 0.005
# Keeping some of the last aim damps the swings between deviations that take turns at being the widest.
_MEMORY = 0.5


class Trail(NamedTuple):
    layers: int
    row_start: Ints  # (nodes + 1,), or longer
    strength: Floats  # (rows,): the prize is strength / (visits + HEAD_START)²
    ahead: Floats  # (states, horizon + 1): the prizes that can still be collected
    hope: Floats  # (horizon + 1,): the most of that in any state, which is where an untried row may lead
    row: Ints  # (states, horizon): the choice
    until: Floats  # (states, horizon): the choice stands until its row has this many visits


@inline
def revise(trail: Trail, tally: Tally, step: int, state: int) -> None:
    rows, node, best, most = tally.rows, node_at(trail.layers, step, state), 0, 0.0
    for row in range(trail.row_start[node], trail.row_start[node + 1]):
        visits, later = tally.visits[row], 0.0
        for position in range(rows.start[row], rows.stop[row]):
            later += rows.weight[position] * trail.ahead[rows.next_state[position], step + 1]
        # One imagined visit to the most promising state keeps a row from being judged by a few draws.
        prize = trail.strength[row] / (visits + HEAD_START) ** 2 + (later + trail.hope[step + 1] / (visits + 1.0)) / (
            visits + 1.0 / (visits + 1.0)
        )
        if prize > most:
            best, most = row, prize
    trail.ahead[state, step], trail.row[state, step] = most, best
    trail.until[state, step] = tally.visits[best] * (1 + 1 / 64) + 1.0


@small
def explored_row(trail: Trail, tally: Tally, step: int, state: int) -> int:
    if tally.visits[trail.row[state, step]] >= trail.until[state, step]:
        revise(trail, tally, step, state)
    return int(trail.row[state, step])


@small
def retrace(trail: Trail, tally: Tally, path: Ints, steps: int) -> None:
    """Revise an episode's states backwards, from the last one whose choice has run out."""
    stale = False
    for step in range(steps - 1, -1, -1):
        state = path[step]
        if stale or tally.visits[trail.row[state, step]] >= trail.until[state, step]:
            before = trail.ahead[state, step]
            revise(trail, tally, step, state)
            stale = trail.ahead[state, step] < 0.9 * before


@kernel
def _revise_all(trail: Trail, tally: Tally, states: int) -> None:
    for step in range(trail.row.shape[1] - 1, -1, -1):
        trail.hope[step] = 0.0
        for state in range(states):
            revise(trail, tally, step, state)
            trail.hope[step] = max(trail.hope[step], trail.ahead[state, step])


_explored_row, _retrace = direct(explored_row), direct(retrace)


class Explorer:
    """Owns a `Trail`, and keeps it as large as the atlas."""

    def __init__(self, atlas: StateActionSpace) -> None:
        self._reset(atlas)

    def _reset(self, atlas: StateActionSpace) -> None:
        states, horizon = len(atlas.states), atlas.horizon
        prizes = np.ones(atlas.row_count), np.zeros((states, horizon + 1)), np.zeros(horizon + 1)
        choices = np.zeros((states, horizon), np.int64), np.zeros((states, horizon))
        self.trail, self._seen = (
            Trail(atlas.layers, atlas.row_start, *prizes, *choices),
            (atlas.additions, atlas.renumberings),
        )

    def aim(self, atlas: StateActionSpace, counts: Counts, needs: Floats) -> None:
        """Set the prizes by `needs`, which is (rows,)."""
        self.catch_up(atlas, counts)
        strength = needs * (counts.tally.visits[: len(needs)] + HEAD_START)
        strength = strength / strength.mean() if strength.any() else np.ones(len(needs))
        prizes = self.trail.strength[: len(needs)]
        prizes[:] = _MEMORY * prizes + (1 - _MEMORY) * (strength + _EVEN_SHARE)
        _revise_all(self.trail, counts.tally, len(atlas.states))

    def catch_up(self, atlas: StateActionSpace, counts: Counts) -> None:
        if atlas.renumberings != self._seen[1]:
            self._reset(atlas)
            _revise_all(self.trail, counts.tally, len(atlas.states))
        elif atlas.additions != self._seen[0]:
            trail, states = self.trail._replace(row_start=atlas.row_start), len(atlas.states)
            if atlas.row_count > len(trail.strength):
                trail = trail._replace(strength=grown(trail.strength, 2 * atlas.row_count, 1.0))
            if states > len(trail.ahead):
                ahead, row, until = (grown(part, 2 * states) for part in (trail.ahead, trail.row, trail.until))
                trail = trail._replace(ahead=ahead, row=row, until=until)
            self.trail, self._seen = trail, (atlas.additions, atlas.renumberings)

    def choose(self, atlas: StateActionSpace, counts: Counts, step: int, state: int, rng: np.random.Generator) -> int:
        self.catch_up(atlas, counts)
        return int(_explored_row(self.trail, counts.tally, step, state) - atlas.row_start[atlas.nodes(step, state)])

    def finish(self, atlas: StateActionSpace, counts: Counts, path: list[int], choices: list[int]) -> None:
        self.catch_up(atlas, counts)
        _retrace(self.trail, counts.tally, np.array(path, np.int64), len(path))

    def memory(self) -> dict[str, NDArray[Any]]:
        """The arrays that, beside the counts, decide how play goes on."""
        return {name: getattr(self.trail, name) for name in ("strength", "ahead", "hope", "row", "until")}

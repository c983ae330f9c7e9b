"""Exploration that steers towards the rows that a certificate needs.

Each row offers a prize that falls as it is visited, and the agents play as one team that collects prizes in the
estimated dynamics. Choices are revised along each episode's path, so one plan spreads over many paths.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drmg.certificate.counts import Counts, Tally
from drmg.kernels.arrays import Floats, Ints, grown
from drmg.kernels.compiling import direct, inline, kernel, small
from drmg.model.errors import DrmgError
from drmg.model.layout import Layout, StateActionSpace
from drmg.model.policy import Policy, TabularPolicy
from drmg.model.rows import node_at

# A row's width hardly falls over its first few visits.
HEAD_START = 2.0
# Keeps every row in view: a better equilibrium may lie where this certificate needs nothing.
_EVEN_SHARE = 0.0005
# Once the policy is proved an equilibrium, that is the larger doubt.
_EVEN_SHARE_WHEN_PROVED = 0.1
# Keeping some of the last aim damps the swings between deviations that take turns at being the widest.
_MEMORY = 0.5


class Exploration(NamedTuple):
    layers: int
    row_start: Ints  # (nodes + 1,), or longer
    strength: Floats  # (rows,): the prize is strength / (visits + HEAD_START)²
    ahead: Floats  # (states, horizon + 1): the prizes that can still be collected
    optimism: Floats  # (horizon + 1,): the most of that in any state, which is where an untried row may lead
    row: Ints  # (states, horizon): the choice
    until: Floats  # (states, horizon): the choice stands until its row has this many visits


@inline
def revise(exploration: Exploration, tally: Tally, step: int, state: int) -> None:
    rows = tally.rows
    node = node_at(exploration.layers, step, state)
    best = 0
    most = 0.0
    for row in range(exploration.row_start[node], exploration.row_start[node + 1]):
        visits = tally.visits[row]
        later = 0.0
        for position in range(rows.start[row], rows.stop[row]):
            later += rows.weight[position] * exploration.ahead[rows.next_state[position], step + 1]
        # One imagined visit to the most promising state keeps a row from being judged by a few draws.
        prize = exploration.strength[row] / (visits + HEAD_START) ** 2 + (
            later + exploration.optimism[step + 1] / (visits + 1.0)
        ) / (visits + 1.0 / (visits + 1.0))
        if prize > most:
            best = row
            most = prize
    exploration.ahead[state, step] = most
    exploration.row[state, step] = best
    exploration.until[state, step] = tally.visits[best] * (1 + 1 / 64) + 1.0


@inline
def explored_row(exploration: Exploration, tally: Tally, step: int, state: int) -> int:
    if tally.visits[exploration.row[state, step]] >= exploration.until[state, step]:
        revise(exploration, tally, step, state)
    return int(exploration.row[state, step])


@small
def retrace(exploration: Exploration, tally: Tally, path: Ints, steps: int) -> None:
    """Revise an episode's states backwards, from the last one whose choice has run out."""
    stale = False
    for step in range(steps - 1, -1, -1):
        state = path[step]
        if stale or tally.visits[exploration.row[state, step]] >= exploration.until[state, step]:
            before = exploration.ahead[state, step]
            revise(exploration, tally, step, state)
            stale = exploration.ahead[state, step] < 0.9 * before


@kernel
def _revise_all(exploration: Exploration, tally: Tally, states: int) -> None:
    for step in range(exploration.row.shape[1] - 1, -1, -1):
        exploration.optimism[step] = 0.0
        for state in range(states):
            revise(exploration, tally, step, state)
            exploration.optimism[step] = max(exploration.optimism[step], exploration.ahead[state, step])


@kernel
def _explored_choice(exploration: Exploration, tally: Tally, step: int, state: int) -> int:
    first = exploration.row_start[node_at(exploration.layers, step, state)]
    return int(explored_row(exploration, tally, step, state) - first)


_choose = direct(_explored_choice)
_retrace = direct(retrace)


class Explorer:
    """Owns an `Exploration`, and keeps it as large as the state-action space."""

    def __init__(self, space: StateActionSpace, horizon: int) -> None:
        """With no horizon of its own, play is planned in stretches of `horizon` steps."""
        self._horizon = horizon
        self._followed: Policy | None = None
        self._reset(space)

    def _reset(self, space: StateActionSpace) -> None:
        states = len(space.states)
        horizon = self._horizon
        prizes = np.ones(space.row_count), np.zeros((states, horizon + 1)), np.zeros(horizon + 1)
        choices = np.zeros((states, horizon), np.int64), np.zeros((states, horizon))
        self.exploration = Exploration(space.layers, space.row_start, *prizes, *choices)
        self._seen = (space.additions, space.renumberings)

    def aim(self, space: StateActionSpace, counts: Counts, widths: Floats, *, proved: bool = False) -> None:
        """Set the prizes by `widths`, which is (rows,)."""
        self._followed = None
        self.catch_up(space, counts)
        strength = widths * (counts.tally.visits[: len(widths)] + HEAD_START)
        strength = strength / strength.mean() if strength.any() else np.ones(len(widths))
        prizes = self.exploration.strength[: len(widths)]
        even = _EVEN_SHARE_WHEN_PROVED if proved else _EVEN_SHARE
        prizes[:] = _MEMORY * prizes + (1 - _MEMORY) * (strength + even)
        _revise_all(self.exploration, counts.tally, len(space.states))

    def follow(self, space: StateActionSpace, policy: TabularPolicy) -> None:
        """Play a deterministic policy wherever it speaks, until the next `aim`."""
        if not isinstance(space, Layout):
            self._followed = policy  # it may speak of states that have no rows yet
            return
        step, state, choice, _ = policy.within(space).entries()
        steps = slice(None) if space.endless else step
        self.exploration.row.T[steps, state] = space.rows_of(step, state, choice)
        self.exploration.until.T[steps, state] = np.inf

    def catch_up(self, space: StateActionSpace, counts: Counts) -> None:
        if space.renumberings != self._seen[1]:
            self._reset(space)
            _revise_all(self.exploration, counts.tally, len(space.states))
        elif space.additions != self._seen[0]:
            exploration = self.exploration._replace(row_start=space.row_start)
            states = len(space.states)
            if space.row_count > len(exploration.strength):
                exploration = exploration._replace(strength=grown(exploration.strength, 2 * space.row_count, 1.0))
            if states > len(exploration.ahead):
                ahead, row, until = (
                    grown(part, 2 * states) for part in (exploration.ahead, exploration.row, exploration.until)
                )
                exploration = exploration._replace(ahead=ahead, row=row, until=until)
            self.exploration = exploration
            self._seen = (space.additions, space.renumberings)

    def choose(self, space: StateActionSpace, counts: Counts, step: int, state: int, rng: np.random.Generator) -> int:
        if self._followed is not None:
            with suppress(DrmgError):  # the policy lacks the state, or its action is not legal there
                return space.choice_of(space.nodes(step, state), self._followed.act(step, space.states[state]))
        if space.additions != self._seen[0]:
            self.catch_up(space, counts)
        return _choose(self.exploration, counts.tally, step, state)

    def finish(self, space: StateActionSpace, counts: Counts, path: list[int], choices: list[int]) -> None:
        self.catch_up(space, counts)
        _retrace(self.exploration, counts.tally, np.array(path, np.int64), len(path))

    def memory(self) -> dict[str, NDArray[Any]]:
        """The arrays that, beside the counts, decide how play goes on."""
        plan = self.exploration
        # The keys are those of saved files.
        return {
            "strength": plan.strength,
            "ahead": plan.ahead,
            "hope": plan.optimism,
            "row": plan.row,
            "until": plan.until,
        }

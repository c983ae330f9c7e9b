"""A finite-horizon Markov game, stored as sparse rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Floats, Indices, Ints, floats, indices, ints, runs
from drmg.model import limits
from drmg.model.dense import numeric_array, rows_from_arrays
from drmg.model.errors import DrmgError, real_number
from drmg.model.layout import Label, Layout
from drmg.model.rows import Rows, merge_outcomes

if TYPE_CHECKING:
    import pandas as pd

# Wide enough for probabilities held in single precision.
SUM_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class MarkovGame:
    """A game whose dynamics are known. Build one with `from_arrays`, `from_table` or `drmg.load_game`.

    Row r of `layout` holds the outcomes `outcome_start[r] : outcome_start[r + 1]`. An outcome is a next state
    with its rewards.
    """

    layout: Layout
    outcome_start: Ints  # (rows + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (outcomes, agents)
    initial: Floats  # (states,): the start distribution
    discount: float = 1.0
    name: str = "game"
    inferred_terminal: tuple[Label, ...] = ()  # states taken as terminal because a table had no rows for them

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        *,
        horizon: int | None = None,
        initial: Any = None,
        terminal: Sequence[Label] = (),
        discount: float = 1.0,
        legal: Sequence[ArrayLike] | None = None,
        states: Sequence[Label] | None = None,
        agents: Sequence[str] | None = None,
        actions: Sequence[Sequence[Label]] | None = None,
        name: str = "game",
    ) -> MarkovGame:
        """A game from dense arrays, for m agents, S states and H steps.

        transitions: (S, A1..Am, S), or (H, S, A1..Am, S) where they change with the step.
        rewards: (m, S, A1..Am) or (m, H, S, A1..Am). Rewards that depend on the next state are
            (m, H, S, A1..Am, S), where H may be 1.
        initial: a state or a distribution; the first state by default.
        legal: one (S, Ai) mask an agent. Entries for illegal actions and terminal states are ignored.
        states, agents, actions: labels, in the order of the axes.
        """
        parts = rows_from_arrays(transitions, rewards, horizon, terminal, legal, states, agents, actions)
        return cls.from_rows(*parts, initial=initial, discount=discount, name=name)

    @classmethod
    def from_table(
        cls,
        frame: pd.DataFrame,
        *,
        horizon: int | None = None,
        initial: Any = None,
        discount: float = 1.0,
        name: str = "game",
    ) -> MarkovGame:
        """A game from one row a transition.

        The columns are `state, action_<agent>..., next_state, probability, reward_<agent>...`, and `step` where
        the game changes over time. A state with no rows is terminal. The default start is the first row's state.
        """
        from drmg.model.game_table import game_from_table

        return game_from_table(frame, horizon, initial, discount=discount, name=name)

    def to_table(self) -> pd.DataFrame:
        """The table that `from_table` reads, with the likeliest start first. It holds no horizon or discount."""
        from drmg.model.game_table import game_to_table

        return game_to_table(self)

    @classmethod
    def from_rows(
        cls,
        layout: Layout,
        outcome_start: Ints,
        next_state: Indices,
        probability: Floats,
        reward: Floats,
        *,
        initial: Any = None,
        discount: float = 1.0,
        name: str = "game",
        inferred_terminal: tuple[Label, ...] = (),
    ) -> MarkovGame:
        """Check and tidy sparse rows. Every constructor ends here. It takes over the arrays and changes them."""
        discount = real_number("discount", discount, 0.0, 1.0)
        start = start_distribution(layout, initial)
        starts, following = ints(outcome_start), np.asarray(next_state)
        probability, reward = floats(probability), floats(reward)
        _check_outcomes(layout, starts, following, probability, reward)
        following, sizes = indices(following), np.diff(starts)
        sums = np.add.reduceat(probability, starts[:-1])
        for row in np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)[:1]:
            raise DrmgError(f"the probabilities of {layout.describe_row(row)} sum to {sums[row]:.9g}, not 1")
        # Rows that are right to rounding stay as they are, so that saving and loading changes no bit.
        uneven = np.flatnonzero(np.abs(sums - 1) > 1e-13)
        probability[runs(starts[uneven], sizes[uneven])] /= np.repeat(sums[uneven], sizes[uneven])
        chains = np.full(len(layout.states), -1), np.empty(sizes.max(), np.int64)
        kept = merge_outcomes(starts, following, probability, reward, *chains)
        outcomes = following[:kept], probability[:kept], reward[:kept]
        game = cls(layout, starts, *outcomes, start, discount, name, inferred_terminal)
        _check_presence(game)
        return game

    def starting_from(self, initial: Any) -> MarkovGame:
        """The same game from another state or distribution."""
        game = replace(self, initial=start_distribution(self.layout, initial))
        _check_presence(game)
        return game

    @property
    def horizon(self) -> int:
        return self.layout.horizon

    @property
    def states(self) -> Sequence[Label]:
        return self.layout.states

    @property
    def agents(self) -> tuple[str, ...]:
        return self.layout.agents

    @property
    def actions(self) -> tuple[tuple[Label, ...], ...]:
        """Each agent's actions, legal in some state or other."""
        return self.layout.actions

    @property
    def terminal(self) -> tuple[Label, ...]:
        return tuple(self.states[position] for position in np.flatnonzero(self.layout.terminal).tolist())

    @cached_property
    def rows(self) -> Rows:
        starts = self.outcome_start
        changes = (self.reward[1:] != self.reward[:-1]).any(axis=1)
        changes[starts[1:-1] - 1] = False
        return Rows(starts[:-1], starts[1:], self.next_state, self.probability, self.reward, not changes.any())

    def __repr__(self) -> str:
        actions = "×".join(str(len(own)) for own in self.actions)
        sizes = f"{len(self.states):,} states, {actions} actions, horizon {self.horizon}"
        return f"<{type(self).__name__} {self.name}: {sizes}>"


def start_distribution(layout: Layout, initial: Any) -> Floats:
    """(states,) from a state's label, a mapping of labels to probabilities, or a distribution."""
    start = np.zeros(len(layout.states))
    if initial is None:
        start[0] = 1.0
    elif isinstance(initial, Mapping):
        for label, probability in initial.items():
            start[layout.state_position(label)] = real_number(f"the start probability of {label!r}", probability)
    elif isinstance(initial, list | np.ndarray) or (isinstance(initial, tuple) and initial not in layout.states):
        given = numeric_array("initial", initial)
        if given.shape != start.shape:
            raise DrmgError(f"initial must be a state or {len(start)} probabilities, one a state")
        start[:] = given
    else:
        start[layout.state_position(initial)] = 1.0
    if not (start >= 0).all() or abs(start.sum() - 1) > SUM_TOLERANCE:
        raise DrmgError(f"the start probabilities must not be negative and must sum to 1, not {start.sum():.9g}")
    return start if abs(start.sum() - 1) <= 1e-13 else start / start.sum()


def _check_outcomes(layout: Layout, starts: Ints, next_state: Any, probability: Floats, reward: Floats) -> None:
    count = len(probability)
    limits.refuse_past(limits.MOST_TRANSITIONS, count, "the transitions")
    shapes = starts.shape, next_state.shape, probability.shape, reward.shape
    if shapes != ((layout.row_count + 1,), (count,), (count,), (count, len(layout.owner))):
        raise DrmgError(f"the arrays of outcomes have shapes {shapes}, which do not fit the game's rows")
    if starts[0] != 0 or starts[-1] != count or (starts[1:] < starts[:-1]).any():
        raise DrmgError("outcome_start must rise from 0 to the number of outcomes")
    for row in np.flatnonzero(starts[1:] == starts[:-1])[:1]:
        raise DrmgError(f"{layout.describe_row(row)} has no transitions; every legal joint action needs some")
    largest = limits.LARGEST_REWARD
    for values, low, high, rule in (
        (probability, 0, np.inf, "a probability must be a number from 0 to 1"),
        (reward, -largest, largest, f"a reward must be a finite number within ±{largest:g}"),
        (next_state, 0, len(layout.states) - 1, "a next state must be one of the states"),
    ):
        if not (values.min() >= low and values.max() <= high):
            place = tuple(np.argwhere(~((values >= low) & (values <= high)))[0])
            row = int(np.searchsorted(starts, place[0], side="right")) - 1
            raise DrmgError(f"{layout.describe_row(row)} has the entry {values[place]}, but {rule}")


def _check_presence(game: MarkovGame) -> None:
    """Refuse rows that lead to a state at a step where it has no rows. The worst case can reach every row."""
    layout = game.layout
    if layout.present.all():
        return
    reached = np.flatnonzero(game.initial)
    for step in range(layout.horizon):
        for state in reached[~layout.present[layout.nodes(step, reached)]][:1]:
            raise DrmgError(f"play can reach state {layout.states[state]!r} at step {step}, where it has no rows")
        rows = layout.rows_at(step, np.arange(len(layout.states)))
        first = game.outcome_start[rows]
        reached = np.unique(game.next_state[runs(first, game.outcome_start[rows + 1] - first)]).astype(np.int64)

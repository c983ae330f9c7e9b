"""A game whose dynamics and rewards depend on how many agents take each action, and not on which ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Floats, Ints, floats, runs, starts_of
from drmg.model import limits
from drmg.model.count_layout import CountLayout
from drmg.model.dense import numeric_array, refuse_terminal_reward, terminal_flags
from drmg.model.errors import DrmgError, whole_number
from drmg.model.game import MarkovGame
from drmg.model.labels import Label, checked_labels
from drmg.model.limits import MOST_INDIVIDUALS

# A few arguments can ask for any size, so these stop at a few gigabytes.
_MOST_PAYOFFS = 20_000_000
_MOST_REWARDS = 100_000_000

Rule = Callable[[Any, Ints], ArrayLike | Mapping[Any, ArrayLike]]
Agents = int | Mapping[str, int]
Actions = int | Sequence[Label] | Mapping[str, int | Sequence[Label]]


@dataclass(frozen=True, eq=False, repr=False)
class CountGame(MarkovGame):
    """A game with one row for each count of actions. Build one with `from_functions` or `from_arrays`.

    Its `agents` are the types, so values, gains and radii come one a type. A *seat* is a type with one of its
    actions: counts and rewards have one column a seat, type by type.
    """

    layout: CountLayout

    @classmethod
    def from_functions(
        cls,
        transitions: Rule,
        rewards: Rule,
        *,
        agents: Agents,
        actions: Actions,
        states: int | Sequence[Label],
        horizon: int,
        initial: Any = None,
        terminal: Sequence[Label] = (),
        discount: float = 1.0,
        name: str = "game",
    ) -> CountGame:
        """Each function is called once a state that is not terminal, with that state and all counts (n, seats).

        transitions: gives probabilities (n, S), or a mapping from next states to probabilities (n,).
        rewards: gives what one agent in each seat earns (n, seats), or a mapping from next states to that.
            Entries for empty seats are ignored. Both results may be anything that broadcasts to those shapes.
        agents: how many there are, or a mapping from each type's name to how many it has.
        actions: labels or a number, for all types or in a mapping by type.
        """
        if not (callable(transitions) and callable(rewards)):
            raise DrmgError("transitions and rewards must be functions of (state, counts); from_arrays takes arrays")
        layout = _layout(agents, actions, states, terminal, horizon)
        parts = []
        outcomes = 0
        calls = []
        for position in np.flatnonzero(~layout.terminal).tolist():
            state = layout.states[position]
            # A share of a resource divides by the count, which is 0 in the seats that are ignored.
            with np.errstate(divide="ignore", invalid="ignore"):
                moves = transitions(state, layout.counts.copy())
                pay = rewards(state, layout.counts.copy())
            calls.append((f"in state {state!r}", moves, pay))
        fixed = not any(isinstance(pay, Mapping) for _, _, pay in calls)
        for place, moves, pay in calls:
            parts.append(_outcomes(layout, place, moves, pay, fixed=fixed))
            outcomes += len(parts[-1][1])
            limits.refuse_past(_MOST_REWARDS, outcomes * len(layout.seats), "the transitions × seats")
        sizes, *rows = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
        game = cls.from_rows(
            layout, starts_of(sizes), *rows, initial=initial, discount=discount, name=name, fixed_rewards=fixed
        )
        return cast(CountGame, game)

    @classmethod
    def from_arrays(
        cls, transitions: ArrayLike, rewards: ArrayLike, *, states: Sequence[Label] | None = None, **settings: Any
    ) -> CountGame:
        """A game from transitions (S, n, S) and rewards (S, n, seats), or (S, n, S, seats) by next state.

        The n rows follow `count_rows`, and the other settings are those of `from_functions`.
        """
        moves = numeric_array("transitions", transitions)
        pay = numeric_array("rewards", rewards)
        if moves.ndim != 3 or pay.shape[:-1] not in (moves.shape, moves.shape[:2]):
            raise DrmgError(
                f"transitions must have shape (S, n, S) and rewards (S, n, seats) or (S, n, S, seats), "
                f"not {moves.shape} and {pay.shape}"
            )
        labels = checked_labels("states", states, len(moves))
        place = {label: position for position, label in enumerate(labels)}
        for position in np.flatnonzero(terminal_flags(labels, settings.get("terminal", ()))).tolist():
            if (pay[position] if pay.ndim == 3 else pay[position][moves[position] > 0]).any():
                refuse_terminal_reward(labels[position])

        def paid(state: Label, counts: Ints) -> Any:
            own = pay[place[state]]
            return own if pay.ndim == 3 else dict(zip(labels, own.swapaxes(0, 1), strict=False))

        return cls.from_functions(lambda state, counts: moves[place[state]], paid, states=labels, **settings)

    @staticmethod
    def count_rows(agents: Agents, actions: Actions) -> Ints:
        """(n, seats): the counts that each of a state's rows stands for."""
        return _layout(agents, actions, 1, (), 1).counts

    @property
    def population(self) -> dict[str, int]:
        return dict(zip(self.agents, self.layout.population, strict=True))

    @property
    def individuals(self) -> tuple[str, ...]:
        """Every agent's name, in the order of a joint action."""
        return self.layout.individuals

    def by_joint_action(self) -> MarkovGame:
        """The same game with one agent an individual and one row a joint action. Only a small game fits."""
        layout, choice, seats = self.layout.by_joint_action()
        given = self.possible().joined(self.impossible)
        order = np.argsort(given.row, kind="stable")
        lengths = np.bincount(given.row)
        firsts = self.layout.row_start[:-1][self.layout.options[:, 0] > 0]
        rows = (firsts[:, None] + choice).ravel()
        size = float(lengths[rows].sum()) * seats.shape[1]
        limits.refuse_past(_MOST_REWARDS, size, "the written-out transitions × agents")
        source = order[runs(starts_of(lengths)[rows], lengths[rows])]
        joint = np.repeat(np.arange(len(rows)) % len(choice), lengths[rows])
        return MarkovGame.from_rows(
            layout,
            starts_of(lengths[rows]),
            given.next_state[source],
            np.append(self.probability, np.zeros(len(self.impossible.row)))[source],
            given.reward[source[:, None], seats[joint]],
            initial=self.initial,
            discount=self.discount,
            name=self.name,
            fixed_rewards=self.fixed_rewards,
        )

    def __repr__(self) -> str:
        kinds = zip(self.population.items(), self.actions, strict=True)
        agents = " and ".join(f"{size:,} × {kind} with {len(own)} actions" for (kind, size), own in kinds)
        return f"<CountGame {self.name}: {len(self.states):,} states, {agents}, horizon {self.horizon}>"


def _layout(
    agents: Agents, actions: Actions, states: int | Sequence[Label], terminal: Sequence[Label], horizon: int
) -> CountLayout:
    kinds = dict(agents) if isinstance(agents, Mapping) else {"agent": agents}
    population = tuple(whole_number(f"the number of agents of type {kind}", kinds[kind], 1) for kind in kinds)
    limits.refuse_past(MOST_INDIVIDUALS, sum(population), "the agents")
    if max(population, default=0) < 2:
        raise DrmgError("a game over counts needs a type with at least 2 agents; otherwise use MarkovGame")
    menus = actions if isinstance(actions, Mapping) else dict.fromkeys(kinds, actions)
    if menus.keys() != kinds.keys():
        raise DrmgError(f"actions must name the types {list(kinds)}, not {list(menus)}")
    labels = _listed_labels("states", states, limits.MOST_VALUES)
    layout = CountLayout.from_masks(
        horizon=horizon,
        states=labels,
        agents=[str(kind) for kind in kinds],
        actions=[_listed_labels(f"the actions of type {kind}", menus[kind], 1000) for kind in kinds],
        terminal=terminal_flags(labels, terminal),
        population=population,
    )
    limits.refuse_past(_MOST_PAYOFFS, layout.row_count * len(layout.owner), "states × counts × seats")
    return cast(CountLayout, layout)


def _listed_labels(name: str, given: Any, most: int) -> Sequence[Label]:
    """Labels from a list of them, or from how many there are."""
    if isinstance(given, str) or not hasattr(given, "__len__"):
        return range(whole_number(f"{name}, if not a list of labels,", given, 1, most))
    return checked_labels(name, given, whole_number(f"the number of {name.removeprefix('the ')}", len(given), 1, most))


def _outcomes(
    layout: CountLayout, place: str, moves: Any, pay: Any, *, fixed: bool
) -> tuple[Ints, Ints, Floats, Floats]:
    """One state's row lengths, next states, probabilities and rewards.

    Unless rewards are `fixed` in the whole game, those for next states of probability 0 are listed too.
    """
    rows, seats = layout.counts.shape
    everywhere = np.arange(len(layout.states))
    if isinstance(moves, Mapping) and moves:
        targets = np.array([layout.state_position(label) for label in moves])
        chances = np.stack([_shaped(f"transitions {place}", each, (rows,)) for each in moves.values()], axis=1)
    else:
        targets = everywhere
        chances = _shaped(f"transitions {place}", moves, (rows, len(targets)))
    listed = chances != 0
    if not fixed:
        paid = pay if isinstance(pay, Mapping) else dict.fromkeys(layout.states, pay)
        by_target = {layout.state_index.find(label): reward for label, reward in paid.items()}
        more = np.setdiff1d([target for target in by_target if target >= 0], targets).astype(np.int64)
        targets = np.append(targets, more)
        chances = np.pad(chances, ((0, 0), (0, len(more))))
        listed = (chances != 0) | np.isin(targets, list(by_target))
    row, column = np.nonzero(listed)
    following = targets[column]
    if fixed:
        reward = _shaped(f"rewards {place}", pay, (rows, seats))[row]
    else:
        reward = np.empty((len(row), seats))
        for target in np.unique(following).tolist():
            if target not in by_target:
                raise DrmgError(f"rewards {place} say nothing of the next state {layout.states[target]!r}")
            arriving = following == target
            reward[arriving] = _shaped(f"rewards {place}", by_target[target], (rows, seats))[row[arriving]]
    reward = np.take_along_axis(reward, layout.stand_in[row], axis=1)
    return np.bincount(row, minlength=rows), following, floats(chances[row, column]), floats(reward)


def _shaped(name: str, given: Any, shape: tuple[int, ...]) -> Any:
    array = numeric_array(name, given)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise DrmgError(f"{name} must have shape {shape}, with one line a count, not {array.shape}") from None

"""What every policy can do, and the Markov policy that is a table."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drmg.kernels.arrays import Flags, Floats, Ints, floats, indices, ints, runs, starts_of
from drmg.model import limits
from drmg.model.coded import Coded, layout_from_codes
from drmg.model.count_layout import CountLayout
from drmg.model.dense import numeric_array
from drmg.model.errors import DrmgError, UnknownStateError, step_to_act, tell_user, whole_number
from drmg.model.frames import action_columns, label_column, to_frame
from drmg.model.labels import Label, agent_order, agent_position, in_table_order, some_labels
from drmg.model.layout import NO_HORIZON, Layout
from drmg.model.limits import SUM_TOLERANCE
from drmg.model.readers import table_reader
from drmg.model.support import Support

if TYPE_CHECKING:
    import pandas as pd

    from drmg.model.game import MarkovGame


JointAction = tuple[Label, ...]
Option = TypeVar("Option")
AS_POLICY = "subclass drmg.Policy with horizon, agents and play_at, or use drmg.Policy.from_mapping"
_USE_DEFAULT = "Give default= a joint action to take wherever the policy has none."


class Entries(NamedTuple):
    """A policy as flat arrays, with one entry for each joint action that it may play."""

    step: Ints
    state: Ints
    choice: Ints
    probability: Floats


class Policy(ABC):
    """How the agents play: a distribution over joint actions at each step and state. Steps count from 0.

    To write your own, subclass this with `horizon`, `agents` and `play_at`. `drmg.evaluate` then takes it.

    >>> policy = Policy.from_mapping({(0, "dry"): ("water", "wait")}, agents=["ann", "bo"], horizon=1)
    >>> policy.act(0, "dry")
    ('water', 'wait')
    >>> policy.act(0, "flooded", default=("wait", "wait"))
    ('wait', 'wait')
    """

    horizon: int
    agents: tuple[str, ...]

    @property
    def stationary(self) -> bool:
        """Whether it has no horizon, and plays alike at every step."""
        return self.horizon == NO_HORIZON

    @abstractmethod
    def play_at(self, step: int, state: Label) -> Mapping[JointAction, float]:
        """The probability of each joint action that may be played. Raises UnknownStateError where it has no play."""

    def distribution(
        self, step: int, state: Label, *, default: Sequence[Label] | None = None
    ) -> dict[JointAction, float]:
        """The probability of each joint action that the policy may play or, over counts, of each count a seat.

        In a state that the policy knows nothing about, it plays the joint action `default`, or raises
        UnknownStateError. So do `act` and `act_as`.
        """
        try:
            return self._checked_play(step_to_act(step, self.horizon), state)
        except UnknownStateError as error:
            if default is None:
                error.add_note(_USE_DEFAULT)
                raise
            return {tuple(default): 1.0}

    def act(
        self,
        step: int,
        state: Label,
        rng: np.random.Generator | int | None = None,
        *,
        default: Sequence[Label] | None = None,
    ) -> JointAction:
        """Draw a joint action: one label an agent. `rng` is a generator or a seed."""
        try:
            return self._draw(step_to_act(step, self.horizon), state, rng)
        except UnknownStateError as error:
            if default is None:
                error.add_note(_USE_DEFAULT)
                raise
            return tuple(default)

    def act_as(
        self, agent: int | str, step: int, state: Label, *, seed: int, episode: int, default: Any = None
    ) -> Label:
        """One agent's part of a joint draw. Agents that pass the same `seed` and `episode` stay correlated.

        `default` is a joint action, as a tuple or a list, or else this agent's own action.
        """
        position = self._position_of(agent)
        if default is not None and not isinstance(default, tuple | list):
            default = [default] * (position + 1)
        return self.act(step, state, shared_draws(seed, episode, step), default=default)[position]

    def on(self, layout: Layout, *, quietly: bool = False) -> TabularPolicy:
        """The play at every step and state of a layout, as a table."""
        return self._asked_in(layout).on(layout, quietly=quietly)

    def within(self, layout: Layout) -> TabularPolicy:
        """As `on`, but silent wherever it is silent now, or may play a joint action that the layout lacks."""
        return self._asked_in(layout).within(layout)

    def _fingerprint(self) -> int:
        """A number that seldom agrees for two policies, so that one learned from play does not meet the same luck."""
        return zlib.crc32(type(self).__qualname__.encode())

    def _asked_in(self, layout: Layout) -> TabularPolicy:
        plays = {}
        for step, position in np.argwhere(layout.choices).tolist():
            with suppress(UnknownStateError):
                state = layout.states[position]
                play = plays[step, state] = self._checked_play(step, state)
                if layout.endless and any(self._checked_play(later, state) != play for later in (1, 1000)):
                    raise DrmgError(f"with no horizon, a {type(self).__name__} must play alike at every step")
        return Policy.from_mapping(plays, agents=self.agents, horizon=self.horizon)

    def to_policy(self) -> TabularPolicy:
        """The same policy as a table, if it knows its states."""
        raise DrmgError(f"a {type(self).__name__} does not list its states; write it out with on(game.layout)")

    @property
    def joint(self) -> Floats:
        """(H, S, A1..Am), or (S, A1..Am) if it is stationary: the probability of each joint action."""
        return self.to_policy().joint

    def to_table(self) -> pd.DataFrame:
        """One row for each joint action that the policy may play, as `from_table` reads it."""
        return self.to_policy().to_table()

    @staticmethod
    def from_mapping(plays: Mapping[tuple[int, Label], Any], *, agents: Sequence[str], horizon: int) -> TabularPolicy:
        """A policy from {(step, state): a joint action, or a mapping from joint actions to probabilities}.

        It says nothing of other steps and states, as a policy learned from play does not.
        """
        lines = []
        for (step, state), play in plays.items():
            for joint_action, probability in play.items() if isinstance(play, Mapping) else [(play, 1.0)]:
                if not isinstance(joint_action, tuple | list) or len(joint_action) != len(agents):
                    raise DrmgError(f"a joint action has one action for each of {len(agents)} agents: {joint_action!r}")
                lines.append((step_to_act(step, horizon), probability, state, *joint_action))
        if not lines:
            raise DrmgError("the policy says nothing about any state")
        steps, probabilities, *labels = zip(*lines, strict=True)
        states, *actions = map(Coded.of, labels)
        layout, row = layout_from_codes(states, [str(agent) for agent in agents], actions, horizon, ints(steps))
        choice = row - layout.row_start[layout.node_of_row(row)]
        entries = Entries(ints(steps), ints(states.codes), choice, floats(probabilities))
        return TabularPolicy.from_entries(layout, entries, partial=True)

    @staticmethod
    def from_joint(layout: Layout, joint: ArrayLike) -> TabularPolicy:
        """A policy from an (H, S, A1..Am) array, or (S, A1..Am) for the same play at every step."""
        array = joint_array(joint)
        if layout.endless and array.ndim == len(layout.agents) + 2 and len(array):
            layout = replace(layout, lead=len(array) - 1)
        shape = _joint_shape(layout)
        if array.shape not in (shape, shape[1:]):
            raise DrmgError(f"the policy has shape {array.shape}, but this game needs {shape}")
        array = np.broadcast_to(array, shape)
        found = np.argwhere(array)
        found = found[layout.choices[found[:, 0], found[:, 1]] > 0]
        step = found[:, 0]
        state = found[:, 1]
        choice = _legal_choices(layout, step, state, found[:, 2:])
        return TabularPolicy.from_entries(layout, Entries(step, state, choice, floats(array[tuple(found.T)])))

    @staticmethod
    def from_table(frame: pd.DataFrame, game: MarkovGame | None = None, *, horizon: int | None = None) -> TabularPolicy:
        """A policy from the columns `step, state, action_<agent>..., probability`.

        Without `step` it plays alike at every step of the game or `horizon`. Without `probability` it is
        deterministic. Without a game it knows only the states and actions in the table.
        """
        policy: TabularPolicy = table_reader("policy")(frame, game, horizon)
        return policy

    @staticmethod
    def uniform(layout: Layout) -> TabularPolicy:
        """Every agent picks among its legal actions uniformly, and on its own."""
        return TabularPolicy.from_entries(layout, _uniform_entries(layout, *np.nonzero(layout.choices)))

    def _draw(self, step: int, state: Label, rng: np.random.Generator | int | None) -> JointAction:
        play = self._checked_play(step, state)
        return _drawn(list(play), list(play.values()), np.random.default_rng(rng))

    def _checked_play(self, step: int, state: Label) -> dict[JointAction, float]:
        try:
            play = self.play_at(step, state)
        except (TypeError, AttributeError) as error:
            error.add_note(f"The state was {state!r}. A file keeps numbers, text and tuples, but not their classes.")
            raise
        if not isinstance(play, Mapping) or not all(isinstance(joint_action, tuple) for joint_action in play):
            raise DrmgError(
                f"{type(self).__name__}.play_at must give a dictionary from joint actions, which are tuples, to "
                f"probabilities, such as {{('go',): 1.0}}, and not {play!r}"
            )
        return dict(play)

    def _position_of(self, agent: int | str) -> int:
        return agent_position(self.agents, agent)


@dataclass(frozen=True, eq=False, repr=False)
class TabularPolicy(Policy):
    """A distribution over legal joint actions at each step and state."""

    layout: Layout
    support: Support
    # Learned from play, so other states may exist. `evaluate` plays uniformly there; a certificate covers any play.
    partial: bool = False
    # Its layout is one that the user chose with `on`, so they know the order of its states.
    placed: bool = False

    @classmethod
    def from_entries(
        cls, layout: Layout, entries: Entries, *, partial: bool = False, whole: bool = True
    ) -> TabularPolicy:
        """Check and store entries that name legal choices. Repeated entries add up.

        Unless it must be `whole`, the policy is silent where it has no entry.
        """
        step, state, choice, probability = entries
        cell = ints(step * len(layout.states) + state)

        def place(number: int) -> str:
            at, position = divmod(int(number), len(layout.states))
            return f"state {layout.states[position]!r} at step {at}"

        wrong = ~(probability >= 0)
        if wrong.any():
            entry = int(wrong.argmax())
            raise DrmgError(f"the policy has the probability {probability[entry]} in {place(cell[entry])}")
        sums = np.bincount(cell, probability, layout.choices.size)
        spoken = layout.choices.ravel() if whole else np.bincount(cell, minlength=len(sums))
        wrong = (np.abs(sums - 1) > SUM_TOLERANCE) & (spoken > 0)
        if wrong.any():
            number = int(wrong.argmax())
            raise DrmgError(f"the policy's probabilities in {place(number)} sum to {sums[number]:.9g}, not 1")
        sums[np.abs(sums - 1) <= 1e-13] = 1.0
        widest = int(np.diff(layout.row_start).max())
        used = probability > 0
        keys, merged = np.unique((cell * widest + choice)[used], return_inverse=True)
        cell, choice = np.divmod(keys, widest)
        size = np.bincount(cell, minlength=len(sums)).reshape(layout.choices.shape)
        first = starts_of(size)[:-1].reshape(size.shape)
        weights = floats(np.bincount(merged, probability[used]) / sums[cell])
        return cls(layout, Support(first, indices(size), indices(choice), weights), partial)

    def to_table(self) -> pd.DataFrame:
        layout = self.layout
        step, state, choice, probability = self.entries()
        table = {
            **({} if self.stationary else {"step": step}),
            "state": label_column(layout.states, state),
            **action_columns(layout, layout.nodes(step, state), choice),
            "probability": probability,
            **({"partial": np.ones(len(step), bool)} if self.partial else {}),
        }
        # A policy learned from play may never have met its last steps.
        if step.max() < self.horizon - 1:
            table["horizon"] = np.full(len(step), self.horizon)
        return to_frame(layout, table)

    @property
    def horizon(self) -> int:  # type: ignore[override]
        return self.layout.horizon

    @property
    def agents(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.layout.agents

    @property
    def stationary(self) -> bool:
        return self.layout.endless and not self.layout.lead

    def lasting(self, horizon: int, lead: int = 0) -> TabularPolicy:
        """A policy that has no horizon, for a game that has one, or written out with a longer lead."""
        layout = replace(self.layout, horizon=horizon, lead=lead)
        held = np.minimum(np.arange(layout.steps), self.layout.lead)
        support = self.support._replace(first=self.support.first[held], size=self.support.size[held])
        return replace(self, layout=layout, support=support)

    def entries(self) -> Entries:
        first, size, choice, probability = self.support
        step, state = np.divmod(np.repeat(np.arange(size.size), size.ravel()), size.shape[1])
        listed = runs(first, size)
        return Entries(step, state, ints(choice[listed]), probability[listed])

    @cached_property
    def joint(self) -> Floats:
        """It is all zero in terminal states."""
        layout = self.layout
        shape = _joint_shape(self.layout)
        if self.partial and not self.placed and list(layout.states) != in_table_order(layout.states):
            raise DrmgError(
                "this policy's states are in the order that play found them, which an array cannot show; "
                "use to_table(), or on(game.layout).joint"
            )
        limits.refuse_past(limits.MOST_DENSE_ENTRIES, np.prod(shape, dtype=float), "the entries of policy.joint")
        step, state, choice, probability = self.entries()
        joint = np.zeros(shape)
        joint[(step, state, *layout.action_positions(layout.nodes(step, state), choice).T)] = probability
        return joint[0] if self.stationary else joint

    def play_at(self, step: int, state: Label) -> dict[JointAction, float]:
        node, choices, weights = self._lottery(step, state)
        return {self.layout.row_label(node, choice): weight for choice, weight in zip(choices, weights, strict=True)}

    def _draw(self, step: int, state: Label, rng: np.random.Generator | int | None) -> JointAction:
        node, choices, weights = self._lottery(step, state)
        if len(choices) == 1 and self.layout.headcount.max() == 1:
            return self.layout.joint_action(node, choices[0])
        rng = np.random.default_rng(rng)
        return self.layout.joint_action(node, _drawn(choices, weights, rng), rng)

    def _position_of(self, agent: int | str) -> int:
        if isinstance(self.layout, CountLayout):
            return self.layout.individual_position(agent)
        return super()._position_of(agent)

    def to_policy(self) -> TabularPolicy:
        return self

    def by_joint_action(self) -> TabularPolicy:
        """A policy over counts as one for `game.by_joint_action()`: a count's joint actions share it evenly."""
        if not isinstance(self.layout, CountLayout):
            return self
        layout, row, _ = self.layout.by_joint_action()
        step, state, choice, probability = self.entries()
        ways = np.bincount(row)
        sizes = ways[choice]
        limits.refuse_past(limits.MOST_DENSE_ENTRIES // 10, sizes.sum(), "the entries of the written-out policy")
        joint = np.argsort(row, kind="stable")[runs(starts_of(ways)[choice], sizes)]
        shares = np.repeat(probability / sizes, sizes)
        return TabularPolicy.from_entries(
            layout, Entries(np.repeat(step, sizes), np.repeat(state, sizes), joint, shares)
        )

    def on(self, layout: Layout, *, quietly: bool = False) -> TabularPolicy:
        """This policy in another layout's numbering, matched by the labels of states and actions.

        Where a partial policy is silent it plays uniformly, with a warning unless `quietly`.
        """
        own = self.layout
        if own.endless and (not layout.endless or layout.lead > own.lead):
            return self.lasting(layout.horizon, layout.lead).on(layout, quietly=quietly)
        if layout.endless and layout.lead < own.lead:
            layout = replace(layout, lead=own.lead)
        if own.matches(layout) and not (self.partial and (self.support.size < (own.choices > 0)).any()):
            return self if own is layout else TabularPolicy(layout, self.support, self.partial, placed=True)
        if isinstance(own, CountLayout) or isinstance(layout, CountLayout):
            raise DrmgError(
                "counts of actions fit only a game and a policy with the same horizon, states, types and numbers of "
                "agents; by_joint_action() writes either out for individual agents"
            )
        if own.horizon != layout.horizon or len(own.agents) != len(layout.agents):
            sizes = [f"{len(each.agents)} agents and horizon {each.horizon}" for each in (own, layout)]
            cure = ". To play its first step for ever, pass policy.joint[0]" if layout.endless else ""
            raise DrmgError(f"the policy is for {sizes[0]}, but the game has {sizes[1]}{cure * (not own.endless)}")
        matched = layout.state_index.find_all(own.states)
        unmatched = [own.states[position] for position in np.flatnonzero((matched < 0) & ~own.terminal).tolist()]
        step, state, positions, probability = self._entries_in(layout, matched)
        if self.support.size.any() and not len(step) and not quietly:
            raise DrmgError(f"the policy and the game share no state: {own.states[0]!r} is one of the policy's")
        choice = _legal_choices(layout, step, state, positions)
        missing = layout.choices > 0
        missing[step, state] = False
        if missing.any() and not self.partial:
            at, position = np.argwhere(missing)[0]
            raise DrmgError(f"the policy does not say what to do in state {layout.states[position]!r} at step {at}")
        if missing.any() and not quietly:
            _tell_of_uniform_play(layout, missing, unmatched)
        parts = zip((step, state, choice, probability), _uniform_entries(layout, *np.nonzero(missing)), strict=True)
        support = TabularPolicy.from_entries(layout, Entries._make(map(np.concatenate, parts))).support
        return TabularPolicy(layout, support, self.partial, placed=True)

    def within(self, layout: Layout) -> TabularPolicy:
        if layout.endless and layout.lead != self.layout.lead:
            layout = replace(layout, lead=self.layout.lead)
        if self.layout.matches(layout):
            return TabularPolicy(layout, self.support, self.partial)
        step, state, positions, probability = self._entries_in(layout, layout.state_index.find_all(self.layout.states))
        choice = layout.choices_of(layout.nodes(step, state), positions)
        cell = step * len(layout.states) + state
        kept = ~np.isin(cell, cell[choice < 0])
        entries = Entries(step[kept], state[kept], choice[kept], probability[kept])
        return TabularPolicy.from_entries(layout, entries, partial=True, whole=False)

    def _entries_in(self, layout: Layout, matched: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """The entries in states where the layout has rows, with the positions of their actions in place of choices."""
        own = self.layout
        step, state, choice, probability = self.entries()
        positions = own.action_positions(own.nodes(step, state), choice)
        columns = []
        for agent, source in enumerate(agent_order(layout.agents, own.agents)):
            columns.append(layout.action_indices[agent].find_all(own.actions[source])[positions[:, source]])
        state = matched[state]
        kept = (state >= 0) & (layout.choices[step, state] > 0)
        return step[kept], state[kept], np.stack(columns, axis=1)[kept], probability[kept]

    def _lottery(self, step: int, state: Label) -> tuple[int, list[int], list[float]]:
        position = self.layout.state_position(state)
        step = min(step, self.layout.steps - 1)
        first = self.support.first[step, position]
        size = self.support.size[step, position]
        if size == 0:
            why = "was never played from while learning" if self.partial else f"does not occur at step {step}"
            why = "is terminal" if self.layout.terminal[position] else why
            raise UnknownStateError(f"state {state!r} {why}, so there is no action to take")
        span = slice(first, first + size)
        node = self.layout.nodes(step, position)
        return node, self.support.choice[span].tolist(), self.support.probability[span].tolist()

    def _fingerprint(self) -> int:
        *places, probability = self.entries()
        return zlib.crc32(floats([*places, probability.round(6)]).data)

    def __repr__(self) -> str:
        lasting = f"horizon {self.horizon}"
        if self.layout.endless:
            lasting = "stationary" if self.stationary else f"not stationary until step {self.layout.lead:,}"
        return f"<Policy for {', '.join(self.agents)}: {len(self.layout.states):,} states, {lasting}>"


def _drawn(options: Sequence[Option], weights: Sequence[float], rng: np.random.Generator) -> Option:
    left = rng.random()
    for option, weight in zip(options, weights, strict=True):
        left -= weight
        if left < 0:
            return option
    return options[-1]


def shared_draws(seed: int, episode: int, step: int) -> np.random.Generator:
    """The same generator for every agent that asks about the same step."""
    key = [whole_number(*pair) for pair in (("seed", seed), ("episode", episode), ("step", step))]
    return np.random.default_rng(key)


def joint_array(joint: ArrayLike) -> NDArray[Any]:
    """What a user gave in place of a Policy, as an array."""
    if hasattr(joint, "columns"):
        raise DrmgError("this is a table; make it a policy first, with drmg.Policy.from_table")
    if hasattr(joint, "policy"):
        raise DrmgError(f"this is a {type(joint).__name__}; pass its .policy")
    if callable(joint):
        raise DrmgError(f"a policy cannot be a bare function; {AS_POLICY}")
    return numeric_array("the policy", joint)


def _joint_shape(layout: Layout) -> tuple[int, ...]:
    if layout.headcount.max() > 1:
        raise DrmgError("a game over counts of actions has no joint array; write it out with by_joint_action()")
    return (layout.steps, len(layout.states), *map(len, layout.actions))


def _tell_of_uniform_play(layout: Layout, missing: Flags, unmatched: Sequence[Label]) -> None:
    states = [layout.states[position] for position in np.flatnonzero(missing.any(axis=0)).tolist()]
    message = f"The policy does not say what to do in {some_labels(states)}, so it is taken to play uniformly there."
    if unmatched:
        message += f" It speaks of {some_labels(unmatched)}, which the game lacks: check that the labels agree."
    tell_user(message)


def _legal_choices(layout: Layout, step: Ints, state: Ints, positions: Ints) -> Ints:
    choice = layout.choices_of(layout.nodes(step, state), positions)
    wrong = choice < 0
    if wrong.any():
        entry = int(wrong.argmax())
        legal = layout.legal_actions(layout.nodes(step[entry], state[entry]))
        place = f"state {layout.states[state[entry]]!r} at step {step[entry]}"
        raise DrmgError(f"the policy plays an action that is not legal in {place}, where the agents have {legal}")
    return choice


def _uniform_entries(layout: Layout, step: Ints, state: Ints) -> Entries:
    sizes = layout.choices[step, state]
    limits.refuse_past(limits.MOST_DENSE_ENTRIES, sizes.sum(), "the entries of a uniform policy")
    choice = runs(np.zeros_like(sizes), sizes)
    shares = layout.independent_shares[choice] if isinstance(layout, CountLayout) else np.repeat(1 / sizes, sizes)
    return Entries(np.repeat(step, sizes), np.repeat(state, sizes), choice, shares)

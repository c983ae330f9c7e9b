"""What a game looks like without its dynamics: states, agents, legal actions, and the row of each choice."""

from __future__ import annotations

import operator
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from drmg.kernels.arrays import Flags, Floats, Indices, Ints, indices, ints, runs, starts_of
from drmg.model import limits
from drmg.model.errors import DrmgError, UnknownStateError, whole_number
from drmg.model.stages import Stages, StageTable, joint_action_table, side_by_side

Label = Hashable


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """States, agents and legal actions, with one row for each legal joint action.

    A node is a state in one layer, numbered `state * layers + layer`. There is one layer, or one for each step
    where the game changes with the step. A node's rows run over its legal joint actions, the last agent's
    changing fastest. A node with no legal actions is terminal, or does not exist at that step.
    """

    horizon: int
    layers: int
    states: Sequence[Label]
    agents: tuple[str, ...]
    actions: tuple[tuple[Label, ...], ...]
    terminal: Flags  # (states,)
    options: Ints  # (nodes, agents): how many actions are legal
    legal: Indices  # each node's and agent's legal actions in turn, as rising positions in `actions`

    def __post_init__(self) -> None:
        check_size(self.horizon, len(self.states), len(self.agents))
        if len(set(self.agents)) < len(self.agents):
            raise DrmgError(f"two agents have the same name: {', '.join(self.agents)}")
        playing = self.options.max(axis=1) > 0
        if not playing.any():
            raise DrmgError("every state is terminal, so there is nothing to decide")
        for node, agent in np.argwhere(playing[:, None] & (self.options == 0))[:1]:
            raise DrmgError(f"agent {self.agents[agent]} has no legal action in {self.describe_node(node)}")
        sizes = self.stage_sizes(self.options)
        widest = sizes.max() * len(self.owner)
        limits.refuse_past(limits.MOST_STAGE_PAYOFFS, widest, "one state's joint actions × agents")
        limits.refuse_past(limits.MOST_TRANSITIONS, sizes.sum(), "the joint actions of all states")

    @classmethod
    def from_masks(
        cls,
        *,
        horizon: int,
        states: Sequence[Label],
        agents: Sequence[str],
        actions: Sequence[Sequence[Label]],
        terminal: Flags,
        layers: int = 1,
        legal: Sequence[Flags] | None = None,
        **more: Any,
    ) -> Layout:
        """A layout from one (states, actions) mask an agent. By default every action is legal."""
        horizon = check_size(horizon, len(states), len(agents))
        masks = [np.ones((1, len(own)), bool) for own in actions] if legal is None else legal
        masks = [np.repeat(mask & ~terminal[:, None], layers, axis=0) for mask in masks]
        positions = np.concatenate([np.arange(len(own), dtype=np.int32) for own in actions])
        together = np.hstack(masks)
        options = ints(np.stack([mask.sum(axis=1) for mask in masks], axis=1))
        listed = indices(np.broadcast_to(positions, together.shape)[together])
        labels = tuple(tuple(own) for own in actions)
        return cls(horizon, layers, states, tuple(agents), labels, terminal, options, listed, **more)

    # A layout that indexes its rows in another way overrides from here to `choice_of`.

    @cached_property
    def owner(self) -> Ints:
        """The player that each column of rewards belongs to."""
        return np.arange(len(self.agents))

    @cached_property
    def headcount(self) -> Floats:
        """How many agents each player stands for."""
        return np.ones(len(self.agents))

    def stage_sizes(self, options: Ints) -> Floats:
        """The number of rows for each line of `options`, as floats because it may be vast."""
        return np.asarray(options.prod(axis=1, dtype=np.float64))

    def stage_table(self, options: Ints) -> StageTable:
        return joint_action_table(options)

    def joint_action(self, node: int, choice: int, rng: np.random.Generator | None = None) -> tuple[Label, ...]:
        """Each agent's action in a node's row number `choice`."""
        return joint_from_menu(self.legal_actions(node), choice)

    def choice_of(self, node: int, joint_action: Sequence[Label]) -> int:
        """The inverse of `joint_action`."""
        return choice_from_menu(self.legal_actions(node), joint_action)

    @cached_property
    def row_start(self) -> Ints:
        """(nodes + 1,): each node's first row."""
        return starts_of(self.stage_sizes(self.options).astype(np.int64))

    @property
    def row_count(self) -> int:
        return int(self.row_start[-1])

    @cached_property
    def legal_start(self) -> Ints:
        """(nodes, agents): where each agent's legal actions start in `legal`."""
        return starts_of(self.options)[:-1].reshape(self.options.shape)

    @cached_property
    def present(self) -> Flags:
        """(nodes,): whether the state exists at that step."""
        return np.asarray((self.options[:, 0] > 0) | np.repeat(self.terminal, self.layers))

    @cached_property
    def stages(self) -> Stages:
        playing = np.flatnonzero(self.options[:, 0])
        options = self.options[playing]
        keys = np.ravel_multi_index(tuple(options.T - 1), options.max(axis=0))
        _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
        shape_of = np.zeros(len(self.options), np.int32)
        shape_of[playing] = numbers
        tables = [self.stage_table(shape) for shape in options[examples]]
        return Stages(
            self.layers,
            self.present,
            self.row_start,
            shape_of,
            starts_of([table.action.shape[1] for table in tables]),
            ints(options[examples]),
            starts_of(np.bincount(self.owner)),
            self.owner,
            self.headcount,
            int(len(self.owner) > len(self.agents)),
            side_by_side(tables),
        )

    def nodes(self, step: Any, state: Any) -> Any:
        """The node of a step and a state's position, or of arrays of them."""
        return state * self.layers + step * (self.layers > 1)

    @cached_property
    def choices(self) -> Ints:
        """(horizon, states), read-only: the number of rows at each step and state."""
        sizes = np.diff(self.row_start).reshape(-1, self.layers).T
        return np.broadcast_to(sizes, (self.horizon, len(self.states)))

    def rows_at(self, step: int, states: Ints) -> Ints:
        """The rows of some states at one step, state by state."""
        return runs(self.row_start[self.nodes(step, states)], self.choices[step, states])

    def node_of_row(self, rows: Any) -> Any:
        return np.searchsorted(self.row_start, rows, side="right") - 1

    def action_positions(self, nodes: Ints, choices: Ints) -> Ints:
        """(n, agents): the positions in `actions` that the nodes' rows number `choices` stand for."""
        positions = np.empty((len(nodes), len(self.agents)), np.int64)
        for agent in reversed(range(len(self.agents))):
            choices, place = np.divmod(choices, self.options[nodes, agent])
            positions[:, agent] = self.legal[self.legal_start[nodes, agent] + place]
        return positions

    def choices_of(self, nodes: Ints, positions: Ints) -> Ints:
        """The inverse of `action_positions`, with -1 where an action is not legal or its position is -1."""
        choices, allowed = np.zeros(len(nodes), np.int64), np.ones(len(nodes), bool)
        for agent, own in enumerate(self.actions):
            options, wanted = self.options[:, agent], positions[:, agent]
            if np.isin(options, (0, len(own))).all():
                place, found = wanted, options[nodes] > 0
            else:
                listed = self.legal[runs(self.legal_start[:, agent], options)]
                keys = np.repeat(np.arange(len(options)), options) * len(own) + listed
                sought = nodes * len(own) + wanted
                at = np.minimum(np.searchsorted(keys, sought), len(keys) - 1)
                place, found = at - starts_of(options)[nodes], keys[at] == sought
            allowed &= found & (wanted >= 0)
            choices = choices * options[nodes] + place
        return np.where(allowed, choices, -1)

    def legal_actions(self, node: int) -> tuple[tuple[Label, ...], ...]:
        """Each agent's legal actions at a node."""
        spans = zip(self.actions, self.legal_start[node].tolist(), self.options[node].tolist(), strict=True)
        return tuple(
            own if size == len(own) else tuple(own[k] for k in self.legal[start : start + size])
            for own, start, size in spans
        )

    @cached_property
    def state_positions(self) -> Mapping[Label, int]:
        # An environment may end an episode on a label that also goes on: the one that goes on wins.
        order = np.argsort(~self.terminal, kind="stable").tolist()
        return {self.states[position]: position for position in order}

    def state_position(self, state: Label) -> int:
        """A state's position. Command lines and tables turn labels into text, so "3" and 3 find each other."""
        text = str(state)
        for label in (state, int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text, text.strip()):
            with suppress(KeyError, TypeError, ValueError):
                if isinstance(self.states, range):
                    return self.states.index(operator.index(label))  # type: ignore[arg-type]
                return self.state_positions[label]
        some = ", ".join(repr(label) for label in self.states[:5])
        more = ", ..." if len(self.states) > 5 else ""
        raise UnknownStateError(f"there is no state {state!r}; the states are {some}{more}")

    def agent_position(self, agent: int | str) -> int:
        if agent in self.agents:
            return self.agents.index(agent)
        if isinstance(agent, int | np.integer) and 0 <= agent < len(self.agents):
            return int(agent)
        raise DrmgError(f"there is no agent {agent!r}; the agents are {', '.join(self.agents)}")

    def describe_node(self, node: int) -> str:
        state, layer = divmod(int(node), self.layers)
        return f"state {self.states[state]!r}" + (f" at step {layer}" if self.layers > 1 else "")

    def describe_row(self, row: int) -> str:
        node = int(self.node_of_row(row))
        joint = self.joint_action(node, int(row - self.row_start[node]))
        chosen = f"action {joint[0]!r}" if len(joint) == 1 else f"joint action {joint!r}"
        return f"{self.describe_node(node)}, {chosen}"

    def matches(self, other: Layout) -> bool:
        """Whether the same row numbers mean the same states and actions at every step of both."""
        if self is other:
            return True
        fixed = ("horizon", "agents", "actions")
        if type(self) is not type(other) or any(getattr(self, key) != getattr(other, key) for key in fixed):
            return False
        if self.states != other.states and list(self.states) != list(other.states):
            return False
        first, second = (self, other) if self.layers == other.layers else (self.by_step(), other.by_step())
        arrays = ("headcount", "options", "legal")
        return all(np.array_equal(getattr(first, key), getattr(second, key)) for key in arrays)

    def by_step(self) -> Layout:
        """The same layout with one layer for each step."""
        if self.layers == self.horizon:
            return self
        legal = self.legal[runs(*(np.repeat(part, self.horizon) for part in self._legal_spans()))]
        options = np.repeat(self.options, self.horizon, axis=0)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return type(self)(**{**fields, "layers": self.horizon, "options": options, "legal": legal})

    def _legal_spans(self) -> tuple[Ints, Ints]:
        return self.legal_start[:, 0], self.options.sum(axis=1)


def joint_from_menu(menu: Sequence[Sequence[Label]], choice: int) -> tuple[Label, ...]:
    """Joint action number `choice`, given each agent's legal actions."""
    backwards = []
    for own in reversed(menu):
        choice, place = divmod(choice, len(own))
        backwards.append(own[place])
    return tuple(reversed(backwards))


def choice_from_menu(menu: Sequence[Sequence[Label]], joint_action: Sequence[Label]) -> int:
    choice = 0
    try:
        for own, action in zip(menu, joint_action, strict=True):
            choice = choice * len(own) + own.index(action)
    except (TypeError, ValueError):
        raise DrmgError(f"{joint_action!r} is not a legal joint action here, where the agents have {menu}") from None
    return choice


def check_size(horizon: object, states: int, agents: int) -> int:
    """Refuse a game whose values would not fit. Returns the horizon as an int."""
    steps = whole_number("horizon", horizon, 1, limits.MOST_STEPS)
    whole_number("the number of agents", agents, 1, limits.MOST_AGENTS)
    limits.refuse_past(limits.MOST_VALUES, float(steps) * states * agents, "steps × states × agents")
    return steps

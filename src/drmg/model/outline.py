"""A game's states and each agent's own legal actions, with nothing that grows with the joint actions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drmg.kernels.arrays import Flags, Floats, Ints, indices, ints
from drmg.model import limits
from drmg.model.errors import DrmgError, UnknownStateError, step_to_act
from drmg.model.labels import Label
from drmg.model.layout import Layout


@dataclass(frozen=True, eq=False, repr=False)
class Outline:
    """Nodes are numbered as in a `Layout`. An action's *place* is its number among the agent's legal ones there."""

    frame: Layout  # the steps and states, for one agent with one action
    agents: tuple[str, ...]
    actions: tuple[tuple[Label, ...], ...]
    options: Ints  # (nodes, agents): how many actions are legal
    menus: Ints  # (nodes, agents, most options): each place's position in `actions`

    @classmethod
    def of(cls, layout: Layout) -> Outline:
        if len(layout.owner) > len(layout.agents) or layout.headcount.max() > 1:
            raise DrmgError(
                "agents that learn on their own need a game by joint action, not one over counts of actions"
            )
        playing = ints(layout.options[:, :1] > 0)
        only = np.zeros(playing.sum(), np.int32)
        frame = Layout(layout.horizon, layout.layers, layout.states, ("",), ((0,),), layout.terminal, playing, only)
        offered = _offered(layout.options)
        menus = np.zeros(offered.shape, np.int64)
        menus[offered] = layout.legal
        return cls(frame, layout.agents, layout.actions, layout.options, menus)

    @classmethod
    def from_masks(
        cls, frame: Layout, agents: Sequence[str], actions: Sequence[Sequence[Label]], legal: Sequence[Flags]
    ) -> Outline:
        """From one (states, actions) mask an agent."""
        masks = [np.repeat(mask & ~frame.terminal[:, None], frame.layers, axis=0) for mask in legal]
        options = ints(np.stack([mask.sum(axis=1) for mask in masks], axis=1))
        for node, agent in np.argwhere((frame.options > 0) & (options == 0))[:1]:
            raise DrmgError(f"agent {agents[agent]} has no legal action in {frame.describe_node(node)}")
        offered = _offered(options)
        menus = np.zeros(offered.shape, np.int64)
        for agent, mask in enumerate(masks):
            menus[:, agent][offered[:, agent]] = np.nonzero(mask)[1]
        return cls(frame, tuple(agents), tuple(map(tuple, actions)), options, menus)

    @cached_property
    def layout(self) -> Layout:
        """The same game with a row for each joint action. It refuses a game that is too large for that."""
        frame, legal = self.frame, indices(self.menus[_offered(self.options)])
        return Layout(
            frame.horizon, frame.layers, frame.states, self.agents, self.actions, frame.terminal, self.options, legal
        )

    def nodes_at(self, step: int) -> Ints:
        return ints(self.frame.nodes(step, np.arange(len(self.frame.states))))

    def uniform_play(self, nodes: Ints) -> Floats:
        """(len(nodes), agents, most options)."""
        options = self.options[nodes][..., None]
        return np.asarray((np.arange(self.menus.shape[2]) < options) / np.maximum(options, 1))

    def position_to_act(self, step: int, state: Label) -> int:
        frame = self.frame
        step = step_to_act(step, frame.horizon)
        position = frame.state_position(state)
        if not frame.choices[step, position]:
            why = "is terminal" if frame.terminal[position] else f"does not occur at step {step}"
            raise UnknownStateError(f"state {state!r} {why}, so there is no action to take")
        return position

    def draw_actions(self, node: int, play: Floats, rng: np.random.Generator) -> tuple[Label, ...]:
        """One label an agent, each drawn from its own line of `play`, which is (agents, most options)."""
        passed = (np.cumsum(play, axis=1) <= rng.random((len(play), 1))).sum(axis=1)
        places = np.minimum(passed, self.options[node] - 1)
        return tuple(own[self.menus[node, agent, places[agent]]] for agent, own in enumerate(self.actions))


def _offered(options: Ints) -> Flags:
    limits.refuse_past(limits.MOST_DENSE_ENTRIES, float(options.size) * options.max(), "states × agents × actions")
    return np.asarray(np.arange(options.max()) < options[..., None])

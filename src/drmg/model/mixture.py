"""A Markov policy stored as a mixture of the agents' own, whose size does not grow with the joint actions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from drmg.kernels.arrays import Floats, Ints, starts_of
from drmg.kernels.compiling import inline, kernel
from drmg.model.errors import whole_number
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.outline import Outline
from drmg.model.policy import Entries, Policy, shared_draws

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MixturePolicy:
    """At each step the agents draw one component together, and then each draws its own action from that component."""

    outline: Outline
    weights: Floats  # (components,)
    play: Floats  # (horizon, components, states, agents, most options), over each agent's legal actions

    @property
    def horizon(self) -> int:
        return len(self.play)

    @property
    def agents(self) -> tuple[str, ...]:
        return self.outline.agents

    def act(self, step: int, state: Label, rng: np.random.Generator | int | None = None) -> tuple[Label, ...]:
        """Draw a joint action: one label an agent. `rng` is a generator or a seed."""
        position, rng, step = self.outline.position_to_act(step, state), np.random.default_rng(rng), int(step)
        play = self.play[step, rng.choice(len(self.weights), p=self.weights), position]
        return self.outline.draw_actions(self.outline.frame.nodes(step, position), play, rng)

    def act_as(self, agent: int | str, step: int, state: Label, *, seed: int, episode: int) -> Label:
        """One agent's part of a joint draw. Agents that pass the same `seed` and `episode` stay correlated."""
        place = (
            self.agents.index(agent) if agent in self.agents else whole_number("agent", agent, 0, len(self.agents) - 1)
        )
        return self.act(step, state, shared_draws(seed, episode, step))[place]

    def to_policy(self) -> Policy:
        """The same policy by joint action. It refuses a game that is too large for that."""
        return self._written_out

    def on(self, layout: Layout) -> Policy:
        return self.to_policy().on(layout)

    @property
    def joint(self) -> Floats:
        return self.to_policy().joint

    def to_table(self) -> pd.DataFrame:
        return self.to_policy().to_table()

    @cached_property
    def _written_out(self) -> Policy:
        layout = self.outline.layout
        entries, product = Policy.uniform(layout).entries(), np.empty(layout.choices.max())
        probability, starts = np.zeros(len(entries.step)), starts_of(layout.choices)
        for step in range(self.horizon):
            options, first = layout.options[self.outline.nodes_at(step)], starts[step * len(layout.states) :]
            _add_products(self.weights, self.play[step], options, first, product, probability)
        return Policy.from_entries(layout, Entries(*entries[:3], probability))

    def __repr__(self) -> str:
        return (
            f"<MixturePolicy for {len(self.agents)} agents: {len(self.weights):,} components, horizon {self.horizon}>"
        )


@inline
def multiply_out(play: Floats, options: Ints, weight: float, product: Floats) -> int:
    """Fill `product` with `weight` times each joint action's probability, in the order of rows. Returns how many."""
    product[0], size = weight, 1
    for agent, count in enumerate(options):
        for earlier in range(size - 1, -1, -1):
            mass = product[earlier]
            for place in range(count):
                product[earlier * count + place] = mass * play[agent, place]
        size *= count
    return size


@kernel
def _add_products(weights: Floats, play: Floats, options: Ints, first: Ints, product: Floats, total: Floats) -> None:
    for component, weight in enumerate(weights):
        for state in range(len(options)):
            for choice in range(multiply_out(play[component, state], options[state], weight, product)):
                total[first[state] + choice] += product[choice]

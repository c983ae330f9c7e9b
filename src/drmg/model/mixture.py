"""A Markov policy stored as a mixture of the agents' own, whose size does not grow with the joint actions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drmg.kernels.arrays import Floats, Ints, floats, starts_of
from drmg.kernels.compiling import inline, kernel
from drmg.model import limits
from drmg.model.labels import Label
from drmg.model.layout import Layout
from drmg.model.policy import Entries, JointAction, Policy, TabularPolicy


@dataclass(frozen=True, eq=False, repr=False)
class MixturePolicy(Policy):
    """At each step the agents draw one component together, and then each draws its own action from that component."""

    layout: Layout
    weights: Floats  # (components,)
    play: Floats  # (horizon, components, states, agents, most options), over each agent's legal actions

    @property
    def horizon(self) -> int:  # type: ignore[override]
        return self.layout.horizon

    @property
    def agents(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.layout.agents

    def play_at(self, step: int, state: Label) -> dict[JointAction, float]:
        position = self.layout.position_to_act(step, state)
        return mixed_play(self.layout, self.layout.nodes(step, position), self.weights, self.play[step, :, position])

    def _draw(self, step: int, state: Label, rng: np.random.Generator | int | None) -> JointAction:
        position = self.layout.position_to_act(step, state)
        rng = np.random.default_rng(rng)
        play = self.play[step, rng.choice(len(self.weights), p=self.weights), position]
        return self.layout.draw_actions(self.layout.nodes(step, position), play, rng)

    def to_policy(self) -> TabularPolicy:
        """The same policy by joint action. It refuses a game that is too large for that."""
        return self._written_out

    def on(self, layout: Layout, *, quietly: bool = False) -> TabularPolicy:
        return self.to_policy().on(layout, quietly=quietly)

    @cached_property
    def _written_out(self) -> TabularPolicy:
        layout = self.layout
        entries = Policy.uniform(layout).entries()
        product = np.empty(layout.choices.max())
        probability = np.zeros(len(entries.step))
        starts = starts_of(layout.choices)
        for step in range(self.horizon):
            options = layout.options[layout.nodes_at(step)]
            first = starts[step * len(layout.states) :]
            _add_products(self.weights, self.play[step], options, first, product, probability)
        return TabularPolicy.from_entries(layout, Entries(*entries[:3], probability))

    def __repr__(self) -> str:
        return (
            f"<MixturePolicy for {len(self.agents)} agents: {len(self.weights):,} components, horizon {self.horizon}>"
        )


def mixed_play(layout: Layout, node: int, weights: Floats, play: Floats) -> dict[JointAction, float]:
    """Each joint action's probability at a node, where `play` is (components, agents, most options)."""
    options = layout.options[node : node + 1]
    size = options.prod(dtype=float)
    limits.refuse_past(limits.MOST_STAGE_PAYOFFS, size * len(layout.agents), "one state's joint actions × agents")
    product, total = np.zeros((2, int(size)))
    _add_products(floats(weights), floats(play[:, None]), options, np.zeros(1, np.int64), product, total)
    chances = zip(layout.joint_actions(node), total.tolist(), strict=True)
    return {joint_action: chance for joint_action, chance in chances if chance > 0}


@inline
def multiply_out(play: Floats, options: Ints, weight: float, product: Floats) -> int:
    """Fill `product` with `weight` times each joint action's probability, in the order of rows. Returns how many."""
    product[0] = weight
    size = 1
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

"""A Markov policy stored as a mixture of the agents' own, whose size does not grow with the joint actions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drmg.kernels.arrays import Floats, floats, starts_of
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
        from drmg.model.products import add_products  # acting needs no Numba

        product = np.empty(layout.choices.max())
        probability = np.zeros(len(entries.step))
        starts = starts_of(layout.choices)
        for step in range(self.horizon):
            options = layout.options[layout.nodes_at(step)]
            first = starts[step * len(layout.states) :]
            add_products(self.weights, self.play[step], options, first, product, probability)
        return TabularPolicy.from_entries(layout, Entries(*entries[:3], probability))

    def __repr__(self) -> str:
        return (
            f"<MixturePolicy for {len(self.agents)} agents: {len(self.weights):,} components, horizon {self.horizon}>"
        )


def mixed_play(layout: Layout, node: int, weights: Floats, play: Floats) -> dict[JointAction, float]:
    """Each joint action's probability at a node, where `play` is (components, agents, most options)."""
    from drmg.model.products import add_products  # acting needs no Numba

    options = layout.options[node : node + 1]
    size = options.prod(dtype=float)
    limits.refuse_past(limits.MOST_STAGE_PAYOFFS, size * len(layout.agents), "one state's joint actions × agents")
    product, total = np.zeros((2, int(size)))
    add_products(floats(weights), floats(play[:, None]), options, np.zeros(1, np.int64), product, total)
    chances = zip(layout.joint_actions(node), total.tolist(), strict=True)
    return {joint_action: chance for joint_action, chance in chances if chance > 0}

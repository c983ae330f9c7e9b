"""A game given as a function that draws steps from any state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Flags, Floats, Indices, Ints, floats, indices
from drmg.model.dense import legal_masks, terminal_flags
from drmg.model.environment import checked_reward_range, named_actions, rounding_of
from drmg.model.errors import Argument, ContradictionError, DrmgError, flag, real_number, whole_number
from drmg.model.game import start_distribution
from drmg.model.labels import Label
from drmg.model.layout import Layout, Legal, check_size


class Simulator:
    """Wraps `function(states, actions, rng) -> (next_states, rewards)`, which draws n independent steps at once.

    `states` is (n,) and `actions` is (n, agents), both as positions in the lists given here, and `rng` is a NumPy
    generator. `next_states` is (n,), again as positions, and `rewards` is (n, agents).

    states: how many there are, or their labels. actions: each agent's, by name or in order.
    reward_range: (lowest, highest), or one such pair an agent.
    initial: a state or a distribution; the first state by default.
    legal: one (states, actions) mask an agent.
    changing: the game changes with the step, which the function then takes as a fourth argument.
    """

    def __init__(
        self,
        function: Callable[..., tuple[ArrayLike, ArrayLike]],
        *,
        states: int | Sequence[Label],
        actions: Mapping[str, Sequence[Label]] | Legal,
        horizon: int,
        reward_range: Any,
        initial: Any = None,
        terminal: Sequence[Label] = (),
        legal: Sequence[ArrayLike] | None = None,
        discount: float = 1.0,
        changing: bool = False,
    ) -> None:
        if not callable(function):
            raise DrmgError(f"a Simulator needs a function(states, actions, rng), not {function!r}")
        agents, listed = named_actions(actions)
        labels = _state_labels(states)
        horizon = check_size(horizon, len(labels), len(agents))
        for agent, own in zip(agents, listed, strict=True):
            if not own or len(set(own)) < len(own):
                raise DrmgError(f"agent {agent} needs at least one action, and none twice, not {own!r}")
        changing = flag("changing", changing)
        self.layout = Layout.from_masks(
            horizon=horizon,
            layers=horizon if changing else 1,
            states=labels,
            agents=agents,
            actions=listed,
            terminal=terminal_flags(labels, terminal),
            legal=_masks(legal, len(labels), listed),
        )
        if not self.layout.present.all():
            place = self.layout.describe_node(int(self.layout.present.argmin()))
            raise DrmgError(f"agent {agents[0]} has no legal action in {place}")
        self.function = function
        self.changing = changing
        self.reward_range = checked_reward_range(reward_range, len(agents))
        self.initial = start_distribution(self.layout, initial)
        self.discount = real_number("discount", discount, 0.0, 1.0)

    def draw(self, step: int, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Call the function, and check what it gives."""
        answer = self.function(states.copy(), actions.copy(), rng, *([step] if self.changing else []))
        try:
            following, rewards = answer
            following = np.asarray(following)
            rewards = floats(rewards)
        except (TypeError, ValueError):
            raise DrmgError("the simulator must return two arrays of numbers, (next_states, rewards)") from None
        rewards = rewards[:, None] if rewards.ndim == 1 and actions.shape[1] == 1 else rewards
        if following.shape != states.shape or rewards.shape != actions.shape:
            raise DrmgError(
                f"the simulator returned next_states {following.shape} and rewards {rewards.shape}, "
                f"but they must be {states.shape} and {actions.shape}"
            )
        if following.dtype.kind not in "biu":
            raise DrmgError(f"the simulator's next_states must be integer positions, not {following.dtype}")
        count = len(self.initial)
        (low, high) = self.reward_range
        if following.min() < 0 or following.max() >= count:
            draw = np.flatnonzero((following < 0) | (following >= count))[0]
            raise DrmgError(
                f"{self._describe(step, states[draw], actions[draw])} gave the next state {following[draw]}, "
                f"but positions run from 0 to {count - 1}"
            )
        # The first test is much quicker, and settles it where all agents share a range.
        if not (rewards.min() >= low.max() and rewards.max() <= high.min()):
            below, above = rounding_of(self.reward_range)
            outside = ~((rewards >= low - below) & (rewards <= high + above))
            if outside.any():
                draw, agent = np.argwhere(outside)[0]
                raise ContradictionError(
                    f"{self._describe(step, states[draw], actions[draw])} paid agent {self.layout.agents[agent]} "
                    f"{rewards[draw, agent]}, which contradicts ",
                    Argument("reward_range", (low[agent], high[agent])),
                )
            rewards = np.clip(rewards, low, high)
        return indices(following), rewards

    def _describe(self, step: int, state: int, positions: Ints) -> str:
        joint = tuple(own[position] for own, position in zip(self.layout.actions, positions, strict=True))
        return f"in {self.layout.describe_node(self.layout.nodes(step, state))}, joint action {joint!r}, the simulator"

    def __repr__(self) -> str:
        return f"<Simulator: {len(self.initial):,} states, {len(self.layout.agents)} agents>"


def _state_labels(states: Any) -> Sequence[Label]:
    if np.isscalar(states) or states is None:
        return range(whole_number("states", states, 1))
    labels = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
    if not labels or len(set(labels)) < len(labels):
        raise DrmgError("states must list at least one label, and none twice")
    return labels


def _masks(legal: Sequence[ArrayLike] | None, states: int, actions: Legal) -> list[Flags]:
    if legal is None:
        return [np.ones((1, len(own)), bool) for own in actions]
    if len(legal) != len(actions):
        raise DrmgError(f"legal must hold one mask an agent, and there are {len(actions)}")
    return legal_masks(legal, states, [len(own) for own in actions])

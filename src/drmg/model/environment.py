"""The protocol of a live environment."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from drmg.kernels.arrays import Floats
from drmg.model.errors import Argument, DrmgError, whole_number
from drmg.model.labels import Label
from drmg.model.layout import Legal
from drmg.model.limits import LARGEST_REWARD, MOST_TRANSITIONS

_EFFECTIVE_HORIZONS = 4
_LONGEST_BY_DEFAULT = 1000


def steps_to_come(discount: float, horizon: int) -> Floats:
    """(steps + 1,): what a reward of 1 at every step is worth, from each step on."""
    if horizon == math.inf:
        return np.full(2, 1 / (1 - discount) if discount < 1 else np.inf)
    return np.append(np.cumsum(discount ** np.arange(horizon))[::-1], 0.0)


def usual_length(horizon: int, discount: float) -> int:
    """The horizon or, with none, as many steps as leave little to earn."""
    if horizon < math.inf:
        return horizon
    return min(math.ceil(_EFFECTIVE_HORIZONS / max(1 - discount, 1e-9) - 1e-6), _LONGEST_BY_DEFAULT)


def episode_length_of(horizon: int, discount: float, given: object) -> int:
    """The steps after which play is cut, which is never if that is infinite."""
    if given is None:
        return usual_length(horizon, discount)
    if horizon < math.inf:
        raise DrmgError(Argument.bare("episode_length"), f" is for a game with no horizon, and this one's is {horizon}")
    return horizon if given in (math.inf, "inf") else whole_number("episode_length", given, 1, MOST_TRANSITIONS)


def named_actions(actions: Mapping[str, Sequence[Label]] | Legal) -> tuple[list[str], list[list[Label]]]:
    """The agents and their actions, from a mapping by name or from lists in order."""
    named = actions if isinstance(actions, Mapping) else dict(enumerate(actions))
    if any(isinstance(own, str) or not isinstance(own, Iterable) for own in named.values()):
        raise DrmgError(f"actions must list each agent's actions, such as [[0, 1], [0, 1]], not {actions!r}")
    return [str(agent) for agent in named], [list(own) for own in named.values()]


def checked_reward_range(reward_range: object, agents: int, name: str = "reward_range") -> Floats:
    """(2, agents) from one (lowest, highest) pair, or one pair an agent."""
    try:
        pairs = np.broadcast_to(np.asarray(reward_range, dtype=np.float64), (agents, 2))
    except (TypeError, ValueError):
        pairs = np.full((1, 2), np.nan)
    if np.isscalar(reward_range) or not (np.abs(pairs) <= LARGEST_REWARD).all() or (pairs[:, 0] > pairs[:, 1]).any():
        raise DrmgError(Argument.bare(name), f" must be (lowest, highest), two finite numbers, not {reward_range!r}")
    return np.array(pairs.T, order="C")


def rounding_of(reward_range: Floats) -> Floats:
    """(2, agents): how far past its range a reward may lie, as a 0.1 does that was once held in single precision."""
    return np.asarray(2e-7 * np.abs(reward_range) + 1e-15 * np.abs(reward_range).max(axis=0))


def listed_rewards(rewards: Any, agents: Sequence[str]) -> list[float]:
    """One reward an agent, from a list, a mapping by name, or one number for a lone agent."""
    try:
        # Asking whether something is a Mapping is slow, so the usual types go first.
        named = not isinstance(rewards, (float, int, tuple, list)) and isinstance(rewards, Mapping)
        listed: Any = [rewards[agent] for agent in agents] if named else rewards
        paid = list(map(float, listed)) if hasattr(listed, "__iter__") else [float(listed)]
    except (KeyError, TypeError, ValueError):
        paid = []
    if len(paid) != len(agents) or not math.isfinite(sum(paid)):
        raise DrmgError(f"rewards must be {len(agents)} finite numbers, one an agent, not {rewards!r}")
    return paid


class Observation(NamedTuple):
    """Where an episode stands after a reset or a step."""

    state: Label
    rewards: Sequence[float] = ()  # one an agent; empty after a reset
    terminated: bool = False  # the state is terminal
    truncated: bool = False  # the episode was cut short, though the state would have gone on
    legal: Legal | None = None  # each agent's legal actions here; None means all


@runtime_checkable
class Environment(Protocol):
    """A game that can only be played. `drmg.learn` takes any object of this shape."""

    @property
    def agents(self) -> Sequence[str]: ...

    @property
    def actions(self) -> Legal:
        """Each agent's actions, legal in some state or other."""

    @property
    def horizon(self) -> int: ...

    @property
    def reward_range(self) -> tuple[float, float]: ...

    def reset(self, seed: int) -> Observation: ...

    def step(self, joint_action: Sequence[Label]) -> Observation: ...

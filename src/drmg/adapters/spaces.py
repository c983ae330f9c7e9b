"""What live environments share: reading action spaces, masks and rewards."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from drmg.adapters.extras import optional
from drmg.model.environment import checked_reward_range
from drmg.model.errors import Argument, DrmgError, whole_number
from drmg.model.labels import Label

_MOST_ACTIONS = 1_000_000


def discrete_actions(space: Any, agent: str) -> tuple[int, ...]:
    if not isinstance(space, optional("gymnasium").spaces.Discrete):
        raise DrmgError(
            f"the action space of {agent} is {space}, but drmg needs a Discrete one. "
            "Wrap the environment so that it offers a numbered list of actions, such as bins of a continuous range"
        )
    size = whole_number(f"the number of actions of {agent}", int(space.n), 1, _MOST_ACTIONS)
    return tuple(range(int(space.start), int(space.start) + size))


def after_reset(result: Any) -> Any:
    return _with_parts(result, "reset", ("observation", "info"))


def after_step(result: Any) -> Any:
    return _with_parts(result, "step", ("observation", "reward", "terminated", "truncated", "info"))


def _with_parts(result: Any, method: str, parts: tuple[str, ...]) -> Any:
    """Older Gym and PettingZoo environments return fewer parts."""
    listed = isinstance(result, tuple | list)
    if not listed or len(result) != len(parts):
        found = f"{len(result)} values" if listed else f"one {type(result).__name__}"
        raise DrmgError(f"the environment's {method} must return ({', '.join(parts)}), but returned {found}")
    return result


def mask_in(observation: Any, info: Any) -> Any:
    """The action mask, from either of its customary places, or None."""
    for holder in (observation, info):
        if hasattr(holder, "keys") and "action_mask" in holder:
            return holder["action_mask"]
    return None


def allowed(actions: tuple[Label, ...], mask: Any, agent: str) -> tuple[Label, ...]:
    if mask is None:
        return actions
    flags = np.asarray(mask)
    if flags.shape != (len(actions),):
        raise DrmgError(f"the action mask of {agent} must hold one flag for each of {len(actions)} actions: {mask!r}")
    # An empty mask leaves nothing to choose, as for an agent that waits for its turn.
    return tuple(compress(actions, flags.tolist())) or actions[:1]


def plain_reward(reward: Any) -> Any:
    # Widened bit for bit, a single-precision 0.1 would lie outside reward_range=(0, 0.1).
    return float(str(reward)) if isinstance(reward, np.float32) else reward


def live_reward_range(reward_range: Any, agents: Sequence[str], *, with_zero: bool) -> Any:
    """One (lowest, highest) pair, or one an agent where they differ."""
    if reward_range is None:
        raise DrmgError(
            "a live environment needs ",
            Argument("reward_range", python="reward_range=(lowest, highest)"),
            ", the bounds on one step's reward",
        )
    low, high = checked_reward_range(reward_range, len(agents))
    if with_zero:
        low = np.minimum(low, 0)
        high = np.maximum(high, 0)
    pairs = tuple(zip(low.tolist(), high.tolist(), strict=True))
    return pairs[0] if len(set(pairs)) == 1 else pairs

"""A needle in a haystack of joint actions: the kind of game behind the lower bound √(K A) on regret."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from drmg.model import limits
from drmg.model.errors import real_number, whole_number

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

MOST_JOINT_ACTIONS = 1_000_000


def joint_actions(agents: int = 2, actions: int = 2, edge: float = 0.1, secret: int | None = None) -> MarkovGame:
    """One secret joint action wins with probability ½ + `edge`, and the others with ½. A win pays everyone 1.

    secret: its place among the joint actions in order, from 0. By default it is the last.
    """
    from drmg.model.game import MarkovGame

    shape, found = secret_among(agents, actions, secret)
    start, won, lost = range(3)
    transitions = np.zeros((3, *shape, 3))
    rewards = np.zeros((len(shape), 3, *shape))
    transitions[start, ..., won] = 0.5
    transitions[(start, *found, won)] += real_number("edge", edge, 0.0, 0.5)
    transitions[start, ..., lost] = 1 - transitions[start, ..., won]
    transitions[won, ..., lost] = 1.0
    rewards[:, won] = 1.0
    legal = np.ones((3, shape[0]), bool)
    legal[won, 1:] = False
    return MarkovGame.from_arrays(
        transitions,
        rewards,
        horizon=2,
        terminal=["over"],
        legal=[legal] * len(shape),
        states=["start", "won", "over"],
        name="joint-actions",
    )


def secret_among(agents: int, actions: int, secret: int | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of the joint actions, and the secret one."""
    agents = whole_number("agents", agents, 1, 16)
    actions = whole_number("actions", actions, 2)
    limits.refuse_past(MOST_JOINT_ACTIONS, min(actions, 10**15) ** agents, "the joint actions")
    last = actions**agents - 1
    shape = (actions,) * agents
    place = last if secret is None else whole_number("secret", secret, 0, last)
    return shape, tuple(map(int, np.unravel_index(place, shape)))

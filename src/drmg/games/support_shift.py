"""A state that only the worst case can reach: the kind of game in which every learner's regret is linear."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from drmg.games.joint_actions import secret_among
from drmg.model.errors import flag

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame


def support_shift(
    agents: int = 2, actions: int = 2, horizon: int = 4, secret: int | None = None, failure: bool = False
) -> MarkovGame:
    """Play moves between a good state, which pays 1, and a fair one, which pays ½. It never reaches the bad one.

    The next state is good with probability 0.3 + 0.5 × the share of agents who take their last action. The bad
    state pays 0, and only the secret joint action leads out of it.

    secret: its place among the joint actions in order, from 0. By default it is the last.
    failure: add a terminal state. The worst case then prefers that one, and the secret no longer matters.
    """
    from drmg.model.game import MarkovGame

    shape, found = secret_among(agents, actions, secret)
    states = ["good", "fair", "bad", "failed"][: 3 + flag("failure", failure)]
    good, fair, bad = range(3)
    transitions = np.zeros((len(states), *shape, len(states)))
    rewards = np.zeros((len(shape), len(states), *shape))
    chance = 0.3 + 0.5 * (np.indices(shape) == shape[0] - 1).mean(axis=0)
    transitions[:bad, ..., good] = chance
    transitions[:bad, ..., fair] = 1 - chance
    transitions[bad, ..., bad] = 1.0
    transitions[(bad, *found)] = np.arange(len(states)) == good
    rewards[:, good] = 1.0
    rewards[:, fair] = 0.5
    return MarkovGame.from_arrays(
        transitions, rewards, horizon=horizon, terminal=states[3:], states=states, name="support-shift"
    )

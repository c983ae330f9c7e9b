"""What a learner may know and do: a briefing on the problem, and the protocol of a live environment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from drmg.kernels.arrays import Floats
from drmg.model.game import MarkovGame
from drmg.model.layout import Label, Layout

Legal = Sequence[Sequence[Label]]


@dataclass(frozen=True, eq=False)
class Briefing:
    """All that a learner may know of a game. It holds no transition and no reference to one."""

    layout: Layout
    discount: float
    reward_range: Floats  # (2, agents): each agent's lowest and highest reward
    initial: Floats | None = None  # (states,), where the start distribution is known
    rewards: Floats | None = None  # (rows, agents), where no reward depends on the next state

    @classmethod
    def of(cls, game: MarkovGame) -> Briefing:
        first = game.reward[game.outcome_start[:-1]]
        fixed = np.array_equal(np.repeat(first, np.diff(game.outcome_start), axis=0), game.reward)
        span = np.array([game.reward.min(axis=0), game.reward.max(axis=0)])
        return cls(game.layout, game.discount, span, game.initial, first if fixed else None)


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

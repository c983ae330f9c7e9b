"""What a learner may know and do: a briefing on the problem, and the protocol of a live environment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from drmg.kernels.arrays import Floats, runs, starts_of
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.layout import Label, Layout
from drmg.model.limits import LARGEST_REWARD, MOST_LEARNED_ROWS, refuse_past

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
        rewards = game.reward[game.outcome_start[:-1]] if game.rows.one_reward else None
        span = np.array([game.reward.min(axis=0), game.reward.max(axis=0)])
        return cls(game.layout, game.discount, span, game.initial, rewards)

    def by_step(self) -> Briefing:
        """The same briefing with separate rows for each step."""
        layout, rewards = self.layout, self.rewards
        if rewards is not None and layout.layers == 1:
            spans = (np.repeat(part, layout.horizon) for part in (layout.row_start[:-1], np.diff(layout.row_start)))
            rewards = rewards[runs(*spans)]
        return replace(self, layout=layout.by_step(), rewards=rewards)

    def for_counting(self, *, shared: bool) -> Briefing:
        """The briefing with a row for each count that a learner keeps: one for each step, unless they are `shared`."""
        layout = self.layout
        rows = layout.row_count * (1 if shared else layout.horizon // layout.layers)
        refuse_past(MOST_LEARNED_ROWS, rows, "the rows to learn")
        return self if shared else self.by_step()

    def player_range(self, *, with_zero: bool) -> Floats:
        """(2, players): each player's lowest and highest reward, with the 0 that follows an ending if asked."""
        firsts = starts_of(np.bincount(self.layout.owner))[:-1]
        low, high = (
            np.minimum.reduceat(self.reward_range[0], firsts),
            np.maximum.reduceat(self.reward_range[1], firsts),
        )
        return np.array([np.minimum(low, 0), np.maximum(high, 0)] if with_zero else [low, high])

    @property
    def return_range(self) -> float:
        """The widest spread that any agent's total reward could have."""
        lasting = np.sum(self.discount ** np.arange(self.layout.horizon))
        return float(lasting * np.ptp(self.player_range(with_zero=bool(self.layout.terminal.any())), axis=0).max())


def steps_to_come(discount: float, horizon: int) -> Floats:
    """(horizon + 1,): what a reward of 1 at every step is worth, from each step on."""
    return np.append(np.cumsum(discount ** np.arange(horizon))[::-1], 0.0)


def named_actions(actions: Mapping[str, Sequence[Label]] | Legal) -> tuple[list[str], list[list[Label]]]:
    """The agents and their actions, from a mapping by name or from lists in order."""
    named = actions if isinstance(actions, Mapping) else dict(enumerate(actions))
    if any(isinstance(own, str) or not isinstance(own, Iterable) for own in named.values()):
        raise DrmgError(f"actions must list each agent's actions, such as [[0, 1], [0, 1]], not {actions!r}")
    return [str(agent) for agent in named], [list(own) for own in named.values()]


def checked_reward_range(reward_range: object, agents: int) -> Floats:
    """(2, agents) from one (lowest, highest) pair, or one pair an agent."""
    try:
        pairs = np.broadcast_to(np.asarray(reward_range, dtype=np.float64), (agents, 2))
    except (TypeError, ValueError):
        pairs = np.full((1, 2), np.nan)
    if np.isscalar(reward_range) or not (np.abs(pairs) <= LARGEST_REWARD).all() or (pairs[:, 0] > pairs[:, 1]).any():
        raise DrmgError(f"reward_range must be (lowest, highest), two finite numbers, not {reward_range!r}")
    return np.array(pairs.T, order="C")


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

"""What a learner may know and do: a briefing on the problem, and the protocol of a live environment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from drmg.kernels.arrays import Floats, starts_of
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.labels import Label
from drmg.model.layout import Layout, Legal
from drmg.model.limits import LARGEST_REWARD, refuse_past_learned_rows
from drmg.model.moved_mass import MovedRewards


@dataclass(frozen=True, eq=False)
class Briefing:
    """All that a learner may know of a game. It holds no transition and no reference to one."""

    layout: Layout
    discount: float
    reward_range: Floats  # (2, agents): each agent's lowest and highest reward
    initial: Floats | None = None  # (states,), where the start distribution is known
    rewards: Floats | None = None  # (rows, seats), where all of a row's outcomes pay the same
    moved_rewards: MovedRewards | None = None  # what mass earns when a ball moves it, where that is known
    range_is_declared: bool = True  # by the user, and not read from a game

    @classmethod
    def of(cls, game: MarkovGame, ball_moves_mass: bool = False) -> Briefing:
        """What moved mass earns takes a while to work out, so it is told only where it matters."""
        rewards = game.reward[game.outcome_start[:-1]] if game.rows.one_reward else None
        span = np.array([game.reward.min(axis=0), game.reward.max(axis=0)])
        moved = game.moved_rewards if ball_moves_mass or game.fixed_rewards else None
        if moved is not None and len(game.impossible.row):
            span[0] = np.minimum(span[0], game.impossible.reward.min(axis=0))
            span[1] = np.maximum(span[1], game.impossible.reward.max(axis=0))
        return cls(game.layout, game.discount, span, game.initial, rewards, moved, range_is_declared=False)

    @property
    def told(self) -> str:
        """In words, for a layout that is known from the start."""
        table = self.rewards is not None or self.moved_rewards is not None
        rewards = "the reward table" if table else "the range of rewards"
        return f"the states, the legal actions, the start distribution and {rewards}"

    def by_step(self) -> Briefing:
        """The same briefing with separate rows for each step."""
        if self.layout.layers == self.layout.horizon:
            return self
        rows = self.layout.rows_by_step()
        rewards = None if self.rewards is None else self.rewards[rows]
        moved = self.moved_rewards and self.moved_rewards.of_rows(rows)
        return replace(self, layout=self.layout.by_step(), rewards=rewards, moved_rewards=moved)

    def for_counting(self, *, shared: bool) -> Briefing:
        """The briefing with a row for each count that a learner keeps: one for each step, unless they are `shared`."""
        layout = self.layout
        rows = layout.row_count * (1 if shared else layout.horizon // layout.layers)
        refuse_past_learned_rows(rows, len(layout.owner))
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


def rounding_of(reward_range: Floats) -> Floats:
    """(2, agents): how far past its range a reward may lie, as a 0.1 does that was once held in single precision."""
    return np.asarray(2e-7 * np.abs(reward_range) + 1e-15 * np.abs(reward_range).max(axis=0))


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

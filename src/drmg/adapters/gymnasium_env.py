"""A Gymnasium environment as an exact game or a live `Environment`."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from drmg.adapters.extras import optional
from drmg.adapters.gymnasium_table import game_from_table, why_no_table
from drmg.adapters.gymnasium_vector import VectorCopies
from drmg.adapters.keys import KeyFunction, checked_key_function, chosen_key, discrete_key, is_continuous, vector_key
from drmg.adapters.spaces import (
    after_reset,
    after_step,
    allowed,
    discrete_actions,
    live_reward_range,
    mask_in,
    plain_reward,
)
from drmg.adapters.wrappers import refuse_past_time_limit
from drmg.model.environment import Observation
from drmg.model.errors import Argument, DrmgError, Message, real_number
from drmg.model.game import MarkovGame
from drmg.model.labels import Label
from drmg.model.layout import Legal, check_size

_MOST_RESULTS = 50_000


class LiveGymnasium:
    """What `from_gymnasium` returns without a table. `key` and `env_action` connect a policy to the environment."""

    def __init__(self, env: Any, horizon: int, reward_range: Any, state: KeyFunction | None, discount: float) -> None:
        spaces = optional("gymnasium").spaces
        space = env.action_space
        self.env = env
        self._state = state
        self._as_array = isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1
        self._several = self._as_array or isinstance(space, spaces.Tuple)
        parts = [space[place] for place in range(len(space))] if self._several else [space]
        self.agents = tuple(f"agent_{place}" for place in range(len(parts))) if self._several else ("agent",)
        self.actions = tuple(map(discrete_actions, parts, self.agents))
        self.horizon = check_size(horizon, 1, len(self.agents))
        self.discount = real_number("discount", discount, 0.0, 1.0)
        refuse_past_time_limit(self.horizon, _time_limits(env))
        self._steps = 0
        self._limit = getattr(env.unwrapped, "_max_episode_steps", None)
        self._foraging = any(kind.__module__.startswith("lbforaging.") for kind in type(env.unwrapped).__mro__)
        self._always_ends: dict[Label, bool] = {}  # for each state met before the limit
        first = after_reset(env.reset(seed=0))[0] if state is None else None
        self.continuous = state is None and is_continuous(first)
        # Where observations are numbers the same results keep coming, and reading one costs as much as the step.
        self._numbered = isinstance(first, int | np.integer) and self._limit != self.horizon
        self._read: dict[object, Observation] = {}
        if state is None and not self.continuous:
            self.reset(0)  # an observation that makes no label is the more useful thing to hear of
        self.reward_range = live_reward_range(reward_range, self.agents, with_zero=False)

    def key(self, observation: Any) -> Label:
        """The policy's label for an observation."""
        if self._state is not None:
            return chosen_key(self._state(observation))
        return vector_key(observation) if self.continuous else discrete_key(observation)

    def as_vectors(self) -> Self:
        """The same environment, for a learner that takes any observation as numbers."""
        other = copy.copy(self)
        other.continuous = True
        other._numbered = False
        return other

    def env_action(self, joint_action: Sequence[Label]) -> Any:
        """A policy's joint action as `env.step` takes it."""
        if self._as_array:
            return np.array(joint_action, self.env.action_space.dtype)
        return tuple(joint_action) if self._several else joint_action[0]

    def reset(self, seed: int) -> Observation:
        return self._started(self.env.reset(seed=seed))

    def step(self, joint_action: Sequence[Label]) -> Observation:
        self._steps += 1
        result = self.env.step(self.env_action(joint_action))
        if not self._numbered:
            return self._stepped(result)
        try:
            known = None if "action_mask" in result[4] else self._read.get(result[:4])
        except (TypeError, LookupError):  # its rewards are a list, or it is no result at all
            return self._stepped(result)
        if known is None:
            known = self._stepped(result)
            if len(self._read) < _MOST_RESULTS and known.legal is None:
                self._read[result[:4]] = known
        return Observation(known[0], list(known[1]), known[2], known[3], known[4])

    def _started(self, result: Any) -> Observation:
        observation, info = after_reset(result)
        self._steps = 0
        return Observation(self.key(observation), legal=self._legal(observation, info))

    def _stepped(self, result: Any) -> Observation:
        observation, reward, terminated, truncated, info = after_step(result)
        state = self.key(observation)
        shared = isinstance(reward, float | int) or (not isinstance(reward, list | tuple) and np.ndim(reward) == 0)
        paid = [plain_reward(reward)] * len(self.agents) if shared else list(map(plain_reward, reward))
        terminated = _for_all("terminated", terminated)
        truncated = _for_all("truncated", truncated)
        if self._only_out_of_time(state, terminated):
            terminated = False
            truncated = True
        legal = None if terminated or truncated else self._legal(observation, info)
        return Observation(state, paid, terminated, truncated and not terminated, legal)

    def _only_out_of_time(self, state: Label, terminated: bool) -> bool:
        """Whether an ending is just the time limit, which lbforaging and its kin report as termination."""
        if self._foraging:
            inner = self.env.unwrapped
            return terminated and inner.current_step >= inner._max_episode_steps and bool(inner.field.any())
        if self._limit != self.horizon:
            return False
        if self._steps < self.horizon:
            self._always_ends[state] = terminated and self._always_ends.get(state, True)
            return False
        return terminated and not self._always_ends.get(state, False)

    def _legal(self, observation: Any, info: Any) -> Legal | None:
        masks = mask_in(observation, info)
        if not self._several:
            masks = None if masks is None else [masks]
        elif masks is None and isinstance(observation, tuple) and len(observation) == len(self.agents):
            masks = [mask_in(own, None) for own in observation]
        if masks is not None and len(masks) != len(self.agents):
            raise DrmgError(f"action_mask must hold one mask for each of the {len(self.agents)} agents: {masks!r}")
        return None if masks is None else tuple(map(allowed, self.actions, masks, self.agents))

    def __repr__(self) -> str:
        return f"<Live {_name(self.env)}: {', '.join(self.agents)}, horizon {self.horizon}>"


class LiveVector(LiveGymnasium):
    """Its `env` is a `VectorCopies`. The fitted learner plays all the copies, and anything else the first."""

    @property
    def copies(self) -> int:
        return int(self.env.count)

    def reset(self, seed: int) -> Observation:
        return self.reset_all([seed])[0]

    def step(self, joint_action: Sequence[Label]) -> Observation:
        self._steps += 1
        return self.step_all([0], [joint_action])[0]

    def reset_all(self, seeds: Sequence[int]) -> list[Observation]:
        self._latest = self.env.reset_all(seeds)
        return list(map(self._started, self._latest[: len(seeds)]))

    def step_all(self, going: Sequence[int], joint_actions: Sequence[Sequence[Label]]) -> list[Observation]:
        chosen = dict(zip(going, joint_actions, strict=True))
        every = [chosen[number] if number in chosen else self._idling(number) for number in range(self.copies)]
        self._latest = self.env.step_all(list(map(self.env_action, every)))
        return [self._stepped(self._latest[number]) for number in going]

    def _idling(self, number: int) -> Sequence[Label]:
        """A copy that is not in play cannot wait. It takes its first legal actions, and what follows is ignored."""
        observation, *_, info = self._latest[number]
        return [own[0] for own in self._legal(observation, info) or self.actions]


def from_gymnasium(
    env: Any,
    *,
    horizon: int,
    reward_range: Any = None,
    state: KeyFunction | None = None,
    live: bool = False,
    initial: Any = None,
    discount: float = 1.0,
) -> MarkovGame | LiveGymnasium:
    """An exact game if `env.unwrapped.P` is the environment's table, and otherwise a live environment.

    A Tuple or MultiDiscrete action space has one agent for each part, and a single reward is shared by all.
    A vector environment, from `gymnasium.make_vec`, is always live.

    reward_range: bounds on one step's reward, which a live environment needs.
    state: a function from an observation to the state's label. It implies `live`.
    initial: a state or a distribution in place of the table's own start.
    """
    checked_key_function(state)
    if isinstance(env, optional("gymnasium").vector.VectorEnv) and initial is None:
        return LiveVector(VectorCopies(env), horizon, reward_range, state, discount)
    if not isinstance(env, optional("gymnasium").Env):
        raise DrmgError(f"from_gymnasium takes what gymnasium.make returns, not {type(env).__name__}")
    reason = "it was asked for live" if live or state is not None else why_no_table(env, own_start=initial is None)
    if reason is None:
        return game_from_table(env.unwrapped, horizon, initial, discount=discount, name=_name(env))
    try:
        if initial is not None:
            raise DrmgError("it chooses its own start, so leave out ", Argument.bare("initial"))
        return LiveGymnasium(env, horizon, reward_range, state, discount)
    except DrmgError as error:
        error.args = (Message(f"{_name(env)} can only be played, since {reason}: ", error),)
        raise


def _time_limits(env: Any) -> list[object]:
    limits = [getattr(env.spec, "max_episode_steps", None), getattr(env.unwrapped, "_max_episode_steps", None)]
    while isinstance(env, optional("gymnasium").Wrapper):
        limits.append(vars(env).get("_max_episode_steps"))
        env = env.env
    copies = getattr(env.unwrapped, "envs", ()) if isinstance(env, VectorCopies) else ()
    return limits + (_time_limits(copies[0]) if copies else [])


def _name(env: Any) -> str:
    return str(env.spec.id if env.spec else type(env.unwrapped).__name__)


def _for_all(name: str, flags: Any) -> bool:
    if isinstance(flags, bool):
        return flags
    if np.any(flags) and not np.all(flags):
        raise DrmgError(f"{name} is {flags!r}, for only some agents; use from_pettingzoo where agents leave one by one")
    return bool(np.all(flags))

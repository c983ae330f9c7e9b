"""A simulator, played one episode at a time as a live environment is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import Any, Protocol

import numpy as np

from drmg.kernels.arrays import Floats
from drmg.model.environment import Observation, usual_length
from drmg.model.labels import Label
from drmg.model.layout import Layout, Legal

# Episodes of random play, from which a range of rewards is guessed.
_PILOT_EPISODES = 30


class Steppable(Protocol):
    """What this needs of a `Simulator`."""

    agents: tuple[str, ...]
    horizon: int
    discount: float
    reward_range: Floats | None
    fixed_rewards: bool

    @property
    def actions(self) -> Legal: ...

    @property
    def start(self) -> Mapping[Label, float]: ...

    @property
    def changes_with_step(self) -> bool: ...

    @property
    def declared_layout(self) -> Layout | None: ...

    def legal(self, step: int, state: Label) -> Legal | None: ...

    def step(
        self, step: int, state: Label, joint_action: tuple[Label, ...], rng: np.random.Generator
    ) -> tuple[Label, Sequence[float], bool]: ...


class SimulatedEnvironment:
    def __init__(self, simulator: Steppable) -> None:
        self.simulator = simulator
        self.agents = simulator.agents
        self.actions = simulator.actions
        self.horizon = simulator.horizon
        self.discount = simulator.discount
        self.changes_with_step = simulator.changes_with_step
        self._starts = list(simulator.start)
        self._thresholds = np.array(list(accumulate(simulator.start.values()))[:-1])
        self._rng = np.random.default_rng(0)
        self._step = 0
        self._state: Label = None
        span = self._piloted_range() if simulator.reward_range is None else simulator.reward_range
        self.reward_range: Any = span.T

    def reset(self, seed: int) -> Observation:
        self._rng = np.random.default_rng([seed, 5])
        self._step = 0
        self._state = self._starts[np.searchsorted(self._thresholds, self._rng.random(), side="right")]
        return Observation(self._state, legal=self.simulator.legal(0, self._state))

    def step(self, joint_action: Sequence[Label]) -> Observation:
        self._state, rewards, ended = self.simulator.step(self._step, self._state, tuple(joint_action), self._rng)
        self._step += 1
        over = ended or self._step == self.horizon
        return Observation(
            self._state, rewards, ended, legal=None if over else self.simulator.legal(self._step, self._state)
        )

    def _piloted_range(self) -> Floats:
        paid = [rewards for _, rewards, _ in _random_steps(self.simulator, _PILOT_EPISODES)]
        return np.array([np.min(paid, axis=0), np.max(paid, axis=0)])


def states_met(simulator: Steppable, steps: int) -> list[Label]:
    """At most so many states that random play goes on from, beyond its starts."""
    going = (state for state, _, ended in _random_steps(simulator, steps) if not ended)
    return list(islice(going, steps))


def _random_steps(simulator: Steppable, episodes: int) -> Iterator[tuple[Label, Sequence[float], bool]]:
    rng = np.random.default_rng([2**31, 5])  # no run's episode has such a seed
    choose = at_random(rng)
    starts = list(simulator.start)
    thresholds = np.cumsum(list(simulator.start.values()))[:-1]
    for start in np.searchsorted(thresholds, rng.random(episodes), side="right").tolist():
        state = starts[start]
        for step in range(usual_length(simulator.horizon, simulator.discount)):
            joint_action = choose(step, state, simulator.legal(step, state) or simulator.actions)
            state, rewards, ended = simulator.step(step, state, joint_action, rng)
            yield state, rewards, ended
            if ended:
                break


def at_random(rng: np.random.Generator) -> Callable[[int, Label, Legal], tuple[Label, ...]]:
    """A way to choose in which every agent picks among its legal actions uniformly."""
    return lambda step, state, legal: tuple(own[int(rng.random() * len(own))] for own in legal)

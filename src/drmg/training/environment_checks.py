"""Checks that a live environment gives what a certificate assumes: whole episodes, each with luck of its own."""

import math
import pickle
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from drmg.model.environment import Environment, Observation
from drmg.model.errors import Argument, ContradictionError, Message
from drmg.model.labels import Label
from drmg.training.environment_copies import RandomGenerator, generators_of

# If half of the episodes went on, this many in a row would be truncated once in a million runs.
_TRUNCATIONS_TO_REFUSE = 20
# When play is over no more evidence will come, so fewer must do.
_TRUNCATIONS_AT_THE_END = 3
# Generators are read in each of the first episodes, and then whenever the episodes have grown by a share.
_FIRST_EPISODES = 16
_GROWTH = 0.25
# Two seeds could meet by chance in an environment that picks its own from a short range.
_SEEDS_TO_REFUSE = 3
# With fresh luck, this many coincidences have a chance below 4 ** -12.
_COINCIDENCES_TO_REFUSE = 12
_COMPARED_STEPS = 5000
_USE_THE_SEED = "Make reset(seed) seed the environment's generator with the seed that it is given"


class CheckedEnvironment:
    """An environment that raises ContradictionError once it shows a time limit below its horizon, or repeated luck.

    stationary: whether the caller takes a state and joint action to act alike at every step.
    check_play: turn it off where several copies share a run, and pass all their episodes to one `PlayCheck`.
    """

    def __init__(self, environment: Environment, *, stationary: bool = False, check_play: bool = True) -> None:
        self._environment = environment
        self.agents = environment.agents
        self.actions = environment.actions
        self.horizon = environment.horizon
        self.reward_range = environment.reward_range
        self._generators = _GeneratorCheck(environment)
        self._play = PlayCheck(self.horizon, stationary=stationary) if check_play else None

    def __getattr__(self, name: str) -> Any:
        """The optional parts of an environment, such as `discount`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._environment, name)

    def reset(self, seed: int) -> Observation:
        self._generators.before_reset()
        seen = self._environment.reset(seed)
        self._generators.after_reset(seed)
        if self._play is not None:
            self._play.start(seen)
        return seen

    def step(self, joint_action: Sequence[Label]) -> Observation:
        seen = self._environment.step(joint_action)
        if self._play is not None:
            self._play.step(joint_action, seen)
        return seen

    def conclude(self) -> None:
        """Call it when play is over, before any result is given."""
        if self._play is not None:
            self._play.conclude()


class PlayCheck:
    """The checks that need only what the episodes showed."""

    def __init__(self, horizon: int, *, stationary: bool) -> None:
        self._horizon = horizon
        self._steps = 0
        self._passed = 0  # the latest step after which some episode could go on
        self._truncations: Counter[int] = Counter()  # by step
        self._repeats: _RepeatCheck | None = _RepeatCheck(horizon, stationary)

    def start(self, seen: Observation) -> None:
        self._steps = 0
        if self._repeats is not None:
            self._repeats.start(seen)

    def step(self, joint_action: Sequence[Label], seen: Observation) -> None:
        self._steps += 1
        if self._repeats is not None and not self._repeats.step(self._steps, joint_action, seen):
            self._repeats = None
        if seen.terminated:
            return
        if not seen.truncated:
            self._passed += self._steps > self._passed
        elif self._steps < self._horizon < math.inf:
            self._truncations[self._steps] += 1
            self._refuse_time_limit(_TRUNCATIONS_TO_REFUSE)

    def conclude(self) -> None:
        if len(self._truncations) == 1:
            self._refuse_time_limit(_TRUNCATIONS_AT_THE_END)

    def _refuse_time_limit(self, enough: int) -> None:
        limit = self._passed + 1
        if self._truncations[limit] >= enough:
            raise ContradictionError(
                f"horizon is {self._horizon}, but no episode got past step {limit}, where the environment truncated "
                f"{self._truncations[limit]} of them, so later steps cannot be played. "
                f"Set horizon to {limit} or less, or raise the environment's time limit"
            )


class _RepeatCheck:
    """Finds repeated luck by its effect: a row has several outcomes, yet each history always gives the same one.

    With fresh luck, a history repeats its outcome with that outcome's probability. So each repeat of an outcome
    that is not its row's most repeated is a coincidence, and n of them with no miss have a chance of at most 4 ** -n.
    A deterministic game has no coincidences.
    """

    def __init__(self, horizon: int, stationary: bool) -> None:
        self._horizon = horizon
        self._stationary = stationary
        self._steps_left = _COMPARED_STEPS
        self._state: Label = None
        self._history: Hashable = None
        self._tree: dict[Hashable, tuple[Hashable, int]] = {}  # a move's outcome, and the longer history's number
        self._repeats: defaultdict[Hashable, Counter[Hashable]] = defaultdict(Counter)  # by row and outcome
        self._coincidences = 0

    def start(self, seen: Observation) -> None:
        self._state = seen.state
        self._history = ("start", seen.state)

    def step(self, number: int, joint_action: Sequence[Label], seen: Observation) -> bool:
        """Whether it is worth going on. One history with two outcomes shows that luck does not repeat."""
        action = tuple(joint_action)
        move = (self._history, action)
        row = (None if self._stationary else number, self._state, action)
        try:
            # Rewards that differ only by rounding are one outcome.
            outcome = (seen.state, *np.ravel(np.asarray(seen.rewards, float)).round(6).astype(np.float32).tolist())
            hash((move, outcome))
        except (TypeError, ValueError):
            return False  # whoever takes the observation names what is wrong with it
        repeated = move in self._tree
        expected, self._history = self._tree.setdefault(move, (outcome, len(self._tree)))
        if outcome != expected:
            return False
        # Many environments report the horizon as an ending, which is no sign of luck.
        if repeated and not (seen.terminated and number == self._horizon):
            self._count(self._repeats[row], outcome, action)
        self._state = seen.state
        self._steps_left -= 1
        return self._steps_left > 0

    def _count(self, repeats: Counter[Hashable], outcome: Hashable, action: tuple[Label, ...]) -> None:
        self._coincidences += repeats[outcome] < max(repeats.values(), default=0)
        repeats[outcome] += 1
        if self._coincidences >= _COINCIDENCES_TO_REFUSE:
            by_step = (
                Message(", or pass ", Argument("stationary", False), " if only the step is") if self._stationary else ""
            )
            raise ContradictionError(
                f"joint action {action!r} in state {self._state!r} has several outcomes, yet the same actions always "
                "gave the same episode, whatever the seed. Either the environment ignores its seed and repeats its "
                f"luck, or outcomes depend on the step or the past. {_USE_THE_SEED}; "
                "otherwise add what is missing to the state",
                by_step,
            )


class _Spent(NamedTuple):
    """A state of a generator from which an episode drew."""

    holders: int  # how many generators were in that state, since two may be given one seed
    seeds: set[int]  # the resets that have led to it


class _GeneratorCheck:
    """Finds repeated luck by its cause: an episode draws from a generator, and the next resets wind it back.

    A generator that only builds a fixed map is not drawn from after the reset, and one that is never seeded again
    is not wound back.
    """

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._episodes = 0
        self._next_check = 0
        self._seed = 0
        self._watched: list[tuple[RandomGenerator, bytes]] = []  # with their states after the latest reset
        self._spent: dict[bytes, _Spent] = {}

    def before_reset(self) -> None:
        for generator, state in self._watched:
            if state_of(generator) != state:
                holders = sum(other == state for _, other in self._watched)
                self._spent.setdefault(state, _Spent(holders, {self._seed}))
        self._watched = []

    def after_reset(self, seed: int) -> None:
        self._episodes += 1
        due = self._episodes >= self._next_check
        if not (due or self._spent):
            return
        found = [(generator, state_of(generator)) for generator in generators_of(self._environment)]
        holders = Counter(state for _, state in found)
        self._spent = {state: spent for state, spent in self._spent.items() if holders[state] >= spent.holders}
        for spent in self._spent.values():
            spent.seeds.add(seed)
            if len(spent.seeds) >= _SEEDS_TO_REFUSE:
                raise ContradictionError(
                    f"the environment ignores its seed: resets with the seeds {sorted(spent.seeds)} all left a random "
                    f"generator that it draws from in the same state, so episodes repeat their luck. {_USE_THE_SEED}"
                )
        if due:
            self._watched = found
            self._seed = seed
            self._next_check = 0 if self._episodes < _FIRST_EPISODES else int(self._episodes * (1 + _GROWTH))


def state_of(generator: RandomGenerator) -> bytes:
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator.state)

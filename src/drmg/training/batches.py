"""A source of episodes whose states are vectors. It plays several side by side where it can."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from drmg.kernels.arrays import Flags, Floats, Ints
from drmg.model.environment import Environment, Observation, listed_rewards, rounding_of, usual_length
from drmg.model.errors import Argument, ContradictionError, DrmgError, whole_number
from drmg.model.game import MarkovGame
from drmg.model.game_environment import GameEnvironment
from drmg.model.moved_mass import ROWS_OWN_REWARD
from drmg.model.policy import JointAction
from drmg.model.problem import Problem
from drmg.model.simulated import SimulatedEnvironment
from drmg.model.vectors import JointActions, vectors_of
from drmg.training.algorithm import Memory
from drmg.training.environment_checks import CheckedEnvironment
from drmg.training.episodes import SEEDS_AHEAD, SEEDS_IN_RESERVE, episode_seed
from drmg.training.luck import LuckWatch
from drmg.training.run import Run
from drmg.training.sources import Handle, Source, game_terms, source_behind
from drmg.training.steps import Steps, steps_from
from drmg.uncertainty.ball import Ball

if TYPE_CHECKING:
    import pandas as pd

# From the step, the states (n, size) and their masks, to the number of each one's joint action.
Choose = Callable[[int, Floats, Flags], Ints]

_SIMULATED_COPIES = 64


class Batches(Handle):
    """What a learner from vectors learns from."""

    __slots__ = ()

    def play(self, choose: Choose, most: int) -> Steps:
        """At least one episode, and at most `most`."""
        steps: Steps = source_behind(self).play(choose, most)
        return steps

    def trial(self, choose: Choose, episodes: int) -> Steps:
        """Episodes outside the budget, with luck that learning never met. Every trial meets the same luck."""
        steps: Steps = source_behind(self).trial(choose, episodes)
        return steps

    @property
    def seems_deterministic(self) -> bool:
        """Whether no step has shown any sign of luck."""
        return bool(source_behind(self).luck.seems_deterministic)


class Copies:
    """Some copies of an environment, which take their steps in turn. A vector environment has the same methods."""

    def __init__(self, environments: Sequence[Any]) -> None:
        self._environments = environments
        self.copies = len(environments)

    def reset_all(self, seeds: Sequence[int]) -> list[Observation]:
        return [environment.reset(seed) for environment, seed in zip(self._environments, seeds, strict=False)]

    def step_all(self, going: Sequence[int], joint_actions: Sequence[JointAction]) -> list[Observation]:
        return [self._environments[number].step(joint) for number, joint in zip(going, joint_actions, strict=True)]


class BatchSource(Source):
    kind = "vectors"

    def __init__(self, game: MarkovGame | Environment, ball: Ball, seed: int, *, judge: bool = False) -> None:
        self._game = game if isinstance(game, MarkovGame) else None
        environment: Any = GameEnvironment(game) if isinstance(game, MarkovGame) else with_vectors(game)
        super().__init__(
            Problem.of_environment(environment), np.random.default_rng(seed), self._game if judge else None
        )
        if self._game is not None:
            told = Problem.of_game(self._game, ball.moved_rewards_in(self._game))
            self.problem = replace(self.problem, conditions=told.conditions, moved_rewards=told.moved_rewards)
        elif isinstance(environment, SimulatedEnvironment) and environment.simulator.fixed_rewards:
            self.problem = replace(self.problem, moved_rewards=ROWS_OWN_REWARD)
        self.live = self._game is None
        self.luck = LuckWatch(environment)
        self.joint_actions = JointActions(self.problem.actions)
        self._checked = CheckedEnvironment(environment)
        if isinstance(environment, SimulatedEnvironment | GameEnvironment):
            self._copies = Copies([environment, *(copy.copy(environment) for _ in range(_SIMULATED_COPIES - 1))])
        else:
            self._copies = environment if hasattr(environment, "step_all") else Copies([self._checked])
        # No check can tell whether a vector environment's copies share their luck, so a guarantee rests on one copy.
        self._independent = self._copies if isinstance(self._copies, Copies) else Copies([self._checked])
        self._seed = seed
        self._skipped = 0
        self._size: int | None = None
        self._taken: list[Steps] = []

    def handle(self) -> Batches:
        return Batches(self)

    def play(self, choose: Choose, most: int) -> Steps:
        count = min(most, self.most - self.episodes, self._copies.copies)
        first = len(self._taken)
        try:
            self._play(self._copies, choose, self.episodes, count, self._skipped, self._taken)
        finally:  # the steps of an episode that was cut short count too
            self.episodes += count
            self.samples += sum(len(part.step) for part in self._taken[first:])
        return self._taken[-1]

    def trial(self, choose: Choose, episodes: int) -> Steps:
        taken: list[Steps] = []
        copies = self._independent
        for first in range(0, episodes, copies.copies):
            self._play(copies, choose, first, min(copies.copies, episodes - first), SEEDS_AHEAD + self._skipped, taken)
        self._checked.conclude()
        return Steps.joined(taken)

    def _play(self, copies: Copies, choose: Choose, first: int, count: int, skipped: int, taken: list[Steps]) -> None:
        problem = self.problem
        seeds = [episode_seed(self._seed, skipped + first + k) for k in range(count)]
        self.luck.before_reset()
        seen = copies.reset_all(seeds)
        if any(each.terminated for each in seen):
            raise DrmgError("an episode began in a terminal state, and then there is nothing to learn from")
        going = list(range(count))
        states, masks = self._described(seen)
        self.luck.after_reset(seeds[0], states)
        before = len(taken)
        for step in range(usual_length(problem.horizon, problem.discount)):
            choices = choose(step, states, masks)
            seen = copies.step_all(going, [self.joint_actions.labels[choice] for choice in choices.tolist()])
            rewards = np.array([listed_rewards(each.rewards, problem.agents) for each in seen])
            ended = np.array([bool(each.terminated) for each in seen])
            following = self._described(seen)
            episodes = np.add(going, first)
            taken.append(Steps(episodes, np.full(len(going), step), states, masks, choices, rewards, *following, ended))
            kept = [place for place, each in enumerate(seen) if not (each.terminated or each.truncated)]
            if not kept:
                break
            states, masks = following if len(kept) == len(going) else (following[0][kept], following[1][kept])
            going = [going[place] for place in kept]
        played = Steps.joined(taken[before:]).in_order()
        taken[before:] = [played]
        self.luck.after_steps(
            np.column_stack([played.step, played.state, played.choice]),
            np.column_stack([played.next_state, played.rewards, played.terminated]),
        )
        self._check_rewards(played.rewards)

    def _check_rewards(self, rewards: Floats) -> None:
        low, high = span = self.problem.allowed_rewards
        below, above = rounding_of(span)
        if (outside := (rewards < low - below) | (rewards > high + above)).any():
            step, agent = np.argwhere(outside)[0]
            raise ContradictionError(
                f"{self.problem.agents[agent]} got {rewards[step, agent]}, which contradicts ",
                Argument("reward_range", (low[agent], high[agent])),
            )

    def _described(self, seen: Sequence[Observation]) -> tuple[Floats, Flags]:
        """A terminal state needs no numbers."""
        states = [[0.0] * (self._size or 0) if each.terminated else each.state for each in seen]
        vectors = vectors_of(states, self._size)
        self._size = vectors.shape[1]
        return vectors, np.array([self.joint_actions.mask(None if each.terminated else each.legal) for each in seen])

    def conclude(self) -> None:
        self._checked.conclude()

    def terms(self) -> dict[str, Any]:
        return super().terms() if self._game is None else game_terms(self._game)

    def memory(self) -> Memory:
        return super().memory() | {"skipped": self._skipped}

    def restore(self, run: Run) -> None:
        super().restore(run)
        self._skipped = whole_number("skipped seeds", run.memory["skipped"]) + SEEDS_IN_RESERVE * self.live
        if "steps" in run.memory:
            self._taken = [steps_from(run.memory["steps"], self.joint_actions)]

    def must_save(self, episodes_unsaved: int) -> bool:
        return self.live and episodes_unsaved + self._copies.copies >= SEEDS_IN_RESERVE

    def log(self) -> pd.DataFrame | None:
        if not self._taken or not self.live:
            return None
        return Steps.joined(self._taken).to_table(self.problem.agents, self.joint_actions)


def with_vectors(environment: Any) -> Any:
    """An adapter that would refuse a fraction in an observation is asked for vectors instead."""
    return environment.as_vectors() if hasattr(environment, "as_vectors") else environment

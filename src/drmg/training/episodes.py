"""Sources of episodes: a known game, a linear game, or a live environment."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats
from drmg.model.count_layout import CountLayout
from drmg.model.environment import Environment, Observation, listed_rewards, usual_length
from drmg.model.errors import DrmgError, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.model.labels import Label, LabelIndex
from drmg.model.layout import Legal, choice_from_menu
from drmg.model.linear_game import LinearGame, draw
from drmg.model.policy import JointAction, Policy
from drmg.model.problem import Problem
from drmg.training.algorithm import Memory, Result, Task
from drmg.training.compiled_play import CompiledPlay
from drmg.training.environment_checks import CheckedEnvironment
from drmg.training.history import Line
from drmg.training.run import Run
from drmg.training.sources import Handle, Source, format_1_game_terms, game_terms, source_behind
from drmg.training.tabular_learner import TabularLearner
from drmg.uncertainty.ball import Ball

if TYPE_CHECKING:
    import pandas as pd

# A killed live run has used seeds that its checkpoint does not show. It saves at least once in this many
# episodes, and skips this many seeds when resumed.
SEEDS_IN_RESERVE = 100_000
# Fresh play must not meet the luck of any learner or log with the same seed, so its seeds come from far ahead.
SEEDS_AHEAD = 2**30
# How many resets may miss the states of a log before it is taken to be from elsewhere.
_RESETS = 30
# Judging a linear game visits every state, which learning never does. Past this many rows it is left to `evaluate`.
_MOST_JUDGED_LINEAR_ROWS = 10_000


class Step(NamedTuple):
    """One step of play."""

    step: int
    state: Label
    joint_action: JointAction
    rewards: Floats  # one an agent
    next_state: Label
    terminated: bool  # the next state is terminal


class Episodes(Handle):
    """What an online algorithm learns from."""

    __slots__ = ()

    def play(self, choose: Callable[[int, Label, Legal], Sequence[Label]]) -> Iterator[Step]:
        """Play one episode, and yield each step. `choose(step, state, legal)` gives the joint action."""
        seen = self.reset()
        actions = source_behind(self).problem.actions
        step = 0
        while not (seen.terminated or seen.truncated):
            state = seen.state
            joint_action = tuple(choose(step, state, actions if seen.legal is None else seen.legal))
            seen = self.step(joint_action)
            yield Step(
                step, state, joint_action, np.array(seen.rewards, float, ndmin=1), seen.state, bool(seen.terminated)
            )
            step += 1

    def reset(self) -> Observation:
        """Begin an episode."""
        seen: Observation = source_behind(self).reset()
        return seen

    def step(self, joint_action: Sequence[Label]) -> Observation:
        """The observation is `truncated` at the horizon or, with none, once little is left to earn."""
        seen: Observation = source_behind(self).step(joint_action)
        return seen

    def random(self) -> float:
        """A uniform number from the run's own stream."""
        return float(source_behind(self).rng.random())

    def describe(self, state: Label) -> tuple[Floats, Floats]:
        """In a linear game, a state's features (joint actions, d) and rewards (joint actions, agents)."""
        described: tuple[Floats, Floats] = source_behind(self).describe(state)
        return described

    def train(self, learner: TabularLearner, most: int) -> None:
        """Let a learner that keeps counts play some episodes, in compiled code or on workers where it can."""
        source_behind(self).train(learner, most)


class EpisodeSource(Source):
    _steps = -1  # taken in the episode under way, or -1 if there is none
    _features: int | None = None

    @cached_property
    def episode_length(self) -> int:
        return usual_length(self.problem.horizon, self.problem.discount)

    def handle(self) -> Episodes:
        return Episodes(self)

    def reset(self) -> Observation:
        if self.episodes >= self.most:
            raise DrmgError(f"the algorithm began an episode past its budget of {self.most:,}")
        seen = self._first()
        self.episodes += 1
        self._steps = -1 if seen.terminated else 0
        return seen

    def step(self, joint_action: Sequence[Label]) -> Observation:
        step = self._steps
        if step < 0:
            raise DrmgError("no episode is under way: call reset() first")
        seen = self._next(step, joint_action)
        self.samples += 1
        if step + 1 == self.episode_length and not (seen.terminated or seen.truncated):
            seen = Observation(seen.state, seen.rewards, False, True)
        self._steps = -1 if seen.terminated or seen.truncated else step + 1
        return seen

    def describe(self, state: Label) -> tuple[Floats, Floats]:
        if self.problem.linear is None:
            raise DrmgError("only a linear game has features")
        features, rewards = self.problem.linear.describe([state], self._features)
        self._features = features.shape[2]
        return features[0], rewards[0]

    def train(self, learner: TabularLearner, most: int) -> None:
        raise DrmgError("a learner that keeps counts cannot play this kind of game")

    @abstractmethod
    def _first(self) -> Observation: ...

    @abstractmethod
    def _next(self, step: int, joint_action: Sequence[Label]) -> Observation: ...


class GameEpisodes(EpisodeSource):
    kind = "simulated"

    def __init__(self, game: MarkovGame, ball: Ball, seed: int, *, judge: bool) -> None:
        problem = Problem.of_game(game, ball.moved_rewards_in(game))
        super().__init__(problem, np.random.default_rng(seed), game if judge else None)
        self._game = game
        self._compiled = CompiledPlay(game, judge=judge)
        self._node = 0

    def train(self, learner: TabularLearner, most: int) -> None:
        self._compiled.play(learner, most)

    def judge(self, result: Result, task: Task) -> Line:
        figures = super().judge(result, task)
        if result.played is not None and self._compiled.measures_regret:
            figures["regret"] = float(self._compiled.regret[0])
        return figures

    def begin(self, learner: TabularLearner) -> None:
        self._compiled.prepare_for(learner)

    def terms(self) -> dict[str, Any]:
        return game_terms(self._game)

    def format_1_terms(self) -> dict[str, Any]:
        return format_1_game_terms(self._game)

    def memory(self) -> Memory:
        return super().memory() | {"regret": float(self._compiled.regret[0]), "state": int(self._compiled.left_at[0])}

    def restore(self, run: Run) -> None:
        super().restore(run)
        self._compiled.regret[0] = real_number("regret", run.memory["regret"])
        self._compiled.left_at[0] = whole_number("state", run.memory.get("state", -1), -1, len(self._game.states) - 1)

    def _first(self) -> Observation:
        world = self._compiled.world
        return self._arrive(0, int(world.starts[draw(world.thresholds, self.rng.random())]), ())

    def _next(self, step: int, joint_action: Sequence[Label]) -> Observation:
        game = self._game
        layout = game.layout
        row = layout.row_start[self._node] + layout.choice_of(self._node, joint_action)
        first = game.outcome_start[row]
        outcome = first + draw(game.probability[first : game.outcome_start[row + 1]].cumsum(), self.rng.random())
        rewards = game.reward[outcome]
        if isinstance(layout, CountLayout):
            rewards = rewards[layout.seats_of(joint_action)]
        return self._arrive(step + 1, int(game.next_state[outcome]), rewards.tolist())

    def _arrive(self, step: int, state: int, rewards: Sequence[float]) -> Observation:
        layout = self._game.layout
        if layout.terminal[state] or step == layout.horizon:
            return Observation(layout.states[state], rewards, bool(layout.terminal[state]))
        self._node = layout.nodes(step, state)
        legal = layout.legal_actions(self._node)
        if isinstance(layout, CountLayout):
            legal = tuple(own for own, size in zip(legal, layout.population, strict=True) for _ in range(size))
        return Observation(layout.states[state], rewards, legal=legal)


class LinearEpisodes(EpisodeSource):
    kind = "linear"

    def __init__(self, game: LinearGame, seed: int, *, judge: bool) -> None:
        rules = game.rules
        problem = Problem(game.agents, game.actions, game.horizon, game.discount, rules.reward_range, linear=rules)
        judged = judge and rules.states is not None and game.layout.row_count <= _MOST_JUDGED_LINEAR_ROWS
        super().__init__(problem, np.random.default_rng(seed), game if judged else None)
        self._game = game
        self._choices = {joint_action: choice for choice, joint_action in enumerate(rules.joint_actions)}
        # A user's functions are asked about each state once.
        self._described: dict[Label, tuple[Floats, Floats]] = {}
        self._state: Label = None

    def describe(self, state: Label) -> tuple[Floats, Floats]:
        if state not in self._described:
            self._described[state] = super().describe(state)
        return self._described[state]

    def _first(self) -> Observation:
        return self._arrive(self._game.draw_start(self.rng), ())

    def _next(self, step: int, joint_action: Sequence[Label]) -> Observation:
        choice = self._choices.get(tuple(joint_action))
        if choice is None:
            choice = choice_from_menu(self.problem.actions, joint_action)
        features, rewards = self.describe(self._state)
        return self._arrive(self._game.draw_next(features[choice], self.rng), rewards[choice].tolist())

    def _arrive(self, state: Any, rewards: Sequence[float]) -> Observation:
        self._state = state
        return Observation(state, rewards, isinstance(state, Hashable) and state in self._game.rules.terminal)


class LiveEpisodes(EpisodeSource):
    kind = "live"
    live = True

    def __init__(self, environment: Environment, seed: int) -> None:
        super().__init__(Problem.of_environment(environment), np.random.default_rng(seed), None)
        self._environment = environment
        self._checked = CheckedEnvironment(environment)
        self._seed = seed
        self.skipped = 0  # seeds passed over on resuming
        self._state: Label = None
        self._lines: list[tuple[Any, ...]] = []
        self._earlier_log: pd.DataFrame | None = None

    def begin(self, learner: TabularLearner) -> None:
        self._checked = CheckedEnvironment(self._environment, stationary=learner.space.layers == 1)
        if learner.stream_offset:
            self._refuse_foreign_log(learner)

    def train(self, learner: TabularLearner, most: int) -> None:
        """Play one episode, or one stretch of a stream."""
        try:
            if learner.episode_over:
                played = self.skipped + learner.stream_offset + learner.episodes
                seen = self._checked.reset(episode_seed(self._seed, played))
                learner.start(seen.state, seen.legal)
            stretch = learner.stretches
            while learner.stretches == stretch:
                state, rewards, terminated, truncated, legal = self._checked.step(learner.act())
                learner.observe(rewards, state, terminated=terminated, truncated=truncated, legal=legal)
        except BaseException:
            learner.end_episode()
            raise

    def conclude(self) -> None:
        self._checked.conclude()

    def terms(self) -> dict[str, Any]:
        return {"reward_range": np.asarray(self._environment.reward_range, float)}

    def memory(self) -> Memory:
        return super().memory() | {"skipped": self.skipped}

    def restore(self, run: Run) -> None:
        super().restore(run)
        self.skipped = whole_number("skipped seeds", run.memory["skipped"]) + SEEDS_IN_RESERVE
        self._earlier_log = run.log if self.samples else None

    def must_save(self, episodes_unsaved: int) -> bool:
        return episodes_unsaved + 1 >= SEEDS_IN_RESERVE

    def log(self) -> pd.DataFrame | None:
        import pandas as pd

        if not self._lines:
            return self._earlier_log
        own = [f"{kind}_{agent}" for kind in ("action", "reward") for agent in self.problem.agents]
        table = pd.DataFrame(self._lines, columns=["episode", "step", "state", *own, "next_state", "terminated"])
        return table if self._earlier_log is None else pd.concat([self._earlier_log, table], ignore_index=True)

    def fallback_policy(self) -> Policy | None:
        agents = self.problem.agents
        plays = {(0 if self.problem.endless else line[1], line[2]): line[3 : 3 + len(agents)] for line in self._lines}
        return Policy.from_mapping(plays, agents=agents, horizon=self.problem.horizon) if plays else None

    def _first(self) -> Observation:
        seen = self._checked.reset(episode_seed(self._seed, self.skipped + self.episodes))
        self._state = seen.state
        return seen

    def _next(self, step: int, joint_action: Sequence[Label]) -> Observation:
        choice_from_menu(self.problem.actions, joint_action)  # refuses an action that the environment lacks
        seen = self._checked.step(joint_action)
        rewards = listed_rewards(seen.rewards, self.problem.agents)
        self._lines.append(
            (self.episodes - 1, step, self._state, *joint_action, *rewards, seen.state, bool(seen.terminated))
        )
        self._state = seen.state
        return Observation(seen.state, rewards, seen.terminated, seen.truncated, seen.legal)

    def _refuse_foreign_log(self, learner: TabularLearner) -> None:
        """A log that names its states in another way would be certified as a world of its own."""
        starts = learner.starts
        if starts is None or 2 * len(starts.outcomes(1)[0]) > starts.samples:
            return  # its starts seldom repeat, so new ones are no surprise
        logged = LabelIndex(learner.space.states)
        for attempt in range(1, _RESETS + 1):
            state = self._environment.reset(episode_seed(self._seed, learner.stream_offset - attempt)).state
            if logged.find(state) >= 0:
                return
        raise DrmgError(
            f"the environment starts in states such as {state!r}, and the log has none of them: its states look like "
            f"{learner.space.states[0]!r}. Give the adapter a state= function that returns the log's labels"
        )


def tell(learner: TabularLearner, seen: Observation, action: Sequence[Label] | None = None) -> None:
    learner.observe(
        seen.rewards, seen.state, terminated=seen.terminated, truncated=seen.truncated, legal=seen.legal, action=action
    )


def episode_seed(seed: int, episode: int) -> int:
    """No two episodes of a run share one, and each fits the 31 bits that some environments allow."""
    return (seed * 1_327_217_885 + episode * 747_796_405 + 12_345) % 2**31

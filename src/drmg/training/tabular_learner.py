"""What the tabular online learners share: asking for actions, and counting what happened."""

from __future__ import annotations

import zlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from drmg.certificate.counts import EPISODES, Counts, widened
from drmg.certificate.facts import shares_counts
from drmg.certificate.logged import Table, count_starts
from drmg.kernels.arrays import Floats, floats, indices
from drmg.model.advice import what_takes
from drmg.model.count_layout import CountLayout
from drmg.model.environment import episode_length_of, listed_rewards, rounding_of, usual_length
from drmg.model.errors import Argument, ContradictionError, DrmgError, flag, whole_number
from drmg.model.game import MarkovGame
from drmg.model.growing import GrowingLayout
from drmg.model.labels import Label
from drmg.model.layout import NO_HORIZON, Legal, StateActionSpace
from drmg.model.policy import Policy, TabularPolicy
from drmg.model.problem import Problem
from drmg.training.algorithm import FEWEST_BETWEEN_REVIEWS, NEVER, REVIEW_GROWTH, Algorithm, Memory, Result, Task
from drmg.training.exploring import Explorer
from drmg.training.memory import (
    counts_memory,
    restore_counts,
    restore_steps,
    restore_strategy,
    states_memory,
    strategy_memory,
)
from drmg.training.replanning import Replanner
from drmg.training.run import Run
from drmg.training.step_log import StepLog
from drmg.training.warm_start import logged_steps

if TYPE_CHECKING:
    import pandas as pd


# Past this many, reports are taken not to repeat, and those held are dropped.
_MOST_REPORTS = 50_000


class _Transition(NamedTuple):
    """A report that has passed its checks, in numbers."""

    row: int
    offered_choice: int
    next_state: int
    terminal: bool
    rewards: list[float]  # one a seat
    as_array: Floats  # (1, seats)


class TabularLearner(Algorithm):
    """An online algorithm that counts each row's outcomes, and plays by a compiled strategy.

    An episode is `start`, then `act` and `observe` in turn until `episode_over`.
    """

    stops_at_target = True
    strategy: Explorer | Replanner
    declared_states: Any = None

    def __init__(self, task: Task, *, stationary: bool | None, noisy: bool, episode_length: object = None) -> None:
        super().__init__(task)
        problem = task.problem
        noisy = flag("noisy_rewards", noisy)
        seats = problem.reward_range.shape[1]
        problem.refuse_unlimited_returns()
        self.episode_length = episode_length_of(problem.horizon, problem.discount, episode_length)
        # Play is planned this many steps at a time. In a stream, each such stretch counts as an episode.
        self.stretch = min(self.episode_length, usual_length(problem.horizon, problem.discount))
        self.streams = self.episode_length == NO_HORIZON
        self.stretches = 0  # those ended, in this process
        self.shares_counts = shares_counts(stationary, changes_with_step=problem.changes_with_step)
        self.space: StateActionSpace
        self._known: Problem | None = None
        if problem.known_layout is None:
            self.counts = Counts(0, seats, noisy=noisy)
            layers = 1 if self.shares_counts else problem.horizon
            self.space = GrowingLayout(problem.horizon, layers, problem.agents, problem.actions, self.counts)
        else:
            self._known = problem.for_counting(shared=self.shares_counts)
            self.space = self._known.layout
            self.counts = Counts(self.space.row_count, seats, noisy=noisy and problem.rewards is None)
        self.starts = Counts(1, seats) if problem.initial is None else None
        self.step_log = StepLog(seats)
        # Until a state has been seen there is nothing to review, so `start` makes the first.
        self._has_strategy = False
        self.next_review = 0 if self.space.row_count else 1
        # Random streams skip this many episodes. A log moves them on, or its own luck might be drawn again.
        self.stream_offset = 0
        self.contradiction: ContradictionError | None = None
        self._limits: list[list[float]] = problem.allowed_rewards.T.tolist()
        self._state = -1
        self._choice = -1
        self._asked: tuple[Label, ...] = ()
        self._episode = 0  # its number in the log
        self._step = 0
        self._path: list[int] = []  # the stretch under way
        self._choices: list[int] = []
        # Checking a report costs more than most environments' steps, so each is checked once while the space stands.
        self._reports: dict[object, _Transition] = {}
        self._reports_hold_at = 0

    @abstractmethod
    def result(self) -> Result: ...

    @abstractmethod
    def _plan(self) -> Result:
        """Give the result, and set the strategy for the episodes to come."""

    def learn(self, source: Any, most: int) -> None:
        source.train(self, most)

    def spent(self, episodes: int, samples: int) -> tuple[int, int]:
        return self.episodes, self.counts.samples

    def steps_taken(self) -> pd.DataFrame | None:
        return self.step_log.table(self.space) if len(self.step_log) else None

    def fallback_policy(self) -> Policy:
        return Policy.uniform(self.space.layout)

    def terms(self) -> dict[str, Any]:
        if not self.stream_offset:
            return {}
        position = self.counts.outcomes(self.space.row_count)[1]
        rows = self.counts.tally.rows
        return {"log": [rows.next_state[position], rows.weight[position], rows.reward[position]]}

    def memory(self) -> Memory:
        """Live, the steps are enough. In a known game, the counts, strategy and seed decide every later episode."""
        if isinstance(self.space, GrowingLayout):
            return {
                "episodes": self.episodes,
                "states": states_memory(self.space),
                "steps": self.step_log.steps()._asdict(),
            }
        return {
            "episodes": self.episodes,
            "next_review": self.next_review,
            "counts": counts_memory(self.counts, self.space.row_count),
            "strategy": strategy_memory(self.strategy),
        }

    def restore(self, run: Run) -> None:
        memory = run.memory
        if isinstance(self.space, GrowingLayout):
            steps = restore_steps(self.space, memory, self.task.problem.allowed_rewards)
            self.step_log.extend(steps)
            self.counts.add(
                self.space.rows_of(steps.step, steps.state, steps.choice), indices(steps.next_state), steps.rewards
            )
            self._count_starts(steps.state[steps.step == 0])
            self.next_review = 0
        else:
            restore_counts(self.counts, memory["counts"], self.space.row_count, len(self.space.states))
            restore_strategy(self.strategy, self.space, memory["strategy"])
            self.next_review = whole_number("next_review", memory["next_review"], 1, NEVER)
            self._has_strategy = True
        self.counts.tally.totals[EPISODES] = whole_number("episodes", memory["episodes"], 0, NEVER)

    @property
    def episodes(self) -> int:
        return int(self.counts.tally.totals[EPISODES])

    @property
    def episode_over(self) -> bool:
        return self._state < 0

    @property
    def policy(self) -> Policy:
        """The policy to deploy, as it stands. It is not the one that explores."""
        return self.result().policy

    def problem(self) -> Problem:
        """What it was told, with the states found so far."""
        return widened(self._known or replace(self.task.problem, known_layout=self.space.layout), self.counts)

    def first_state(self) -> int | None:
        """Where a live stream began. One start says nothing of the others, so bounds are for that one."""
        return self.step_log.first_state() if self.streams and self.starts is not None else None

    def review(self, spent: int) -> Result:
        if isinstance(self.space, GrowingLayout):
            self.space.widen()
        result = self._plan()
        self._has_strategy = True
        # On a large game, a review before most rows could have been tried once would only cost time.
        fewest = max(FEWEST_BETWEEN_REVIEWS, self.space.row_count // (8 * self.stretch) if self._known else 0)
        self.next_review = spent + max(fewest, int(spent * REVIEW_GROWTH))
        return result

    def add_log(self, log: Table) -> None:
        """Count past play in the same game, from a DataFrame or a path. Add no step twice."""
        self.count_log(log, None)

    def count_log(self, table: Table, game: MarkovGame | None) -> None:
        """Nothing is counted unless the whole log passes its checks. It must also fit `game`, if that is given."""
        self.end_episode()
        noisy = len(self.counts.tally.squares) > 0
        problem = self._known or self.task.problem
        steps = logged_steps(table, self.space, problem, self.declared_states, game, noisy=noisy)
        self.counts.add(steps.row, indices(steps.next_state), steps.rewards)
        self._count_starts(steps.starts)
        # The log may itself come from a run that started from a log, so its length alone says too little.
        digest = zlib.crc32(floats(np.column_stack([steps.row, steps.next_state, steps.rewards])).data)
        self.stream_offset += steps.episodes + digest // 4
        self.next_review = min(self.next_review, self.episodes)

    def _with_play(self, result: Result) -> Result:
        """In a known game, the plan being played is judged too."""
        if self._known is None or not isinstance(self.strategy, Replanner) or not self.strategy.has_plan:
            return result
        return result._replace(played=TabularPolicy(self.strategy.layout, self.strategy.planner.plan.support))

    def _count_starts(self, states: Any) -> None:
        if self.starts is not None:
            count_starts(self.starts, states)

    def start(self, state: Label, legal: Legal | None = None) -> None:
        """Begin an episode. `legal` lists each agent's legal actions, where they are not all."""
        self.end_episode()
        self.refuse_if_contradicted()
        position = self.space.place(state, 0, False, legal, last=False)
        if self.space.is_terminal(position):
            raise DrmgError(f"state {state!r} is terminal, so no episode can be played from it")
        if self.starts is not None:
            self.starts.add_one(0, position, np.zeros((1, len(self._limits))))
        self._state = position
        self._episode = self.episodes
        self._step = 0
        self._review_if_due()

    def act(self) -> tuple[Label, ...]:
        """The joint action to take now: one label an agent."""
        if self._state < 0 or self.contradiction:
            self._refuse_to_step()
        if self._choice < 0:
            if self.streams and not self._path:
                self._review_if_due()
            space = self.space
            self._choice = self.strategy.choose(space, self.counts, len(self._path), self._state, self.rng)
            self._asked = space.joint_action(space.nodes(self._step, self._state), self._choice, self.rng)
        return self._asked

    def observe(
        self,
        rewards: Sequence[float] | Mapping[str, float] | float,
        next_state: Label,
        *,
        terminated: bool = False,
        truncated: bool = False,
        legal: Legal | None = None,
        action: Sequence[Label] | None = None,
    ) -> None:
        """Report what the joint action led to. Report every step, whatever its result.

        `terminated` says that `next_state` is terminal, and `truncated` that the episode was cut short there.
        `legal` is for `next_state`. `action` is the joint action taken, if it was not the one asked for.
        """
        if self._state < 0 or self.contradiction:
            self._refuse_to_step()
        step = self._step
        state = self._state
        space = self.space
        node = space.nodes(step, state)
        choice = self._choice if action is None else space.choice_of(node, action)
        if choice < 0:
            raise DrmgError("call act() before observe(), or say which action= was taken")
        last = bool(truncated) or step + 1 == self.episode_length
        if space.additions != self._reports_hold_at:
            self._forget_reports()
        taken = self._asked if action is None else tuple(action)
        paid = tuple(rewards) if type(rewards) is list else rewards
        report: Any = node, taken, paid, next_state, terminated, None if truncated else legal, last
        try:
            known = self._reports.get(report)
        except TypeError:  # some part, such as a dictionary of rewards, cannot be a key
            known = self._transition(choice, *report)
        if known is None:
            if len(self._reports) >= _MOST_REPORTS:
                self._forget_reports()
            known = self._reports[report] = self._transition(choice, *report)
        row, offered, following, terminal, by_seat, as_array = known
        self.step_log.write(self._episode, step, state, offered, following, by_seat)
        try:
            self.counts.add_one(row, following, as_array)
        except ContradictionError as error:
            self.contradiction = error
            raise
        self._path.append(state)
        self._choices.append(choice)
        self._state = following
        self._choice = -1
        self._step = step + 1
        if last or terminal:
            self.end_episode()
        elif len(self._path) == self.stretch:
            self._end_stretch(self.streams)

    def _transition(
        self,
        choice: int,
        node: int,
        action: Sequence[Label],
        rewards: Any,
        next_state: Label,
        terminated: bool,
        legal: Legal | None,
        last: bool,
    ) -> _Transition:
        space = self.space
        paid = self._checked_rewards(rewards, action)
        try:
            following = space.place(next_state, self._step + 1, bool(terminated), legal, last=last)
            row = int(space.row_start[node]) + choice
            offered = space.offered_choice(self._state, choice)
            try:
                paid = self._within_range(paid, row, self._step)
            except ContradictionError:
                self.step_log.write(self._episode, self._step, self._state, offered, following, paid)
                raise
        except ContradictionError as error:
            # Leaving this step out and going on would bias the counts.
            self.contradiction = error
            raise
        return _Transition(row, offered, following, space.is_terminal(following), paid, np.array([paid], float))

    def _forget_reports(self) -> None:
        self._reports.clear()
        self._reports_hold_at = self.space.additions

    def end_episode(self) -> None:
        """Close the episode under way, if there is one. Its steps so far count."""
        if self._state >= 0:
            self._state = -1
            self._choice = -1
            self._end_stretch(bool(self._path) or self._episode == self.episodes)

    def _end_stretch(self, is_an_episode: bool) -> None:
        path = self._path
        choices = self._choices
        self._path = []
        self._choices = []
        self.stretches += 1
        self.counts.tally.totals[EPISODES] += is_an_episode
        if self._has_strategy and self.contradiction is None:
            self.strategy.finish(self.space, self.counts, path, choices)

    def _review_if_due(self) -> None:
        if self.episodes >= self.next_review or not self._has_strategy:
            self.review(self.episodes)

    def refuse_if_contradicted(self) -> None:
        if self.contradiction is not None:
            raise self.contradiction

    def _refuse_to_step(self) -> NoReturn:
        self.refuse_if_contradicted()
        raise DrmgError("no episode is under way: call start(state) first")

    def _checked_rewards(self, rewards: Any, action: Sequence[Label]) -> list[float]:
        """One reward a seat, from one an agent."""
        layout = self._known and self._known.layout
        agents = layout.individuals if isinstance(layout, CountLayout) else self.space.agents
        paid = listed_rewards(rewards, agents)
        if isinstance(layout, CountLayout):
            return layout.seat_rewards(action, paid, noisy=len(self.counts.tally.squares) > 0)
        return paid

    def _within_range(self, paid: list[float], row: int, step: int) -> list[float]:
        """The rewards, less any rounding that takes them past what was declared."""
        known = self._known.rewards if self._known else None
        if known is not None and known[row].tolist() == paid:
            return paid
        if known is None and all(low <= reward <= high for reward, (low, high) in zip(paid, self._limits, strict=True)):
            return paid
        allowed = self.task.problem.reward_range if known is None else np.array([known[row]] * 2)
        clipped = np.clip(paid, *allowed)
        wrong = np.abs(clipped - paid) > np.choose(clipped < paid, rounding_of(allowed))
        if not wrong.any():
            return list(clipped.tolist())
        place = self.space.layout.describe_row(row)
        if known is not None:
            raise ContradictionError(f"{place} paid {paid}, but the game says {known[row].tolist()}")
        low, high = self._limits[wrong.argmax()]
        raise ContradictionError(
            f"{place} paid {paid[wrong.argmax()]!r} at step {step} of episode {self.episodes}, which contradicts ",
            Argument("reward_range", (low, high)),
        )


def not_playable(game: object) -> DrmgError:
    return DrmgError(f"a {type(game).__name__} is neither a MarkovGame nor an environment; ", what_takes(game))

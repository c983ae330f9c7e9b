"""What every online learner shares: asking for actions, counting what happened, and looking back now and then."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from drmg.certificate.counts import EPISODES, Counts
from drmg.certificate.facts import shares_counts
from drmg.certificate.statement import Certificate
from drmg.equilibria.stage import NOTIONS
from drmg.model.count_layout import CountLayout
from drmg.model.environment import Briefing, Environment, checked_reward_range, rounding_of
from drmg.model.errors import ContradictionError, DrmgError, flag, one_of, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.model.growing import GrowingLayout
from drmg.model.labels import Label
from drmg.model.layout import Legal, StateActionSpace, check_size
from drmg.model.policy import Policy
from drmg.training.exploring import Explorer
from drmg.training.replanning import Replanner
from drmg.training.step_log import StepLog
from drmg.uncertainty.ball import Ball, checked_ball

if TYPE_CHECKING:
    from drmg.certificate.logged import Table

# A learner looks back each time that its episodes have grown by this share.
_REVIEW_GROWTH = 0.1


class Problem(NamedTuple):
    """What is known of an environment before any play."""

    agents: Sequence[str]
    actions: Legal
    horizon: int
    reward_range: Any
    discount: float = 1.0
    changes_with_step: bool = False


class Assessment(NamedTuple):
    """A learner's result at one moment."""

    policy: Policy
    width: float  # what a target gap is compared with
    figures: dict[str, float]  # its line in the history
    settled: bool = False  # close enough to stop when no target was given


def problem_of(game: object, ball: Ball) -> Briefing | Problem:
    """All that a learner gets to see of a game or an environment."""
    if isinstance(game, Briefing | Problem):
        return game
    if isinstance(game, MarkovGame):
        return Briefing.of(game, ball.may_leave_support)
    if isinstance(game, Environment):
        optional = getattr(game, "discount", 1.0), getattr(game, "changes_with_step", False)
        return Problem(game.agents, game.actions, game.horizon, game.reward_range, *optional)
    raise DrmgError(
        f"a {type(game).__name__} is neither a MarkovGame nor an environment; "
        "use drmg.load_game for a file or a name, and drmg.adapters for another library's environment"
    )


class TabularLearner(ABC):
    """An episode is `start`, then `act` and `observe` in turn until `episode_over`."""

    strategy: Explorer | Replanner
    declared_states: Any = None

    def __init__(
        self,
        problem: Briefing | Problem,
        ball: Ball,
        equilibrium: str,
        seed: int,
        *,
        stationary: bool | None,
        noisy: bool,
    ) -> None:
        self.ball, self.seed = checked_ball(ball), whole_number("seed", seed)
        self.equilibrium = one_of("equilibrium", equilibrium, NOTIONS)
        self.starts: Counts | None = None
        self._known: Briefing | None = None
        noisy = flag("noisy_rewards", noisy)
        changing = problem.layout.layers > 1 if isinstance(problem, Briefing) else problem.changes_with_step
        shared = shares_counts(stationary, changes_with_step=changing)
        if isinstance(problem, Briefing):
            self._known = problem.for_counting(shared=shared)
            layout = self._known.layout
            self._reward_range, self._discount = problem.reward_range, problem.discount
            self.counts = Counts(layout.row_count, len(layout.owner), noisy=noisy and problem.rewards is None)
            self.space: StateActionSpace = layout
        else:
            horizon = check_size(problem.horizon, 1, len(problem.agents))
            if len(problem.actions) != len(problem.agents):
                raise DrmgError(f"actions must hold one list for each of the {len(problem.agents)} agents")
            self._reward_range = checked_reward_range(problem.reward_range, len(problem.agents))
            self._discount = real_number("discount", problem.discount, 0.0, 1.0)
            self.counts = Counts(0, len(problem.agents), noisy=noisy)
            self.space = GrowingLayout(horizon, 1 if shared else horizon, problem.agents, problem.actions, self.counts)
        ball.check_agents(self.space.agents)
        seats = self._reward_range.shape[1]
        if self._known is None or self._known.initial is None:
            self.starts = Counts(1, seats)
        self.step_log = StepLog(seats)
        self.next_review = 0
        # Random streams skip this many episodes. A log moves them on, or its own luck might be drawn again.
        self.stream_offset = 0
        self.contradiction: ContradictionError | None = None
        self._rng = np.random.default_rng([self.seed, 1])
        self._limits: list[list[float]] = self._reward_range.T.tolist()
        self._state, self._choice = -1, -1
        self._asked: tuple[Label, ...] = ()
        self._path: list[int] = []
        self._choices: list[int] = []

    @abstractmethod
    def assess(self) -> Assessment:
        """The result as it stands. This changes nothing about how play goes on."""

    @abstractmethod
    def _look_back(self) -> Assessment:
        """Assess, and set the strategy for the episodes to come."""

    def certificate_of(self, assessment: Assessment, target_gap: float | None = None) -> Certificate | None:
        return None

    @property
    def episodes(self) -> int:
        return int(self.counts.tally.totals[EPISODES])

    @property
    def episode_over(self) -> bool:
        return self._state < 0

    @property
    def policy(self) -> Policy:
        """The policy to deploy, as it stands. It is not the one that explores."""
        return self.assess().policy

    def problem(self) -> Briefing:
        return self._known or Briefing(self.space.layout, self._discount, self._reward_range)

    def review(self) -> Assessment:
        if isinstance(self.space, GrowingLayout):
            self.space.widen()
        assessment = self._look_back()
        # On a large game, looking back before most rows could have been tried once would only cost time.
        fewest = max(8, self.space.row_count // (8 * self.space.horizon)) if self._known else 8
        self.next_review = self.episodes + max(fewest, int(self.episodes * _REVIEW_GROWTH))
        return assessment

    def add_log(self, log: Table, *, _game: MarkovGame | None = None) -> None:
        """Count past play in the same game, from a DataFrame or a path. Add no step twice."""
        from drmg.training.warm_start import add_log

        self.end_episode()
        add_log(self, log, self._reward_range, _game)

    def start(self, state: Label, legal: Legal | None = None) -> None:
        """Begin an episode. `legal` lists each agent's legal actions, where they are not all."""
        self.end_episode()
        self.refuse_if_contradicted()
        position = self.space.place(state, 0, False, legal, last=False)
        if self.space.is_terminal(position):
            raise DrmgError(f"state {state!r} is terminal, so no episode can be played from it")
        if self.starts is not None:
            self.starts.add_one(0, position, [0.0] * len(self._limits))
        self._state = position
        if self.episodes >= self.next_review:
            self.review()

    def act(self) -> tuple[Label, ...]:
        """The joint action to take now: one label an agent."""
        step = self._current_step()
        if self._choice < 0:
            self._choice = self.strategy.choose(self.space, self.counts, step, self._state, self._rng)
            self._asked = self.space.joint_action(self.space.nodes(step, self._state), self._choice, self._rng)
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
        step, state = self._current_step(), self._state
        node = self.space.nodes(step, state)
        choice = self._choice if action is None else self.space.choice_of(node, action)
        if choice < 0:
            raise DrmgError("call act() before observe(), or say which action= was taken")
        paid = self._checked_rewards(rewards, self._asked if action is None else action)
        last = bool(truncated) or step + 1 == self.space.horizon
        try:
            following = self.space.place(
                next_state, step + 1, bool(terminated), None if truncated else legal, last=last
            )
            row = int(self.space.row_start[node]) + choice
            try:
                paid = self._within_range(paid, row, step)
            finally:
                offered = self.space.offered_choice(state, choice)
                self.step_log.write(self.episodes, step, state, offered, following, paid)
            self.counts.add_one(row, following, paid)
        except ContradictionError as error:
            # Leaving this step out and going on would bias the counts.
            self.contradiction = error
            raise
        self._path.append(state)
        self._choices.append(choice)
        self._state, self._choice = following, -1
        if last or self.space.is_terminal(following):
            self.end_episode()

    def end_episode(self) -> None:
        """Close the episode under way, if there is one. Its steps so far count."""
        if self._state >= 0:
            path, choices = self._path, self._choices
            self._state, self._choice, self._path, self._choices = -1, -1, [], []
            self.counts.tally.totals[EPISODES] += 1
            if self.next_review and self.contradiction is None:
                self.strategy.finish(self.space, self.counts, path, choices)

    def refuse_if_contradicted(self) -> None:
        if self.contradiction is not None:
            raise self.contradiction

    def _current_step(self) -> int:
        self.refuse_if_contradicted()
        if self._state < 0:
            raise DrmgError("no episode is under way: call start(state) first")
        return len(self._path)

    def _checked_rewards(self, rewards: Any, action: Sequence[Label]) -> list[float]:
        """One reward a seat, from one an agent."""
        layout = self._known and self._known.layout
        agents = layout.individuals if isinstance(layout, CountLayout) else self.space.agents
        try:
            listed: Any = [rewards[agent] for agent in agents] if isinstance(rewards, Mapping) else rewards
            paid = [float(each) for each in listed] if hasattr(listed, "__iter__") else [float(listed)]
        except (KeyError, TypeError, ValueError):
            paid = []
        if len(paid) != len(agents) or not math.isfinite(sum(paid)):
            raise DrmgError(f"rewards must be {len(agents)} finite numbers, one an agent, not {rewards!r}")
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
        allowed = self._reward_range if known is None else np.array([known[row]] * 2)
        clipped = np.clip(paid, *allowed)
        wrong = np.abs(clipped - paid) > np.choose(clipped < paid, rounding_of(allowed))
        if not wrong.any():
            return list(clipped.tolist())
        place = self.space.layout.describe_row(row)
        if known is not None:
            raise ContradictionError(f"{place} paid {paid}, but the game says {known[row].tolist()}")
        low, high = self._limits[wrong.argmax()]
        raise ContradictionError(
            f"{place} paid {paid[wrong.argmax()]!r} at step {step} of episode {self.episodes}, "
            f"which contradicts reward_range=({low:g}, {high:g})"
        )

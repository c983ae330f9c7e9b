"""DR-CCE-LSI (Zheng, Lin): optimistic least-squares value iteration, with one TV ball around each factor."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from drmg.certificate.facts import Facts, shares_counts
from drmg.io.archive import array_in
from drmg.kernels.arrays import Floats, grown
from drmg.model import limits
from drmg.model.environment import Observation
from drmg.model.errors import DrmgError, flag, one_of, real_number, whole_number
from drmg.model.labels import Label, savable_label
from drmg.model.linear_game import draw
from drmg.model.problem import Problem
from drmg.planning.backward import FOLLOW
from drmg.planning.bellman import backward_induction, new_decision, next_values_of, notion_of
from drmg.planning.linear import FeatureOperator
from drmg.planning.linear_policy import LinearPolicy
from drmg.planning.valuation import NextValues
from drmg.training.algorithm import NEVER, Algorithm, Memory, Result, Task
from drmg.training.episodes import Episodes
from drmg.training.run import Run
from drmg.uncertainty.tv import TV

# The number of every terminal state.
ENDED = 0
_EPISODES_IN_A_CALL = 100


class DrCceLsi(Algorithm):
    """With Λ = I + Σ φφᵀ and ν(x) = Λ⁻¹ Σ φ min(V(s′), x), it plays an equilibrium of Q = r + φ·w, where

        wⱼ = maxₓ [νⱼ(x) − ρⱼ x] + β √(Λ⁻¹)ⱼⱼ

    is capped at the most that factor j could be worth. The paper takes the lowest V to be 0. Here V is measured
    from its lowest value among the states met so far and the terminal ones. The policy to deploy has β = 0.

    bonus: "practical" takes for β half the range of the values still to come. "theory" takes the order that the
        regret bound needs, min(H, 1/ρ) √(m d log(m d H K / δ)) in units of the reward range, with constant 1.
    stationary: whether steps share their data. The paper keeps them apart.
    """

    next_review = NEVER

    _features: Floats  # (states met, joint actions, d)
    _rewards: Floats  # (states met, joint actions, agents)
    # (states met, layers, d): Σ φ over the steps that led to each state. With Λ, it is all that the regression needs.
    _arrivals: Floats
    _gram: Floats  # (layers, d, d): Λ
    _radii: Floats  # (d, agents)

    def __init__(
        self,
        task: Task,
        *,
        bonus: str = "practical",
        bonus_scale: float = 1.0,
        confidence: float = 0.95,
        stationary: bool = True,
    ) -> None:
        super().__init__(task)
        ball = task.ball
        if type(ball) is not TV or not ball.moves_mass_freely:
            raise DrmgError(f"dr-cce-lsi takes only a TV ball that may move mass to any state, not {ball!r}")
        if task.problem.linear is None:
            raise DrmgError("dr-cce-lsi needs a LinearGame, or an environment with the methods features and rewards")
        self._rules = task.problem.linear
        self._theory = one_of("bonus", bonus, ("practical", "theory")) == "theory"
        self._scale = real_number("bonus_scale", bonus_scale, 0.0)
        self._failure = 1 - Facts(confidence).confidence
        self.shares_counts = shares_counts(stationary)
        self._layers = 1 if self.shares_counts else task.problem.horizon
        self._agent_radii = ball.radii(task.problem.agents)
        self._numbers: dict[Label, int] = {}
        self._can_end = bool(self._rules.terminal)
        self._episodes = 0
        self._samples = 0

    @classmethod
    def default_episodes(cls, problem: Problem, settings: Mapping[str, Any]) -> int:
        return 10_000

    def terms(self) -> dict[str, Any]:
        return {"episodes": self.task.budget} if self._theory else {}

    def learn(self, source: Episodes, most: int) -> None:
        for _ in range(min(most, _EPISODES_IN_A_CALL)):
            state = self._number(source, source.reset())
            # Σ φᵀΛ⁻¹φ since the last plan bounds the growth of log det Λ, so plans number O(log samples).
            if state != ENDED and self._news >= self._layers * (1 + len(self._radii) / 8):
                self._replan()
            self._play(source, state)
            if self.next_review != NEVER:
                return

    def review(self, spent: int) -> Result:
        """The history has a line for the moment of each plan."""
        self.next_review = NEVER
        return self._at_last_plan

    def result(self) -> Result:
        return Result(self.policy, {"states": len(self._numbers)}, played=self._exploring)

    @property
    def policy(self) -> LinearPolicy:
        if not self._numbers:
            raise DrmgError("every episode began in a terminal state, so there was nothing to learn")
        return self._planned(optimistic=False)

    def memory(self) -> Memory:
        met = len(self._numbers) + 1
        return {
            "states": list(map(savable_label, self._numbers)),
            "features": self._features[:met],
            "rewards": self._rewards[:met],
            "arrivals": self._arrivals[:met].copy(),
            "gram": self._gram.copy(),
            "inverse": self._inverse,
            "exploring": self._exploring.weights,
            "news": float(self._news),
            "can end": self._can_end,
        }

    def restore(self, run: Run) -> None:
        memory = run.memory
        self._numbers = {state: number for number, state in enumerate(memory["states"], 1)}
        shape = len(self._numbers) + 1, len(self._rules.joint_actions)
        features = array_in(memory, "features", float, (*shape, -1))
        rewards = array_in(memory, "rewards", float, (*shape, len(self._agent_radii)))
        self._allocate(features[0], rewards[0])
        self._features = features
        self._rewards = rewards
        self._arrivals = array_in(memory, "arrivals", float, (shape[0], *self._gram.shape[:2]))
        self._gram = array_in(memory, "gram", float, self._gram.shape)
        self._inverse = array_in(memory, "inverse", float, self._gram.shape)
        weights = array_in(memory, "exploring", float, (self.task.problem.horizon, *self._radii.shape))
        self._exploring = LinearPolicy(self._rules, weights, self.task.equilibrium)
        self._news = real_number("news", memory["news"])
        self._can_end = flag("can end", memory["can end"])
        self._episodes = whole_number("episodes", run.episodes)
        self._samples = whole_number("samples", run.samples)

    def _number(self, source: Episodes, seen: Observation) -> int:
        """A state's place in the learner's arrays. Its features and rewards are asked for once."""
        state = seen.state
        if seen.terminated:
            self._can_end = True
            return ENDED
        if (
            seen.legal is not None
            and not seen.truncated
            and list(map(set, seen.legal)) != list(map(set, self.task.problem.actions))
        ):
            raise DrmgError(f"dr-cce-lsi needs every action legal everywhere, but state {state!r} has {seen.legal}")
        try:
            if state in self._numbers:
                return self._numbers[state]
        except TypeError:
            raise DrmgError(f"a state must be hashable, such as a string or a tuple, not {state!r}") from None
        number = len(self._numbers) + 1
        features, rewards = source.describe(state)
        if number == 1:
            self._allocate(features, rewards)
        if number == len(self._features):
            size = 2 * number * (features.size + self._arrivals[0].size)
            limits.refuse_past(limits.MOST_DENSE_ENTRIES, size, "the features of the states met")
            self._features = grown(self._features, 2 * number)
            self._rewards = grown(self._rewards, 2 * number)
            self._arrivals = grown(self._arrivals, 2 * number)
        self._features[number] = features
        self._rewards[number] = rewards
        self._numbers[state] = number
        return number

    def _allocate(self, features: Floats, rewards: Floats) -> None:
        width = features.shape[1]
        limits.refuse_past(limits.MOST_DENSE_ENTRIES // 4, self._layers * width**2, "steps × features²")
        self._features = np.zeros((1, *features.shape))
        self._rewards = np.zeros((1, *rewards.shape))
        self._arrivals = np.zeros((1, self._layers, width))
        self._gram = np.tile(np.eye(width), (self._layers, 1, 1))
        self._radii = self._rules.factor_radii(self._agent_radii, width)
        self._lotteries: dict[tuple[int, int], Floats] = {}
        self._news = math.inf

    def _replan(self) -> None:
        self._exploring = self._planned(optimistic=True)
        self._inverse = np.linalg.inv(self._gram)
        self._lotteries.clear()
        self._news = 0.0
        figures = {"episodes": self._episodes, "samples": self._samples, "states": len(self._numbers)}
        # The policy to deploy takes a second plan, which only judging would look at.
        self._at_last_plan = Result(
            self.policy if self.task.judged else self._exploring, figures, played=self._exploring
        )
        self.next_review = 0

    def _play(self, source: Episodes, state: int) -> None:
        self._episodes += 1
        step = 0
        while state != ENDED:
            if (step, state) not in self._lotteries:
                chances = self._exploring.lottery(step, self._features[state], self._rewards[state])
                self._lotteries[step, state] = chances.cumsum()
            choice = draw(self._lotteries[step, state], source.random())
            seen = source.step(self._rules.joint_actions[choice])
            following = self._number(source, seen)
            features = self._features[state, choice]
            layer = step % self._layers
            self._gram[layer] += features[:, None] * features
            self._arrivals[following, layer] += features
            self._news += features @ self._inverse[layer] @ features
            self._samples += 1
            state = ENDED if seen.truncated else following
            step += 1

    def _planned(self, *, optimistic: bool) -> LinearPolicy:
        regression = _Regression(self, optimistic=optimistic)
        # Nothing needs the values of the first step, only its weights.
        plan = backward_induction(regression, stops=lambda plan, step: step <= 1)
        regression.weights(next_values_of(plan, 0))
        return LinearPolicy(self._rules, regression.found, self.task.equilibrium)

    def _beta(self, value_range: Floats) -> Floats:
        if not self._theory:
            return self._scale * value_range / 2
        horizon = self.task.problem.horizon
        size = self._radii.size
        reach = 1 / np.maximum(self._radii.min(axis=0), 1 / horizon)
        logarithm = math.log(size * horizon * self.task.budget / self._failure)
        return np.asarray(self._scale * np.ptp(self._rules.reward_range, axis=0) * reach * math.sqrt(size * logarithm))


class _Regression(FeatureOperator):
    """The Bellman operator over the states met, with each factor's worst case estimated by least squares."""

    def __init__(self, learner: DrCceLsi, *, optimistic: bool) -> None:
        met = len(learner._numbers) + 1
        layout = learner._rules.layout_of(range(met), np.arange(met) == ENDED, learner.task.problem.horizon)
        decision = new_decision(notion_of(learner.task.equilibrium, layout), [FOLLOW], 0)
        super().__init__(layout, learner._features[1:met], learner._rewards[1:met], decision)
        self._learner = learner
        self._optimistic = optimistic
        self._inverse = np.linalg.inv(learner._gram)
        self._kept = slice(0 if learner._can_end else 1, met)
        # What the states one step ahead could be worth, at least and at most.
        self._ends = np.zeros_like(learner._rules.reward_range)
        self.found = np.zeros((layout.horizon, *learner._radii.shape))

    def weights(self, next_values: NextValues) -> Floats:
        step = next_values.step
        if step + 1 < self.layout.horizon:
            self.found[step] = self._estimated(step, next_values.values[self._kept])
        return self.found[step : step + 1]

    def _estimated(self, step: int, values: Floats) -> Floats:
        learner = self._learner
        rules = learner._rules
        ends = rules.reward_range + rules.discount * self._ends
        if learner._can_end:
            ends = np.array([np.minimum(ends[0], 0), np.maximum(ends[1], 0)])
        layer = step % learner._layers
        floor = values.min(axis=0)
        worth = _worst_means(
            learner._arrivals[self._kept, layer] @ self._inverse[layer], values - floor, learner._radii
        )
        if self._optimistic:
            worth += np.outer(np.sqrt(self._inverse[layer].diagonal()), learner._beta(ends[1] - ends[0]))
        ceiling = (1 - learner._radii) * (ends[1] - floor)
        self._ends = np.array([ends[0], floor + ceiling.max(axis=0)])
        return np.asarray(rules.discount * (floor + np.minimum(worth, ceiling)))


def _worst_means(estimates: Floats, values: Floats, radii: Floats) -> Floats:
    """(d, agents): maxₓ Σₛ estimates[s, j] min(values[s], x) − ρⱼ x, where the lowest value is 0.

    Least squares gives some states negative weight, so this is not concave in x as a ball's own dual is. It is
    still linear between the values, with the weight above x less ρ for its slope.
    """
    worst = np.empty_like(radii)
    for agent, own in enumerate(values.T):
        order = np.argsort(own)
        above = np.cumsum(estimates[order[::-1]], axis=0)[::-1]
        rises = np.diff(own[order], prepend=0.0)[:, None] * (above - radii[:, agent])
        worst[:, agent] = np.cumsum(rises, axis=0).max(axis=0)
    return worst

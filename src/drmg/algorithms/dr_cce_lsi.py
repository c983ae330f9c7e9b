"""DR-CCE-LSI (Zheng, Lin): optimistic least-squares value iteration, with one TV ball around each factor."""

import math

import numpy as np

from drmg.certificate.facts import Facts, shares_counts
from drmg.kernels.arrays import Floats, grown
from drmg.model import limits
from drmg.model.errors import DrmgError, one_of, real_number
from drmg.model.labels import Label
from drmg.model.linear_game import draw
from drmg.model.linear_rules import LinearRules
from drmg.planning.linear_policy import LinearPolicy, StageGames, payoffs_of
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.tv import TV

# The number of every terminal state.
ENDED = 0


class DrCceLsi:
    """With Λ = I + Σ φφᵀ and ν(x) = Λ⁻¹ Σ φ min(V(s′), x), it plays an equilibrium of Q = r + φ·w, where

        wⱼ = maxₓ [νⱼ(x) − ρⱼ x] + β √(Λ⁻¹)ⱼⱼ

    is capped at the most that factor j could be worth. The paper takes the lowest V to be 0. Here V is measured
    from its lowest value among the states met so far and the terminal ones. The policy to deploy has β = 0.

    bonus: "practical" takes for β half the range of the values still to come. "theory" takes the order that the
        regret bound needs, min(H, 1/ρ) √(m d log(m d H K / δ)) in units of the reward range, with constant 1.
    stationary: whether steps share their data. The paper keeps them apart.
    """

    features: Floats  # (states met, joint actions, d)
    rewards: Floats  # (states met, joint actions, agents)
    # (states met, layers, d): Σ φ over the steps that led to each state. With Λ, it is all that the regression needs.
    _arrivals: Floats

    def __init__(
        self,
        ball: Ball,
        rules: LinearRules,
        *,
        episodes: int,
        equilibrium: str = "cce",
        bonus: str = "practical",
        bonus_scale: float = 1.0,
        confidence: float = 0.95,
        stationary: bool = True,
    ) -> None:
        if type(ball) is not TV or not ball.moves_mass_freely:
            raise DrmgError(f"dr-cce-lsi takes only a TV ball that may move mass to any state, not {ball!r}")
        self.rules, self.equilibrium, self._budget = rules, equilibrium, episodes
        self._theory = one_of("bonus", bonus, ("practical", "theory")) == "theory"
        self._scale, self._failure = real_number("bonus_scale", bonus_scale, 0.0), 1 - Facts(confidence).confidence
        self._agent_radii = ball.radii(rules.stage.agents)
        self._layers = 1 if shares_counts(stationary) else rules.stage.horizon
        self._numbers: dict[Label, int] = {}
        self._can_end = bool(rules.terminal)
        self.samples = 0

    @property
    def states_met(self) -> int:
        return len(self._numbers)

    def number(self, state: Label, terminated: bool) -> int:
        """A state's place in the learner's arrays. Its features and rewards are asked for once."""
        if terminated:
            self._can_end = True
            return ENDED
        try:
            if state in self._numbers:
                return self._numbers[state]
        except TypeError:
            raise DrmgError(f"a state must be hashable, such as a string or a tuple, not {state!r}") from None
        number = len(self._numbers) + 1
        features, rewards = self.rules.describe([state], self.features.shape[2] if number > 1 else None)
        if number == 1:
            self._allocate(features, rewards)
        if number == len(self.features):
            size = 2 * number * (features.size + self._arrivals[0].size)
            limits.refuse_past(limits.MOST_DENSE_ENTRIES, size, "the features of the states met")
            parts = self.features, self.rewards, self._arrivals
            self.features, self.rewards, self._arrivals = (grown(part, 2 * number) for part in parts)
        self.features[number], self.rewards[number], self._numbers[state] = features[0], rewards[0], number
        return number

    def _allocate(self, features: Floats, rewards: Floats) -> None:
        width = features.shape[2]
        limits.refuse_past(limits.MOST_DENSE_ENTRIES // 4, self._layers * width**2, "steps × features²")
        self.features, self.rewards = np.zeros_like(features), np.zeros_like(rewards)
        self._arrivals = np.zeros((1, self._layers, width))
        self._gram = np.tile(np.eye(width), (self._layers, 1, 1))
        self._radii = self.rules.factor_radii(self._agent_radii, width)
        self._news = math.inf

    @property
    def plan_is_stale(self) -> bool:
        """Σ φᵀΛ⁻¹φ since the last plan bounds the growth of log det Λ, so plans number O(log samples)."""
        return self._news >= self._layers * (1 + len(self._radii) / 8)

    def replan(self) -> None:
        self.exploring, self._inverse = self.policy(optimistic=True), np.linalg.inv(self._gram)
        self._lotteries: dict[tuple[int, int], Floats] = {}
        self._news = 0.0

    def choose(self, step: int, state: int, rng: np.random.Generator) -> int:
        if (step, state) not in self._lotteries:
            chances = self.exploring.lottery(step, self.features[state], self.rewards[state])
            self._lotteries[step, state] = chances.cumsum()
        return draw(self._lotteries[step, state], rng)

    def record(self, step: int, state: int, choice: int, following: int) -> None:
        features, layer = self.features[state, choice], step % self._layers
        self._gram[layer] += features[:, None] * features
        self._arrivals[following, layer] += features
        self._news += features @ self._inverse[layer] @ features
        self.samples += 1

    def policy(self, *, optimistic: bool = False) -> LinearPolicy:
        rules, met, horizon = self.rules, slice(1, len(self._numbers) + 1), self.rules.stage.horizon
        games = StageGames(rules, np.arange(met.stop) == ENDED, self.equilibrium)
        inverse, weights = np.linalg.inv(self._gram), np.zeros((horizon, *self._radii.shape))
        # What the states one step ahead could be worth, at least and at most.
        ends = np.zeros_like(rules.reward_range)
        for step in range(horizon - 2, -1, -1):
            values = games.solve(payoffs_of(self.features[met], self.rewards[met], weights[step + 1]))[0]
            ends = rules.reward_range + rules.discount * ends
            ends = np.array([np.minimum(ends[0], 0), np.maximum(ends[1], 0)]) if self._can_end else ends
            layer, kept = step % self._layers, slice(0 if self._can_end else 1, met.stop)
            floor = values[kept].min(axis=0)
            worth = _worst_means(self._arrivals[kept, layer] @ inverse[layer], values[kept] - floor, self._radii)
            if optimistic:
                worth += np.outer(np.sqrt(inverse[layer].diagonal()), self._beta(ends[1] - ends[0]))
            ceiling = (1 - self._radii) * (ends[1] - floor)
            weights[step] = rules.discount * (floor + np.minimum(worth, ceiling))
            ends[1] = floor + ceiling.max(axis=0)
        return LinearPolicy(rules, weights, self.equilibrium)

    def _beta(self, value_range: Floats) -> Floats:
        if not self._theory:
            return self._scale * value_range / 2
        horizon, size = self.rules.stage.horizon, self._radii.size
        reach = 1 / np.maximum(self._radii.min(axis=0), 1 / horizon)
        logarithm = math.log(size * horizon * self._budget / self._failure)
        return np.asarray(self._scale * np.ptp(self.rules.reward_range, axis=0) * reach * math.sqrt(size * logarithm))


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

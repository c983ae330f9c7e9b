"""f-MORNAVI (Farhat, Ghosh, Atia, Wang): optimistic robust Nash value iteration, with a new plan every episode."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from drmg.estimation.counts import start_frequencies
from drmg.estimation.facts import Facts
from drmg.kernels.arrays import Floats
from drmg.learners.history import by_agent
from drmg.learners.online.learner import Assessment, OnlineLearner, problem_of
from drmg.learners.online.replanning import Follower
from drmg.model.environment import Briefing, steps_to_come
from drmg.model.errors import DrmgError, one_of, real_number
from drmg.model.layout import Layout
from drmg.planning.backward import FOLLOW, Decision
from drmg.planning.passes import new_decision, new_valuation, notion_of, policy_of
from drmg.planning.valuation import (
    BONUS_TERMS,
    CONSTANT,
    LOWER,
    PER_DEVIATION,
    PER_RAREST,
    PER_VISIT,
    PER_WIDTH,
    UPPER,
    WITH_BONUS,
    Valuation,
)
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.kl import KL


class Mornavi(OnlineLearner):
    """Plays an equilibrium of Q̄ = min(r + σ(P̂, V̄) + β, H), and returns the plan with the smallest V̄ − V̲.

    With N visits to a row, K = `episodes` and ι = log(S² A H² K^1.5 / δ), the bonus is `bonus_scale` times

        TV: √(c1 ι Var[(V̄ + V̲) / 2] / N) + 2 P̂ (V̄ − V̲) / H + c2 H² S ι / N + 1 / √K
        KL: (2 c H / ρ) √(ι / (N P̂min)) + 1 / √K

    in units of the reward range. V̄ − V̲ depends on those constants, so it is not a certificate.
    """

    default_constants: ClassVar[dict[str, float]] = {"c1": 1.0, "c2": 1.0, "c": 1.0}
    strategy: Follower

    def __init__(
        self,
        ball: Ball,
        game: Any,
        *,
        episodes: int,
        equilibrium: str = "cce",
        seed: int = 0,
        bonus_scale: float = 1.0,
        constants: Mapping[str, float] | None = None,
        confidence: float = 0.95,
        stationary: bool | None = None,
        noisy_rewards: bool = False,
    ) -> None:
        stationary = False if stationary is None else stationary
        super().__init__(problem_of(game, ball), ball, equilibrium, seed, stationary=stationary, noisy=noisy_rewards)
        self._budget, self._failure = max(episodes, 1), 1 - Facts(confidence).confidence
        self._scale = real_number("bonus_scale", bonus_scale, 0.0)
        if not isinstance(constants, Mapping | None):
            raise DrmgError(f"constants must map names to numbers, as in {self.default_constants}, not {constants!r}")
        self._constants = self.default_constants | {
            one_of("a constant", name, self.default_constants): real_number(name, value, 0.0)
            for name, value in (constants or {}).items()
        }
        self.strategy = Follower(self._recipe, every_episode=True)

    def _planning_ball(self) -> Ball:
        return self.ball

    def _bonus(self, layout: Layout, span: Floats, logarithm: float) -> Floats:
        """(players, BONUS_TERMS), before `bonus_scale`."""
        bonus, horizon, constants = np.zeros((len(span), BONUS_TERMS)), layout.horizon, self._constants
        bonus[:, CONSTANT] = span / math.sqrt(self._budget)
        if isinstance(self.ball, KL):
            radii = self.ball.radii(layout.agents)
            if not radii.all():
                raise DrmgError("f-MORNAVI's KL bonus divides by the radius, so it cannot be 0; use TV(0) for no ball")
            bonus[:, PER_RAREST] = span * 2 * constants["c"] * horizon / radii * math.sqrt(logarithm)
        else:
            bonus[:, PER_DEVIATION] = math.sqrt(constants["c1"] * logarithm)
            bonus[:, PER_WIDTH] = 2 / horizon
            bonus[:, PER_VISIT] = span * constants["c2"] * horizon**2 * len(layout.states) * logarithm
        return bonus

    def _recipe(self) -> tuple[Layout, Valuation, Decision, Floats]:
        briefing = self.briefing()
        layout, (low, high) = briefing.layout, self._scaled_range(briefing)
        states, actions, horizon = len(layout.states), int(np.diff(layout.row_start).max()), layout.horizon
        logarithm = math.log(states**2 * actions * horizon**2 * self._budget**1.5 / self._failure)
        # The paper's limits 0 and H, carried back to the user's units.
        floor = steps_to_come(briefing.discount, horizon)[:-1, None] * low
        valuation = new_valuation(
            layout,
            self.counts.rows(layout.row_count)._replace(one_reward=briefing.rewards is not None),
            self._planning_ball(),
            briefing.discount,
            moved=briefing.moved_rewards,
            method=WITH_BONUS,
            sides=[UPPER, LOWER],
            bonus=self._scale * self._bonus(layout, high - low, logarithm),
            clip=np.stack([floor, floor + horizon * (high - low)], axis=1),
        )
        decision = new_decision(notion_of(self.equilibrium, layout), [FOLLOW, FOLLOW], solved_track=0)
        return layout, valuation, decision, start_frequencies(briefing, self.starts)

    def _scaled_range(self, briefing: Briefing) -> Floats:
        """(2, players): the rewards that stand for the paper's 0 and 1."""
        span = briefing.player_range(with_zero=self._known is None or bool(briefing.layout.terminal.any()))
        return np.outer([0.0, 1.0], np.ones(span.shape[1])) if span.min() >= 0 and span.max() <= 1 else span

    def assess(self) -> Assessment:
        follower, agents = self.strategy, self.atlas.agents
        follower.catch_up(self.atlas, self.counts)
        plan, habit = follower.planner.plan, follower.habit
        upper, lower = (habit.start @ plan.values[0]).reshape(2, -1)
        width = min(float(habit.width[0]), float((upper - lower).max()))
        figures = {"width": width, **by_agent("upper", agents, upper), **by_agent("lower", agents, lower)}
        policy = policy_of(follower.layout, habit.narrowest, partial=self._known is None)
        return Assessment(policy, width, figures)

    def _look_back(self) -> Assessment:
        return self.assess()

"""f-MORNAVI (Farhat, Ghosh, Atia, Wang): optimistic robust Nash value iteration, with a new plan every episode."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from drmg.certificate.counts import start_frequencies
from drmg.certificate.facts import Facts
from drmg.kernels.arrays import Floats
from drmg.model.environment import steps_to_come
from drmg.model.errors import Argument, DrmgError, Message, one_of, real_number
from drmg.model.layout import Layout
from drmg.model.problem import Problem
from drmg.model.user_code import user_object
from drmg.planning.backward import FOLLOW, Decision
from drmg.planning.bellman import new_decision, notion_of, policy_of
from drmg.planning.own_bonus import RowStatistics, with_own_bonus
from drmg.planning.tabular import new_valuation
from drmg.planning.valuation import (
    BONUS_TERMS,
    CONSTANT,
    LOWER,
    PER_DEVIATION,
    PER_RAREST,
    PER_ROOT_VISIT,
    PER_VISIT,
    PER_WIDTH,
    UPPER,
    WITH_BONUS,
    Valuation,
)
from drmg.training.algorithm import Result, Task
from drmg.training.history import by_agent
from drmg.training.replanning import Replanner
from drmg.training.tabular_learner import TabularLearner
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.kl import KL

# The bonus swamps the values while V̄ − V̲ is more than this share of all that a value could be.
_SWAMPED = 0.5
# The advised scale leaves a row of average visits with a bonus of this share of the reward range.
_ADVISED_BONUS = 0.05


class BonusInputs(NamedTuple):
    """What a user's bonus is told of some rows of one step. Values are in the game's own units."""

    step: int
    visits: Floats  # (rows, 1): N, at least 1; a row never visited takes the widest bounds whatever its bonus
    variance: Floats  # (rows, agents): of the reward plus the next value, (V̄ + V̲) / 2, under the estimate
    width: Floats  # (rows, agents): the mean of V̄ − V̲ at the next step
    rarest: Floats  # (rows, 1): the count of the rarest outcome seen
    radius: Floats  # (rows, agents)
    horizon: int
    states: int
    joint_actions: int  # in the state that has the most
    episodes: int  # the budget, K
    reward_span: Floats  # (agents,): the highest reward less the lowest
    failure: float  # δ


Bonus = Callable[[BonusInputs], ArrayLike]


class Mornavi(TabularLearner):
    """Plays an equilibrium of Q̄ = min(r + σ(P̂, V̄) + β, H), and returns the plan with the smallest V̄ − V̲.

    With N visits to a row, K = `episodes` and ι = log(S² A H² K^1.5 / δ), the bonus is `bonus_scale` times

        TV: √(c1 ι Var[(V̄ + V̲) / 2] / N) + 2 P̂ (V̄ − V̲) / H + c2 H² S ι / N + 1 / √K
        KL: (2 c H / ρ) √(ι / (N P̂min)) + 1 / √K

    in units of the reward range. V̄ − V̲ depends on those constants, so it is not a certificate.

    bonus: a function that takes `BonusInputs` and gives each row's bonus, in place of those.
    """

    default_constants: ClassVar[dict[str, float]] = {"c1": 1.0, "c2": 1.0, "c": 1.0}
    plans_by_budget = True
    strategy: Replanner

    def __init__(
        self,
        task: Task,
        *,
        bonus_scale: float = 1.0,
        bonus: Bonus | str | None = None,
        constants: Mapping[str, float] | None = None,
        confidence: float = 0.95,
        stationary: bool | None = None,
        noisy_rewards: bool = False,
    ) -> None:
        stationary = False if stationary is None else stationary
        super().__init__(task, stationary=stationary, noisy=noisy_rewards)
        self._failure = 1 - Facts(confidence).confidence
        self._own_bonus = user_object(bonus, "bonus") if isinstance(bonus, str) else bonus
        if not (bonus is None or callable(self._own_bonus)):
            raise DrmgError(f'bonus must be a function of the rows, or "module:name" for one, not {bonus!r}')
        self._scale = real_number("bonus_scale", bonus_scale, 0.0)
        if not isinstance(constants, Mapping | None):
            raise DrmgError(f"constants must map names to numbers, as in {self.default_constants}, not {constants!r}")
        self._constants = self.default_constants | {
            one_of("a constant", name, self.default_constants): real_number(name, value, 0.0)
            for name, value in (constants or {}).items()
        }
        self.strategy = Replanner(self._recipe, every_episode=True)

    def _planning_ball(self) -> Ball:
        return self.task.ball

    def _bonus(self, layout: Layout, span: Floats, logarithm: float) -> Floats:
        """(players, BONUS_TERMS), before `bonus_scale`."""
        bonus = np.zeros((len(span), BONUS_TERMS))
        horizon = layout.horizon
        constants = self._constants
        bonus[:, CONSTANT] = span / math.sqrt(self.task.budget)
        if isinstance(self.task.ball, KL):
            radii = self.task.ball.radii(layout.agents)
            if not radii.all():
                raise DrmgError(
                    "f-MORNAVI's KL bonus divides by the radius, so it cannot be 0; use ",
                    Argument("tv", 0, "TV(0)"),
                    " for no ball",
                )
            bonus[:, PER_RAREST] = span * 2 * constants["c"] * horizon / radii * math.sqrt(logarithm)
        else:
            bonus[:, PER_DEVIATION] = math.sqrt(constants["c1"] * logarithm)
            bonus[:, PER_WIDTH] = 2 / horizon
            bonus[:, PER_VISIT] = span * constants["c2"] * horizon**2 * len(layout.states) * logarithm
        return bonus

    def _logarithm(self, layout: Layout) -> float:
        """ι."""
        actions = int(np.diff(layout.row_start).max())
        return math.log(len(layout.states) ** 2 * actions * layout.horizon**2 * self.task.budget**1.5 / self._failure)

    def _recipe(self) -> tuple[Layout, Valuation, Decision, Floats]:
        problem = self.problem()
        layout = problem.layout
        (low, high) = self._scaled_range(problem)
        horizon = layout.horizon
        # The paper's limits 0 and H, carried back to the user's units.
        floor = steps_to_come(problem.discount, horizon)[:-1, None] * low
        valuation = new_valuation(
            layout,
            self.counts.rows(layout.row_count)._replace(one_reward=problem.rewards is not None),
            self._planning_ball(),
            problem.discount,
            moved=problem.moved_rewards,
            method=WITH_BONUS,
            sides=[UPPER, LOWER],
            bonus=self._scale * self._bonus(layout, high - low, self._logarithm(layout))
            if self._own_bonus is None
            else np.zeros((len(low), BONUS_TERMS)),
            clip=np.stack([floor, floor + horizon * (high - low)], axis=1),
        )
        if self._own_bonus is not None:
            valuation = with_own_bonus(valuation, partial(self._ask_own_bonus, layout, high - low))
        decision = new_decision(notion_of(self.task.equilibrium, layout), [FOLLOW, FOLLOW], solved_track=0)
        return layout, valuation, decision, start_frequencies(problem, self.starts)

    def _ask_own_bonus(self, layout: Layout, span: Floats, rows: RowStatistics) -> Floats:
        inputs = BonusInputs(
            *rows,
            horizon=layout.horizon,
            states=len(layout.states),
            joint_actions=int(np.diff(layout.stages.table_start).max()),
            episodes=self.task.budget,
            reward_span=span[layout.owner],
            failure=self._failure,
        )
        answer = np.asarray(self._own_bonus(inputs), np.float64)  # type: ignore[misc]
        if answer.shape not in ((), rows.visits.shape, rows.variance.shape) or not (answer >= 0).all():
            raise DrmgError(
                f"bonus must give numbers from 0 up, shaped like its visits {rows.visits.shape} or its variance "
                f"{rows.variance.shape}; it gave the shape {answer.shape}, with {answer.min():g} the least"
            )
        return np.asarray(self._scale * answer)

    def _scaled_range(self, problem: Problem) -> Floats:
        """(2, players): the rewards that stand for the paper's 0 and 1."""
        span = problem.player_range(with_zero=self._known is None or bool(problem.layout.terminal.any()))
        return np.outer([0.0, 1.0], np.ones(span.shape[1])) if span.min() >= 0 and span.max() <= 1 else span

    def _start_values(self) -> Floats:
        """(2, players): the current plan's V̄ and V̲ at the start."""
        replanner = self.strategy
        replanner.catch_up(self.space, self.counts)
        return np.reshape(replanner.schedule.start @ replanner.planner.plan.values[0], (2, -1))

    def advice(self) -> str:
        """Why the bonus kept the run from learning, and which `bonus_scale` to try. Empty if it did not."""
        if not self.counts.samples or self._own_bonus is not None:
            return ""
        problem = self.problem()
        layout = problem.layout
        low, high = self._scaled_range(problem)
        value_range = (high - low) * steps_to_come(problem.discount, layout.horizon)[0]
        upper, lower = self._start_values()
        swamped = (upper - lower > _SWAMPED * value_range) & (high > low)
        if not swamped.any():
            return ""
        full_bonus = float(self._typical_bonus(layout)[swamped].max())
        # Where the bonus is small already, the doubt comes from rows that play has had no time to reach.
        if self._scale * full_bonus < 2 * _ADVISED_BONUS:
            return ""
        tried = np.count_nonzero(self.counts.tally.visits[: layout.row_count])
        return Message(
            "At ",
            Argument("bonus_scale", self._scale),
            f" the bonus still swamps the values after {self.episodes:,} episodes, "
            "so the policy may be worse than uniform play. Upper values that it holds at their cap all tie, and play "
            f"then repeats the first joint action: it tried {tried:,} of {layout.row_count:,} rows. "
            "Try ",
            Argument("bonus_scale", f"{_ADVISED_BONUS / full_bonus:.1g}"),
            ", or the algorithm 'certified', which needs no scale.",
        )

    def _typical_bonus(self, layout: Layout) -> Floats:
        """(players,): about the unscaled bonus, in reward ranges, had the run's visits been spread evenly."""
        visits = max(1.0, self.counts.samples / layout.row_count)
        players = len(layout.stages.headcount)
        terms = self._bonus(layout, np.ones(players), self._logarithm(layout))
        per_root = terms[:, [PER_DEVIATION, PER_ROOT_VISIT, PER_RAREST]].sum(axis=1)
        return np.asarray(terms[:, CONSTANT] + terms[:, PER_VISIT] / visits + per_root / math.sqrt(visits))

    def result(self) -> Result:
        upper, lower = self._start_values()
        replanner = self.strategy
        schedule = replanner.schedule
        agents = self.space.agents
        width = min(float(schedule.width[0]), float((upper - lower).max()))
        figures = {"width": width, **by_agent("upper", agents, upper), **by_agent("lower", agents, lower)}
        policy = policy_of(replanner.layout, schedule.narrowest, partial=self._known is None)
        return self._with_play(Result(policy, figures, width))

    def _plan(self) -> Result:
        return self.result()

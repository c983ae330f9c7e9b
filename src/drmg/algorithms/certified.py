"""The default learner: it has nothing to tune, and proves its own result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from drmg.certificate.assumptions import FAIR_LOG, SAME_GAME, check_assumptions
from drmg.certificate.attribution import row_widths
from drmg.certificate.counts import Counts
from drmg.certificate.empirical_game import Bounds, EmpiricalGame, certifiable
from drmg.certificate.facts import Facts
from drmg.certificate.statement import Certificate, certificate_for, value_scale
from drmg.kernels.arrays import Floats
from drmg.model.environment import named_actions
from drmg.model.errors import ContradictionError, DrmgError, one_of
from drmg.model.growing import GrowingLayout
from drmg.model.labels import Label
from drmg.model.layout import Layout, Legal
from drmg.planning.backward import Decision
from drmg.planning.valuation import UPPER, Valuation
from drmg.training.exploring import Explorer
from drmg.training.history import proved_figures
from drmg.training.replanning import Replanner
from drmg.training.tabular_learner import Assessment, Problem, TabularLearner, problem_of
from drmg.uncertainty.ball import Ball

if TYPE_CHECKING:
    import pandas as pd


class Learner(TabularLearner):
    """The certified learner, one step at a time, for people who own the loop.

    Give either `game`, of which it sees no probability, or `actions` (each agent's, by name or in order),
    `horizon` and `reward_range`. Then call `start`, and `act` and `observe` in turn until `episode_over`.
    `policy` and `certificate()` may be read at any time, and as often as you like.

    objective: "certificate" explores to narrow the certificate; "regret" to lose little while learning.
    stationary: whether steps share counts. By default they do, unless the game is known to change with the step.
    The other settings are the facts that you can declare: see `drmg.learn`.
    """

    def __init__(
        self,
        ball: Ball,
        game: Any = None,
        *,
        actions: Mapping[str, Sequence[Label]] | Legal | None = None,
        horizon: int | None = None,
        reward_range: Any = None,
        discount: float | None = None,
        equilibrium: str = "cce",
        seed: int = 0,
        objective: str = "certificate",
        confidence: float = 0.95,
        min_probability: float | None = None,
        states: int | None = None,
        fixed_rewards: bool = False,
        noisy_rewards: bool = False,
        stationary: bool | None = None,
    ) -> None:
        self._steps_tested = 0
        self.declared_states = states
        self.facts = Facts(confidence, min_probability, states, fixed_rewards, noisy_rewards)
        if game is None and actions is not None and horizon is not None and reward_range is not None:
            game = Problem(*named_actions(actions), horizon, reward_range, 1.0 if discount is None else discount)
        elif game is None or any(part is not None for part in (actions, horizon, reward_range, discount)):
            raise DrmgError("give either a game, or all of actions=, horizon= and reward_range=")
        super().__init__(
            problem_of(game, certifiable(ball)), ball, equilibrium, seed, stationary=stationary, noisy=noisy_rewards
        )
        if one_of("objective", objective, ("certificate", "regret")) == "regret":
            self.strategy = Replanner(self._optimistic_recipe, every_episode=False)
        else:
            self.strategy = Explorer(self.space)

    def certificate(self) -> Certificate:
        """What is proved about `policy` as it stands."""
        return self.certificate_of(self.assess())

    def log(self) -> "pd.DataFrame":
        """Every step observed, as a log table. It stays readable after a contradiction."""
        return self.step_log.table(self.space)

    def empirical(self) -> EmpiricalGame:
        self.refuse_if_contradicted()
        problem = self.problem()
        counts = self.counts
        if isinstance(self.space, GrowingLayout):
            wider = self.space.widened()
            problem = replace(problem, layout=wider.layout)
            counts = cast(Counts, wider.data)
        logged = (FAIR_LOG, SAME_GAME) if self.stream_offset else ()
        return EmpiricalGame(
            problem, counts, self.ball, self.equilibrium, self.facts, self.starts, self._known is None, logged
        )

    def _test_assumptions(self) -> None:
        """Test the steps that came from outside. A simulated game needs no test, and keeps no journal."""
        self.refuse_if_contradicted()
        if len(self.step_log) > self._steps_tested:
            _, step, state, choice, following, rewards = self.step_log.steps()
            row = self.space.rows_of(step, state, choice)
            try:
                check_assumptions(self.problem(), self.counts, row, step, following, rewards, step > 0)
            except ContradictionError as error:
                self.contradiction = error
                raise
            self._steps_tested = len(self.step_log)

    def certificate_of(self, assessment: Assessment, target_gap: float | None = None) -> Certificate:
        self._test_assumptions()
        empirical = self.empirical()
        return certificate_for(empirical, empirical.filled_in(assessment.policy), target_gap)

    def assess(self) -> Assessment:
        return self._assessed(self.empirical())[0]

    def _assessed(self, empirical: EmpiricalGame) -> tuple[Assessment, Bounds]:
        policy, _ = empirical.guess()
        bounds = empirical.bounds(policy)
        figures = proved_figures(self.space.agents, bounds.gap, bounds.values)
        # The true values lie between the two bounds, so none is nearer to 0 than this.
        surely = np.maximum(bounds.values, np.minimum(bounds.highest, 0.0))
        settled = max(bounds.gap, (bounds.highest - bounds.values).max()) <= 0.01 * value_scale(empirical, surely)
        return Assessment(empirical.to_hand_over(policy), bounds.gap, figures, settled), bounds

    def _look_back(self) -> Assessment:
        self._test_assumptions()
        empirical = self.empirical()
        assessment, bounds = self._assessed(empirical)
        if isinstance(self.strategy, Explorer):
            self.strategy.aim(self.space, self.counts, row_widths(empirical, bounds))
        else:
            self.strategy.plan_afresh(self.space)
        return assessment

    def _optimistic_recipe(self) -> tuple[Layout, Valuation, Decision, Floats]:
        empirical = self.empirical()
        return empirical.layout, *empirical.guessing(UPPER), empirical.start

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
from drmg.certificate.issuing import certificate_for, value_scale
from drmg.certificate.sharpening import sharpened
from drmg.certificate.statement import Certificate
from drmg.equilibria.stage import NOTIONS
from drmg.kernels.arrays import Floats, floats
from drmg.model.advice import NO_RANGE
from drmg.model.environment import Environment, episode_length_of, named_actions, usual_length
from drmg.model.errors import (
    Argument,
    ContradictionError,
    DrmgError,
    Message,
    NotMarkovError,
    one_of,
    tell_user,
    whole_number,
)
from drmg.model.game import MarkovGame
from drmg.model.growing import GrowingLayout
from drmg.model.labels import Label
from drmg.model.layout import Layout, Legal
from drmg.model.policy import Policy, TabularPolicy
from drmg.model.problem import Problem
from drmg.model.simulated import SimulatedEnvironment
from drmg.model.simulator import Simulator
from drmg.planning.backward import Decision
from drmg.planning.selecting import Select
from drmg.planning.valuation import UPPER, Valuation
from drmg.training.algorithm import Result, Task
from drmg.training.exploring import Explorer
from drmg.training.guiding import guide_for
from drmg.training.history import proved_figures
from drmg.training.replanning import Replanner
from drmg.training.tabular_learner import TabularLearner, not_playable
from drmg.uncertainty.ball import Ball

if TYPE_CHECKING:
    import pandas as pd


# Episodes of a known game cost so little that the default budget can be large.
_SIMULATED_EPISODES = 5_000_000
# With no horizon, the default budget is as many steps as episodes of this length would give.
_USUAL_STEPS = 10
_GROWTH_TO_TEST = 1.5
_FROM_A_MODEL = "The learner started from a model. No bound rests on it."


class Certified(TabularLearner):
    """objective: "certificate" explores to narrow the certificate; "regret" to lose little while learning.

    model: a MarkovGame or Simulator to start from. It guides play and the policy, and no bound rests on it.
    stationary: whether steps share counts. By default they do, unless the game is known to change with the step.
    episode_length: with no horizon, the steps after which play is cut, or math.inf for one unbroken stream.
    select: which equilibrium to prefer, as in `drmg.solve`.
    The other settings are the facts that you can declare: see `drmg.learn`.
    """

    equilibria = tuple(NOTIONS)

    def __init__(
        self,
        task: Task,
        *,
        objective: str = "certificate",
        model: MarkovGame | Simulator | None = None,
        confidence: float = 0.95,
        min_probability: float | None = None,
        states: Any = None,
        fixed_rewards: bool = False,
        noisy_rewards: bool = False,
        return_range: Any = None,
        stationary: bool | None = None,
        episode_length: float | None = None,
        select: Select | None = None,
    ) -> None:
        certifiable(task.ball)
        self._select = select
        self.facts = Facts(confidence, min_probability, states, fixed_rewards, noisy_rewards, return_range)
        self._guide = None if model is None else guide_for(task, model, stationary)
        if self._guide is not None and self._guide.changes_with_step:
            stationary = False
        super().__init__(task, stationary=stationary, noisy=noisy_rewards, episode_length=episode_length)
        self.also_told = "" if model is None else "a model that may be wrong"
        self.declared_states = states
        self._steps_tested = 0
        self._not_markov: NotMarkovError | None = None
        self._regret = one_of("objective", objective, ("certificate", "regret")) == "regret"
        if not self._regret or self._guide is not None:
            self.strategy = Explorer(self.space, self.stretch)
        elif task.problem.endless:
            raise DrmgError(Argument("objective", "regret"), " needs a horizon, or a model to start from")
        elif task.equilibrium == "maximin" or select is not None:
            raise DrmgError(
                Argument("objective", "regret"), " plays only the CCE, CE or Nash equilibrium of most welfare"
            )
        else:
            self.strategy = Replanner(self._optimistic_recipe, every_episode=False)

    @classmethod
    def default_episodes(cls, problem: Problem, settings: Mapping[str, Any]) -> int:
        cheap = not problem.range_is_declared and settings.get("objective") != "regret"
        episodes = _SIMULATED_EPISODES if cheap else super().default_episodes(problem, settings)
        if not problem.endless:
            return episodes
        length = episode_length_of(problem.horizon, problem.discount, settings.get("episode_length"))
        length = usual_length(problem.horizon, problem.discount) if length == problem.horizon else length
        return max(1, episodes * _USUAL_STEPS // max(length, _USUAL_STEPS))

    def terms(self) -> dict[str, Any]:
        return super().terms() | ({} if self._guide is None else self._guide.terms())

    def certificate(self) -> Certificate:
        """What is proved about `policy` as it stands. If nothing can be, the error says why."""
        certificate = self.certificate_of(self.result())
        if certificate is None:
            raise self._not_markov or DrmgError(self.why_unproved())
        return certificate

    def why_unproved(self) -> str:
        if self._not_markov is not None:
            return Message("There is no certificate, because ", self._not_markov, ".")
        return NO_RANGE if self.task.problem.range_is_guessed else ""

    def log(self) -> "pd.DataFrame":
        """Every step observed, as a log table. It stays readable after a contradiction."""
        return self.step_log.table(self.space)

    def empirical(self) -> EmpiricalGame:
        self.refuse_if_contradicted()
        problem = self.problem()
        counts = self.counts
        if isinstance(self.space, GrowingLayout):
            wider = self.space.widened()
            problem = replace(problem, known_layout=wider.layout)
            counts = cast(Counts, wider.data)
        return self._empirical_of(problem, counts)

    def _empirical_of(self, problem: Problem, counts: Counts) -> EmpiricalGame:
        assumed = [FAIR_LOG, SAME_GAME] if self.stream_offset else []
        assumed += [] if self._guide is None else [_FROM_A_MODEL]
        if (first := self.first_state()) is not None:
            states = problem.layout.states
            starting = f"play starts in state {states[first]!r}, as the stream did"
            initial = floats(np.arange(len(states)) == first)
            problem = replace(problem, initial=initial, conditions=(*problem.conditions, starting))
        task = self.task
        return EmpiricalGame(
            problem,
            counts,
            task.ball,
            task.equilibrium,
            self.facts,
            self.starts,
            self._known is None,
            tuple(assumed),
            select=self._select,
        )

    def _test_assumptions(self) -> None:
        """Test the steps that came from outside. A simulated game needs no test, and keeps no log."""
        self.refuse_if_contradicted()
        if len(self.step_log) > self._steps_tested and self._not_markov is None:
            _, step, state, choice, following, rewards = self.step_log.steps()
            row = self.space.rows_of(step, state, choice)
            try:
                check_assumptions(self.problem(), self.counts, row, step, following, rewards, step > 0)
            except NotMarkovError as error:
                # The counts still point to a good policy, though they prove nothing.
                self._not_markov = error
                tell_user(Message(self.why_unproved(), " Learning goes on."))
            except ContradictionError as error:
                self.contradiction = error
                raise
            self._steps_tested = len(self.step_log)

    def certificate_of(self, result: Result) -> Certificate | None:
        self._test_assumptions()
        if self.why_unproved():
            return None
        empirical = self.empirical()
        return certificate_for(empirical, _as_judged(empirical, result.policy), self.task.target_gap)

    def result(self) -> Result:
        return self._with_play(self._certified(self.empirical())[0])

    def _certified(self, empirical: EmpiricalGame) -> tuple[Result, Bounds]:
        """The result, and the bounds that exploration should narrow."""
        policy = empirical.guess()
        usual = empirical.bounds(policy)
        policy, bounds = sharpened(empirical, policy, usual, self.task.target_gap)
        result = self._result_of(empirical, empirical.to_hand_over(policy), bounds)
        target = self.task.target_gap
        if self._guide is None or result.settled or (target is not None and bounds.gap <= target):
            return result, usual
        # Until the counts alone are enough, the corrected model knows better.
        policy = self._guide.policy(self.space, self.counts)
        judged, played = empirical.for_bounding(_as_judged(empirical, policy))
        return self._result_of(empirical, policy, judged.bounds(played)), usual

    def _result_of(self, empirical: EmpiricalGame, policy: TabularPolicy, bounds: Bounds) -> Result:
        # The true values lie between the two bounds, so none is nearer to 0 than this.
        surely = np.maximum(bounds.values, np.minimum(bounds.highest, 0.0))
        settled = max(bounds.gap, (bounds.highest - bounds.values).max()) <= 0.01 * value_scale(empirical, surely)
        if self.why_unproved():
            return Result(policy, settled=settled and self._not_markov is None)
        return Result(policy, proved_figures(self.space.agents, bounds.gap, bounds.values), bounds.gap, settled)

    def _is_enough(self, result: Result) -> bool:
        target = self.task.target_gap
        return result.settled or (target is not None and result.bound is not None and result.bound <= target)

    def _plan(self) -> Result:
        # The tests read every step so far. They wait for many new ones, unless this result may be the run's last.
        if len(self.step_log) >= _GROWTH_TO_TEST * self._steps_tested:
            self._test_assumptions()
        empirical = self.empirical()
        result, bounds = self._certified(empirical)
        if self._is_enough(result) and len(self.step_log) > self._steps_tested:
            self._test_assumptions()
            result = Result(result.policy) if self._not_markov else result
        if isinstance(self.strategy, Replanner):
            self.strategy.plan_afresh(self.space)
            return self._with_play(result)
        guide = self._guide
        if guide is not None and guide.knows_more_than(self.counts):
            self.strategy.aim(self.space, self.counts, guide.widths(self.space, self.counts))
        else:
            proved = bounds.gap <= 2 * bounds.rounding
            self.strategy.aim(self.space, self.counts, row_widths(empirical, bounds), proved=proved)
        if guide is not None and (self._regret or not self.episodes):
            rng = np.random.default_rng([self.task.seed, 8, self.episodes])
            self.strategy.follow(self.space, guide.policy_to_try(self.space, self.counts, rng))
        return result

    def _optimistic_recipe(self) -> tuple[Layout, Valuation, Decision, Floats]:
        # Play follows this plan, so it needs the very layout that is played, without spare actions.
        empirical = self._empirical_of(self.problem(), self.counts)
        return empirical.layout, *empirical.guessing(UPPER), empirical.start


def _as_judged(empirical: EmpiricalGame, policy: Policy) -> TabularPolicy:
    return empirical.to_hand_over(policy.within(empirical.layout))


class Learner(Certified):
    """The certified learner, one step at a time, for people who own the loop.

    Give either `game`, or `actions` (each agent's, by name or in order), `horizon` and `reward_range`. Of a game it is
    told the states, legal actions, start distribution and reward table. Then call `start`, and `act` and `observe`
    in turn until `episode_over`. `policy` and `certificate()` may be read at any time, and as often as you like.
    The settings are those of "certified" in `drmg.learn`.

    >>> import drmg
    >>> learner = drmg.Learner(drmg.KL(0.1), actions={"me": ["low", "high"]}, horizon=1, reward_range=(0, 1))
    >>> for _ in range(200):
    ...     learner.start("here")
    ...     learner.observe(float(learner.act() == ("high",)), "there", terminated=True)
    >>> learner.policy.act(0, "here")
    ('high',)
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
        **settings: Any,
    ) -> None:
        if game is None and actions is not None and horizon is not None and reward_range is not None:
            agents, own = named_actions(actions)
            problem = Problem.declared(tuple(agents), own, horizon, reward_range, 1.0 if discount is None else discount)
        elif game is None or any(part is not None for part in (actions, horizon, reward_range, discount)):
            raise DrmgError("give either a game, or all of actions=, horizon= and reward_range=")
        elif isinstance(game, MarkovGame):
            problem = Problem.of_game(game, certifiable(ball).moved_rewards_in(game))
        elif isinstance(game, Simulator):
            problem = Problem.of_environment(SimulatedEnvironment(game))
        elif isinstance(game, Environment):
            problem = Problem.of_environment(game)
        else:
            raise not_playable(game)
        certifiable(ball).check_agents(problem.agents)
        task = Task(problem, ball, one_of("equilibrium", equilibrium, NOTIONS), whole_number("seed", seed))
        super().__init__(task, **settings)

"""Where an online learner's episodes come from: a known game, simulated and judged, or a live environment."""

from collections.abc import Sequence

import numpy as np

from drmg.kernels.arrays import floats
from drmg.model.environment import Environment, Observation
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.labels import Label, LabelIndex
from drmg.model.policy import Policy
from drmg.planning.evaluation import RULES, evaluate
from drmg.planning.passes import game_valuation, new_decision, new_plan, policy_of
from drmg.planning.valuation import MIDDLE
from drmg.training.environment_checks import CheckedEnvironment
from drmg.training.exploring import Explorer
from drmg.training.history import exact_figures
from drmg.training.replanning import Replanner, new_planner
from drmg.training.simulation import RegretMeter, play_exploring, play_following, world_of
from drmg.training.tabular_learner import Assessment, TabularLearner

# Past this many outcomes × steps, judging every revised plan would cost far more than revising it.
_LARGEST_METERED = 100_000
# How many resets may miss the states of a log before it is taken to be from elsewhere.
_RESETS = 30


class SimulatedArena:
    """Plays a known game in compiled code. How the episodes are split between calls changes nothing."""

    def __init__(self, game: MarkovGame, learner: TabularLearner, *, judge: bool) -> None:
        self._game, self._learner, self._judge, self._world = game, learner, judge, world_of(game)
        strategy = learner.strategy
        self._work = len(game.probability) * game.horizon // game.layout.layers
        self._full_plans = isinstance(strategy, Replanner) and strategy.every_episode
        self._meterd = (
            judge and isinstance(strategy, Replanner) and (self._full_plans or self._work <= _LARGEST_METERED)
        )
        self.regret = np.zeros(1)

    def play(self, most: int) -> None:
        """Play some episodes, at least one: few enough that Ctrl-C is heard within a second or so."""
        learner, strategy, horizon = self._learner, self._learner.strategy, self._game.horizon
        cost = horizon + (self._work // 4 if self._full_plans or self._meterd else 0)
        width = 1 + horizon * (1 if isinstance(strategy, Explorer) else 2)
        stream = np.random.PCG64(learner.seed).advance((learner.stream_offset + learner.episodes) * width)
        uniforms = np.random.Generator(stream).random(
            (max(1, min(most, 200_000 // min(cost, 200 * horizon), 5_000_000 // cost)), width)
        )
        while len(uniforms):
            learner.counts.make_room(horizon)
            strategy.catch_up(learner.space, learner.counts)
            if isinstance(strategy, Explorer):
                played = play_exploring(
                    self._world, strategy.exploration, learner.counts.tally, uniforms, np.zeros(horizon, np.int64)
                )
            else:
                played = play_following(
                    self._world,
                    strategy.planner,
                    strategy.schedule,
                    self._meter(strategy),
                    learner.counts.tally,
                    uniforms,
                )
            uniforms = uniforms[played:]

    def judged(self, assessment: Assessment) -> dict[str, float]:
        """The exact figures that only the true game can give."""
        if not self._judge:
            return {}
        game, learner = self._game, self._learner
        figures = exact_figures(evaluate(game, self._in_game(assessment.policy), learner.ball, learner.equilibrium))
        if isinstance(learner.strategy, Replanner):
            played = self._in_game(policy_of(learner.strategy.layout, learner.strategy.planner.plan.support))
            figures["played_gap"] = evaluate(game, played, learner.ball, learner.equilibrium).gap
        return figures | ({"regret": float(self.regret[0])} if self._meterd else {})

    def _in_game(self, policy: Policy) -> Policy:
        return Policy(self._game.layout, policy.support)

    def _meter(self, replanner: Replanner) -> RegretMeter:
        if not self._meterd:
            return RegretMeter(replanner.planner, np.zeros(0), self.regret)
        game, layout = self._game, self._game.layout
        valuation = game_valuation(game, self._learner.ball, sides=[MIDDLE, MIDDLE])
        decision = new_decision(replanner.planner.decision.notion, RULES)
        planner = new_planner(layout, valuation, decision, new_plan(layout, decision, replanner.planner.plan.support))
        return RegretMeter(planner, floats(game.initial), self.regret)


class LiveArena:
    """Plays an environment through the learner's step-by-step form."""

    def __init__(self, environment: Environment, learner: TabularLearner) -> None:
        self._environment = CheckedEnvironment(environment, stationary=learner.space.layers == 1)
        self._learner = learner
        self.skipped = 0  # seeds passed over on resuming

    def play(self, most: int) -> None:
        """Play one episode."""
        play_episode(self._environment, self._learner, self.skipped)

    def conclude(self) -> None:
        """Refuse a run that is over, if its few episodes all point to a time limit below the horizon."""
        self._environment.conclude()

    def judged(self, assessment: Assessment) -> dict[str, float]:
        return {}


def play_episode(environment: Environment, learner: TabularLearner, skipped: int = 0) -> None:
    seen = environment.reset(episode_seed(learner.seed, skipped + learner.stream_offset + learner.episodes))
    try:
        learner.start(seen.state, seen.legal)
        while not learner.episode_over:
            tell(learner, environment.step(learner.act()))
    finally:
        learner.end_episode()


def tell(learner: TabularLearner, seen: Observation, action: Sequence[Label] | None = None) -> None:
    learner.observe(
        seen.rewards, seen.state, terminated=seen.terminated, truncated=seen.truncated, legal=seen.legal, action=action
    )


def refuse_foreign_log(environment: Environment, learner: TabularLearner) -> None:
    """A log that names its states in another way would be certified as a world of its own."""
    starts, logged = learner.starts, LabelIndex(learner.space.states)
    if starts is None or 2 * len(starts.outcomes(1)[0]) > starts.samples:
        return  # its starts seldom repeat, so new ones are no surprise
    for attempt in range(1, _RESETS + 1):
        state = environment.reset(episode_seed(learner.seed, learner.stream_offset - attempt)).state
        if logged.find(state) >= 0:
            return
    raise DrmgError(
        f"the environment starts in states such as {state!r}, and the log has none of them: its states look like "
        f"{learner.space.states[0]!r}. Give the adapter a state= function that returns the log's labels"
    )


def episode_seed(seed: int, episode: int) -> int:
    """No two episodes of a run share one, and each fits the 31 bits that some environments allow."""
    return (seed * 1_327_217_885 + episode * 747_796_405 + 12_345) % 2**31

"""`drmg.learn`: a loop over an online learner."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from drmg.learners.arenas import LiveArena, SimulatedArena
from drmg.learners.catalogue import find_algorithm
from drmg.learners.checkpoints import run_course
from drmg.learners.mornavi import Mornavi
from drmg.learners.online import Assessment, OnlineLearner, problem_of
from drmg.learners.run import Run
from drmg.model.environment import Environment
from drmg.model.errors import DrmgError, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.model.simulator import Simulator
from drmg.uncertainty.ball import Ball, checked_ball

Progress = Callable[[int, int, dict[str, float]], None]

# Budgets when none is given: for a simulated game, and where every episode costs a plan or a live environment.
FAST_BUDGET, SLOW_BUDGET = 5_000_000, 20_000
_SUPPLIED = ("episodes", "equilibrium", "seed", "actions", "horizon", "reward_range", "discount")


def learn(
    game: MarkovGame | Environment | Simulator,
    ball: Ball,
    *,
    episodes: int | None = None,
    target_gap: float | None = None,
    equilibrium: str = "cce",
    algorithm: str = "certified",
    seed: int = 0,
    judge: bool = True,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from play alone. Of a `MarkovGame`, the learner sees no probability.

    It stops at `target_gap` or after `episodes`. With neither, "certified" stops once the gap, and the doubt
    about the values, are within 1% of the largest value.

    judge: where the true game is at hand, add its exact gap, values and regret to the history.
    progress: called now and then with the episodes played, the budget and the history's latest line.

    Settings of "certified":
        confidence (0.95); objective ("certificate" or "regret"); stationary (whether steps share counts);
        and facts that you can declare: min_probability, states, fixed_rewards, noisy_rewards.
    Settings of "mornavi" and "multi-nash-vi":
        bonus_scale (1), constants, confidence, stationary (False), noisy_rewards.
    Settings of "v-learning", which takes a MarkovGame or a Simulator:
        constants ("practical" or "theory"), oracle_samples, noisy_rewards.
    """
    chosen = find_algorithm(algorithm, "online", checked_ball(ball))
    chosen.check_options(settings, _SUPPLIED)
    if chosen.name == "v-learning":
        most = SLOW_BUDGET if episodes is None else episodes
        return run_course(chosen, game, ball, most, target_gap, equilibrium, seed, judge, progress, settings)
    if isinstance(game, Simulator):
        raise DrmgError(f"{chosen.name} cannot play a Simulator; use drmg.learn_generative, or 'v-learning'")
    kind: Any = chosen.load()
    fast = isinstance(game, MarkovGame) and not issubclass(kind, Mornavi) and settings.get("objective") != "regret"
    budget = whole_number("episodes", (FAST_BUDGET if fast else SLOW_BUDGET) if episodes is None else episodes, 1)
    target = None if target_gap is None else real_number("target_gap", target_gap, 0.0)
    needs = {"episodes": budget} if issubclass(kind, Mornavi) else {}
    learner: OnlineLearner = kind(ball, problem_of(game), equilibrium=equilibrium, seed=seed, **needs, **settings)
    arena = SimulatedArena(game, learner, judge=judge) if isinstance(game, MarkovGame) else LiveArena(game, learner)
    history: list[dict[str, float]] = []

    def reached(assessment: Assessment) -> bool:
        return assessment.width <= target if target is not None else episodes is None and assessment.settled

    while True:
        due, spent = learner.episodes >= learner.next_review and learner.atlas.row_count, learner.episodes >= budget
        if due or spent:
            assessment = learner.review() if due else learner.assess()
            spending = {"episodes": learner.episodes, "samples": learner.counts.samples}
            history.append({**spending, **assessment.figures, **arena.judged(assessment)})
            if spent or reached(assessment):
                break
        if progress is not None:
            progress(learner.episodes, budget, history[-1] if history else {})
        arena.play(min(budget, learner.next_review) - learner.episodes)

    return Run(
        assessment.policy,
        learner.certificate_of(assessment, target),
        pd.DataFrame(history),
        learner.episodes,
        learner.counts.samples,
        chosen.name,
        ball,
        learner.equilibrium,
        "target" if reached(assessment) else "budget",
        {"episodes": episodes, "target_gap": target_gap, "seed": seed, **settings},
        learner.journal.table(learner.atlas) if len(learner.journal) else None,
    )

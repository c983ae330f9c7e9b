"""`drmg.learn_generative`: learning with draws from any state and joint action."""

from typing import Any

from drmg.model.game import MarkovGame
from drmg.model.simulator import Simulator
from drmg.training.catalogue import find_algorithm
from drmg.training.course import run_course
from drmg.training.history import Progress
from drmg.training.run import Run
from drmg.uncertainty.ball import Ball, checked_ball


def learn_generative(
    game: MarkovGame | Simulator,
    ball: Ball,
    *,
    samples: int,
    algorithm: str = "certified",
    target_gap: float | None = None,
    equilibrium: str = "cce",
    seed: int = 0,
    judge: bool = True,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from at most `samples` draws. Of a `MarkovGame`, the learner sees no probability.

    target_gap: "certified" stops once it has proved this gap.
    judge: where the true game is at hand, add its exact gap and values to the history.
    progress: called now and then with the samples drawn, the budget and the history's latest line.

    Settings of "certified":
        allocation ("needs" or "equal"); confidence (0.95); stationary (whether steps share counts);
        and facts that you can declare: min_probability, fixed_rewards, noisy_rewards.
    Settings of "dr-nvi": stationary, noisy_rewards.
    Settings of "q-ftrl": constants ("practical" or "theory"), rounds, fixed_rewards.
    """
    chosen = find_algorithm(algorithm, "generative", checked_ball(ball))
    chosen.check_options(settings)
    return run_course(chosen, game, ball, samples, target_gap, equilibrium, seed, judge, progress, settings)

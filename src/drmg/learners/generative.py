"""`drmg.learn_generative`: learning with draws from any state and joint action."""

from typing import Any

from drmg.equilibria.stage import NOTIONS
from drmg.learners.catalogue import find_algorithm
from drmg.learners.checkpoints import Progress, Task, run_course
from drmg.learners.run import Run
from drmg.learners.sampling import sampler_of
from drmg.model.errors import one_of, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.model.simulator import Simulator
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
    notion, budget = one_of("equilibrium", equilibrium, NOTIONS), whole_number("samples", samples, 1)
    target = None if target_gap is None else real_number("target_gap", target_gap, 0.0)
    task = Task(chosen.name, sampler_of(game, seed), ball, notion, budget, target)
    known = game if judge and isinstance(game, MarkovGame) else None
    given = {"samples": samples, "target_gap": target_gap, "seed": seed, **settings}
    return run_course(chosen.load()(task, **settings), task, known, progress, given)

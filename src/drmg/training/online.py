"""`drmg.learn`: a loop over an online learner."""

import warnings
from collections.abc import Callable
from typing import Any

from drmg.algorithms.mornavi import Mornavi
from drmg.certificate.logged import Table
from drmg.model.environment import Environment
from drmg.model.errors import DrmgError, DrmgWarning, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.model.linear_game import LinearGame, is_linear
from drmg.model.simulator import Simulator
from drmg.training.catalogue import find_algorithm
from drmg.training.checkpoints import Checkpoints, FilePath, run_to_resume, terms_of
from drmg.training.course import run_course
from drmg.training.environment_copies import made_from
from drmg.training.episodes import LiveArena, SimulatedArena, refuse_foreign_log
from drmg.training.history import Progress
from drmg.training.linear_learning import learn_linear
from drmg.training.loop import Training
from drmg.training.parallel import ParallelArena
from drmg.training.run import Run
from drmg.training.tabular_learner import TabularLearner, problem_of
from drmg.uncertainty.ball import Ball, checked_ball

# Budgets when none is given: for a simulated game, and where every episode costs a plan or a live environment.
FAST_BUDGET, SLOW_BUDGET = 5_000_000, 20_000
_SUPPLIED = ("episodes", "equilibrium", "seed", "actions", "horizon", "reward_range", "discount")


def learn(
    game: MarkovGame | LinearGame | Environment | Simulator | Callable[[], Environment],
    ball: Ball,
    *,
    episodes: int | None = None,
    target_gap: float | None = None,
    equilibrium: str = "cce",
    algorithm: str | None = None,
    seed: int = 0,
    log: Table | None = None,
    judge: bool = True,
    progress: Progress | None = None,
    checkpoint: FilePath | None = None,
    checkpoint_seconds: float = 10.0,
    resume: Run | FilePath | None = None,
    workers: int | str | None = None,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from play.

    Of a `MarkovGame`, the learner sees no transition probability. It is handed the states, the legal actions, the
    start distribution, the range of rewards and, where no reward depends on the next state, the reward table.

    It stops at `target_gap` or after `episodes`. With neither, "certified" stops once the gap, and the doubt
    about the values, are within 1% of the largest value.

    log: past play in the same game to start from, as a DataFrame or a path. `episodes` counts only new ones.
    algorithm: "certified" by default, or "dr-cce-lsi" for a linear game or an environment with features.
    judge: where the true game is at hand, add its exact gap, values and regret to the history.
    progress: called now and then with the episodes played, the budget and the history's latest line.
    checkpoint: a path where the run is saved every `checkpoint_seconds`, and when it ends for any reason.
    resume: a run, or its path, to go on with. Only `target_gap` and, for "certified", `episodes` may differ.
    workers: play a slow live environment in this many local processes, or on the Dask cluster at this address.
        Each gets a copy. For one that cannot be copied, pass a function that makes it.

    Ctrl-C and any other exception go on up with all that was collected as their `run`.

    Settings of "certified":
        confidence (0.95); objective ("certificate" or "regret"); stationary (whether steps share counts);
        and facts that you can declare: min_probability, states, fixed_rewards, noisy_rewards.
    Settings of "mornavi" and "multi-nash-vi":
        bonus_scale (1), constants, confidence, stationary (False), noisy_rewards.
        If the bonus still swamps the values at the end, a DrmgWarning says which bonus_scale to try.
    Settings of "v-learning", which takes a MarkovGame or a Simulator:
        constants ("practical" or "theory"), oracle_samples, noisy_rewards.
    Settings of "dr-cce-lsi": bonus ("practical" or "theory"), bonus_scale (1), confidence, stationary (True).
    """
    source: Any = game
    game = made_from(source)
    if algorithm is None:
        algorithm = "dr-cce-lsi" if is_linear(game) else "certified"
    chosen = find_algorithm(algorithm, "online", checked_ball(ball))
    chosen.check_options(settings, _SUPPLIED)
    if not chosen.resumable and (checkpoint is not None or resume is not None):
        raise DrmgError(f"{chosen.name} cannot checkpoint or resume; save its finished run with drmg.save")
    if not chosen.resumable and log is not None:
        raise DrmgError(f"{chosen.name} cannot start from a log; 'certified' can")
    if workers is not None and not (chosen.resumable and isinstance(game, Environment)):
        raise DrmgError(
            "workers share out the episodes of a live environment, for certified, mornavi or multi-nash-vi; "
            "to run many seeds of a known game at once, use a study"
        )
    if chosen.name == "dr-cce-lsi":
        return learn_linear(game, ball, episodes, target_gap, equilibrium, seed, judge, progress, settings)
    if isinstance(game, LinearGame):
        raise DrmgError(f"{chosen.name} cannot learn a linear game; use 'dr-cce-lsi', or write it out with tabular()")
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
    learner: TabularLearner = kind(
        ball, problem_of(game, ball), equilibrium=equilibrium, seed=seed, **needs, **settings
    )
    if log is not None:
        learner.add_log(log, _game=game if isinstance(game, MarkovGame) else None)
        if isinstance(game, Environment):
            refuse_foreign_log(game, learner)
    arena = SimulatedArena(game, learner, judge=judge) if isinstance(game, MarkovGame) else LiveArena(game, learner)
    if workers is not None:
        arena = ParallelArena(source, learner, workers, budget)

    terms = terms_of(game, learner, chosen, {**needs, **settings, "judge": judge})
    given = {"episodes": episodes, "target_gap": target, "seed": seed, **settings}
    training = Training(learner, arena, given, terms, chosen.name)
    earlier = None if resume is None else run_to_resume(resume, terms, budget)
    checkpoints = Checkpoints(checkpoint, real_number("checkpoint_seconds", checkpoint_seconds, 0.0), earlier, resume)
    if earlier is not None:
        training.restore(earlier)
    try:
        run = training.finish(budget, checkpoints, progress)
    finally:
        if isinstance(arena, ParallelArena):
            arena.close()
    if isinstance(learner, Mornavi) and (advice := learner.advice()):
        warnings.warn(advice, DrmgWarning, stacklevel=2)
    return run

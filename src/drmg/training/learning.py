"""`learn`, `learn_generative` and `learn_offline`: each opens a source, and hands it to the run loop."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from drmg.certificate.empirical_game import certifiable, learnable
from drmg.certificate.facts import Facts, shares_counts
from drmg.certificate.logged import Question, Table, as_frame, examine
from drmg.equilibria.stage import NOTIONS
from drmg.io.columns import naming_source
from drmg.model.advice import NO_RANGE
from drmg.model.environment import Environment
from drmg.model.errors import Argument, DrmgError, one_of, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.model.linear_game import LinearGame
from drmg.model.simulated import SimulatedEnvironment
from drmg.model.simulator import Simulator, UnlistedStateError
from drmg.model.user_code import name_of
from drmg.training.algorithm import NEVER, Algorithm, Task
from drmg.training.batches import BatchSource
from drmg.training.catalogue import Listing, find_algorithm
from drmg.training.checkpoints import Checkpoints, FilePath, run_to_resume, terms_of
from drmg.training.draws import draw_source
from drmg.training.environment_copies import made_from
from drmg.training.episodes import GameEpisodes, LinearEpisodes, LiveEpisodes
from drmg.training.history import Progress
from drmg.training.kinds import kind_of
from drmg.training.logs import LogSource, StepsSource
from drmg.training.loop import RunLoop
from drmg.training.parallel import ParallelEpisodes
from drmg.training.run import Run
from drmg.training.sources import Source
from drmg.training.tabular_learner import TabularLearner, not_playable
from drmg.uncertainty.ball import Ball, checked_ball

AlgorithmName = str | type[Algorithm] | None
Arguments = ParamSpec("Arguments")


def _again_with_missed_states(learning: Callable[Arguments, Run]) -> Callable[Arguments, Run]:
    """Drawing from any state needs them all listed, so a run begins again if a simulator shows one more."""

    @wraps(learning)
    def until_listed(*arguments: Arguments.args, **settings: Arguments.kwargs) -> Run:
        while True:
            try:
                return learning(*arguments, **settings)
            except UnlistedStateError:
                if settings.get("resume") is not None:
                    raise
                if isinstance(path := settings.get("checkpoint"), str | os.PathLike):
                    Path(path).unlink(missing_ok=True)  # only the run that was given up can have written it

    return until_listed


@_again_with_missed_states
def learn(
    game: MarkovGame | LinearGame | Environment | Simulator | Callable[[], Environment],
    ball: Ball,
    *,
    episodes: int | None = None,
    target_gap: float | None = None,
    equilibrium: str = "cce",
    algorithm: AlgorithmName = None,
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
    """Learn a robust equilibrium by playing episodes.

    Of a `MarkovGame`, the learner is told the states, legal actions, start distribution and reward table, and no
    transition probability. It stops at `target_gap` or after `episodes`. With neither, "certified" stops once the
    gap, and the distance between its upper and lower bounds on the values, are within 1% of the largest value.

    log: past play in the same game to start from, as a DataFrame or a path. `episodes` counts only new ones.
    algorithm: a name, a subclass of `Algorithm`, or "module:Name". By default it is "certified", or "dr-cce-lsi" for a
        linear game or an environment with features, or "fitted" where states are continuous.
    judge: where the true game is at hand, add its exact gap, values and regret to the history.
    progress: called now and then with the episodes played, the budget and the history's latest line.
    checkpoint: a path where the run is saved every `checkpoint_seconds`, and when it ends for any reason.
    resume: a run, or its path, to go on with. Only `target_gap` may differ, and `episodes` unless play depends on it.
    workers: play a slow live environment in this many local processes, or on the Dask cluster at this address.
        Each gets a copy. For one that cannot be copied, pass a function that makes it.

    Ctrl-C and any other exception go on up with all that was collected as their `run`.

    Settings of "certified":
        confidence (0.95); objective ("certificate" or "regret"); stationary (whether steps share counts);
        model (a game or simulator to start from, however wrong: see `drmg.calibrate`);
        episode_length (with no horizon, the steps after which play is cut, or math.inf for one unbroken stream);
        and facts that you can declare: min_probability, states, fixed_rewards, noisy_rewards, return_range.
    Settings of "mornavi" and "multi-nash-vi":
        bonus_scale (1), bonus (your own function), constants, confidence, stationary (False), noisy_rewards.
    Settings of "v-learning", which takes a MarkovGame or a Simulator:
        constants ("practical" or "theory"), oracle_samples, noisy_rewards.
    Settings of "fitted": steps (50,000), evidence, network, device, confidence, fixed_rewards, return_range.
    Settings of "dr-cce-lsi": bonus ("practical" or "theory"), bonus_scale (1), confidence, stationary (True).

    >>> import drmg
    >>> run = drmg.learn(drmg.load_game("intersection"), drmg.TV(0.1), target_gap=0.5)
    >>> run.stopped, run.certificate.gap <= 0.5
    ('target', True)
    """
    opened = made_from(game)
    listing = find_algorithm(algorithm, "online", checked_ball(ball), kind=kind_of(opened) if algorithm is None else "")
    kind = listing.load()
    seed = whole_number("seed", seed)
    if isinstance(opened, Simulator) and not kind.needs_draws:
        opened = game = SimulatedEnvironment(opened)
    keeps_counts = issubclass(kind, TabularLearner)
    if log is not None and not keeps_counts:
        raise DrmgError(f"{listing.name} cannot start from a log; 'certified' can")
    if workers is not None and not (keeps_counts and isinstance(opened, Environment)):
        raise DrmgError(
            "workers share out the episodes of a live environment, for certified, mornavi or multi-nash-vi; "
            "to run many seeds of a known game at once, use a study"
        )
    if keeps_counts and isinstance(opened, LinearGame):
        raise DrmgError(f"{listing.name} cannot learn a linear game; use 'dr-cce-lsi', or write it out with tabular()")

    if keeps_counts and getattr(opened, "continuous", False) is True:
        raise DrmgError(
            f"the observations are continuous, and {listing.name} needs states that repeat. Use the algorithm "
            "'fitted', pass state= a function that puts observations in bins, or state=drmg.adapters.state_key if "
            "they take only a few values"
        )

    source: Source
    if kind.needs_draws:
        source = draw_source(opened, ball, seed, judge=judge)
    elif kind.takes_vectors and isinstance(opened, MarkovGame | Environment):
        source = BatchSource(opened, ball, seed, judge=judge)
    elif workers is not None:
        source = ParallelEpisodes(opened, seed, game, workers)
    else:
        source = _episode_source(opened, ball, seed, listing.name, judge=judge)
    budget = whole_number(
        "episodes", kind.default_episodes(source.problem, settings) if episodes is None else episodes, 1
    )
    if not kind.needs_draws:
        source.most = budget
    learner = _start(listing, source, ball, equilibrium, seed, budget, target_gap, settings)
    if isinstance(learner, TabularLearner):
        if log is not None:
            learner.count_log(log, opened if isinstance(opened, MarkovGame) else None)
        source.begin(learner)
    given = {"episodes": episodes, "target_gap": learner.task.target_gap, "seed": seed, **settings}
    saving = checkpoint, checkpoint_seconds, resume
    return _run(listing, learner, source, given, settings | {"judge": judge}, progress, *saving)


@_again_with_missed_states
def learn_generative(
    game: MarkovGame | Simulator,
    ball: Ball,
    *,
    samples: int,
    algorithm: AlgorithmName = None,
    target_gap: float | None = None,
    equilibrium: str = "cce",
    seed: int = 0,
    judge: bool = True,
    progress: Progress | None = None,
    checkpoint: FilePath | None = None,
    checkpoint_seconds: float = 10.0,
    resume: Run | FilePath | None = None,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from at most `samples` draws, each from any state and joint action.

    The other arguments are those of `learn`, and so is what the learner is told of a `MarkovGame`.

    Settings of "certified", the default:
        allocation ("needs" or "equal"); confidence (0.95); stationary (whether steps share counts);
        and facts that you can declare: min_probability, fixed_rewards, noisy_rewards, return_range.
    Settings of "dr-nvi": stationary, noisy_rewards.
    Settings of "q-ftrl": constants ("practical" or "theory"), rounds, fixed_rewards.

    >>> import drmg
    >>> drmg.learn_generative(drmg.load_game("fishery"), drmg.KL(0.1), samples=10_000).samples
    10000
    """
    listing = find_algorithm(algorithm, "generative", checked_ball(ball))
    budget = whole_number("samples", samples, 1)
    seed = whole_number("seed", seed)
    source = draw_source(game, ball, seed, judge=judge)
    source.most = budget
    learner = _start(listing, source, ball, equilibrium, seed, budget, target_gap, settings)
    given = {"samples": budget, "target_gap": target_gap, "seed": seed, **settings}
    saving = checkpoint, checkpoint_seconds, resume
    return _run(listing, learner, source, given, settings | {"judge": judge}, progress, *saving)


def learn_offline(
    log: Table,
    ball: Ball,
    *,
    horizon: int,
    reward_range: Any,
    actions: Any = None,
    initial: Any = None,
    baseline: Any = None,
    algorithm: AlgorithmName = None,
    equilibrium: str = "cce",
    discount: float = 1.0,
    confidence: float = 0.95,
    min_probability: float | None = None,
    states: Any = None,
    fixed_rewards: bool = False,
    noisy_rewards: bool = False,
    return_range: Any = None,
    stationary: bool | None = True,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from a log of past play, given as a DataFrame or a path.

    reward_range: (lowest, highest) that any step could pay, or one such pair an agent.
    actions: each agent's legal actions, by name or in order: a list, or a mapping from states to lists.
        Without it, the certificate covers only deviations to logged actions.
    initial: a state or a distribution to start from, in place of the log's own starts.
    baseline: the policy in use today. The result follows it except where the data show something better for every
        agent, and `run.improvement` estimates by how much.
    algorithm: "certified" (the default), "p2m2po", "rtz-vi-lcb" or your own. Each gets a certificate, which holds
        for any policy. Where states are continuous the default is "fitted", which gets none.
    stationary: whether steps share counts. The log is tested against that, and against a state that is not Markov.
    min_probability, states, fixed_rewards, noisy_rewards, return_range: facts that you can declare, as in `drmg.learn`.

    >>> import drmg
    >>> log = drmg.play(drmg.load_game("fishery"), episodes=500)
    >>> drmg.learn_offline(log, drmg.KL(0.1), horizon=8, reward_range=(0, 1)).episodes
    500
    """
    certifiable(ball)
    facts = Facts(confidence, min_probability, states, fixed_rewards, noisy_rewards, return_range)
    question = Question(ball, facts, horizon, reward_range, actions, initial, equilibrium, discount, stationary, states)
    if baseline is not None:
        baseline = settings["baseline"] = question.policy_from(baseline)
    with naming_source(frame := as_frame(log)):
        steps = question.log_from(frame, baseline)
        listing = find_algorithm(algorithm, "offline", ball, kind=kind_of(steps))
        listing.check_settings(settings)
        source: Source
        if listing.load().takes_vectors:
            source = StepsSource(steps, question)
        else:
            source = LogSource(examine(steps, question, baseline), question)
        given = {
            "horizon": steps.horizon,
            "reward_range": np.asarray(reward_range, float).tolist(),
            "discount": discount,
            "stationary": stationary,
            **vars(facts),
            **_recorded(settings),
            **({} if baseline is None else {"baseline": True}),
        }
        learner = _start(listing, source, ball, equilibrium, 0, NEVER, None, settings)
        learner.shares_counts = shares_counts(stationary)
        return RunLoop(learner, source, listing.name, given, {}).finish(Checkpoints(None, 0.0, None, None), None)


def _episode_source(game: object, ball: Ball, seed: int, algorithm: str, *, judge: bool) -> Source:
    if isinstance(game, MarkovGame):
        return GameEpisodes(game, ball, seed, judge=judge)
    if isinstance(game, LinearGame):
        return LinearEpisodes(game, seed, judge=judge)
    if isinstance(game, Environment):
        return LiveEpisodes(game, seed)
    raise not_playable(game)


def _start(
    listing: Listing,
    source: Source,
    ball: Ball,
    equilibrium: str,
    seed: int,
    budget: int,
    target_gap: float | None,
    settings: Mapping[str, Any],
) -> Algorithm:
    """The algorithm, once it is known to take this task."""
    kind = listing.load()
    listing.check_settings(settings)
    if source.problem.endless and listing.needs_horizon:
        raise DrmgError(f"{listing.name} needs a horizon, as its paper does; 'certified' does not")
    source.problem.refuse_unlimited_returns()
    equilibrium = one_of("equilibrium", equilibrium, NOTIONS)
    if equilibrium not in kind.equilibria:
        offered = " or ".join(map(repr, kind.equilibria))
        raise DrmgError(f"{listing.name} learns only equilibrium {offered}, not {equilibrium!r}")
    if target_gap is not None and not kind.stops_at_target:
        raise DrmgError(
            f"{listing.name} proves nothing about its gap, so it cannot stop at ",
            Argument.bare("target_gap"),
            "; 'certified' can",
        )
    if target_gap is not None and source.problem.range_is_guessed:
        raise DrmgError("stopping at ", Argument.bare("target_gap"), " needs a certificate. ", NO_RANGE)
    target = None if target_gap is None else real_number("target_gap", target_gap, 0.0)
    learnable(ball).check_agents(source.problem.agents)
    task = Task(source.problem, ball, equilibrium, seed, budget, target, source.judged_in is not None)
    algorithm: Algorithm = kind(task, **settings)
    if getattr(algorithm, "task", None) is not task:
        raise DrmgError(f"{listing.name}.__init__ must call super().__init__(task)")
    return algorithm


def _run(
    listing: Listing,
    algorithm: Algorithm,
    source: Source,
    given: Mapping[str, Any],
    settings: Mapping[str, Any],
    progress: Progress | None,
    checkpoint: FilePath | None,
    seconds: float,
    resume: Run | FilePath | None,
) -> Run:
    terms = terms_of(listing.name, algorithm, source, _recorded({**listing.defaults(), **settings}))
    loop = RunLoop(algorithm, source, listing.name, _recorded(given), terms)
    earlier = None if resume is None else run_to_resume(resume, terms, algorithm, source)
    checkpoints = Checkpoints(checkpoint, real_number("checkpoint_seconds", seconds, 0.0), earlier, resume)
    if earlier is not None:
        loop.restore(earlier)
    return loop.finish(checkpoints, progress)


def _recorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Functions and models are kept by name."""
    named = {name: name_of(value) for name, value in settings.items() if callable(value)}
    models = {name: repr(value) for name, value in settings.items() if isinstance(value, MarkovGame | Simulator)}
    return {**settings, **named, **models}

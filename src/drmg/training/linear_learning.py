"""`drmg.learn` for a linear game, or for a live environment with features."""

from collections.abc import Hashable
from typing import Any, cast

import numpy as np
import pandas as pd

from drmg.algorithms.dr_cce_lsi import ENDED, DrCceLsi
from drmg.equilibria.stage import NOTIONS
from drmg.model.environment import Environment, Observation
from drmg.model.errors import DrmgError, one_of, whole_number
from drmg.model.linear_game import LinearGame, rules_of
from drmg.planning.evaluation import evaluate
from drmg.training.episodes import episode_seed
from drmg.training.history import Progress, exact_figures
from drmg.training.run import Run
from drmg.training.signals import stoppable
from drmg.uncertainty.ball import Ball

DEFAULT_EPISODES = 10_000
# Judging visits every state, which learning never does. Past this many rows it is left to `drmg.evaluate`.
MOST_JUDGED_ROWS = 10_000


@stoppable()
def learn_linear(
    game: object,
    ball: Ball,
    episodes: int | None,
    target_gap: float | None,
    equilibrium: str,
    seed: int,
    judge: bool,
    progress: Progress | None,
    settings: dict[str, Any],
) -> Run:
    if target_gap is not None:
        raise DrmgError("dr-cce-lsi has no certificate, so it cannot stop at a target gap; give episodes= instead")
    budget = whole_number("episodes", DEFAULT_EPISODES if episodes is None else episodes, 1)
    equilibrium, rng = one_of("equilibrium", equilibrium, NOTIONS), np.random.default_rng(whole_number("seed", seed))
    learner = DrCceLsi(ball, rules_of(game), episodes=budget, equilibrium=equilibrium, **settings)
    history: list[dict[str, float]] = []
    played = 0

    def note() -> None:
        history.append({"episodes": played, "samples": learner.samples, "states": learner.states_met})
        listed = isinstance(game, LinearGame) and game.rules.states is not None
        if judge and listed and (known := cast(LinearGame, game)).layout.row_count <= MOST_JUDGED_ROWS:
            history[-1] |= exact_figures(evaluate(known, learner.policy(), ball, equilibrium))
            history[-1]["played_gap"] = evaluate(known, learner.exploring, ball, equilibrium).gap

    def result(stopped: str) -> Run:
        policy, spent = learner.policy(), (played, learner.samples)
        arguments = {"episodes": episodes, "seed": seed, **settings}
        return Run(policy, None, pd.DataFrame(history), *spent, "dr-cce-lsi", ball, equilibrium, stopped, arguments)

    try:
        while played < budget:
            state = learner.number(*_first_state(game, rng, episode_seed(seed, played)))
            if state != ENDED and learner.plan_is_stale:
                learner.replan()
                note()
            _play(game, learner, state, rng)
            played += 1
            if progress is not None and played % 100 == 1:
                progress(played, budget, history[-1] if history else {})
    except BaseException as error:
        if learner.samples:
            error.run = result("interrupted")  # type: ignore[attr-defined]
        raise
    if not history:
        raise DrmgError("every episode began in a terminal state, so there was nothing to learn")
    note()
    return result("budget")


def _first_state(game: Any, rng: np.random.Generator, seed: int) -> tuple[Any, bool]:
    return _in_game(game, game.draw_start(rng)) if isinstance(game, LinearGame) else _live(game, game.reset(seed))


def _play(game: Any, learner: DrCceLsi, state: int, rng: np.random.Generator) -> None:
    for step in range(learner.rules.stage.horizon if state != ENDED else 0):
        choice, cut = learner.choose(step, state, rng), False
        if isinstance(game, LinearGame):
            reached = _in_game(game, game.draw_next(learner.features[state, choice], rng))
        else:
            seen = game.step(learner.rules.joint_actions[choice])
            reached, cut = _live(game, seen), seen.truncated
        following = learner.number(*reached)
        learner.record(step, state, choice, following)
        if cut or (state := following) == ENDED:
            return


def _in_game(game: LinearGame, state: Any) -> tuple[Any, bool]:
    return state, isinstance(state, Hashable) and state in game.rules.terminal


def _live(environment: Environment, seen: Observation) -> tuple[Any, bool]:
    menus = zip(environment.actions, () if seen.legal is None else seen.legal, strict=False)
    if not (seen.terminated or seen.truncated) and any(set(own) != set(given) for own, given in menus):
        raise DrmgError(f"dr-cce-lsi needs every action legal everywhere, but state {seen.state!r} has {seen.legal}")
    return seen.state, bool(seen.terminated)

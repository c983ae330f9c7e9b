"""What an algorithm that draws from a sampler is asked, and how its checkpoints become a `Run`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from drmg.certificate.statement import Certificate
from drmg.equilibria.stage import NOTIONS
from drmg.model.errors import ContradictionError, DrmgError, one_of, real_number, whole_number
from drmg.model.game import MarkovGame
from drmg.planning.evaluation import AnyPolicy, evaluate
from drmg.training.catalogue import Algorithm
from drmg.training.history import Progress, exact_figures, without_proofs
from drmg.training.run import Run
from drmg.training.sampling import Sampler, sampler_of
from drmg.training.signals import stoppable
from drmg.uncertainty.ball import Ball


class Task(NamedTuple):
    algorithm: str
    sampler: Sampler
    ball: Ball
    equilibrium: str
    budget: int
    target_gap: float | None

    def refuse_target(self) -> None:
        if self.target_gap is not None:
            raise DrmgError(
                f"{self.algorithm} proves nothing about its gap, so it cannot stop at target_gap; 'certified' can"
            )

    def require_notion(self, *notions: str) -> None:
        if self.equilibrium not in notions:
            offered = " or ".join(map(repr, notions))
            raise DrmgError(f"{self.algorithm} learns only equilibrium {offered}, not {self.equilibrium!r}")


class Checkpoint(NamedTuple):
    policy: AnyPolicy
    figures: dict[str, float]  # its line in the history
    episodes: int = 0
    certify: Callable[[], Certificate] | None = None
    on_target: bool = False


# An algorithm yields checkpoints, and between them how much of its budget it has spent.
Course = Iterator[Checkpoint | int]


@stoppable()
def run_course(
    algorithm: Algorithm,
    game: object,
    ball: Ball,
    budget: int,
    target_gap: float | None,
    equilibrium: str,
    seed: int,
    judge: bool,
    progress: Progress | None,
    settings: dict[str, Any],
) -> Run:
    """`budget` counts episodes for an online algorithm, and otherwise samples."""
    unit = "episodes" if algorithm.access == "online" else "samples"
    notion, budget = one_of("equilibrium", equilibrium, NOTIONS), whole_number(unit, budget, 1)
    target = None if target_gap is None else real_number("target_gap", target_gap, 0.0)
    task = Task(algorithm.name, sampler_of(game, seed, ball.may_leave_support), ball, notion, budget, target)
    history: list[dict[str, float]] = []

    def result(certificate: Certificate | None, stopped: str) -> Run:
        given = {unit: budget, "target_gap": target_gap, "seed": seed, **settings}
        spent = last.episodes, task.sampler.samples
        return Run(
            last.policy, certificate, pd.DataFrame(history), *spent, task.algorithm, ball, notion, stopped, given
        )

    try:
        for news in algorithm.load()(task, **settings):
            if isinstance(news, Checkpoint):
                last, line = news, {"episodes": news.episodes} if news.episodes else {}
                history.append({**line, "samples": task.sampler.samples, **news.figures})
                if judge and isinstance(game, MarkovGame):
                    history[-1] |= exact_figures(evaluate(game, news.policy, task.ball, task.equilibrium))
            if progress is not None:
                spent = (news.episodes or task.sampler.samples) if isinstance(news, Checkpoint) else news
                progress(spent, task.budget, history[-1] if history else {})
        certificate = last.certify() if last.certify else None
    except BaseException as error:
        if history:
            contradicted = isinstance(error, ContradictionError)
            history[:] = without_proofs(history) if contradicted else history
            error.run = result(None, "contradiction" if contradicted else "interrupted")  # type: ignore[attr-defined]
        raise
    return result(certificate, "target" if last.on_target else "budget")

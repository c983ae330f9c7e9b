"""What an algorithm that draws from a sampler is asked, and how its checkpoints become a `Run`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from drmg.learners.online import by_agent
from drmg.learners.run import Run
from drmg.learners.sampling import Sampler
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.planning.certificate import Certificate
from drmg.planning.evaluation import evaluate
from drmg.uncertainty.ball import Ball

Progress = Callable[[int, int, dict[str, float]], None]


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
    policy: Any
    figures: dict[str, float]  # its line in the history
    episodes: int = 0
    certify: Callable[[], Certificate] | None = None
    on_target: bool = False


# An algorithm yields checkpoints, and between them how much of its budget it has spent.
Course = Iterator[Checkpoint | int]


def run_course(
    course: Course, task: Task, judge: MarkovGame | None, progress: Progress | None, settings: dict[str, Any]
) -> Run:
    history: list[dict[str, float]] = []
    for news in course:
        if isinstance(news, Checkpoint):
            last, line = news, {"episodes": news.episodes} if news.episodes else {}
            history.append({**line, "samples": task.sampler.samples, **news.figures})
            if judge is not None:
                check = evaluate(judge, news.policy, task.ball, task.equilibrium)
                history[-1] |= {"gap": check.gap, **by_agent("value", judge.agents, check.values)}
        if progress is not None:
            spent = (news.episodes or task.sampler.samples) if isinstance(news, Checkpoint) else news
            progress(spent, task.budget, history[-1] if history else {})
    return Run(
        last.policy,
        last.certify() if last.certify else None,
        pd.DataFrame(history),
        last.episodes,
        task.sampler.samples,
        task.algorithm,
        task.ball,
        task.equilibrium,
        "target" if last.on_target else "budget",
        settings,
    )

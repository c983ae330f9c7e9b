"""The loop of an online run: play, look back, and at any moment give all that has been collected."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import pandas as pd

from drmg.certificate.statement import Certificate
from drmg.io.archive import reading, require
from drmg.model.errors import ContradictionError, real_number, whole_number
from drmg.model.policy import Policy
from drmg.training.checkpoints import Checkpoints, Terms
from drmg.training.episodes import LiveArena, SimulatedArena
from drmg.training.history import Progress, without_proofs
from drmg.training.memory import live_memory, restore_live, restore_simulated, simulated_memory
from drmg.training.run import Run
from drmg.training.signals import in_one_piece, stoppable
from drmg.training.tabular_learner import Assessment, TabularLearner

# A killed live run has used seeds that its checkpoint does not show. It saves at least once in this many
# episodes, and skips this many seeds when resumed.
_SEEDS_IN_RESERVE = 100_000


class Training:
    """`settings` holds `episodes` and `target_gap` as the user gave them."""

    def __init__(
        self,
        learner: TabularLearner,
        arena: SimulatedArena | LiveArena,
        settings: dict[str, Any],
        terms: Terms,
        name: str,
    ) -> None:
        self._learner, self._arena, self._settings, self._terms, self._name = learner, arena, settings, terms, name
        self._history: list[dict[str, float]] = []  # one line a review
        self._latest: Assessment | None = None

    def restore(self, run: Run) -> None:
        with reading("the run to resume"):
            if isinstance(self._arena, LiveArena):
                restore_live(self._learner, run.memory)
                self._arena.skipped = whole_number("skipped seeds", run.memory["skipped"]) + _SEEDS_IN_RESERVE
            else:
                restore_simulated(self._learner, run.memory)
                self._arena.regret[0] = real_number("regret", run.memory["regret"])
            lines = run.history.head(whole_number("reviews", run.memory["reviews"])).to_dict("records")
            self._history = [{str(name): each for name, each in line.items()} for line in lines]
            numeric = all(kind.kind in "iuf" for kind in run.history.dtypes)
            require(not lines or (numeric and "episodes" in run.history), "the history is not a table of numbers")

    @stoppable()
    def finish(self, budget: int, checkpoints: Checkpoints, progress: Progress | None) -> Run:
        """Go on to the target or the budget. Any exception leaves with the run so far as its `run`."""
        run = None
        try:
            self._play(budget, checkpoints, progress)
            if isinstance(self._arena, LiveArena):
                self._arena.conclude()
            run = self._result()
            checkpoints.write(run)
        except BaseException as error:
            if self._learner.counts.samples or len(self._learner.step_log):
                error.run = run = run or self._salvaged(error)  # type: ignore[attr-defined]
                try:
                    checkpoints.write(run)
                except Exception as failure:
                    error.add_note(f"The run is this exception's `run`, but it could not be saved: {failure}")
            raise
        return run

    def _play(self, budget: int, checkpoints: Checkpoints, progress: Progress | None) -> None:
        learner, saved_at = self._learner, self._learner.episodes
        if self._reviewed() and learner.episodes < learner.next_review and self._reached(learner.assess()):
            return
        while True:
            with self._in_one_piece():
                if learner.episodes >= learner.next_review and learner.space.row_count:
                    self._latest = learner.review()
                    self._history[len(self._history) - self._reviewed() :] = [self._line(self._latest)]
                    if self._reached(self._latest):
                        return
            if learner.episodes >= budget:
                return
            overdue = isinstance(self._arena, LiveArena) and learner.episodes + 1 >= saved_at + _SEEDS_IN_RESERVE
            if learner.space.row_count and checkpoints.now_and_then(self._so_far, overdue=overdue):
                saved_at = learner.episodes
            if progress is not None:
                progress(learner.episodes, budget, self._history[-1] if self._history else {})
            with self._in_one_piece():
                self._arena.play(min(budget, learner.next_review) - learner.episodes)

    def _reviewed(self) -> bool:
        """Whether the history's last line is about this very moment."""
        return bool(self._history) and self._history[-1]["episodes"] == self._learner.episodes

    def _reached(self, assessment: Assessment) -> bool:
        target, budget = self._settings["target_gap"], self._settings["episodes"]
        return bool(assessment.width <= target if target is not None else budget is None and assessment.settled)

    def _line(self, assessment: Assessment) -> dict[str, float]:
        spending = {"episodes": self._learner.episodes, "samples": self._learner.counts.samples}
        return {**spending, **assessment.figures, **self._arena.judged(assessment)}

    def _result(self) -> Run:
        assessment = (self._latest if self._reviewed() else None) or self._learner.assess()
        history = self._history if self._reviewed() else [*self._history, self._line(assessment)]
        certificate = self._learner.certificate_of(assessment, self._settings["target_gap"])
        return self._run(assessment.policy, certificate, history, "target" if self._reached(assessment) else "budget")

    def _so_far(self) -> Run:
        return replace(self._result(), stopped="interrupted")

    def _salvaged(self, error: BaseException) -> Run:
        if not isinstance(error, ContradictionError):
            try:
                return self._so_far()
            except (Exception, KeyboardInterrupt) as failure:  # the data matter more than a fresh policy
                error = failure
        policy = self._latest.policy if self._latest else Policy.uniform(self._learner.space.layout)
        if not isinstance(error, ContradictionError):
            return self._run(policy, None, self._history, "interrupted")
        return self._run(policy, None, without_proofs(self._history), "contradiction")

    def _run(self, policy: Policy, proof: Certificate | None, history: list[dict[str, float]], stopped: str) -> Run:
        learner, arena = self._learner, self._arena
        if isinstance(arena, LiveArena):
            memory = live_memory(learner) | {"skipped": arena.skipped}
        else:
            memory = simulated_memory(learner) | {"regret": float(arena.regret[0])}
        return Run(
            policy,
            proof,
            pd.DataFrame(history),
            learner.episodes,
            learner.counts.samples,
            self._name,
            learner.ball,
            learner.equilibrium,
            stopped,
            self._settings,
            learner.step_log.table(learner.space) if len(learner.step_log) else None,
            memory | {"terms": self._terms, "reviews": len(self._history)},
        )

    def _in_one_piece(self) -> AbstractContextManager[None]:
        """A simulated game stops only where resuming is exact. A live one may be a machine that has to stop at once."""
        return in_one_piece(wait=not isinstance(self._arena, LiveArena) and self._learner.episodes > 0)

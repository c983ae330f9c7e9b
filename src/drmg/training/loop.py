"""The one run loop. It owns the budget, the history, judging, interruption and checkpoints, for every algorithm."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from drmg.certificate.statement import Certificate
from drmg.io.archive import reading, require
from drmg.model.errors import ContradictionError, DrmgError, tell_user, whole_number
from drmg.model.policy import Policy
from drmg.training.algorithm import Algorithm, Result
from drmg.training.checkpoints import Checkpoints, Terms, unit_of
from drmg.training.history import Line, Progress, without_proofs
from drmg.training.run import Run
from drmg.training.signals import in_one_piece, stoppable
from drmg.training.sources import Source


class RunLoop:
    """`settings` are the run's arguments as the user gave them, and `terms` what resuming must find the same."""

    def __init__(self, algorithm: Algorithm, source: Source, name: str, settings: dict[str, Any], terms: Terms) -> None:
        self._algorithm = algorithm
        self._source = source
        self._name = name
        self._settings = settings
        self._terms = terms
        self._task = algorithm.task
        self._unit = unit_of(algorithm)
        self._history: list[Line] = []  # one line a review
        self._latest: Result | None = None

    def restore(self, run: Run) -> None:
        with reading("the run to resume"):
            self._algorithm.restore(run)
            self._source.restore(run)
            lines = run.history.head(whole_number("reviews", run.memory["reviews"])).to_dict("records")
            self._history = [{str(name): each for name, each in line.items()} for line in lines]
            numeric = all(kind.kind in "iuf" for kind in run.history.dtypes)
            require(not lines or (numeric and self._unit in run.history), "the history is not a table of numbers")
        if run.stopped == "target" and self._just_reviewed() and not self._source.live:
            # That line may be of a policy that was chosen to meet the earlier target.
            self._history[-1] = self._line(self._algorithm.result())

    @stoppable()
    def finish(self, checkpoints: Checkpoints, progress: Progress | None) -> Run:
        """Go on to the target or the budget. Any exception leaves with the run so far as its `run`."""
        run = None
        try:
            self._learn(checkpoints, progress)
            self._source.conclude()
            self._algorithm.conclude(self._source.handle())
            run = self._current_run()
            if progress is not None:
                progress(
                    self._spent(), self._task.budget, {str(name): last for name, last in run.history.iloc[-1].items()}
                )
            checkpoints.write(run)
        except BaseException as error:
            run = run or self._salvaged(error)
            if run is not None:
                error.run = run  # type: ignore[attr-defined]
                try:
                    checkpoints.write(run)
                except Exception as failure:
                    error.add_note(f"The run is this exception's `run`, but it could not be saved: {failure}")
            raise
        finally:
            self._source.close()
        if advice := self._algorithm.advice():
            tell_user(advice)
        return run

    def _learn(self, checkpoints: Checkpoints, progress: Progress | None) -> None:
        algorithm = self._algorithm
        budget = self._task.budget
        handle = self._source.handle()
        saved_at = self._spent()
        if self._just_reviewed() and self._spent() < algorithm.next_review and self._reached(algorithm.result()):
            return
        while True:
            spent = self._spent()
            if spent >= algorithm.next_review and self._review(spent):
                return
            if spent >= budget or algorithm.finished:
                return
            overdue = self._source.must_save(spent - saved_at)
            if (spent or self._history) and checkpoints.now_and_then(self._run_so_far, overdue=overdue):
                saved_at = spent
            if progress is not None:
                progress(spent, budget, self._history[-1] if self._history else {})
            with self._in_one_piece():
                self._source.offer(algorithm, handle, max(1, min(budget, algorithm.next_review) - spent))
            if self._spent() == spent and not algorithm.finished:
                raise DrmgError(
                    f"{self._name} took no {self._unit} in learn; it must take some, or set finished = True"
                )

    def _review(self, spent: int) -> bool:
        """Add a line to the history. Returns whether the run has reached its target."""
        with self._in_one_piece():
            self._latest = _checked(self._algorithm.review(spent), self._name)
            line = self._line(self._latest)
            if self._history and self._history[-1][self._unit] == line[self._unit]:
                self._history.pop()
            self._history.append(line)
        return self._reached(self._latest)

    def _spending(self) -> Line:
        episodes, samples = self._algorithm.spent(self._source.episodes, self._source.samples)
        return {"samples": samples} if self._unit == "samples" else {"episodes": episodes, "samples": samples}

    def _spent(self) -> int:
        return int(self._spending()[self._unit])

    def _just_reviewed(self) -> bool:
        """Whether the history's last line is about this very moment."""
        return bool(self._history) and all(self._history[-1].get(name) == n for name, n in self._spending().items())

    def _reached(self, result: Result) -> bool:
        if self._task.target_gap is not None:
            return result.bound is not None and result.bound <= self._task.target_gap
        return self._settings.get(self._unit) is None and result.settled

    def _line(self, result: Result) -> Line:
        return {**self._spending(), **result.figures, **self._source.judge(result, self._task)}

    def _current_run(self) -> Run:
        reviewed = self._just_reviewed()
        result = self._latest if reviewed and self._latest else _checked(self._algorithm.result(), self._name)
        history = self._history if reviewed else [*self._history, self._line(result)]
        certificate = self._source.certificate_of(self._algorithm, result)
        if self._algorithm.why_unproved():
            settled = self._task.target_gap is None and self._reached(result)
            return self._run(result.policy, None, without_proofs(history), "target" if settled else "budget")
        return self._run(result.policy, certificate, history, "target" if self._reached(result) else "budget")

    def _run_so_far(self) -> Run:
        return replace(self._current_run(), stopped="interrupted")

    def _salvaged(self, error: BaseException) -> Run | None:
        if self._algorithm.access == "offline":
            return None  # the data are the user's own
        if not self._spending()["samples"] and self._algorithm.steps_taken() is None:
            return None
        if not isinstance(error, ContradictionError):
            try:
                return self._run_so_far()
            except (Exception, KeyboardInterrupt) as failure:  # the data matter more than a fresh policy
                error = failure
        policy = self._latest.policy if self._latest else None
        with suppress(DrmgError):
            # A network's weights stand whatever was declared, so its newest policy is sound.
            policy = self._algorithm.result().policy if self._algorithm.takes_vectors else policy
            policy = policy or self._algorithm.fallback_policy() or self._source.fallback_policy()
        if policy is None:
            return None
        if not isinstance(error, ContradictionError):
            return self._run(policy, None, self._history, "interrupted")
        return self._run(policy, None, without_proofs(self._history), "contradiction")

    def _run(self, policy: Policy, proof: Certificate | None, history: list[Line], stopped: str) -> Run:
        algorithm = self._algorithm
        spending = self._spending()
        log = algorithm.steps_taken()
        memory = {}
        if self._terms:
            memory = algorithm.memory() | self._source.memory() | {"terms": self._terms, "reviews": len(self._history)}
        return Run(
            policy=policy,
            certificate=proof,
            history=pd.DataFrame(history),
            episodes=int(spending.get("episodes", 0)),
            samples=int(spending["samples"]),
            algorithm=self._name,
            ball=self._task.ball,
            equilibrium=self._task.equilibrium,
            stopped=stopped,
            settings=self._settings,
            log=self._source.log() if log is None else log,
            memory=memory,
            told=", and ".join(filter(None, [self._task.problem.told, algorithm.also_told])),
            shares_counts=algorithm.shares_counts,
            improvement=algorithm.improvement,
            gains_found=algorithm.gains_found,
            why_unproved=algorithm.why_unproved(),
        )

    def _in_one_piece(self) -> AbstractContextManager[None]:
        """A simulated game stops only where resuming is exact, but not while its first call compiles."""
        return in_one_piece(wait=not self._source.live and self._spent() > 0)


def _checked(result: object, name: str) -> Result:
    if not isinstance(result, Result) or not isinstance(result.policy, Policy):
        given = type(result.policy if isinstance(result, Result) else result).__name__
        raise DrmgError(f"{name} must give a drmg.Policy, such as Policy.from_mapping makes, and not a {given}")
    return result

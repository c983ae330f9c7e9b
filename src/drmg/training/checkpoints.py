"""Checkpoints, and making sure that a run is resumed on the terms that it began with."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from drmg.io.archive import reading
from drmg.model.errors import Argument, DrmgError
from drmg.training.algorithm import Algorithm
from drmg.training.run import Run
from drmg.training.saving import load, save
from drmg.training.sources import Source
from drmg.uncertainty.radii import RowRadii

FilePath = str | os.PathLike[str]
Terms = dict[str, str]

# After a contradiction in a simulated game, the counts stand and only these were wrong.
_FACTS = ("min_probability", "states", "fixed_rewards")
# However short the interval, checkpoints take at most about this share of the time.
_SHARE_OF_TIME = 0.1


def terms_of(name: str, algorithm: Algorithm, source: Source, settings: Mapping[str, Any]) -> Terms:
    """All that must stay the same, by name. A digest, which starts with #, stands for what is too long to show."""
    task = algorithm.task
    problem = task.problem
    shown = {
        "algorithm": name,
        "ball": task.ball,
        **({unit_of(algorithm): task.budget} if algorithm.plans_by_budget else {}),
        **settings,
        "equilibrium": task.equilibrium,
        "seed": task.seed,
        "agents": problem.agents,
        "actions": problem.actions,
        "horizon": problem.horizon,
        "discount": problem.discount,
    }
    plain = {key: each for key, each in vars(task.ball).items() if isinstance(each, str | int | float | tuple | list)}
    long: dict[str, Any] = {"ball's attributes": [sorted(plain.items())]}
    public = {key: each for key, each in vars(task.ball).items() if key != "radius" and not key.startswith("_")}
    if tables := {key: each for key, each in public.items() if isinstance(each, Mapping | np.ndarray)}:
        long["ball's tables"] = [tables]
    if isinstance(task.ball.radius, RowRadii) and problem.known_layout is not None:
        long["radius of some row"] = [task.ball.radius.table(problem.layout)]
    texts = {"the game": source.kind} | {key: _text(each) for key, each in shown.items()}
    return texts | _written(long | algorithm.terms() | source.terms())


def unit_of(algorithm: Algorithm) -> str:
    """What its budget counts."""
    return "samples" if algorithm.access == "generative" else "episodes"


def run_to_resume(resume: Run | FilePath, terms: Terms, algorithm: Algorithm, source: Source) -> Run:
    run = resume if isinstance(resume, Run) else load(resume)
    if not isinstance(run, Run) or "terms" not in run.memory:
        raise DrmgError(f"cannot resume {run!r}: it holds no online or generative run that can go on")
    with reading("the run to resume"):
        earlier = {str(name): str(text) for name, text in run.memory["terms"].items()}
    if "source" not in run.memory:
        earlier = _from_format_1(earlier, terms, source)
    changed = [name for name in terms | earlier if earlier.get(name, "None") != terms.get(name, "None")]
    if run.stopped == "contradiction":
        if algorithm.takes_vectors:
            raise DrmgError(
                "cannot resume: the data contradicted an assumption. Mend it and start anew, or give run.policy as it "
                "stands to drmg.certify"
            )
        if run.log is not None:
            raise DrmgError(
                "cannot resume: the data contradicted an assumption; mend it, and start anew with ", Argument("log")
            )
        if not set(changed) & set(_FACTS):
            raise DrmgError("cannot resume: the data contradicted a declared fact, so change or drop that fact")
        changed = [name for name in changed if name not in _FACTS]
    if changed:
        name = changed[0]
        was = earlier.get(name, "#")
        now = terms.get(name, "#")
        how = f"the {name} changed" if "#" in (was[:1], now[:1]) else f"{name} was {was:.200}, and is now {now:.200}"
        raise DrmgError(f"cannot resume: {how}")
    unit = unit_of(algorithm)
    budget = algorithm.task.budget
    if budget < getattr(run, unit):
        verb = "played" if unit == "episodes" else "drawn"
        raise DrmgError(
            "cannot resume with ", Argument(unit, budget), f": the run has already {verb} {getattr(run, unit):,}"
        )
    return run


def _from_format_1(earlier: Terms, terms: Terms, source: Source) -> Terms:
    """A format 1 run's terms as they would be written now. It knew nothing of what moved mass earns."""
    alike = [name for name, text in _written(source.format_1_terms()).items() if earlier.get(name) == text]
    return earlier | {name: terms[name] for name in (*alike, "rewards of moved mass", "ball's tables") if name in terms}


def _written(terms: Mapping[str, Any]) -> Terms:
    return {name: _digest(each) if isinstance(each, list) else _text(each) for name, each in terms.items()}


class Checkpoints:
    """Saves a run to one path, now and then. With no path it does nothing."""

    def __init__(self, path: FilePath | None, seconds: float, resumed: Run | None, source: object) -> None:
        """`source` is where the `resumed` run came from. No other run is ever overwritten."""
        self._path = path
        self._seconds = seconds
        self._due = 0.0
        if path is None:
            return
        if not isinstance(path, str | os.PathLike):
            raise DrmgError(f"checkpoint must be a path, not {path!r}")
        own = isinstance(source, str | os.PathLike) and os.path.realpath(source) == os.path.realpath(path)
        if os.path.lexists(path) and not own and not (resumed and _continues(resumed, load(path))):
            raise DrmgError(f"{os.fspath(path)} exists already: resume from it, or choose another checkpoint path")

    def now_and_then(self, run: Callable[[], Run], *, overdue: bool) -> bool:
        """Returns whether it saved."""
        begun = time.monotonic()
        if self._path is None or (begun < self._due and not overdue):
            return False
        self.write(run())
        self._due = time.monotonic() + max(self._seconds, (time.monotonic() - begun) / _SHARE_OF_TIME)
        return True

    def write(self, run: Run) -> None:
        if self._path is not None:
            save(run, self._path)


def _continues(run: Run, other: object) -> bool:
    return isinstance(other, Run) and other.memory.get("terms") == run.memory["terms"] and other.samples <= run.samples


def _text(value: Any) -> str:
    """Equal settings read the same, whatever their types."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{key!r}: {_text(each)}" for key, each in value.items())) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else _text(part).encode())
    return f"#{digest.hexdigest()}"

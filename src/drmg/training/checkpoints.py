"""Checkpoints, and making sure that a run is resumed on the terms that it began with."""

import hashlib
import inspect
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from drmg.io.archive import reading
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.training.catalogue import Algorithm
from drmg.training.run import Run
from drmg.training.saving import load, save
from drmg.training.tabular_learner import TabularLearner

FilePath = str | os.PathLike[str]
Terms = dict[str, str]

# After a contradiction in a simulated game, the counts stand and only these were wrong.
_FACTS = ("min_probability", "states", "fixed_rewards")
# However short the interval, checkpoints take at most about this share of the time.
_SHARE_OF_TIME = 0.1


def terms_of(game: Any, learner: TabularLearner, chosen: Algorithm, settings: Mapping[str, Any]) -> Terms:
    """All that must stay the same, by name. A digest, which starts with #, stands for what is too long to show."""
    parameters = inspect.signature(chosen.load()).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty}
    ball, space, counts = learner.ball, learner.space, learner.counts
    plain = {name: each for name, each in vars(ball).items() if isinstance(each, str | int | float | tuple | list)}
    shown = {
        "algorithm": chosen.name,
        "ball": ball,
        **defaults,
        **settings,
        "equilibrium": learner.equilibrium,
        "seed": learner.seed,
        "agents": list(space.agents),
        "actions": [list(own) for own in game.actions],
        "horizon": space.horizon,
        "discount": getattr(game, "discount", 1.0),
    }
    long: dict[str, Any] = {"ball's attributes": [sorted(plain.items())]}
    if learner.stream_offset:
        position, rows = counts.outcomes(space.row_count)[1], counts.tally.rows
        long["log"] = [rows.next_state[position], rows.weight[position], rows.reward[position]]
    if isinstance(game, MarkovGame):
        layout = game.layout
        long["game's states"] = [list(layout.states), layout.terminal]
        long["game's legal actions"] = [layout.options, layout.legal, layout.headcount]
        long["game's transitions"] = [game.outcome_start, game.next_state, game.probability]
        long |= {"game's rewards": [game.reward], "start distribution": [game.initial]}
    else:
        shown["reward_range"] = np.asarray(game.reward_range, float).tolist()
    kind = {"the game": "simulated" if isinstance(game, MarkovGame) else "live"}
    return kind | {name: _text(each) for name, each in shown.items()} | {name: _digest(long[name]) for name in long}


def run_to_resume(resume: Run | FilePath, terms: Terms, budget: int) -> Run:
    run = resume if isinstance(resume, Run) else load(resume)
    if not isinstance(run, Run) or "terms" not in run.memory:
        raise DrmgError(f"cannot resume {run!r}: only online runs of certified, mornavi and multi-nash-vi can go on")
    with reading("the run to resume"):
        earlier = {str(name): str(text) for name, text in run.memory["terms"].items()}
    changed = [name for name in terms | earlier if earlier.get(name) != terms.get(name)]
    if run.stopped == "contradiction":
        if run.log is not None:
            raise DrmgError("cannot resume: the data contradicted an assumption; mend it, and start anew with log=")
        if not set(changed) & set(_FACTS):
            raise DrmgError("cannot resume: the data contradicted a declared fact, so change or drop that fact")
        changed = [name for name in changed if name not in _FACTS]
    for name in changed:
        was, now = earlier.get(name, "#"), terms.get(name, "#")
        how = f"the {name} changed" if "#" in (was[:1], now[:1]) else f"{name} was {was:.200}, and is now {now:.200}"
        raise DrmgError(f"cannot resume: {how}")
    if budget < run.episodes:
        raise DrmgError(f"cannot resume with episodes={budget}: the run has already played {run.episodes:,}")
    return run


class Checkpoints:
    """Saves a run to one path, now and then. With no path it does nothing."""

    def __init__(self, path: FilePath | None, seconds: float, resumed: Run | None, source: object) -> None:
        """`source` is where the `resumed` run came from. No other run is ever overwritten."""
        self._path, self._seconds, self._due = path, seconds, 0.0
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

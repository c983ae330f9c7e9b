"""A worker's part of a study: open a run's game, learn, and judge the result."""

import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

import drmg
from drmg.adapters.sources import open_source
from drmg.experiments.study import Job, located
from drmg.games.catalogue import GAMES
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.problem import Problem
from drmg.planning.evaluation import evaluate
from drmg.planning.solution import known_game, solve
from drmg.training.history import by_agent
from drmg.training.learning import learn
from drmg.training.run import Run
from drmg.uncertainty.ball import Ball

Contents = Mapping[str, bytes]

_REHEARSAL = {"episodes": 10, "samples": 1000}
_SOURCE_SETTINGS = ("horizon", "initial", "discount", "reward_range")
# Runs come in the order of their games, so the latest game is the one worth keeping.
_latest: dict[str, MarkovGame] = {}


def run(jobs: list[Job], files: Contents) -> dict[str, Any]:
    """The record of the one job: its final figures and its history."""
    (job,) = jobs
    settings, game, ball = job.settings, _game(job, files), _ball(job)
    began = time.perf_counter()
    outcome = _learn(job, game, files)
    seconds, history, agents = time.perf_counter() - began, outcome.history, game.agents
    final: dict[str, Any] = {"horizon": game.horizon, "agents": len(agents)}
    if isinstance(game, MarkovGame):
        if settings["algorithm"]["access"] == "offline":
            check = evaluate(game, outcome.policy, ball, settings["equilibrium"])
            history = history.assign(gap=check.gap, **by_agent("value", agents, check.values))
        final |= {"states": len(game.states), "joint_actions": int(np.diff(game.layout.row_start).max())}
        with suppress(DrmgError):  # not every ball or stage game can be solved
            final["equilibrium_value"] = float(solve(game, ball, settings["equilibrium"]).values.mean())
    columns = {str(name): history[name].tolist() for name in history}
    if values := [columns[name] for agent in agents if (name := f"value_{agent}") in columns]:
        columns["value"] = np.mean(values, axis=0).tolist()
    final |= {name: column[-1] for name, column in columns.items()}
    final |= {"stopped": outcome.stopped, "seconds": seconds}
    final["explanation"] = outcome.certificate.explanation if outcome.certificate else ""
    return {"final": final, "history": columns}


def rehearse(jobs: list[Job], files: Contents) -> None:
    """Refuse a game or a ball that cannot be made, and an algorithm that fails on every game and ball."""
    agents: dict[str, tuple[str, ...]] = {}
    for job in jobs:
        with _blaming(f"game {job.labels['game']!r}"):
            if job.labels["game"] not in agents:
                agents[job.labels["game"]] = tuple(_game(job, files).agents)
        with _blaming(f"ball {job.labels['ball']!r} in game {job.labels['game']!r}"):
            _ball(job).check_agents(agents[job.labels["game"]])
    for label in dict.fromkeys(job.labels["algorithm"] for job in jobs):
        with _blaming(f"algorithm {label!r}"):
            _try_until_one_works([job for job in jobs if job.labels["algorithm"] == label], files)
    # Some notions have solvers of their own, which are compiled on first use.
    for job in {job.settings["equilibrium"]: job for job in jobs}.values():
        if job.settings["equilibrium"] != jobs[0].settings["equilibrium"]:
            with suppress(Exception):
                _try_until_one_works([job], files)


def _try_until_one_works(jobs: list[Job], files: Contents) -> None:
    first = None
    for job in jobs:
        budget = job.settings["budget"]
        short = {unit: min(amount, _REHEARSAL.get(unit, amount)) for unit, amount in budget.items()}
        online = job.settings["algorithm"]["access"] == "online"
        # An algorithm that shares its samples out may find the short budget too small.
        for attempt in [{"episodes": _REHEARSAL["episodes"]} | short] if online else [short, budget]:
            try:
                run([job._replace(settings=job.settings | {"budget": attempt})], files)
                return
            except Exception as error:
                first = error if job is jobs[0] else first
    if first is not None:
        raise first


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    with located(place):
        try:
            yield
        except DrmgError:
            raise
        except Exception as error:
            raise DrmgError(f"{type(error).__name__}: {error}") from error


def _learn(job: Job, game: Any, files: Contents) -> Run:
    settings, algorithm, budget, ball = job.settings, job.settings["algorithm"], job.settings["budget"], _ball(job)
    if settings["version"] != drmg.__version__:
        raise DrmgError(f"a worker has drmg {drmg.__version__}, but the study runs on {settings['version']}")
    given = {"algorithm": algorithm["name"], "equilibrium": settings["equilibrium"], **algorithm["options"]}
    if algorithm["access"] != "offline":
        entry_point: Any = learn if algorithm["access"] == "online" else drmg.learn_generative
        outcome: Run = entry_point(game, ball, seed=settings["seed"], **budget, **given)
        return outcome
    given = _told_of(known_game(game), ball) | given
    if "log" not in algorithm:
        return drmg.learn_offline(drmg.play(game, seed=settings["seed"], **budget), ball, **given)
    with _on_disk(algorithm["log"], files, "the log") as path:
        return drmg.learn_offline(path, ball, **given)


def _told_of(game: MarkovGame, ball: Ball) -> dict[str, Any]:
    """What an offline learner may know of the game besides its log."""
    layout = game.layout
    actions: list[dict[Any, list[Any]]] = [{} for _ in game.agents]
    for node in np.flatnonzero(layout.options[:, 0]).tolist():
        for own, legal in zip(actions, layout.legal_actions(node), strict=True):
            listed = own.setdefault(layout.states[node // layout.layers], [])
            listed += [action for action in legal if action not in listed]
    return {
        "horizon": game.horizon,
        "discount": game.discount,
        "reward_range": Problem.of_game(game, ball.may_leave_support).reward_range.T,
        "actions": actions,
        "stationary": layout.layers == 1,
    }


def _ball(job: Job) -> Ball:
    entry = job.settings["ball"]
    ball: Ball = getattr(drmg, entry["name"])(job.settings["radius"], **entry["options"])
    return ball


def _game(job: Job, files: Contents) -> Any:
    """A live environment is opened afresh, so that no run can leave anything behind for the next."""
    entry = job.settings["game"]
    if (game := _latest.get(key := json.dumps(entry))) is not None:
        return game
    _latest.clear()
    if "file" in entry:
        with _on_disk(entry["file"], files, "the file") as path:
            opened = _open(str(path), entry["options"])
    else:
        opened = _open(entry["name"], entry["options"])
    if isinstance(opened, MarkovGame):
        _latest[key] = opened
    return opened


def _open(name: str, options: Mapping[str, Any]) -> Any:
    if name in GAMES:
        return drmg.load_game(name, **options)
    for key in sorted(options.keys() - set(_SOURCE_SETTINGS)):
        raise DrmgError(f"there is no setting {key!r}; this game takes {', '.join(_SOURCE_SETTINGS)}")
    return open_source(name, **options)


@contextmanager
def _on_disk(key: str, files: Contents, called: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="drmg-") as folder:
        path = Path(folder, key)
        path.write_bytes(files[key])
        try:
            yield path
        except DrmgError as error:
            raise type(error)(str(error).replace(str(path), called)) from None

"""A learning run's result: what is printed, what is written, and what is kept if it stops short."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import drmg
from drmg.cli import describing
from drmg.cli.folder import POLICY, RUN, SAVED_POLICY, SUMMARY, finish, outdated, put
from drmg.cli.printing import note, number, paragraph
from drmg.cli.wording import in_flags
from drmg.io.atomic import before_replacing
from drmg.model.errors import DrmgError

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame
    from drmg.planning.evaluation import Evaluation
    from drmg.training.run import Run

LOG = "log.csv"
HISTORY = "history.csv"
FIGURE = "learning.png"
FILES = (RUN, LOG, POLICY, SAVED_POLICY, HISTORY, FIGURE)
# The summary is the first to go and the last to come, so where it stands, the rest do too.
_RESULTS = (SUMMARY, POLICY, SAVED_POLICY, HISTORY, FIGURE, LOG)


def present(
    run: Run, access: str, game: MarkovGame | str, check: Evaluation | None, out: Path | None, as_json: bool
) -> None:
    """`game` is the source's name where the dynamics are not known."""
    if isinstance(game, str):
        summary: dict[str, Any] = {"game": game, "agents": run.policy.agents, "horizon": run.policy.horizon}
        lines = paragraph(f"{game}: agents {', '.join(run.policy.agents)}, horizon {run.policy.horizon}")
    else:
        summary = describing.game_fields(game)
        lines = describing.game_lines(game)
    summary |= {"algorithm": run.algorithm, "access": access, "ball": repr(run.ball), "equilibrium": run.equilibrium}
    summary |= {"episodes": run.episodes, "samples": run.samples, "stopped": run.stopped, "settings": run.settings}
    summary["certificate"] = run.certificate and describing.certificate_fields(run.certificate)
    lines += paragraph(_spending(run, access))
    last = run.history.iloc[-1].dropna()
    summary |= {name: last[name] for name in ("width", "regret") if name in last}
    summary |= {"improvement": run.improvement and vars(run.improvement), "why_unproved": in_flags(run.why_unproved)}
    summary["gains_found"] = run.gains_found and vars(run.gains_found)
    for estimate in filter(None, [run.improvement_line, run.gains_line]):
        lines += ["", *paragraph(estimate)]
    if run.why_unproved:
        lines += ["", *paragraph(in_flags(run.why_unproved))]
    if run.certificate:
        lines += describing.certificate_lines(run.certificate)
    elif "width" in last:
        apart = f"Its upper and lower estimates end {number(last['width'])} apart, which proves nothing."
        lines += ["", *paragraph(apart)]
    if check is not None:
        summary |= describing.evaluation_fields(check)
        heading = f"In the true game, which the learner never saw, the policy's {run.equilibrium.upper()} gap is"
        lines += describing.evaluation_lines(check, heading)
    if "regret" in last:
        lines.append(f"Regret, the sum of the gaps of the plans played: {number(last['regret'])}")
    if out is None:
        finish(summary, lines, as_json, None, {})
        return
    with rescuing(out, run):
        finish(summary, lines, as_json, out, _files(run))
    _drop_outdated(out)


def in_step(out: Path | None) -> AbstractContextManager[None]:
    """In the block, results never stand beside a later run than theirs, wherever the process is killed.

    They are renamed, which loses nothing and needs no room, once the later run is on disk and before it shows.
    """
    return nullcontext() if out is None else before_replacing(out / RUN, partial(_set_aside, out))


@contextmanager
def rescuing(out: Path | None, finished: Run | None = None) -> Iterator[None]:
    """If the block ends in an exception that carries a run, or after a `finished` one, save that run and say where."""
    try:
        yield
    except BaseException as error:
        run = getattr(error, "run", None) or finished
        written = finished and out and (out / SUMMARY).exists()
        if isinstance(run, drmg.Run) and not written:
            _rescue(run, out)
        raise


def _spending(run: Run, access: str) -> str:
    spent = {
        "online": f"played {run.episodes:,} episodes",
        "generative": f"drew {run.samples:,} samples",
        "offline": f"read {run.samples:,} steps of {run.episodes:,} episodes",
    }[access]
    target = run.settings.get("target_gap")
    ending = ""
    if run.stopped == "target" and target is not None:
        ending = f", and met the target {target:g}"
    elif run.stopped == "target":
        ending = ", and stopped once " + ("its bounds were within 1%" if run.certificate else "its result had settled")
    elif target is not None:
        ending = f", its whole budget, without meeting the target {target:g}"
    return f"The {run.algorithm} learner {spent} under {run.ball!r}{ending}."


def _files(run: Run) -> dict[str, Callable[[Path], None]]:
    from drmg.plots.learning import learning_figure
    from drmg.plots.style import save_figure

    tables = {LOG: run.log, HISTORY: run.history}
    try:
        tables[POLICY] = run.policy.to_table()
    except DrmgError as error:
        note(f"There is no {POLICY}, and the policy is in {RUN}: {error}")
    return {
        RUN: partial(drmg.save, run),
        SAVED_POLICY: partial(drmg.save, run.policy),
        **{name: partial(drmg.write_table, table) for name, table in tables.items() if table is not None},
        **({FIGURE: lambda path: save_figure(learning_figure(run), path)} if len(run.history) > 1 else {}),
    }


def _set_aside(folder: Path) -> None:
    for name in _RESULTS:
        if os.path.lexists(folder / name):
            (folder / name).replace(outdated(folder / name))


def _drop_outdated(folder: Path) -> None:
    for name in _RESULTS:
        outdated(folder / name).unlink(missing_ok=True)


def _keep(run: Run, folder: Path) -> None:
    try:
        drmg.save(run, folder / RUN)
    finally:
        if run.log is not None:
            put(folder / LOG, partial(drmg.write_table, run.log))
            note(f"Every step taken is in {folder / LOG}.")
    if run.stopped == "contradiction":
        _drop_outdated(folder)  # what they claim is disproved


def _rescue(run: Run, out: Path | None) -> None:
    """Try the --out folder, then a new folder here, and then one among the temporary files."""
    places = ("out", ".", None) if out else (".", None)
    for place in places:
        folder = None
        try:
            folder = out if out and place == "out" else Path(tempfile.mkdtemp(prefix="drmg-run-", dir=place))
            _keep(run, folder)
        except (DrmgError, OSError) as error:
            note(f"The run could not be saved: {error}")
            if folder and place != "out":
                with suppress(OSError):  # it stays if anything was saved in it
                    folder.rmdir()
            continue
        advice = f"give the same command with --out {folder} --resume"
        if run.stopped == "contradiction":
            advice = "mend the cause, and " + (advice if run.log is None else f"start anew with --log {folder / LOG}")
        spent = f"{run.episodes:,} episodes" if run.episodes else f"{run.samples:,} samples"
        note(f"Stopped after {spent}. The run so far is saved in {folder / RUN}.")
        if run.memory and "unsaved" not in run.memory:
            note(f"To go on, {advice}")
        return

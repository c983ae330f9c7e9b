"""What the user sees while a command works."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

from drmg.cli.printing import note, number

Report = Callable[[int, int, Mapping[str, float]], None]

COMPILING = "Compiling kernels for this machine. This happens once: later runs start at once."
# A learner that counts steps has a budget of episodes beyond any run.
_NO_BUDGET = 2**60
_SECONDS_BETWEEN_LINES = 10.0
_SECONDS_WHILE_COMPILING = 3.0
# Those on the terminal now.
_bars: list[object] = []


@contextmanager
def working() -> Iterator[None]:
    """Show it if kernels compile, and keep whatever a user's code prints out of the result."""
    from numba.core import event

    compiling = _Compiling()

    class Notice(event.Listener):  # type: ignore[misc]
        def on_start(self, happening: Any) -> None:
            if _is_kernel(happening):
                compiling.begin_function()

        def on_end(self, happening: Any) -> None:
            if _is_kernel(happening):
                compiling.end_function()

    with event.install_listener("numba:compile", Notice()), redirect_stdout(sys.stderr):
        yield


def _is_kernel(happening: Any) -> bool:
    """Calls back into Python compile in object mode in every process, and take a moment only."""
    return bool(getattr(happening.data["dispatcher"], "targetoptions", {}).get("nopython"))


class _Compiling:
    """Counts the functions compiled: beside a spinner on a terminal, and otherwise in a line now and then."""

    def __init__(self) -> None:
        self._depth = 0  # a function's callees compile within its own turn
        self._done = 0
        self._due = time.monotonic() + _SECONDS_WHILE_COMPILING
        self._spinner: Any = None

    def begin_function(self) -> None:
        if not self._depth and not self._done:
            note(COMPILING)
        # A terminal has room for one moving display, and a bar moves already.
        if not self._depth and sys.stderr.isatty() and not _bars:
            from rich.console import Console

            self._spinner = Console(stderr=True, highlight=False).status(self._status)
            self._spinner.start()
        self._depth += 1

    def end_function(self) -> None:
        self._depth -= 1
        self._done += 1
        if self._spinner is not None:
            self._spinner.update(self._status)
        elif not _bars and time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_WHILE_COMPILING
            note(self._status)
        if self._spinner is not None and not self._depth:
            self._spinner.stop()
            self._spinner = None

    @property
    def _status(self) -> str:
        return f"functions compiled: {self._done}"


@contextmanager
def progress_bar(unit: str) -> Iterator[Report]:
    """Yields a function of the work done, the budget and the latest figures. Off a terminal it writes a few lines."""
    if not sys.stderr.isatty():
        yield _line_reporter(unit)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True, markup=False, highlight=False), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        _bars.append(bar)
        try:
            yield lambda done, budget, figures: bar.update(
                task,
                completed=done,
                total=None if budget >= _NO_BUDGET else budget,
                description=_status(done, budget, unit, figures),
            )
        finally:
            _bars.remove(bar)


def _line_reporter(unit: str) -> Report:
    due = 0.0

    def report(done: int, budget: int, figures: Mapping[str, float]) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            note(_status(done, budget, unit, figures))

    return report


def _status(done: int, budget: int, unit: str, figures: Mapping[str, float]) -> str:
    name = next((name for name in ("certificate", "width", "gap") if name in figures), None)
    shown = "" if name is None else f", {name} {number(figures[name])}"
    limit = "" if budget >= _NO_BUDGET else f" of at most {budget:,}"
    return f"{done:,}{limit} {unit}{shown}"

"""The folder that --out names."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from drmg.cli.printing import json_text, show
from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError

SUMMARY = "summary.json"
POLICY = "policy.csv"
SAVED_POLICY = "policy.drmg"
RUN = "run.drmg"


def claim(folder: Path | None, names: Iterable[str], advice: str = "choose another --out") -> None:
    """Refuse, before any work, a folder that cannot be written or that holds one of these files or a summary."""
    if folder is None:
        return
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise DrmgError(f"cannot write to {folder}: {nearest} is not a folder that you may write in")
    for name in (*names, SUMMARY):
        for path in (folder / name, outdated(folder / name)):
            if os.path.lexists(path):
                raise DrmgError(f"{folder} already holds {path.name} from an earlier run; {advice}")


def outdated(path: Path) -> Path:
    """Where a result waits, once it no longer describes the run beside it, until a new one is written."""
    return path.with_suffix(f".outdated{path.suffix}")


def put(path: Path, write: Callable[[Path], object]) -> None:
    """Write a file. If an outdated one is waiting, go by way of that, so that its mode is kept."""
    waiting = outdated(path)
    if not os.path.lexists(waiting):
        write(path)
        return
    write(waiting)
    waiting.replace(path)


def finish(
    summary: Mapping[str, Any], lines: list[str], as_json: bool, folder: Path | None, files: Mapping[str, Any]
) -> None:
    """Write `files` and the summary if there is a folder, and print the result.

    Each of `files` is a function that takes its path.
    """

    def write_summary(path: Path) -> None:
        with atomic_path(path) as temporary:
            temporary.write_text(json_text(summary) + "\n", encoding="utf-8")

    try:
        if folder is not None:
            for name, write in {**files, SUMMARY: write_summary}.items():
                put(folder / name, write)
            lines = [*lines, "", f"Wrote {', '.join([*files, SUMMARY])} to {folder}"]
    finally:
        show(summary, lines, as_json)

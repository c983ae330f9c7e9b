"""The folder that --out names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from drmg.cli.printing import json_text, show
from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError

SUMMARY, POLICY, RUN = "summary.json", "policy.csv", "run.drmg"


def claim(folder: Path | None, names: Iterable[str], advice: str = "choose another --out") -> None:
    """Refuse, before any work, a folder that cannot be written or that holds one of these files or a summary."""
    if folder is None:
        return
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise DrmgError(f"cannot write to {folder}: {nearest} is not a folder that you may write in")
    for name in (*names, SUMMARY):
        if os.path.lexists(folder / name):
            raise DrmgError(f"{folder} already holds {name} from an earlier run; {advice}")


def finish(
    summary: Mapping[str, Any], lines: list[str], as_json: bool, folder: Path | None, files: Mapping[str, Any]
) -> None:
    """Write `files` and the summary if there is a folder, and print the result.

    Each of `files` is a function that takes its path.
    """
    try:
        if folder is not None:
            for name, write in files.items():
                write(folder / name)
            with atomic_path(folder / SUMMARY) as temporary:
                temporary.write_text(json_text(summary) + "\n", encoding="utf-8")
            lines = [*lines, "", f"Wrote {', '.join([*files, SUMMARY])} to {folder}"]
    finally:
        show(summary, lines, as_json)

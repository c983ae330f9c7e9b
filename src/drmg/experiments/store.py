"""A study's folder: one file for each finished run, and tidy tables built from them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drmg.experiments.study import Study
from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError

if TYPE_CHECKING:
    import pandas as pd

MANIFEST, RUNS, HISTORY = "study.json", "runs.parquet", "history.parquet"
_FORMAT = "drmg study 1"
# Every table has these, so that code which reads one need not ask what the study held.
_CURVES = ("episodes", "samples", "certificate", "gap", "regret", "value")
_FINAL = (*_CURVES, "equilibrium_value", "seconds")


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    title: str
    runs: pd.DataFrame  # one line a run; docs/studies.md lists the columns
    history: pd.DataFrame  # one line a checkpoint of a run
    skipped: tuple[str, ...] = ()  # algorithms that do not take one of the balls
    ran: int = 0  # the runs that this call finished

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "failed"]

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.runs["status"].value_counts().items())
        return f"<Results of {self.title!r}: {counts}>"


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def refuse_if_foreign(self) -> None:
        if os.path.lexists(self.folder / MANIFEST):
            self._manifest()
            return
        for name in (RUNS, HISTORY):
            if os.path.lexists(self.folder / name):
                raise DrmgError(f"{self.folder} holds a {name} that no study wrote; choose another folder")

    def begin(self, study: Study) -> None:
        """Earlier studies' runs stay, and count again whenever a study asks for them."""
        runs = {key: job._asdict() for key, job in study.jobs.items()}
        _write(
            self.folder / MANIFEST, {"format": _FORMAT, "title": study.title, "skipped": study.skipped, "runs": runs}
        )

    def is_done(self, run: str) -> bool:
        return self._record(run).get("status") == "done"

    def save(self, run: str, record: Mapping[str, Any]) -> None:
        _write(self.folder / "runs" / f"{run}.json", record)

    def results(self, ran: int = 0) -> Results:
        import pandas as pd

        manifest, lines, checkpoints = self._manifest(), [], []
        for run, job in manifest["runs"].items():
            record, settings = self._record(run), job["settings"]
            radius, budget = settings["radius"], settings["budget"]
            radii = radius if isinstance(radius, list) else [radius]
            key = {"run": run, **job["labels"], "radius": max(radii), "radii": ",".join(f"{r:.12g}" for r in radii)}
            key |= {name: settings[name] for name in ("equilibrium", "seed")}
            key |= {"budget": budget.get("episodes", budget.get("samples", 0)), "target_gap": budget.get("target_gap")}
            status = {"status": record.get("status", "missing"), "error": record.get("error", "")}
            origin = {"version": settings["version"], "settings": json.dumps(settings)}
            lines.append(key | status | dict.fromkeys(_FINAL) | record.get("final", {}) | origin)
            history = record.get("history", {})
            checkpoints += [
                dict(zip(history, line, strict=True), run=run) for line in zip(*history.values(), strict=True)
            ]
        runs = pd.DataFrame(lines).astype(dict.fromkeys((*_FINAL, "target_gap"), float))
        curves = pd.DataFrame(checkpoints)
        curves = curves.reindex(columns=list(dict.fromkeys(["run", *_CURVES, *curves.columns])))
        curves = curves.astype({"run": runs["run"].dtype, **dict.fromkeys(_CURVES, float)})
        return Results(manifest["title"], runs, runs[list(key)].merge(curves), tuple(manifest["skipped"]), ran)

    def write_tables(self, results: Results) -> None:
        for name, table in ((RUNS, results.runs), (HISTORY, results.history)):
            with atomic_path(self.folder / name) as temporary:
                table.to_parquet(temporary, index=False)

    def _manifest(self) -> dict[str, Any]:
        manifest = _read(self.folder / MANIFEST)
        if manifest.get("format") != _FORMAT:
            raise DrmgError(f"{self.folder} is not a study's folder: it has no {MANIFEST} that drmg sweep wrote")
        return manifest

    def _record(self, run: str) -> dict[str, Any]:
        return _read(self.folder / "runs" / f"{run}.json")


def load_results(folder: str | os.PathLike[str]) -> Results:
    """The results of a study as they stand, even while it runs or after it was killed."""
    return Store(folder).results()


def _read(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _write(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content), encoding="utf-8")

"""A study's folder: one file for each finished run, and tidy tables built from them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import drmg
from drmg.experiments.study import Job, Study
from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError

if TYPE_CHECKING:
    import pandas as pd

    from drmg.model.policy import Policy

MANIFEST = "study.json"
RUNS = "runs.parquet"
HISTORY = "history.parquet"
TESTS = "tests.parquet"
_FORMAT = "drmg study 1"
# Every table has these, so that code which reads one need not ask what the study held.
_CURVES = ("episodes", "samples", "certificate", "gap", "regret", "value")
_FINAL = (*_CURVES, "equilibrium_value", "seconds")
_TERMS = {"told": "string", "shares_counts": "boolean", "takes_stationary": "boolean"}
_TESTED = ("run", "test_game", "test_ball", "test_radius", "test_radii", "status", "error", "value", "gap", "note")


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    title: str
    runs: pd.DataFrame  # one line a run; docs/studies.md lists the columns
    history: pd.DataFrame  # one line a checkpoint of a run
    tests: pd.DataFrame  # one line for each test of a run's policy
    folder: Path
    skipped: tuple[str, ...] = ()  # algorithms that do not take one of the balls
    ran: int = 0  # the runs that this call finished

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "failed"]

    def policy(self, run: str) -> Policy:
        """The kept policy of a run, which is named as in the column "run"."""
        if not (isinstance(run, str) and (self.runs["run"] == run).any()):
            raise DrmgError(f"this study has no run {run!r}; give a value from the column 'run'")
        path = Store(self.folder).policy_path(run)
        if not path.is_file():
            raise DrmgError(f"the policy of run {run} was not kept; set keep_policies = true and sweep again")
        policy: Policy = drmg.load(path)
        return policy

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
        for name in (RUNS, HISTORY, TESTS):
            if os.path.lexists(self.folder / name):
                raise DrmgError(f"{self.folder} holds a {name} that no study wrote; choose another folder")

    def begin(self, study: Study) -> None:
        """Earlier studies' runs stay, and count again whenever a study asks for them."""
        manifest = {
            "format": _FORMAT,
            "title": study.title,
            "skipped": study.skipped,
            "runs": {key: job._asdict() for key, job in study.jobs.items()},
            "tests": {key: test._asdict() for key, test in study.tests.items()},
            "tests_of": study.tests_of,
        }
        _write(self.folder / MANIFEST, manifest)

    def is_done(self, run: str, *, with_policy: bool = False) -> bool:
        return self._record(run).get("status") == "done" and (not with_policy or self.policy_path(run).is_file())

    def save(self, run: str, record: Mapping[str, Any]) -> None:
        record = dict(record)
        if "policy" in record:
            # Any tests on file were of another policy.
            self._tests_path(run).unlink(missing_ok=True)
            with atomic_path(self.policy_path(run)) as temporary:
                temporary.write_bytes(record.pop("policy"))
        _write(self.folder / "runs" / f"{run}.json", record)

    def policy_path(self, run: str) -> Path:
        return self.folder / "policies" / f"{run}.drmg"

    def untested(self, study: Study, run: str) -> list[Job]:
        records = _read(self._tests_path(run))
        return [study.tests[key] for key in study.tests_of[run] if records.get(key, {}).get("status") != "done"]

    def save_tests(self, run: str, records: Mapping[str, Any]) -> None:
        _write(self._tests_path(run), _read(self._tests_path(run)) | dict(records))

    def results(self, ran: int = 0) -> Results:
        import pandas as pd

        manifest = self._manifest()
        lines = []
        checkpoints = []
        for run, job in manifest["runs"].items():
            record = self._record(run)
            settings = job["settings"]
            budget = settings["budget"]
            key = {"run": run, **job["labels"], **_radius_columns(settings["radius"])}
            key |= {name: settings[name] for name in ("equilibrium", "seed")}
            key |= {"budget": budget.get("episodes", budget.get("samples", 0)), "target_gap": budget.get("target_gap")}
            status = {"status": record.get("status", "missing"), "error": record.get("error", "")}
            origin = {"access": settings["algorithm"]["access"], "version": settings["version"]}
            origin["settings"] = json.dumps(settings)
            lines.append(key | status | dict.fromkeys((*_FINAL, *_TERMS)) | record.get("final", {}) | origin)
            history = record.get("history", {})
            checkpoints += [
                dict(zip(history, line, strict=True), run=run) for line in zip(*history.values(), strict=True)
            ]
        runs = pd.DataFrame(lines).astype(dict.fromkeys((*_FINAL, "target_gap"), float) | _TERMS)
        curves = pd.DataFrame(checkpoints)
        curves = curves.reindex(columns=list(dict.fromkeys(["run", *_CURVES, *curves.columns])))
        curves = curves.astype({"run": runs["run"].dtype, **dict.fromkeys(_CURVES, float)})
        which = runs[list(key)]
        tests = self._tests(manifest).astype({"run": runs["run"].dtype, "value": float, "gap": float})
        skipped = tuple(manifest["skipped"])
        return Results(
            manifest["title"], runs, which.merge(curves), which.merge(tests), self.folder.absolute(), skipped, ran
        )

    def write_tables(self, results: Results) -> None:
        tables = {RUNS: results.runs, HISTORY: results.history}
        if len(results.tests) or (self.folder / "tests").is_dir():
            tables[TESTS] = results.tests
        for name, table in tables.items():
            with atomic_path(self.folder / name) as temporary:
                table.to_parquet(temporary, index=False)

    def _tests(self, manifest: Mapping[str, Any]) -> pd.DataFrame:
        import pandas as pd

        lines = []
        for run, keys in manifest.get("tests_of", {}).items():
            records = _read(self._tests_path(run))
            for key in keys:
                test = manifest["tests"][key]
                which = test["labels"] | _radius_columns(test["settings"]["radius"])
                line = {"run": run, "status": "missing", "error": "", "note": ""}
                lines.append(line | {f"test_{name}": each for name, each in which.items()} | records.get(key, {}))
        table = pd.DataFrame(lines)
        return table.reindex(columns=list(dict.fromkeys([*_TESTED, *table.columns])))

    def _tests_path(self, run: str) -> Path:
        return self.folder / "tests" / f"{run}.json"

    def _manifest(self) -> dict[str, Any]:
        manifest = _read(self.folder / MANIFEST)
        if manifest.get("format") != _FORMAT:
            raise DrmgError(f"{self.folder} is not a study's folder: it has no {MANIFEST} that drmg sweep wrote")
        return manifest

    def _record(self, run: str) -> dict[str, Any]:
        return _read(self.folder / "runs" / f"{run}.json")


def load_results(folder: str | os.PathLike[str]) -> Results:
    """The results of a study as they stand, even while it runs or after it was killed.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as out:
    ...     _ = drmg.experiments.sweep({"games": "cooperative", "radii": 0.1, "episodes": 20}, out)
    ...     load_results(out)
    <Results of 'study': 1 done>
    """
    return Store(folder).results()


def _radius_columns(radius: float | list[float] | dict[str, float]) -> dict[str, Any]:
    if isinstance(radius, dict):
        named = ",".join(f"{agent}={each:.12g}" for agent, each in radius.items())
        return {"radius": max(radius.values()), "radii": named}
    radii = radius if isinstance(radius, list) else [radius]
    return {"radius": max(radii), "radii": ",".join(f"{each:.12g}" for each in radii)}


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

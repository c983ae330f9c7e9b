"""`drmg sweep`."""

from pathlib import Path
from typing import Annotated

import typer

import drmg
from drmg.cli import options
from drmg.cli.options import argument, flag
from drmg.cli.parsing import workers_from
from drmg.cli.printing import note, paragraph, show
from drmg.cli.waiting import progress_bar

_FAILURES_SHOWN = 10


def sweep(
    study: Annotated[Path, argument("A TOML file that lists games, algorithms, balls, radii and seeds.", "STUDY")],
    out: Annotated[Path, flag("The study's folder. Runs that it already holds are not repeated.", "DIR")],
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Run a grid of games, algorithms, radii and seeds, on every core or on a cluster."""
    try:
        with progress_bar("runs") as report:
            results = drmg.experiments.sweep(study, out, workers=workers_from(workers, scheduler), progress=report)
    except KeyboardInterrupt:
        note("Interrupted. Finished runs are kept: give the same command again to go on.")
        raise typer.Exit(130) from None
    failures = results.failures[["run", "game", "algorithm", "ball", "radii", "seed", "error"]].to_dict("records")
    total = len(results.runs)
    ran = results.ran
    kept = total - ran - len(failures)
    lines = [f"{total:,} runs: {ran:,} done now, {kept:,} done earlier, {len(failures):,} failed."]
    lines += [f"Skipped: {reason}." for reason in results.skipped]
    for each in failures[:_FAILURES_SHOWN]:
        which = f"{each['algorithm']} in {each['game']}, {each['ball']} {each['radii']}, seed {each['seed']}"
        lines += paragraph(f"{which}: {each['error']}", "Failed: ")
    tests = results.tests
    test_errors = tests["error"][tests["status"] == "failed"].tolist() if len(tests) else []
    for error in test_errors[:_FAILURES_SHOWN]:
        lines += paragraph(error, "Test failed: ")
    tables = "runs.parquet, history.parquet and tests.parquet" if len(tests) else "runs.parquet and history.parquet"
    lines.append(f"Wrote {tables} to {out}. For figures: drmg report {out}")
    summary = {"title": results.title, "runs": total, "ran": ran, "kept": kept, "failures": failures}
    show(summary | {"failed_tests": test_errors, "skipped": results.skipped, "out": out}, lines, as_json)
    if failures or test_errors:
        raise typer.Exit(1)

"""`drmg reproduce`."""

from pathlib import Path
from typing import Annotated

import drmg
from drmg.cli import options
from drmg.cli.options import argument, flag
from drmg.cli.parsing import workers_from
from drmg.cli.printing import paragraph, show, table
from drmg.cli.waiting import progress_bar
from drmg.experiments.catalogue import REPRODUCTIONS


def reproduce(
    name: Annotated[str | None, argument(f"One of {', '.join(REPRODUCTIONS)}. Without it, list them.", "NAME")] = None,
    out: Annotated[Path | None, flag("The folder for the figure and its data (default NAME).", "DIR")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Run one of the shipped experiments, and write its figure and data."""
    if name is None:
        listed = {each: entry.summary for each, entry in REPRODUCTIONS.items()}
        show(listed, table({"name": listed, "what it shows": listed.values()}), as_json)
        return
    with progress_bar("runs") as report:
        made = drmg.experiments.reproduce(name, out or name, workers=workers_from(workers, scheduler), progress=report)
    lines = [line for finding in made.findings for line in paragraph(finding, "- ")]
    lines += ["", f"Wrote {', '.join(map(str, made.files))}"]
    show({"name": name, "findings": made.findings, "numbers": made.numbers, "files": made.files}, lines, as_json)

"""`drmg report`."""

from pathlib import Path
from typing import Annotated

import drmg
from drmg.cli import options
from drmg.cli.options import argument
from drmg.cli.printing import show


def report(
    folder: Annotated[Path, argument("The folder that `drmg sweep` wrote.", "DIR")], as_json: options.Json = False
) -> None:
    """Draw a study's results as one self-contained page, DIR/report.html."""
    page = drmg.experiments.report(folder)
    show({"report": page}, [f"Wrote {page}"], as_json)

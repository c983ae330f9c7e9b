"""`drmg.experiments.reproduce`: run a shipped experiment, and write its figure and data."""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from drmg.experiments.catalogue import REPRODUCTIONS
from drmg.experiments.store import Results
from drmg.experiments.sweeping import Progress, sweep
from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError, one_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SHIPPED = "drmg.experiments.shipped"


@dataclass(frozen=True, eq=False)
class Reproduction:
    figure: Figure
    data: pd.DataFrame  # the numbers behind the figure
    findings: Sequence[str]  # what this run showed, in sentences
    numbers: Mapping[str, Any] = field(default_factory=dict)  # the same for programs, such as fitted slopes
    files: Sequence[Path] = ()  # filled in by `reproduce`


@dataclass(frozen=True)
class Setting:
    """Where an experiment runs. One that is not a grid may ignore it, or report its `progress`."""

    name: str
    out: Path
    workers: int | str | None = None
    progress: Progress | None = None

    def sweep(self) -> Results:
        """Run the study file that is shipped under this experiment's name."""
        results = sweep(shipped_study(self.name), self.out / self.name, workers=self.workers, progress=self.progress)
        for error in results.failures["error"].head(1):
            raise DrmgError(f"{len(results.failures)} runs of {self.name} failed, the first with: {error}")
        return results


def reproduce(
    name: str, out: str | os.PathLike[str], *, workers: int | str | None = None, progress: Progress | None = None
) -> Reproduction:
    """Write NAME.png, NAME.csv and NAME.txt in `out`. A study's runs are kept in `out`/NAME, and are not repeated."""
    name = one_of("the experiment", name, REPRODUCTIONS)
    figure, data, findings = files = [Path(out, name + suffix) for suffix in (".png", ".csv", ".txt")]
    heading = f"drmg reproduce {name}\n"
    if not (findings.is_file() and findings.read_bytes().startswith(heading.encode())):
        for path in filter(os.path.lexists, files):
            raise DrmgError(f"{path} exists, and drmg reproduce did not write it; choose another folder")
    module, _, function = REPRODUCTIONS[name].home.partition(":")
    made: Reproduction = getattr(import_module(f"{_SHIPPED}.{module}"), function)(
        Setting(name, Path(out), workers, progress)
    )
    with atomic_path(findings) as temporary:
        temporary.write_bytes("\n".join([heading, *made.findings, ""]).encode())
    with atomic_path(data) as temporary:
        made.data.to_csv(temporary, index=False)
    with atomic_path(figure) as temporary:
        made.figure.savefig(temporary)
    return replace(made, files=files)


def shipped_study(name: str) -> dict[str, Any]:
    return tomllib.loads((resources.files(_SHIPPED) / f"{name}.toml").read_text(encoding="utf-8"))


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """The least-squares slope on logarithmic axes."""
    return float(np.polyfit(np.log(np.asarray(x, float)), np.log(np.asarray(y, float)), 1)[0])


def game_settings(runs: pd.DataFrame) -> pd.DataFrame:
    """One column for each setting that the study gave its games."""
    import pandas as pd

    return pd.DataFrame([json.loads(text)["game"]["options"] for text in runs["settings"]], index=runs.index)

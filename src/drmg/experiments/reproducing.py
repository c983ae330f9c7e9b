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
from drmg.experiments.terms import unequal_terms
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
    terms: list[str] = field(default_factory=list)  # how the algorithms that it has swept are not on equal terms

    def sweep(self) -> Results:
        """Run the study file that is shipped under this experiment's name."""
        results = sweep(shipped_study(self.name), self.out / self.name, workers=self.workers, progress=self.progress)
        if len(results.failures):
            error = results.failures["error"].iloc[0]
            raise DrmgError(f"{len(results.failures)} runs of {self.name} failed, the first with: {error}")
        self.terms.extend(unequal_terms(results.runs))
        return results


def reproduce(
    name: str, out: str | os.PathLike[str], *, workers: int | str | None = None, progress: Progress | None = None
) -> Reproduction:
    """Write NAME.png, NAME.csv and NAME.txt in `out`. A study's runs are kept in `out`/NAME, and are not repeated.

    >>> import drmg
    >>> reproduce("general-sum", "figures").files[0].name  # doctest: +SKIP
    'general-sum.png'
    """
    name = one_of("the experiment", name, REPRODUCTIONS)
    files = [Path(out, name + suffix) for suffix in (".png", ".csv", ".txt")]
    figure, data, findings = files
    heading = f"drmg reproduce {name}\n"
    is_ours = findings.is_file() and findings.read_bytes().startswith(heading.encode())
    in_the_way = list(filter(os.path.lexists, files))
    if in_the_way and not is_ours:
        raise DrmgError(f"{in_the_way[0]} exists, and drmg reproduce did not write it; choose another folder")
    module, _, function = REPRODUCTIONS[name].home.partition(":")
    setting = Setting(name, Path(out), workers, progress)
    made: Reproduction = getattr(import_module(f"{_SHIPPED}.{module}"), function)(setting)
    made = replace(made, findings=[*made.findings, *setting.terms])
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

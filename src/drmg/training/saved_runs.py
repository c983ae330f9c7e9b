"""Runs as plain records, and back."""

import inspect
from typing import Any

import numpy as np
import pandas as pd

from drmg.certificate.intervals import Estimate, Interval
from drmg.certificate.statement import Certificate, Guarantee
from drmg.io.archive import array_in, require
from drmg.io.saved_layouts import Record
from drmg.io.saved_policies import policy_from, policy_record
from drmg.model.errors import DrmgError, real_number, whole_number
from drmg.model.labels import savable_label
from drmg.training.run import Run
from drmg.uncertainty import interval
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.chi_square import ChiSquare
from drmg.uncertainty.contamination import Contamination
from drmg.uncertainty.fictitious_tv import FictitiousTV
from drmg.uncertainty.kl import KL
from drmg.uncertainty.radii import RowRadii
from drmg.uncertainty.rows import Row
from drmg.uncertainty.tv import TV

_BUILT_IN: dict[str, type[Ball]] = {
    kind.__name__: kind for kind in (TV, KL, ChiSquare, Contamination, FictitiousTV, interval.Interval)
}
_WORDS = ("algorithm", "equilibrium", "stopped")
_SINCE_FORMAT_2 = ("told", "shares_counts", "why_unproved")
_INTERVALS = ("improvement", "gains_found")
# These are the saved keys, whatever the fields of a certificate come to be called.
_CERTIFICATE = (
    "gap",
    "gains",
    "values",
    "confidence",
    "agents",
    "equilibrium",
    "ball",
    "assumptions",
    "explanation",
    "conditions",
)


class NamedBall(Ball):
    """Stands in a loaded run for a user's own ball, whose code is not saved."""

    def __init__(self, radius: Any, name: str) -> None:
        super().__init__(radius)
        self.name = name

    def worst_distribution(self, row: Row, radius: float) -> Any:
        raise DrmgError(f"only the name of {self.name} was saved: make that ball again and pass it in")

    def __repr__(self) -> str:
        return self.name


def run_record(run: Run) -> Record:
    return {
        **{
            name: getattr(run, name)
            for name in (*_WORDS, "episodes", "samples", "settings", "memory", *_SINCE_FORMAT_2)
        },
        "policy": policy_record(run.policy),
        "certificate": run.certificate and _certificate_record(run.certificate),
        **{name: getattr(run, name) and vars(getattr(run, name)) for name in _INTERVALS},
        "history": _frame_record(run.history),
        "ball": _ball_record(run.ball),
        "log": None if run.log is None else _frame_record(run.log),
    }


def run_from(record: Record) -> Run:
    require(all(isinstance(record[name], str) for name in _WORDS), "the run's description is not text")
    require(isinstance(record["settings"], dict) and isinstance(record["memory"], dict), "the settings are lost")
    policy = policy_from(record["policy"])
    return Run(
        policy=policy,
        certificate=None if record["certificate"] is None else _certificate_from(record["certificate"]),
        history=_frame_from(record["history"]),
        episodes=whole_number("episodes", record["episodes"]),
        samples=whole_number("samples", record["samples"]),
        ball=_ball_from(record["ball"]),
        log=None if record["log"] is None else _frame_from(record["log"]),
        **{name: _figures_from(Interval, record[name], len(policy.agents)) for name in _INTERVALS if record.get(name)},
        **{name: record[name] for name in (*_WORDS, "settings", "memory")},
        **{name: record[name] for name in _SINCE_FORMAT_2 if name in record},
    )


def _certificate_record(certificate: Certificate) -> Record:
    return {
        **{name: getattr(certificate, name) for name in _CERTIFICATE},
        "conditional": certificate.conditional and certificate.conditional._asdict(),
        "estimate": certificate.estimate and vars(certificate.estimate),
        "limits": certificate.limits,
    }


def _figures_from(kind: type[Any], record: Record | None, agents: int) -> Any:
    """A Guarantee, an Interval or an Estimate. Each holds gaps, and one number an agent of anything else."""
    if record is None:
        return None
    names = inspect.signature(kind).parameters
    return kind(*(float(record[name]) if "gap" in name else array_in(record, name, float, (agents,)) for name in names))


def _certificate_from(record: Record) -> Certificate:
    texts = [
        *record["agents"],
        *record["assumptions"],
        *record.get("conditions", ()),
        record["equilibrium"],
        record["ball"],
        record["explanation"],
    ]
    require(all(isinstance(text, str) for text in texts), "the certificate's words are not text")
    agents = len(record["agents"])
    arrays = {name: array_in(record, name, float, (agents,)) for name in ("gains", "values")}
    numbers = {name: real_number(name, record[name], 0.0) for name in ("gap", "confidence")}
    saved: Record = {name: record[name] for name in _CERTIFICATE if name in record} | arrays | numbers
    return Certificate(
        **saved,
        conditional=_figures_from(Guarantee, record.get("conditional"), agents),
        limits=None if record.get("limits") is None else array_in(record, "limits", float, (2, agents)),
        estimator=_figures_from(Estimate, record.get("estimate"), agents),
    )


def _ball_record(ball: Ball) -> Record:
    name = type(ball).__name__
    if isinstance(ball.radius, RowRadii):
        return {"type": "own", "radius": 1.0, "name": repr(ball)}
    if type(ball) is not _BUILT_IN.get(name):
        return {"type": "own", "radius": ball.radius, "name": repr(ball)}
    return {"type": name, "radius": ball.radius, **({"support": ball.support} if isinstance(ball, TV) else {})}


def _ball_from(record: Record) -> Ball:
    if record["type"] == "own":
        return NamedBall(record["radius"], str(record["name"]))
    require(record["type"] in _BUILT_IN, "the ball's type is unknown")
    return _BUILT_IN[record["type"]](**{name: each for name, each in record.items() if name != "type"})


def _frame_record(frame: pd.DataFrame) -> Record:
    """A column of numbers is an array. Any other is its labels, and each row's position among them."""
    columns: Record = {}
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels = column.cat.categories.tolist()
            codes = column.cat.codes.to_numpy(np.int64)
            kind = "category"
        elif column.dtype.kind == "O":
            places: dict[Any, int] = {}
            codes = np.array([places.setdefault(label, len(places)) for label in column.tolist()], np.int64)
            labels = list(map(savable_label, places))
            kind = "object" if column.dtype == object else "text"
        else:
            columns[str(name)] = column.to_numpy()
            continue
        columns[str(name)] = {"type": kind, "labels": labels, "codes": codes}
    return columns


def _frame_from(record: Record) -> pd.DataFrame:
    columns: Record = {}
    for name, column in record.items():
        if isinstance(column, np.ndarray):
            columns[name] = column
            continue
        codes = array_in(column, "codes", np.int64, (-1,), 0, len(column["labels"]) - 1)
        labels = pd.Series(column["labels"], dtype=object if column["type"] == "object" else None)
        if column["type"] == "category":
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(labels))
        else:
            columns[name] = labels.take(codes).reset_index(drop=True)
    return pd.DataFrame(columns)

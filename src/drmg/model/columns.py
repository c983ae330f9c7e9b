"""The column conventions that game, log and policy tables share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drmg.kernels.arrays import Flags, Floats, Ints, indices
from drmg.model.coded import Coded, distinct
from drmg.model.errors import DrmgError
from drmg.model.layout import Label
from drmg.model.matching import fold_name

# The name of an agent whose columns are plain `action` and `reward`.
SOLE_AGENT = "agent"

_PLAIN = (
    "state",
    "action",
    "probability",
    "reward",
    "step",
    "episode",
    "terminated",
    "idoutcome",
    "partial",
    "horizon",
)
_NAMES = {name: name for name in _PLAIN} | {
    "nextstate": "next_state",
    "idstatefrom": "state",
    "idaction": "action",
    "idstateto": "next_state",
}
_OF_AGENT = re.compile(r"((?i:action|reward))(?:[\s_-]+|(?=\d)|(?<=[a-z])(?=[A-Z]))(.+)", re.DOTALL)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def column_key(header: object) -> str | None:
    """The standard name of a column, whatever its letter case and spacing, or None if it has no meaning here."""
    text = str(header).strip()
    if name := _NAMES.get(re.sub(r"[\s_-]", "", text.lower())):
        return name
    match = _OF_AGENT.fullmatch(text)
    return f"{match[1].lower()}_{fold_name(match[2])}" if match else None


def agent_columns(kind: str, agents: Sequence[str]) -> list[str]:
    """The headers to write for the agents' actions or rewards."""
    return [kind] if tuple(agents) == (SOLE_AGENT,) else [f"{kind}_{agent}" for agent in agents]


def label_column(labels: Sequence[Label], codes: NDArray[Any]) -> Any:
    """The column `labels[codes]` for a DataFrame: integers if all labels are, else text."""
    plain = _one_type(list(labels))
    if isinstance(plain[0], int):
        return np.array(plain)[codes]
    if len(set(plain)) < len(plain):
        used, codes = distinct(codes, len(plain))
        plain = [plain[position] for position in used]
    if len(set(plain)) < len(plain):
        twin = pd.Index(plain)[pd.Index(plain).duplicated()][0]
        raise DrmgError(f"two different labels would both be written as {twin!r}")
    return pd.Categorical.from_codes(codes, pd.Index(plain))


class Columns:
    """A table's columns by their standard names, read with errors that name the row and the value.

    `kind` is what messages call the table, such as "game table". Rows with nothing in them are dropped. Messages
    name a row by the frame's index, which `read_table` sets to the file's line numbers.
    """

    def __init__(self, frame: pd.DataFrame, kind: str) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise DrmgError(f"a {kind} must be a pandas DataFrame, not {type(frame).__name__}")
        self.kind = kind
        self._headers: dict[str, Any] = {}
        for header in frame.columns:
            if (key := column_key(header)) in self._headers:
                raise DrmgError(f"the columns {self._headers[key]!r} and {header!r} both mean {key}; keep one")
            if key:
                self._headers[key] = header
        if self._headers and frame[next(iter(self._headers.values()))].hasnans:
            frame = frame.dropna(how="all")
        if len(frame) == 0:
            raise DrmgError(f"the {kind} has no rows")
        self.frame = frame

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._headers

    def __getitem__(self, name: str) -> "pd.Series[Any]":
        self.require(name)
        column: pd.Series[Any] = self.frame[self._headers[column_key(name) or name]]
        return column

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self]:
            found = ", ".join(repr(header) for header in self.frame.columns[:20])
            raise DrmgError(f"the {self.kind} has no column {' or '.join(missing)}; its columns are {found}")

    def agents(self, *, rewards: bool = True) -> tuple[str, ...]:
        """The agents, in the order of their action columns. With `rewards`, each must have a reward column."""
        keys = self.of_agents("action")
        if not keys:
            self.require("action")
        if "action" in keys and len(keys) > 1:
            raise DrmgError(f"the {self.kind} has both action and action_<agent> columns; name every agent")
        if rewards:
            wanted = self.of_agents("reward")
            self.require(*wanted)
            for key, header in self._headers.items():
                if key.startswith("reward") and key not in wanted:
                    raise DrmgError(f"the {self.kind} has the column {header!r}, but no action column to match")
        # A header in the standard spelling keeps its agent's name as written.
        written = [str(self._headers[key]).strip() for key in keys]
        spelled = [text if text.startswith("action_") else key for text, key in zip(written, keys, strict=True)]
        return tuple(text.removeprefix("action").removeprefix("_") or SOLE_AGENT for text in spelled)

    def of_agents(self, kind: str) -> list[str]:
        """The names of the agents' "action" or "reward" columns, in the order of `agents`."""
        keys = [kind + key.removeprefix("action") for key in self._headers if key.startswith("action")]
        own = [key for key in self._headers if key.startswith(kind)]
        return own if len(keys) == len(own) == 1 else keys

    def actions(self) -> list[Coded]:
        return [self.labels(name)[0] for name in self.of_agents("action")]

    def rewards(self) -> list[Floats]:
        return [self.numbers(name) for name in self.of_agents("reward")]

    def labels(self, *names: str) -> list[Coded]:
        """Some columns as int32 positions in one shared, sorted tuple of labels: all ints, or else all text."""
        found = [self._distinct(name) for name in names]
        values: list[NDArray[Any]] = [own for own, _ in found]
        if any(own.dtype != np.int64 for own in values):
            plain = _one_type([label for own in values for label in own.tolist()])
            labels = sorted(set(plain))
            lookup = {label: position for position, label in enumerate(labels)}
            positions = indices([lookup[label] for label in plain])
        else:
            merged, inverse = np.unique(np.concatenate(values), return_inverse=True)
            labels, positions = merged.tolist(), indices(inverse)
        shared, parts = tuple(labels), np.split(positions, np.cumsum([len(own) for own in values[:-1]], dtype=int))
        return [
            Coded(shared, indices(codes) if np.array_equal(part, np.arange(len(part))) else part[codes])
            for part, (_, codes) in zip(parts, found, strict=True)
        ]

    def numbers(self, name: str, least: float = -np.inf, most: float = np.inf) -> Floats:
        """A column of finite numbers. The array may be the frame's own, so copy it before changing it."""
        column = self[name]
        if column.dtype.kind not in "biuf":
            column = pd.to_numeric(column.astype(str), errors="coerce")
        values: Floats = column.to_numpy(np.float64, na_value=np.nan)
        low, high = values.min(), values.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            self.refuse(name, ~np.isfinite(values), "a finite number")
        if low < least or high > most:
            span = f"at least {least:g}" if most == np.inf else f"from {least:g} to {most:g}"
            self.refuse(name, (values < least) | (values > most), span)
        return values

    def whole_numbers(self, name: str, most: float = 2**53) -> Ints:
        """A column of whole numbers from 0 up. The array may be the frame's own."""
        column = self[name]
        if column.dtype.kind == "i" and not column.hasnans and 0 <= column.min() <= column.max() <= most:
            return column.to_numpy(np.int64)
        values = self.numbers(name, 0, most)
        if (broken := values % 1 != 0).any():
            self.refuse(name, broken, "a whole number")
        return values.astype(np.int64)

    def flags(self, name: str) -> Flags:
        """A column of true or false, yes or no, 1 or 0."""
        if self[name].dtype == bool:
            return self[name].to_numpy()
        ((labels, codes),) = self.labels(name)
        meaning = np.array([_TRUTH.get(str(label).strip().lower(), -1) for label in labels], np.int8)[codes]
        if meaning.min() < 0:
            self.refuse(name, meaning < 0, "true or false")
        return np.asarray(meaning == 1)

    def place(self, position: int) -> str:
        """What a message calls the row at a position."""
        return f"{'line' if self.frame.index.name == 'line' else 'row'} {self.frame.index[position]}"

    def refuse(self, name: str, wrong: Flags, rule: str) -> NoReturn:
        """Raise an error about the first entry of a column that `wrong` marks."""
        position, column = int(wrong.argmax()), self[name]
        entry = column.iloc[position : position + 1]
        shown = "empty or NaN" if entry.hasnans else repr(entry.tolist()[0])
        raise DrmgError(f"{self.place(position)}: {str(column.name).strip()} is {shown}, but must be {rule}")

    def _distinct(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """A column's distinct values, and each entry's position among them."""
        column = self[name]
        if column.hasnans:
            self.refuse(name, column.isna().to_numpy(), "a label")
        if isinstance(column.dtype, pd.CategoricalDtype):
            used, codes = distinct(column.cat.codes.to_numpy(), len(column.cat.categories))
            return column.cat.categories.to_numpy()[used], codes
        if column.dtype.kind == "i":
            values = column.to_numpy(np.int32 if column.dtype == np.int32 else np.int64)
            low, high = int(values.min()), int(values.max())
            if high - low < 4 * len(values):
                used, codes = distinct(np.subtract(values, low, dtype=np.int64) if low else values, high - low + 1)
                return used + low, codes
        try:
            positions, uniques = pd.factorize(column)
        except (TypeError, NotImplementedError):
            raise DrmgError(f"the column {column.name!r} must hold text or integers") from None
        return uniques.to_numpy(), positions


@contextmanager
def naming_source(frame: object) -> Iterator[None]:
    """Put the name of the file that a frame was read from before any error raised inside."""
    try:
        yield
    except DrmgError as error:
        source = frame.attrs.get("source") if isinstance(frame, pd.DataFrame) else None
        if source and not str(error).startswith(f"{source}: "):
            error.args = (f"{source}: {error}",)
        raise


def _one_type(labels: list[Any]) -> list[Any]:
    """Python ints if all the labels are whole numbers, else text."""
    plain = [label if type(label) in (int, str) else _plain(label) for label in labels]
    return plain if all(type(label) is int for label in plain) else [str(label) for label in plain]


def _plain(label: Any) -> int | str:
    whole = isinstance(label, np.integer) or (isinstance(label, float | np.floating) and label.is_integer())
    return int(label) if whole else str(label)

"""Read and write tables as CSV or Parquet."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet

from drmg.io.arrow_columns import to_frame
from drmg.io.atomic import atomic_path
from drmg.io.cells import protect
from drmg.io.csv_file import NOT_UTF8, read_csv
from drmg.model.errors import DrmgError

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A game, log or policy table from a Parquet file (by its suffix) or a CSV file.

    Text comes as categoricals. The index holds a CSV file's line numbers and `attrs["source"]` the path, so that
    later errors can name both.
    """
    file = _as_path(path)
    try:
        frame = _read_parquet(file) if file.suffix.lower() in PARQUET_SUFFIXES else read_csv(file)
    except UnicodeDecodeError:
        raise DrmgError(f"{file}: {NOT_UTF8}") from None
    except DrmgError as error:
        raise type(error)(f"{file}: {error}") from None
    except (OSError, ValueError, pa.ArrowException) as error:
        raise DrmgError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from None
    frame.attrs["source"] = str(file)
    return frame


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table without its index, as CSV or Parquet by the suffix. The file appears whole or not at all."""
    file = _as_path(path)
    as_csv = file.suffix.lower() == ".csv"
    if not as_csv and file.suffix.lower() not in PARQUET_SUFFIXES:
        raise DrmgError(f"cannot write {file}: the name must end in .csv or .parquet")
    names = [str(name) for name in frame.columns]
    columns = [_to_arrow(column, as_csv) for _, column in frame.items()]
    with atomic_path(file) as temporary:
        if as_csv:
            arrow_csv.write_csv(pa.table(columns, names=protect(names)), temporary)
        else:
            parquet.write_table(pa.table(columns, names=names), temporary)


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DrmgError(f"a table's path must be text or a Path, not {type(path).__name__}")
    return Path(path)


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        table = parquet.ParquetFile(file).read()
    table.validate(full=True)
    # A saved pandas index becomes a column like any other.
    return to_frame(table)


def _to_arrow(column: "pd.Series[Any]", as_csv: bool) -> Any:
    if column.dtype.kind != "O":
        return pa.array(column)
    if column.dtype == object:
        if pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "boolean"):
            with suppress(OverflowError):
                return pa.array(column)
        column = column.map(str, na_action="ignore")
    codes, uniques = pd.factorize(column)
    labels = list(uniques)
    if not all(isinstance(label, int | float) for label in labels):
        labels = [str(label) for label in labels]
        labels = protect(labels) if as_csv else labels
    return pa.array(labels).take(pa.array(codes, mask=codes < 0))

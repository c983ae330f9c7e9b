"""CSV files as people and spreadsheets save them."""

import codecs
import csv
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from drmg.io.arrow_columns import Blocks, to_frame
from drmg.io.cells import pack_labels, read_labels, read_numbers, trim
from drmg.model.columns import column_key
from drmg.model.errors import DrmgError

# The header must lie within this many bytes and lines of the top.
HEAD_BYTES = 1 << 16
HEAD_LINES = 100
DELIMITERS = ",;\t|"
BLOCK_BYTES = 1 << 20
NOT_UTF8 = 'the file is not UTF-8 text. Save it as "CSV UTF-8", or as Parquet with the suffix .parquet'


class Header(NamedTuple):
    line: int  # counted from 1
    delimiter: str
    names: list[str]
    padded: bool  # a space stands before some opening quote, which Arrow would take as part of the text


def read_csv(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        header = _find_header(file.read(HEAD_BYTES))
    keys = [column_key(name) or "" for name in header.names]
    numbers = [k for k, key in enumerate(keys) if key in ("probability", "step") or key.startswith("reward")]
    states = [k for k, key in enumerate(keys) if key in ("state", "next_state")]
    others = [k for k, key in enumerate(keys) if key == "episode" or key.startswith("action")]
    labels = states + others
    plain = {k: pa.int32() if keys[k] == "step" else pa.float64() for k in numbers}
    columns = None
    # Most files hold plain numbers, which Arrow reads directly. Beside semicolons, 1.000 may be a thousand.
    if header.delimiter != ";" and not header.padded:
        with suppress(pa.ArrowInvalid):
            columns = _parse(path, header, plain, labels)
    if columns is None:
        as_text = dict.fromkeys(range(len(keys)), pa.string())
        try:
            columns = _parse(_even_rows(path, header) if header.padded else path, header, as_text, labels)
        except pa.ArrowInvalid:
            columns = _parse(_even_rows(path, header), header, as_text, labels)
        # A repeated header is refused later, by name.
        named = {header.names[k]: columns[k] for k in numbers}
        fractions = header.names[keys.index("probability")] if "probability" in keys else None
        parsed = read_numbers(named, fractions, header.delimiter, header.line + 1)
        columns = [parsed[header.names[k]] if k in numbers else column for k, column in enumerate(columns)]
    if _holds_rows(columns[-1], header):
        _check_quotes(path, header)
    for group in [states, *([k] for k in others)]:
        for k, column in zip(group, read_labels([columns[k] for k in group]), strict=True):
            columns[k] = column
    return _filled_rows(columns, header)


def _find_header(head: bytes) -> Header:
    """The line near the top that names the most known columns, or else the first line with anything in it."""
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
    if "\0" in text:
        raise DrmgError(NOT_UTF8)
    best, best_score = None, (0, 0, 0)
    for number, line in enumerate(islice(io.StringIO(text, newline=None), HEAD_LINES), 1):
        for delimiter in DELIMITERS if line.strip(DELIMITERS + " \n") else "":
            names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            known = len({column_key(name) for name in names} - {None})
            score = (known if known > 1 else 0, -number, len(names))
            if best is None or score > best_score:
                best, best_score = Header(number, delimiter, names, f'{delimiter} "' in text), score
    if best is None:
        raise DrmgError("the file is empty")
    return best


def _parse(source: Any, header: Header, types: dict[int, Any], labels: list[int]) -> list[Any]:
    """Arrow columns, but lists of packed blocks for `labels`, whose text is not kept."""
    names = [str(k) for k in range(len(header.names))]
    named_types = {str(k): kind for k, kind in (types | dict.fromkeys(labels, pa.string())).items()}
    gathered = [Blocks() for _ in names]

    def gather(batch: Any) -> None:
        for k, block in enumerate(batch.columns):
            gathered[k].append(pack_labels(block) if k in labels else block)

    with arrow_csv.open_csv(
        source,
        arrow_csv.ReadOptions(skip_rows=header.line, column_names=names, block_size=BLOCK_BYTES),
        # Blank lines are kept for now, so that a row's position gives its line.
        arrow_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=named_types, null_values=[""], strings_can_be_null=True),
    ) as reader:
        # One worker keeps the blocks in order, and packs each while the next is parsed.
        with ThreadPoolExecutor(1) as worker:
            list(worker.map(gather, reader))
        blocks, kinds = [own.arrays() for own in gathered], reader.schema.types
    return [own if k in labels else pa.chunked_array(own, kinds[k]) for k, own in enumerate(blocks)]


def _holds_rows(column: Any, header: Header) -> bool:
    """Whether some cell reads like a row. A quote left open in the last column swallows the rows below."""
    cell = f"[^{header.delimiter}]*[{header.delimiter}]"
    row = f"[\r\n]({cell}){{{min(len(header.names) - 1, 100)}}}"
    blocks = column if isinstance(column, list) else getattr(column, "chunks", [column])
    texts = (block.dictionary if pa.types.is_dictionary(block.type) else block for block in blocks)
    return any(pc.any(pc.match_substring_regex(text, row)).as_py() for text in texts if text.type == pa.string())


def _check_quotes(path: Path, header: Header) -> None:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(islice(file, header.line, None), delimiter=header.delimiter, strict=True)
        line = header.line + 1
        try:
            for _ in reader:
                line = header.line + reader.line_num + 1
        except csv.Error:
            raise DrmgError(f"line {line} opens a double quote that it does not close") from None


def _even_rows(path: Path, header: Header) -> io.BytesIO:
    """The file with as many cells in each row as in the header. Only empty cells are added or dropped."""
    width, even = len(header.names), io.StringIO("\n" * header.line)
    even.seek(header.line)
    writer = csv.writer(even, delimiter=header.delimiter)
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(islice(file, header.line, None), delimiter=header.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells[width:]).strip():
                    raise DrmgError(
                        f"line {header.line + reader.line_num} has {len(cells)} cells, but the header has {width}. "
                        f"A cell that holds {header.delimiter!r} needs double quotes around it"
                    )
                writer.writerow(cells[:width] + [""] * (width - len(cells)))
        except csv.Error as error:
            raise DrmgError(f"line {header.line + reader.line_num}: {error}") from None
    return io.BytesIO((even.getvalue() + "\n").encode())


def _filled_rows(columns: list[Any], header: Header) -> pd.DataFrame:
    """The rows that hold anything, indexed by their lines."""
    first = header.line + 1
    lines: pd.Index[int] = pd.RangeIndex(first, first + len(columns[0]), name="line")
    table = pa.table(columns, names=[str(k) for k in range(len(columns))])
    columns.clear()
    if all(column.null_count or column.type == pa.string() for column in table.columns):
        cells = (trim(column) if column.type == pa.string() else column for column in table.columns)
        filled = reduce(pc.or_, map(pc.is_valid, cells))
        table, lines = table.filter(filled), lines[filled.to_numpy()]
    kept = [k for k, name in enumerate(header.names) if name or table.column(k).null_count < len(table)]
    frame = to_frame(table.select(kept))
    frame.index, frame.columns = lines, pd.Index([header.names[k] for k in kept])
    return frame

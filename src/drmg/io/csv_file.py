"""CSV files as people and spreadsheets save them: one look at the header, and then one parse into blocks of text."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from drmg.io.arrow_columns import to_frame
from drmg.io.cells import check_utf8, holds_control_characters, trim
from drmg.io.columns import KeyOf
from drmg.io.compression import Opener, opener
from drmg.io.csv_header import Header, find_header
from drmg.io.text_columns import TextColumns
from drmg.model.errors import DrmgError
from drmg.model.threads import pool_for

BLOCK_BYTES = 1 << 21
BLOCK_ROWS = 1 << 14

# Some rows, as one Arrow array of text a column. Blank rows are kept, so that a row's position gives its line.
Block = list[Any]


def read_csv(path: Path, key_of: KeyOf) -> pd.DataFrame:
    open_bytes = opener(path)
    header = find_header(open_bytes(), key_of)
    columns = TextColumns(header.names, header.delimiter, header.line + 1, key_of)
    quotes_checked = False
    # One worker keeps the blocks in order, and types each while the next is parsed.
    with pool_for(path.stat().st_size, threads=1) as worker:
        typing = None
        for block in _blocks(open_bytes, header):
            if not quotes_checked and any(_holds_rows(text, header) for text in block):
                _check_quotes(open_bytes, header)
                quotes_checked = True
            if typing:
                typing.result()
            typing = worker.submit(columns.append, block)
        if typing:
            typing.result()
    return filled_rows(columns.finish(), header)


def _blocks(open_bytes: Opener, header: Header) -> Iterator[Block]:
    if header.alone:
        return
    try:
        yield from _padded_blocks(open_bytes, header) if header.padded else _arrow_blocks(open_bytes, header)
    except (pa.ArrowInvalid, csv.Error):
        # The usual causes are an open quote and bytes that are not UTF-8. This names either.
        _check_quotes(open_bytes, header)
        raise


def _arrow_blocks(open_bytes: Opener, header: Header) -> Iterator[Block]:
    """Arrow sets aside the rows with too few or too many cells. They are evened, and put back in their places."""
    uneven: deque[Any] = deque()

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    names = [str(k) for k in range(len(header.names))]
    # Without threads, Arrow knows the line of each row that it sets aside.
    reading = arrow_csv.ReadOptions(
        skip_rows=header.line, column_names=names, block_size=BLOCK_BYTES, use_threads=False
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    as_text = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
    )
    line = header.line + 1
    with arrow_csv.open_csv(open_bytes(), reading, parsing, as_text) as reader:
        for batch in reader:
            for text in batch.columns:
                check_utf8(text)
            own: list[Any] = []
            while uneven and uneven[0].number <= line + len(batch) + len(own):
                own.append(uneven.popleft())
            yield _put_back(own, batch.columns, line, header) if own else batch.columns
            line += len(batch) + len(own)
    if uneven:
        yield _evened(list(uneven), header)


def _put_back(uneven: list[Any], block: Block, first_line: int, header: Header) -> Block:
    count = len(block[0])
    places = np.array([row.number - first_line for row in uneven])
    added = np.arange(len(uneven))
    order = np.insert(np.arange(count), places - added, count + added)
    return [pa.concat_arrays(pair).take(order) for pair in zip(block, _evened(uneven, header), strict=True)]


def _evened(uneven: list[Any], header: Header) -> Block:
    rows = [(row.number, next(_cells([row.text], header))) for row in uneven]
    return _to_block(rows, header)


def _padded_blocks(open_bytes: Opener, header: Header) -> Iterator[Block]:
    """Python's slower parser, which alone can skip the spaces before a quote."""
    rows = enumerate(_cells(_lines(open_bytes, header), header), header.line + 1)
    while some := list(islice(rows, BLOCK_ROWS)):
        yield _to_block(some, header)


def _lines(open_bytes: Opener, header: Header) -> Iterator[str]:
    with io.TextIOWrapper(open_bytes(), encoding="utf-8-sig", newline="") as file:
        yield from islice(file, header.line, None)


def _cells(lines: Iterator[str] | list[str], header: Header) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)


def _to_block(rows: list[tuple[int, list[str]]], header: Header) -> Block:
    """Rows, each with its line, at the header's width. Only empty cells are added or dropped."""
    width = len(header.names)
    even = []
    for line, cells in rows:
        if "".join(cells[width:]).strip():
            raise DrmgError(
                f"line {line} has {len(cells)} cells, but the header has {width}. "
                f"A cell that holds {header.delimiter!r} needs double quotes around it"
            )
        even.append(cells[:width] + [""] * (width - len(cells)))
    return [pa.array([cell or None for cell in column], pa.string()) for column in zip(*even, strict=True)]


def _holds_rows(text: Any, header: Header) -> bool:
    """Whether some cell reads like a row. A quote left open swallows the rows below."""
    if not holds_control_characters(text):
        return False
    cell = f"[^{header.delimiter}]*[{header.delimiter}]"
    row = f"[\r\n]({cell}){{{min(len(header.names) - 1, 100)}}}"
    return bool(pc.any(pc.match_substring_regex(text, row)).as_py())


def _check_quotes(open_bytes: Opener, header: Header) -> None:
    lines = _lines(open_bytes, header)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=True)
    line = header.line + 1
    try:
        for _ in reader:
            line += 1
    except csv.Error:
        raise DrmgError(f"line {line} opens a double quote that it does not close") from None


def filled_rows(columns: list[Any], header: Header) -> pd.DataFrame:
    """The rows that hold anything, indexed by their lines."""
    first = header.line + 1
    lines: pd.Index[int] = pd.RangeIndex(first, first + len(columns[0]), name="line")
    table = pa.table(columns, names=[str(k) for k in range(len(columns))])
    columns.clear()
    if all(column.null_count or column.type == pa.string() for column in table.columns):
        cells = (trim(column) if column.type == pa.string() else column for column in table.columns)
        filled = reduce(pc.or_, map(pc.is_valid, cells))
        table = table.filter(filled)
        lines = lines[filled.to_numpy()]
    kept = [k for k, name in enumerate(header.names) if name or table.column(k).null_count < len(table)]
    frame = to_frame(table.select(kept))
    frame.index = lines
    frame.columns = pd.Index([header.names[k] for k in kept])
    return frame

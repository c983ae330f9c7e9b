"""Results go to standard output, as text or as JSON. Everything else goes to standard error."""

import json
import math
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from drmg.cli.streams import silence
from drmg.io.text import printable

_WIDEST = 100


def note(text: str) -> None:
    _write(text.split("\n"), sys.stderr)


def show(summary: Mapping[str, Any], lines: Iterable[str], as_json: bool) -> None:
    try:
        _write([json_text(summary, indent=None)] if as_json else lines, sys.stdout)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        silence(sys.stdout)
        sys.exit(1)


def json_text(summary: Mapping[str, Any], indent: int | None = 2) -> str:
    return json.dumps(_jsonable(summary), indent=indent, allow_nan=False)


def paragraph(text: str, first: str = "") -> list[str]:
    """Wrapped for a terminal, and one line for a pipe. `first` starts the first line, and the rest hang under it."""
    width = max(30, min(shutil.get_terminal_size().columns, _WIDEST)) if sys.stdout.isatty() else sys.maxsize
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )


def table(columns: Mapping[str, Iterable[Any]]) -> list[str]:
    """Aligned lines, with numbers to the right."""
    aligned = []
    for name, column in columns.items():
        values = list(column)
        cells = [printable(name), *(number(each) if isinstance(each, float) else printable(each) for each in values)]
        pad = str.rjust if all(isinstance(each, float | int) for each in values) else str.ljust
        width = max(map(len, cells))
        aligned.append([pad(cell, width) for cell in cells])
    return ["  " + "  ".join(line).rstrip() for line in zip(*aligned, strict=True)]


def number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value + 0.0:.5g}"


def some(labels: Sequence[object], most: int = 8) -> str:
    more = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(map(repr, labels[:most])) + more


def _write(lines: Iterable[str], stream: TextIO) -> None:
    text = "".join(f"{printable(line)}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def _jsonable(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)

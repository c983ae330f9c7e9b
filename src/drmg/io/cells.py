"""The text of CSV cells: which are numbers, which are labels, and how awkward labels are written."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drmg.kernels.arrays import Indices
from drmg.model.errors import DrmgError

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})([.,]0+)?$"
# Text that a spreadsheet would run, or that reading would change, is written between single quotes.
_FORMULA = r"[=@]|[+-](?![0-9.]*\Z)"
_AWKWARD = re.compile(rf"{_FORMULA}|\s|.*\s\Z|\Z|'.*'\Z", re.DOTALL)
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?%?$"
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def protect(labels: Sequence[str]) -> list[str]:
    """A column's distinct labels as they are written, so that `read_labels` gives them back."""
    numeric = all(re.match(_INTEGER, label) for label in labels)
    return [f"'{label}'" if numeric or _AWKWARD.match(label) else label for label in labels]


def _unprotect(text: str) -> str:
    inside = text[1:-1]
    wrapped = len(text) > 1 and text[0] == text[-1] == "'"
    return inside if wrapped and (_AWKWARD.match(inside) or re.match(_INTEGER, inside)) else text


def pack_labels(text: Any) -> Any:
    """A block of a text column in little space, losing nothing: as integers if it can be, else as a dictionary."""
    with suppress(pa.ArrowInvalid):
        text[:20].cast(pa.int32())  # A cast reads on past a failure, and slowly, so try a few first.
        numbers = text.cast(pa.int32())
        # Arrow also reads 007 and 0x7, which are text here. They show as bytes to spare, or as a letter.
        _, offsets, data = text.buffers()
        first, last = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
        written = np.frombuffer(data or b"", np.uint8)[first:last]
        if len(written) == _characters(numbers.drop_null().to_numpy()) and written.max(initial=0) <= ord("9"):
            return numbers
    return text.dictionary_encode()


def read_labels(columns: Sequence[list[Any]]) -> list[Any]:
    """Columns of packed blocks that share their labels: all as integers if none loses anything, else as text."""
    if all(block.type == pa.int32() for blocks in columns for block in blocks):
        return [pa.chunked_array(blocks, pa.int32()) for blocks in columns]
    coded = [
        pa.chunked_array(
            [block.cast(pa.string()).dictionary_encode() if block.type == pa.int32() else block for block in blocks]
        )
        .unify_dictionaries()
        .combine_chunks()
        for blocks in columns
    ]
    texts = [trim(column.dictionary) for column in coded]
    if all(pc.all(pc.match_substring_regex(text, _INTEGER), min_count=0).as_py() for text in texts):
        values = [pc.replace_substring_regex(text, r"[.,]0+$", "").cast(pa.int64()) for text in texts]
        return [own.take(column.indices) for own, column in zip(values, coded, strict=True)]
    tidy = []
    for text, column in zip(texts, coded, strict=True):
        if pc.any(pc.starts_with(text, "'")).as_py():
            text = pa.array([label and _unprotect(label) for label in text.to_pylist()], pa.string())
        if text.equals(column.dictionary):
            tidy.append(column)
        else:
            merged = text.dictionary_encode()
            tidy.append(pa.DictionaryArray.from_arrays(merged.indices.take(column.indices), merged.dictionary))
    return tidy


def _characters(numbers: Indices) -> int:
    """How many characters some integers take, written plainly."""
    negative = np.count_nonzero(numbers < 0)
    sizes = np.abs(numbers, dtype=np.int64) if negative else numbers
    places = range(1, len(str(sizes.max(initial=0))))
    return int(len(numbers) + negative + sum(np.count_nonzero(sizes >= 10**place) for place in places))


def trim(text: Any) -> Any:
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def read_numbers(columns: Mapping[str, Any], fractions: str | None, delimiter: str, first_line: int) -> dict[str, Any]:
    """Text columns as numbers, with the one decimal mark that the file uses.

    `fractions` names the column, if any, whose values cannot reach the thousands.
    """
    coded = {name: column.dictionary_encode().combine_chunks() for name, column in columns.items()}
    texts = {name: pc.replace_substring(trim(own.dictionary), "−", "-") for name, own in coded.items()}

    def first_cell(wrong: Mapping[str, Any]) -> str | None:
        for name, marks in wrong.items():
            if pc.any(marks).as_py():
                position = pc.index(marks.take(coded[name].indices), True).as_py()
                return f"line {first_line + position}: {name.strip()} is {columns[name][position].as_py()!r}"
        return None

    pointed = {
        name: pc.replace_substring_regex(pc.replace_substring(text, ",", "."), r"\s%$", "%")
        for name, text in texts.items()
    }
    if cell := first_cell({name: pc.invert(pc.match_substring_regex(text, _NUMBER)) for name, text in pointed.items()}):
        raise DrmgError(f"{cell}, but must be a finite number, with no unit or thousands separator")
    point, comma = (first_cell({name: pc.match_substring(text, mark) for name, text in texts.items()}) for mark in ".,")
    if point and comma:
        raise DrmgError(f"the file mixes decimal marks ({point}; {comma}). Use one, and no thousands separator")
    if comma or (point and delimiter == ";"):
        telling = {
            name: pc.and_not(
                pc.match_substring(pointed[name], "."),
                pc.and_(pc.match_substring_regex(text, _THOUSANDS), name != fractions),
            )
            for name, text in texts.items()
        }
        if not first_cell(telling):
            raise DrmgError(
                f"{comma or point}, which may be a decimal or thousands, and no other number tells which. "
                "Remove thousands separators, or show another number of decimals"
            )
    return {name: _to_floats(text).take(coded[name].indices) for name, text in pointed.items()}


def _to_floats(text: Any) -> Any:
    values = pc.utf8_rtrim(text, "%").cast(pa.float64())
    return pc.if_else(pc.ends_with(text, "%"), pc.divide(values, 100.0), values)

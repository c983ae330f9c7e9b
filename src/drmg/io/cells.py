"""The text of CSV cells: which labels are integers, and how awkward labels are written."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drmg.kernels.arrays import Indices

_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,17})([.,]0+)?$"
# As numpy.savetxt and C's %e print numbers. Nobody types a label so, unlike 1E3.
_PRINTED = r"^-?[0-9]\.[0-9]{6,}e\+[0-9]{2}$"
_INTEGER = f"{_PLAIN_INTEGER}|{_PRINTED}"
# Text that a spreadsheet would run, or that reading would change, is written between single quotes.
_FORMULA = r"[=@]|[+-](?![0-9.]*\Z)"
_AWKWARD = re.compile(rf"{_FORMULA}|\s|.*\s\Z|\Z|'.*'\Z", re.DOTALL)


def protect(labels: Sequence[str]) -> list[str]:
    """A column's distinct labels as they are written, so that `read_labels` gives them back."""
    numeric = all(re.match(_INTEGER, label) for label in labels)
    return [f"'{label}'" if numeric or _AWKWARD.match(label) else label for label in labels]


def _unprotect(text: str) -> str:
    inside = text[1:-1]
    wrapped = len(text) > 1 and text[0] == text[-1] == "'"
    return inside if wrapped and (_AWKWARD.match(inside) or re.match(_INTEGER, inside)) else text


def cast_or_none(values: Any, kind: Any) -> Any:
    """An Arrow column as another type, or None if some entry does not fit."""
    try:
        values[:20].cast(kind)  # A cast reads on past a failure, and slowly, so try a few first.
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None


def holds(text: Any, character: str) -> bool:
    """Whether any cell holds an ASCII character. Far quicker than a search cell by cell."""
    return bool((_bytes_of(text) == ord(character)).any())


def holds_control_characters(text: Any) -> bool:
    """Whether any cell holds a line break, a tab or the like."""
    return bool(_bytes_of(text).min(initial=ord(" ")) < ord(" "))


def check_utf8(text: Any) -> None:
    """Raise ArrowInvalid unless all cells are UTF-8. Arrow's own check goes cell by cell, which ASCII can be spared."""
    if _bytes_of(text).max(initial=0) > 127:
        text.validate(full=True)


def trim(text: Any) -> Any:
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def pack_labels(text: Any) -> Any:
    """A block of a text column in little space, losing nothing: as integers if it can be, else as a dictionary."""
    numbers = cast_or_none(text, pa.int32())
    if numbers is not None:
        # Arrow also reads 007 and 0x7, which are text here. They show as bytes to spare, or as a letter.
        written = _bytes_of(text)
        no_spare_bytes = len(written) == _characters(numbers.drop_null().to_numpy())
        if no_spare_bytes and written.max(initial=0) <= ord("9"):
            return numbers
    return text.dictionary_encode()


def read_labels(columns: Sequence[list[Any]]) -> list[Any]:
    """Columns of packed blocks that share their labels: all as integers if none loses anything, else as text."""
    if all(block.type == pa.int32() for blocks in columns for block in blocks):
        return [pa.chunked_array(blocks, pa.int32()) for blocks in columns]
    coded = [_one_dictionary(blocks) for blocks in columns]
    integers = [_to_integers(trim(column.dictionary)) for column in coded]
    if any(values is None for values in integers):
        return [_tidy(column) for column in coded]
    return [values.take(column.indices) for values, column in zip(integers, coded, strict=True)]


def _one_dictionary(blocks: list[Any]) -> Any:
    coded = [block.cast(pa.string()).dictionary_encode() if block.type == pa.int32() else block for block in blocks]
    return pa.chunked_array(coded).unify_dictionaries().combine_chunks()


def _to_integers(text: Any) -> Any:
    """Labels as integers, or None unless all are written as whole numbers."""
    if not pc.all(pc.match_substring_regex(text, _INTEGER), min_count=0).as_py():
        return None
    is_printed = pc.match_substring_regex(text, _PRINTED)
    printed = pc.if_else(is_printed, text, None).cast(pa.float64())
    # Past 2⁵³, a float no longer tells neighbouring integers apart.
    exact = pc.and_(pc.equal(pc.floor(printed), printed), pc.less_equal(pc.abs(printed), 2.0**53))
    if not pc.all(exact, min_count=0).as_py():
        return None
    plain = pc.replace_substring_regex(pc.if_else(is_printed, None, text), r"[.,]0+$", "")
    return pc.coalesce(plain.cast(pa.int64()), printed.cast(pa.int64()))


def _tidy(column: Any) -> Any:
    """A dictionary column without the spaces and protecting quotes around its labels."""
    text = trim(column.dictionary)
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pa.array([label and _unprotect(label) for label in text.to_pylist()], pa.string())
    if text.equals(column.dictionary):
        return column
    merged = text.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(column.indices), merged.dictionary)


def _bytes_of(text: Any) -> NDArray[np.uint8]:
    """All the cells of a text array, end to end."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32)
    return np.frombuffer(data or b"", np.uint8)[starts[text.offset] : starts[text.offset + len(text)]]


def _characters(numbers: Indices) -> int:
    """How many characters some integers take, written plainly."""
    negative = np.count_nonzero(numbers < 0)
    sizes = np.abs(numbers, dtype=np.int64) if negative else numbers
    places = range(1, len(str(sizes.max(initial=0))))
    further_digits = sum(np.count_nonzero(sizes >= 10**place) for place in places)
    return int(len(numbers) + negative + further_digits)

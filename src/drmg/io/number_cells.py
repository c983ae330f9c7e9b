"""The text of cells as numbers, with the one decimal mark that a file uses."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from drmg.io.cells import cast_or_none, holds, trim
from drmg.model.errors import DrmgError

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?%?$"
_THOUSANDS = r"^\s*[+−-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"


class NumberReader:
    """Takes a point or a comma as the decimal mark. `check_marks` then refuses a file where that may be wrong."""

    def __init__(self, *, points_may_group: bool) -> None:
        # The marks that may separate thousands. Beside semicolons, 1.000 may be a thousand.
        self._doubtful = ",." if points_may_group else ","
        self._first_cell: dict[str, str] = {}  # for each mark met, where
        self._settled = False  # some number has shown that its mark is a decimal one

    def read(self, text: Any, name: str, first_line: int, *, fractions: bool = False) -> Any:
        """A block of a column as floats. `fractions` says that its values cannot reach the thousands."""
        values = cast_or_none(text, pa.float64())
        if values is None:
            values = _read_spelled(text, name, first_line)
        for mark in ".,":
            unmet = mark not in self._first_cell
            in_doubt = mark in self._doubtful and not self._settled
            if not (unmet or in_doubt) or not holds(text, mark):
                continue
            marked = pc.match_substring(text, mark)
            if unmet:
                self._first_cell[mark] = _describe_first(marked, text, name, first_line)
            if in_doubt:
                telling = pc.and_not(marked, pc.match_substring_regex(text, _THOUSANDS))
                self._settled = fractions or pc.any(telling).as_py()
        return values

    def read_whole(self, text: Any, name: str, first_line: int) -> Any:
        """A block of a column as integers if all are whole, however they are written, and otherwise as floats."""
        if (plain := cast_or_none(text, pa.int32())) is not None:
            return plain
        values = self.read(text, name, first_line)
        whole = cast_or_none(values, pa.int32())
        return values if whole is None else whole

    def check_marks(self) -> None:
        if len(self._first_cell) > 1:
            cells = f"{self._first_cell['.']}; {self._first_cell[',']}"
            raise DrmgError(f"the file mixes decimal marks ({cells}). Use one, and no thousands separator")
        for mark, cell in self._first_cell.items():
            if mark in self._doubtful and not self._settled:
                raise DrmgError(
                    f"{cell}, which may be a decimal or thousands, and no other number tells which. "
                    "Remove thousands separators, or show another number of decimals"
                )


def _read_spelled(text: Any, name: str, first_line: int) -> Any:
    """Numbers with spaces, decimal commas, percent signs or typeset minus signs."""
    coded = text.dictionary_encode()
    plain = trim(coded.dictionary)
    plain = pc.replace_substring(plain, "−", "-")
    plain = pc.replace_substring(plain, ",", ".")
    plain = pc.replace_substring_regex(plain, r"\s%$", "%")
    wrong = pc.invert(pc.match_substring_regex(plain, _NUMBER))
    if pc.any(wrong).as_py():
        cell = _describe_first(wrong.take(coded.indices), text, name, first_line)
        raise DrmgError(f"{cell}, but must be a finite number, with no unit or thousands separator")
    values = pc.utf8_rtrim(plain, "%").cast(pa.float64())
    values = pc.if_else(pc.ends_with(plain, "%"), pc.divide(values, 100.0), values)
    return values.take(coded.indices)


def _describe_first(marked: Any, text: Any, name: str, first_line: int) -> str:
    position = pc.index(marked, True).as_py()
    return f"line {first_line + position}: {name} is {text[position].as_py()!r}"

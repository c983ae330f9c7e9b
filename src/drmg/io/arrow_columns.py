"""From Arrow's blocks to a DataFrame with few copies: for a long table, fresh memory costs more than parsing."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray


class Blocks:
    """A column as it arrives. While its blocks are plain numbers of one type, they join one growing buffer."""

    def __init__(self) -> None:
        self._numbers = bytearray()
        self._type: Any = None
        self._rest: list[Any] = []

    def append(self, block: Any) -> None:
        if self._rest or not _is_plain(block) or (self._numbers and self._type != block.type):
            self._rest.append(block)
        else:
            self._type = block.type
            self._numbers += _view(block).data

    def arrays(self) -> list[Any]:
        if not self._numbers:
            return self._rest
        length = len(self._numbers) // self._type.byte_width
        return [pa.Array.from_buffers(self._type, length, [None, pa.py_buffer(self._numbers)]), *self._rest]


def to_frame(table: Any) -> pd.DataFrame:
    """A frame that may be edited, with text as categoricals."""
    frame = pd.DataFrame(dict(enumerate(map(_to_column, table.columns))), copy=False)
    frame.columns = pd.Index(table.column_names)
    return frame


def _to_column(column: Any) -> Any:
    if column.num_chunks == 1 and _is_plain(column.chunk(0)):
        return np.require(_view(column.chunk(0)), requirements="W")
    return column.to_pandas(strings_to_categorical=True)


def _is_plain(array: Any) -> bool:
    numeric = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return bool(numeric and len(array) and not array.null_count)


def _view(array: Any) -> NDArray[Any]:
    start = array.offset * array.type.byte_width
    return np.frombuffer(array.buffers()[1], array.type.to_pandas_dtype(), len(array), start)

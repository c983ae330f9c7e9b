"""The array types that kernels take. Any other type, or a strided view, would compile another copy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]

# Kernels read this many floats at once, so some arrays are padded to it.
WIDTH = 8


def floats(values: ArrayLike) -> Floats:
    return _for_kernels(values, np.float64)


def ints(values: ArrayLike) -> Ints:
    return _for_kernels(values, np.int64)


def indices(values: ArrayLike) -> Indices:
    return _for_kernels(values, np.int32)


def _for_kernels(values: ArrayLike, dtype: Any) -> NDArray[Any]:
    """Contiguous and writeable, so that each kernel is compiled once. `np.require` is several times slower."""
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.writeable else array.copy()


def starts_of(sizes: ArrayLike) -> Ints:
    """Where each of some consecutive runs starts, and last of all where they end."""
    sizes = np.ravel(sizes)
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def runs(first: ArrayLike, sizes: ArrayLike) -> Ints:
    """The ranges `first[k] : first[k] + sizes[k]`, one after another."""
    starts = starts_of(sizes)
    return ints(np.repeat(np.ravel(first) - starts[:-1], np.diff(starts)) + np.arange(starts[-1]))


def grown(array: NDArray[Any], length: int, fill: float = 0) -> NDArray[Any]:
    longer = np.full((length, *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer

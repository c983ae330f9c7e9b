"""A zip of JSON and .npy arrays that holds one tree of plain values exactly. Nothing in it is ever run."""

import json
import math
import os
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, EnumType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drmg.io.atomic import atomic_path
from drmg.model.errors import DrmgError

FORMAT = 2
SUFFIX = ".drmg"
_INDEX = "drmg.json"

# Whatever JSON lacks is an object with one of these keys.
_READERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$frozenset": frozenset,
    "$dict": dict,
    "$range": lambda ends: range(*ends),
    "$bytes": bytes.fromhex,
    "$float": float,
    "$enum": lambda names: _member(*names),
}


def write_archive(path: str | os.PathLike[str], content: Any) -> None:
    arrays: list[NDArray[Any]] = []
    index = json.dumps({"format": FORMAT, "content": _encoded(content, arrays)}, allow_nan=False)
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), index)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: str | os.PathLike[str]) -> Any:
    """Call it within `reading`."""
    with zipfile.ZipFile(path) as archive:
        # Then nothing read is larger than the file itself.
        require(all(each.compress_type == zipfile.ZIP_STORED for each in archive.infolist()), "it was recompressed")
        text = archive.read(_INDEX)

        def decoded(entry: dict[str, Any]) -> Any:
            if "$array" in entry:
                with archive.open(f"{entry['$array']}.npy") as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                    require(not member.read(1) and array.dtype.kind in "biuf", "an array is malformed")
                return array
            tag = next(iter(entry), "")
            return _READERS[tag](entry[tag]) if tag.startswith("$") else entry

        version = json.loads(text)["format"]
        require(type(version) is int and version >= 1, "it has no format number")
        if version > FORMAT:
            raise DrmgError(f"it is in format {version}, and this release reads up to {FORMAT}: upgrade drmg")
        return json.loads(text, object_hook=decoded)["content"]


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn whatever goes wrong with saved data into one kind of error."""
    try:
        yield
    except DrmgError as error:
        raise type(error)(f"cannot read {what}: {error}") from None
    except ImportError:  # the file is not at fault
        raise
    except OSError as error:
        raise DrmgError(f"cannot read {what}: {error.strerror or error}") from None
    except Exception as error:
        raise DrmgError(f"cannot read {what}: it is damaged, or drmg did not save it ({error!r:.200})") from None


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise DrmgError(f"it is damaged: {otherwise}")


def array_in(
    record: Mapping[str, Any], name: str, dtype: Any, shape: tuple[int, ...], low: Any = -np.inf, high: Any = np.inf
) -> NDArray[Any]:
    """A copy fit for kernels, of this shape (-1 for any length), with finite entries from `low` to `high`."""
    array = record[name]
    require(isinstance(array, np.ndarray) and np.can_cast(array.dtype, dtype, "equiv"), f"{name} has the wrong type")
    fits = array.ndim == len(shape) and all(want in (-1, has) for want, has in zip(shape, array.shape, strict=True))
    require(fits, f"{name} has the wrong shape")
    require((np.isfinite(array) & (array >= low) & (array <= high)).all(), f"{name} is out of range")
    return np.array(array, dtype, order="C")


def _encoded(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return _encoded(value.item(), arrays)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encoded(each, arrays) for key, each in value.items()}
        return {"$dict": [_encoded(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, list | tuple | frozenset):
        listed = [_encoded(each, arrays) for each in value]
        return listed if isinstance(value, list) else {"$tuple" if isinstance(value, tuple) else "$frozenset": listed}
    if isinstance(value, range):
        return {"$range": [value.start, value.stop, value.step]}
    if isinstance(value, Enum):
        return {"$enum": [type(value).__module__, type(value).__qualname__, value.name, str(value)]}
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    raise DrmgError(
        f"cannot save {value!r:.80}: labels and settings must be numbers, text, bytes, None, or tuples of those"
    )


def _member(module: str, kind: str, name: str, text: str) -> Any:
    """An Enum's member if the program has already imported its class, and otherwise its text. Nothing is imported."""
    found: Any = sys.modules.get(module)
    for part in kind.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found.__members__.get(name, text) if isinstance(found, EnumType) else text

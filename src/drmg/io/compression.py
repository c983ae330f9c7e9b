"""Files that are compressed as their last suffix says."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from drmg.model.errors import DrmgError

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSED_SUFFIXES = (*_ARROW_CODECS, ".xz", ".zip")

# Gives a fresh Arrow stream of a file's unpacked bytes.
Opener = Callable[[], Any]


def unpacked_name(path: Path) -> Path:
    """The file's name without the suffix of its compression."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name)


def opener(path: Path) -> Opener:
    suffix = path.suffix.lower()
    try:
        # Arrow reads ahead on threads of its own, where a Python file is not safe. So these two are unpacked whole.
        if suffix == ".xz":
            return partial(pa.BufferReader, lzma.decompress(path.read_bytes()))
        if suffix == ".zip":
            return partial(pa.BufferReader, _only_member(path))
    except (lzma.LZMAError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DrmgError(f"it cannot be unpacked as a {suffix} file: {error}") from None
    return partial(pa.input_stream, path, compression=_ARROW_CODECS.get(suffix))


@contextmanager
def writing(path: Path, final: Path) -> Iterator[Any]:
    """A binary stream to `path`, compressed as the name `final` asks."""
    suffix = final.suffix.lower()
    if suffix == ".xz":
        with lzma.open(path, "wb") as stream:
            yield stream
    elif suffix == ".zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(final.stem, "w", force_zip64=True) as member,
        ):
            yield member
    else:
        with pa.output_stream(path, compression=_ARROW_CODECS.get(suffix)) as stream:
            yield stream


def _only_member(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        # The Mac's Finder adds a folder of its own.
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise DrmgError(f"the archive holds {len(names)} files, but must hold one CSV file and nothing else")
        return archive.read(names[0])

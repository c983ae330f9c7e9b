"""Standard streams that nobody reads any more: a closed pipe, a terminal that is gone."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO, cast


def silence(stream: TextIO) -> None:
    """Send the rest nowhere. Python would otherwise fail to flush it at the end, and change the exit status."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def forgiving_stderr() -> Iterator[None]:
    """A notice or a progress bar that cannot be shown must not stop a run, or its saving."""
    with open(os.devnull, "w") as nowhere, redirect_stderr(cast(TextIO, _Forgiving(sys.stderr or nowhere))):
        yield


class _Forgiving:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            silence(self._stream)
        return len(text)

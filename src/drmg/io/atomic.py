"""Files that appear whole or not at all, and are no more open to others than the files they replace."""

import os
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from drmg.model.errors import DrmgError

_WATCHES: ContextVar[tuple[tuple[Path, Callable[[], None]], ...]] = ContextVar("watches", default=())


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` if the block ends without an error."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{uuid.uuid4().hex}{target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        old = target.stat() if target.exists() else None
        # Whoever opens a file can go on reading it after its mode changes, so it starts as its owner's alone.
        temporary.touch(0o666 if old is None else old.st_mode & stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
        yield temporary
        with temporary.open("ab") as file:
            if old is not None:
                _inherit(temporary, old)
            os.fsync(file.fileno())
        for watched, prepare in _WATCHES.get():
            if watched == target:
                prepare()
        temporary.replace(target)
    except OSError as error:
        raise DrmgError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def before_replacing(path: Path, prepare: Callable[[], None]) -> Iterator[None]:
    """In the block, call `prepare` whenever a new `path` is safely on disk and about to take the old one's place."""
    token = _WATCHES.set((*_WATCHES.get(), (Path(os.path.realpath(path)), prepare)))
    try:
        yield
    finally:
        _WATCHES.reset(token)


def _inherit(file: Path, old: os.stat_result) -> None:
    """Give it the old file's group, owner and mode, as far as this user and this file system may."""
    if sys.platform == "win32":
        return  # access goes by lists there, which a file takes from its folder
    with suppress(OSError):
        os.chown(file, -1, old.st_gid)
    mode = stat.S_IMODE(old.st_mode)
    if file.stat().st_gid != old.st_gid:
        # People have moved between the group and the others, so both get only what both had.
        common = mode >> 3 & mode & 0o7
        mode = mode & stat.S_IRWXU | common << 3 | common
    with suppress(OSError):
        file.chmod(mode)
        os.chown(file, old.st_uid, -1)

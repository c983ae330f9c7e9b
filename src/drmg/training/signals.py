"""A request to end the process keeps what Ctrl-C keeps.

Only a signal that has its usual handler is touched, and only in the main thread, as no other can hear one.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

# Windows has SIGBREAK in place of SIGHUP.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """The process was asked to end. Whatever tidies up after Ctrl-C does so after this too."""


@dataclass
class _Listener:
    process: int
    outside: BaseException | None  # what the caller was already handling
    heard: int = 0
    waiting: bool = False

    def __call__(self, number: int, frame: object) -> None:
        if os.getpid() != self.process:  # a child that an environment forked has nothing to save
            signal.signal(number, signal.SIG_DFL)
            _die(number)
        self.heard = self.heard or number
        self.stop_if_asked()

    def stop_if_asked(self) -> None:
        if self.heard and not self.waiting and not self._saving():
            raise Terminated

    def _saving(self) -> bool:
        """Whether the work has already stopped. Shells and schedulers often send a second signal just then."""
        error = sys.exception()
        while error is not None and error is not self.outside:
            if isinstance(error, KeyboardInterrupt) or getattr(error, "run", None) is not None:
                return True
            error = error.__context__
        return False


_local = threading.local()


def exit_status(number: int) -> NoReturn:
    """End with the status that a shell gives for this signal."""
    sys.exit(128 + number)


def _die(number: int) -> NoReturn:
    # The notes say if a run could not be saved, and no traceback will show them.
    for note in getattr(sys.exception(), "__notes__", ()):
        with suppress(OSError):
            print(note, file=sys.stderr, flush=True)
    signal.raise_signal(number)
    exit_status(number)  # a container's first process outlives its own signal


@contextmanager
def stoppable(end: Callable[[int], NoReturn] = _die) -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Terminated` in the block. Once the outermost block is left, the process ends."""
    if getattr(_local, "listener", None):
        yield
        return
    listener = _local.listener = _Listener(os.getpid(), sys.exception())
    try:
        with _handling(_ENDINGS, signal.SIG_DFL, listener):
            yield
    finally:
        _local.listener = None
        if listener.heard:
            end(listener.heard)


@contextmanager
def in_one_piece(wait: bool = True) -> Iterator[None]:
    """Within `stoppable`: if `wait`, a signal takes effect only at the block's end. A second Ctrl-C does not wait."""
    listener: _Listener = _local.listener
    pressed = False

    def put_off(number: int, frame: object) -> None:
        nonlocal pressed
        if pressed:
            raise KeyboardInterrupt
        pressed = True

    listener.waiting = wait
    try:
        with _handling([signal.SIGINT] if wait else [], signal.default_int_handler, put_off):
            yield
    finally:
        listener.waiting = False
    # This also repeats a `Terminated` that an environment swallowed.
    listener.stop_if_asked()
    if pressed:
        raise KeyboardInterrupt


@contextmanager
def _handling(numbers: Iterable[int], usual: Any, handler: Callable[[int, Any], None]) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if main and signal.getsignal(number) is usual]
    try:
        for number in taken:
            signal.signal(number, handler)
        yield
    finally:
        for number in taken:
            if signal.getsignal(number) is handler:  # or else the user's code has put in its own
                signal.signal(number, usual)

"""Let Ctrl-C wait for the end of a piece of work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from harmonium.backends import current_ranks


class _Dropped(KeyboardInterrupt):
    pass


class Interrupt:
    """A handler that only takes note of the first Ctrl-C."""

    is_pressed = False
    drops_work = False

    def __call__(self, *_: object) -> None:
        if self.is_pressed:
            raise KeyboardInterrupt
        self.is_pressed = True
        if self.drops_work:
            raise _Dropped


@contextmanager
def deferred_interrupt() -> Iterator[Interrupt]:
    """Ctrl-C is raised when the block ends. A handler of the host program's is left alone."""
    interrupt = Interrupt()
    # Several ranks could not agree on where to stop.
    if _handler() is not signal.default_int_handler or current_ranks().count > 1:
        yield interrupt
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupt.is_pressed:
        raise KeyboardInterrupt


def unless_interrupted[Result](job: Callable[[], Result]) -> Result | None:
    """Within `deferred_interrupt`, for a long job that changes nothing: Ctrl-C drops it at once."""
    interrupt = handler if isinstance(handler := _handler(), Interrupt) else Interrupt()
    try:
        interrupt.drops_work = True
        return None if interrupt.is_pressed else job()
    except _Dropped:
        return None
    finally:
        interrupt.drops_work = False


def _handler() -> Any:
    """Only the main thread gets signals."""
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None

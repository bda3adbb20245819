"""Let Ctrl-C wait for the end of a piece of work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harmonium.backends import current_ranks


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, and is raised when the block ends. A second one is raised at once."""
    pressed = threading.Event()
    is_ours = threading.current_thread() is threading.main_thread()
    is_ours &= current_ranks().count == 1  # Ranks could not agree on where to stop.
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return

    def note(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed.is_set():
        raise KeyboardInterrupt

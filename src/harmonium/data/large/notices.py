"""A pass over many pieces would give the same warning for each."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Of each kind of warning given inside, only the first comes out, at the end."""
    firsts: dict[type, Warning | str] = {}
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, category, *_, **__: firsts.setdefault(category, message)  # type: ignore[assignment]
        yield
    for message in firsts.values():
        warnings.warn(message, stacklevel=4)

"""The path from independent units to a machine."""

from typing import Any


def tempered(own: Any, base: Any, beta: Any) -> Any:
    """A field or a precision at β, which is exactly its own at 1."""
    return own * beta + (base - base * beta)

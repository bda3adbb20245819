"""Whether what a file holds has the type that the code expects."""

from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

_LARGEST_COUNT = 2**53


def conforms(value: Any, kind: Any) -> bool:
    """For lists, dicts and unions of plain types. An `int` is a count, and a `float` is any number."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(conforms(value, part) for part in parts)
    if origin in (list, dict):
        return isinstance(value, origin) and all(
            conforms(entry, parts[-1]) for entry in (value.values() if origin is dict else value)
        )
    if kind is int or (kind is float and isinstance(value, int)):
        return isinstance(value, int) and 0 <= value < _LARGEST_COUNT
    return isinstance(value, kind) and (kind is not np.ndarray or value.dtype.kind in "buif")

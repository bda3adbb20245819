"""Checks of what users pass, with messages that name the argument."""

import math
import numbers
import sys
from typing import Any

import numpy as np
import psutil

from harmonium.backends import current_ranks

_LARGEST_PARAMETER = 1e30  # Leaves room to sum them in float32.


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_count(name: str, value: Any, minimum: int = 1, maximum: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {value!r}.")
    return int(value)


def check_layer_sizes(sizes: Any) -> tuple[int, ...]:
    """A single number is one layer."""
    listed = list(sizes) if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]
    if not listed:
        raise ValueError("hidden_layer_sizes is empty. Give the size of at least one layer, such as (100,).")
    return tuple(check_count("Each of hidden_layer_sizes", size) for size in listed)


def check_number(name: str, value: Any, below: float = math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or value < 0
        # NumPy would cast the limit to the type of a float32.
        or not (value.item() if isinstance(value, np.generic) else value) < min(below, sys.float_info.max)
    ):
        raise ValueError(f"{name} must be a number in [0, {below}), not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_effort(effort: Any) -> float:
    named = {"low": 0.25, "medium": 1.0, "high": 4.0}
    if isinstance(effort, str) and effort in named:
        return named[effort]
    if isinstance(effort, bool) or not isinstance(effort, numbers.Real) or not 0 < float(effort) <= 1_000:
        raise ValueError(f"effort must be 'low', 'medium', 'high' or a factor above 0 and up to 1,000, not {effort!r}.")
    return float(effort)


def check_seed(random_state: Any) -> int:
    """A whole number for the back end. NumPy's global generator is left alone. Ranks take the first one's."""
    return int(current_ranks().by_first(lambda: _seed_from(random_state)))


def _seed_from(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    return check_count("random_state", random_state, minimum=0, maximum=2**128)


def check_parameter(
    name: str, values: Any, shape: tuple[int, ...] | None = None, largest: float = _LARGEST_PARAMETER
) -> np.ndarray:
    """A float32 or float64 array: a matrix, or else of the given shape."""
    array = np.asarray(values)
    array = array if array.dtype == np.float32 else array.astype(np.float64, casting="same_kind", copy=False)
    if shape is None and (array.ndim != 2 or len(array) == 0):
        raise ValueError(f"{name} must be a matrix of shape (visible units, hidden units), not {array.shape}.")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape} to match the model, not {array.shape}.")
    if not -largest <= array.min(initial=0) <= array.max(initial=0) <= largest:
        raise ValueError(f"{name} must hold finite numbers of size at most {largest:g}, with no NaN.")
    return array


def check_indices(name: str, values: Any, size: int) -> np.ndarray:
    indices = np.asarray(values)
    if indices.size and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size):
        raise ValueError(f"{name} must hold whole numbers from 0 to {size - 1:,}.")
    return indices.astype(np.intp)


def check_row_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have one number per row, shape ({n_rows},), not {weights.shape}.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise ValueError("sample_weight must be finite and not negative.")
    if weights.max() == 0:
        raise ValueError("Every sample weight is zero. Give at least one row a non-zero weight.")
    return weights


def check_memory(job: str, n_bytes: float, remedy: str) -> None:
    """Refuse at once what the system would otherwise end much later, without a word."""
    if n_bytes > 2**28 and n_bytes > (total := psutil.virtual_memory().total):
        raise MemoryError(f"{job} needs {n_bytes / 1e9:,.1f} GB, but this machine has {total / 1e9:,.1f} GB. {remedy}")

"""Coupling matrices, dense or sparse. Large dense ones are handled a strip at a time, without copies."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

_STRIP = 256
# Below this share of non-zero entries, a list of edges beats the dense product.
_SPARSE_BELOW = 0.2


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def check_structure(matrix: Any, name: str = "The sparse matrix") -> None:
    """SciPy builds matrices whose indices point anywhere, and crashes on them. So would the kernels."""
    if not (sparse.issparse(matrix) and hasattr(matrix, "check_format")):
        return
    try:
        copy.copy(matrix).check_format(full_check=True)  # It also tidies up, which is not ours to do.
        if (np.diff(matrix.indptr) < 0).any():  # Left out above where there are no entries.
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"{name} is inconsistent ({error}). Build it again.") from error


def runs(count: int, size: int) -> list[slice]:
    """Of `size` places each, or at least one."""
    size = max(1, size)
    return [slice(first, first + size) for first in range(0, count, size)]


def strips(size: int) -> list[slice]:
    return runs(size, _STRIP)


def cached_runs(matrix: np.ndarray) -> list[slice]:
    """Rows in runs whose intermediate arrays stay in the processor's cache."""
    return runs(len(matrix), 2**16 // max(1, matrix.shape[1]))


def scaled(matrix: Any, by_row: np.ndarray, by_column: np.ndarray) -> Any:
    """In float64. A sparse matrix keeps its entries, zeros included."""
    if not sparse.issparse(matrix):
        return matrix * np.outer(by_row, by_column)
    factors = np.repeat(by_row, np.diff(matrix.indptr)) * by_column[matrix.indices]
    return sparse.csr_array((matrix.data * factors, matrix.indices, matrix.indptr), matrix.shape)


def is_mostly_zero(matrix: np.ndarray) -> bool:
    # NumPy counts booleans several times faster than floats.
    return bool(np.count_nonzero(matrix != 0) < _SPARSE_BELOW * matrix.size)


def fastest_form(couplings: Any) -> Any:
    """None if all are zero, CSR if most are, else dense."""
    if sparse.issparse(couplings):
        return couplings if couplings.count_nonzero() else None
    return (
        fastest_form(sparse.csr_array(couplings))
        if is_mostly_zero(couplings)
        else couplings
        if couplings.size
        else None
    )


def first_asymmetry(matrix: Any, tolerance: float) -> tuple[int, int] | None:
    """The tolerance is relative to the two entries, with a little more for rounding near zero."""
    for rows in [slice(0, None)] if sparse.issparse(matrix) else strips(len(matrix)):
        here, across = matrix[rows, rows.start :], matrix[rows.start :, rows].T
        if not sparse.issparse(matrix) and np.array_equal(here, across):  # The usual case, at a fifth of the cost.
            continue
        sizes = abs(here) + abs(across)
        floor = 0.01 * tolerance * sizes.sum() / max(1, sizes.size)
        found = (abs(here - across) - tolerance * sizes > floor).nonzero()
        if len(found[0]):
            return rows.start + int(found[0][0]), rows.start + int(found[1][0])
    return None

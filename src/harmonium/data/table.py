"""Numbers that binary units take as they are: values in [0, 1], and pixels."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harmonium.backends import Backend, Rows
from harmonium.data.columns import Cells, is_whole

PIXEL_SCALE = 255
ROUNDING = 1e-6  # Scalers overshoot [0, 1] by about this much.
_CELLS_AT_ONCE = 2**18
_SMALL_IMAGE = 8 * 8
_SHORTEST_SERIES = 4
_FEWEST_ROWS_FOR_RANGES = 20
_DIGITS = re.compile(r"\d+")


class Scan(NamedTuple):
    rows: Rows
    matrix: Any  # With 0 in the gaps.
    gaps: np.ndarray | None
    pixel_scale: int


def is_in_unit_range(rows: Rows) -> bool:
    return rows.low >= -ROUNDING and rows.high <= 1 + ROUNDING


def looks_like_pixels(matrix: Any) -> bool:
    """Whole numbers from 0 to 255, as bytes or reaching 255, that pass 127 in over a third of the columns in use.

    Other whole numbers may as well be counts, codes or an identifier, which division by 255 would ruin.
    """
    values = matrix.data if sparse.issparse(matrix) else np.asarray(matrix)
    if values.size == 0:
        return False
    peaks = matrix.max(axis=0).toarray() if sparse.issparse(matrix) else values.max(axis=0)
    if np.count_nonzero(peaks > 127) <= np.count_nonzero(peaks) / 3:
        return False
    if values.dtype == np.uint8:
        return True
    if peaks.max() != PIXEL_SCALE or values.min() < 0 or _lack_a_common_shade(values):
        return False
    return all(map(is_whole, np.array_split(values, -(-values.size // _CELLS_AT_ONCE))))


def is_of_one_kind(labels: list[Any] | None, matrix: Any) -> bool:
    """Whether the columns are alike, as pixels or a layer's units are, and not each a measurement of its own.

    Such columns are unnamed or numbered, as pixel0, pixel1 and so on; or they are many, and mostly reach zero.
    """
    if labels is None:
        return True
    stems = Counter(_DIGITS.sub("", name) for name in map(str, labels) if _DIGITS.search(name))
    n_numbered = sum(count for count in stems.values() if count >= min(len(labels), _SHORTEST_SERIES))
    if n_numbered > 0.75 * len(labels):
        return True
    return len(labels) >= _SMALL_IMAGE and int(np.count_nonzero(np.fmin.reduce(matrix) <= 0)) > len(labels) / 2


def scan_binary(backend: Backend, matrix: Any, pixel_scale: int | None) -> Scan | None:
    """The matrix as rows in [0, 1], or None if its values are out of range. Only gaps cause a copy.

    `pixel_scale` is the model's, or None to decide from the values. Values wholly in [0, 1] are never scaled.
    """
    rows, gaps = backend.rows(matrix), None
    if not np.isfinite(rows.fingerprints).all():
        matrix, gaps = _without_gaps(matrix)
        rows = backend.rows(matrix)
    if not np.isfinite(rows.fingerprints).all() or rows.low < -ROUNDING:
        return None
    if pixel_scale is None and rows.high < 0.5 and matrix.min() < -ROUNDING * rows.high:
        return None  # These are measurements on a tiny scale, not a scaler's overshoot.
    if rows.high <= 1 + ROUNDING:
        return Scan(rows, matrix, gaps, 1)
    if rows.high <= PIXEL_SCALE and (looks_like_pixels(matrix) if pixel_scale is None else pixel_scale == PIXEL_SCALE):
        return Scan(backend.rows(matrix, PIXEL_SCALE), matrix, gaps, PIXEL_SCALE)
    return None


def out_of_range(cells: Cells, limit: int, columns: np.ndarray | None = None) -> ValueError:
    """The error for the value, in these columns or in all, that lies furthest outside [0, limit]."""
    check_finite(cells)
    matrix = cells.numbers if columns is None else cells.numbers[:, columns]
    values = np.nan_to_num(matrix.data if sparse.issparse(matrix) else matrix)
    is_low = values.min() < -ROUNDING
    value = values.min() if is_low else values.max()
    row, column = first_place(values == value, matrix)
    place = cells.place(row, column if columns is None else columns[column])
    cause = f"Binary units take values in the range [0, {limit}], but the data hold {value:g} at {place}."
    if looks_like_pixels(matrix):
        return ValueError(f"{cause} Divide pixels by 255.")
    if value == -1 and values.max() == 1:
        return ValueError(f"{cause} Turn ±1 into 0/1 with (X + 1) / 2.")
    return ValueError(f"{cause} Correct the cell, rescale the column, or fit with other units for it (see `visible`).")


def check_finite(cells: Cells) -> None:
    matrix = cells.numbers
    if (is_infinite := np.isinf(matrix.data if sparse.issparse(matrix) else matrix)).any():
        place = cells.place(*first_place(is_infinite, matrix))
        raise ValueError(f"The data hold an infinity at {place}. Replace it, or make it NaN if it is unknown.")


def first_place(is_marked: np.ndarray, matrix: Any = None) -> tuple[int, int]:
    """The row and column of the first mark. For a sparse matrix, the marks run along its stored entries."""
    place = int(np.argmax(is_marked))
    if sparse.issparse(matrix):
        return int(np.searchsorted(matrix.indptr, place, side="right")) - 1, int(matrix.indices[place])
    return divmod(place, is_marked.shape[1])


def _lack_a_common_shade(values: np.ndarray) -> bool:
    """Whether a few columns keep to separate ranges, as an age and a blood pressure do. Zeros may be gaps."""
    if values.ndim != 2 or values.shape[1] >= _SMALL_IMAGE or len(values) < _FEWEST_ROWS_FOR_RANGES:
        return False
    lows, highs = np.where(values > 0, values, np.inf).min(axis=0), values.max(axis=0)
    is_lit = np.count_nonzero(values, axis=0) > len(values) / 2
    return bool(is_lit.any() and lows[is_lit].max() > highs[is_lit].min())


def _without_gaps(matrix: Any) -> tuple[Any, np.ndarray]:
    if not sparse.issparse(matrix):
        gaps = np.isnan(matrix)
        return np.where(gaps, 0, matrix), gaps
    is_gap, structure = np.isnan(matrix.data), (matrix.indices, matrix.indptr)
    cleared = sparse.csr_array((np.where(is_gap, 0, matrix.data), *structure), matrix.shape)
    return cleared, sparse.csr_array((is_gap, *structure), matrix.shape).toarray()

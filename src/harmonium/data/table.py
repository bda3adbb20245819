"""Check a matrix against the range of its units, and tell pixels from other numbers."""

from typing import Any

import numpy as np
from scipy import sparse

from harmonium.backends import Backend, Rows

PIXEL_SCALE = 255
_ROUNDING = 1e-6  # Scalers overshoot [0, 1] by about this much.
_CELLS_AT_ONCE = 2**18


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
    if peaks.max() != PIXEL_SCALE or values.min() < 0:
        return False
    pieces = np.array_split(values, -(-values.size // _CELLS_AT_ONCE))
    return all(np.array_equal(piece, np.round(piece)) for piece in pieces)


def unit_rows(backend: Backend, matrix: Any, pixel_scale: int | None, names: Any = None) -> tuple[Rows, int]:
    """The matrix as rows in [0, 1], and what it had to be divided by.

    `pixel_scale` is the model's, or None to decide from the values. Values wholly in [0, 1] are never scaled.
    """
    if sparse.issparse(matrix):
        matrix = matrix.copy() if not matrix.has_canonical_format else matrix
        matrix.sum_duplicates()
    rows = backend.rows(matrix)
    is_finite = bool(np.isfinite(rows.fingerprints).all())
    if is_finite and rows.low >= -_ROUNDING:
        if rows.high <= 1 + _ROUNDING:
            return rows, 1
        takes_pixels = looks_like_pixels(matrix) if pixel_scale is None else pixel_scale == PIXEL_SCALE
        if takes_pixels and rows.high <= PIXEL_SCALE:
            return backend.rows(matrix, PIXEL_SCALE), PIXEL_SCALE
    raise ValueError(_complaint(matrix, pixel_scale or 1, is_finite, names))


def _complaint(matrix: Any, limit: int, is_finite: bool, names: Any) -> str:
    values = matrix.data if sparse.issparse(matrix) else matrix.reshape(-1)
    if not is_finite and not np.isfinite(values).all():
        place = int(np.argmin(np.isfinite(values)))
    else:
        place = int(np.argmin(values) if values.min() < -_ROUNDING else np.argmax(values))
    if sparse.issparse(matrix):
        row, column = np.searchsorted(matrix.indptr, place, side="right") - 1, matrix.indices[place]
    else:
        row, column = divmod(place, matrix.shape[1])
    value, where = (
        values[place],
        f"row {row}, column {column if names is None else repr(names[column])} (counting from 0)",
    )

    if np.isnan(value):
        return f"The data hold NaN at {where}. Fill in or drop the missing values."
    if np.isinf(value):
        return f"The data hold an infinity at {where}. Replace it or drop the row."
    cause = f"Binary units take values in the range [0, {limit}], but the data hold {value:g} at {where}."
    if looks_like_pixels(matrix):
        return f"{cause} Divide pixels by 255."
    if value == -1 and values.max() == 1:
        return f"{cause} Turn ±1 into 0/1 with (X + 1) / 2."
    return f"{cause} Rescale the columns, for example with MinMaxScaler(clip=True), or binarise them."

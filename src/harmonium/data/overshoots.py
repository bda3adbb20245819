"""New rows that pass [0, 1] a little, as they do after a scaler that was fitted on the training rows."""

import warnings
from typing import Any

import numpy as np

from harmonium.data.columns import is_whole
from harmonium.data.frames import frame_library
from harmonium.data.schema import Schema
from harmonium.data.table import ROUNDING

_LARGEST_CLIPPED_SHARE = 0.25


def warn_of_clipping(n_cells: int, where: str) -> None:
    message = f"{n_cells:,} cells lie {where}, and are clipped. To extrapolate, fit with visible='gaussian'."
    warnings.warn(message, stacklevel=5)


def count_overshoots(schema: Schema, X: Any) -> int:
    """Zero where the values are on another scale altogether, such as 0 to 255 or ±1, which stays an error."""
    is_dense = isinstance(X, np.ndarray) or frame_library(X) == "pandas"
    is_plain = is_dense and X.shape[1:] == (schema.n_columns,) and schema.takes_shades and schema.pixel_scale == 1
    if not is_plain or (values := np.asarray(X)).dtype.kind != "f":
        return 0
    outside = values[(values < -ROUNDING) | (values > 1 + ROUNDING)]
    is_other_scale = len(outside) > _LARGEST_CLIPPED_SHARE * values.size or is_whole(outside)
    return 0 if is_other_scale or np.isinf(outside).any() else len(outside)

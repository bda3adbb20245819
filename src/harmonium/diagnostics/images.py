"""Tell images from other tables."""

import math

import numpy as np

from harmonium.diagnostics.moments import unit_moments

_SMALLEST_SIDE = 6
_LEAST_EXCESS = 0.1


def square_shape(pixels: np.ndarray) -> tuple[int, int] | None:
    """The shape if rows fold into squares in which a pixel is more like those beside and below it than a far one."""
    side = math.isqrt(pixels.shape[1])
    if side < _SMALLEST_SIDE or side**2 != pixels.shape[1]:
        return None
    means, variances, _ = unit_moments(pixels, np.ones(len(pixels), np.float32))
    scores = np.nan_to_num((pixels - means) / np.sqrt(variances.clip(1e-9)))
    beside, below, far = (np.sum(scores[:, lag:] * scores[:, :-lag]) for lag in (1, side, side + side // 2))
    return (side, side) if min(beside, below) - far > _LEAST_EXCESS * np.sum(scores**2) else None

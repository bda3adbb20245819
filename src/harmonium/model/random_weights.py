"""First weights, from 16 random bits each. NumPy's own draws take three times as long, a tenth of a short fit."""

import math

import numpy as np
from scipy.special import ndtri

_QUANTILE_BITS = 12
_QUANTILES = ndtri((np.arange(2**_QUANTILE_BITS) + 0.5) / 2**_QUANTILE_BITS).astype(np.float32)


def small_weights(shape: tuple[int, int], generator: np.random.Generator) -> np.ndarray:
    """Uniform within ±0.02."""
    weights = _shorts(shape, generator).astype(np.float32)
    weights *= 0.02 / 2**15
    return weights


def normal_weights(shape: tuple[int, int], deviation: float, generator: np.random.Generator) -> np.ndarray:
    # Negative places count from the end, so all quantiles are equally likely.
    return np.asarray((np.float32(deviation) * _QUANTILES)[_shorts(shape, generator) >> 16 - _QUANTILE_BITS])


def _shorts(shape: tuple[int, int], generator: np.random.Generator) -> np.ndarray:
    count = math.prod(shape)
    return generator.bit_generator.random_raw(-(-count // 4)).view(np.int16)[:count].reshape(shape)

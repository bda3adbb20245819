"""Weights that keep a cluster of near-copies from counting as many independent sequences."""

import math

import numpy as np

from harmonium.backends import Backend

DEFAULT_IDENTITY = 0.8


def sequence_weights(backend: Backend, codes: np.ndarray, identity: float = DEFAULT_IDENTITY) -> np.ndarray:
    """1 / the number of rows that agree with each in at least this share of the sites, itself included."""
    # 0.55 × 100 is just above 55 in floating point.
    n_matches = math.ceil(round(float(identity) * codes.shape[1], 4))
    return 1 / backend.count_similar_rows(codes, n_matches)

"""A user's matrix as the kernels see it."""

import functools
from typing import NamedTuple

import numpy as np

from harmonium.backends.cpu.buffers import Tiled
from harmonium.backends.cpu.kernels.rows import Source


class Rows(NamedTuple):
    """A matrix, and what one pass over it found. Values are after division by the scale."""

    source: Source
    fingerprints: np.ndarray  # One number per row: equal for equal rows, and finite unless a value is not.
    low: float  # At most 0.
    high: float  # At least 0.
    is_grey: bool  # Whether any value lies strictly between 0 and 1.
    gaps: Rows | None = None  # 1 on the units of missing cells, where the matrix itself holds 0.

    @property
    def n_rows(self) -> int:
        return len(self.fingerprints)

    @property
    def n_columns(self) -> int:
        return self.source.n_columns

    @property
    def is_binary(self) -> bool:
        """Whether all values are 0 or 1, provided that they are finite."""
        return not self.is_grey and self.low == 0 and self.high <= 1

    def with_gaps(self, gaps: Rows) -> Rows:
        return self._replace(gaps=gaps, fingerprints=self.fingerprints + np.pi * gaps.fingerprints)


@functools.lru_cache(maxsize=8)
def directions(n_columns: int) -> Tiled:
    """What rows are projected on. The sizes vary widely, so that sums of different subsets differ."""
    bits = np.random.Philox(0).random_raw(n_columns)
    return Tiled((n_columns,), np.ldexp(1 + (bits >> 40) / 2**24, -(bits % 20).astype(np.int32)))

"""The path from independent units to a machine, as the kernels see it."""

from typing import NamedTuple

import numpy as np

from harmonium.backends.cpu.buffers import Tiled, padded, zero_vector
from harmonium.backends.cpu.compiler import Floats2, Floats3, inline
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.formulas import tempering

_ALWAYS_ONE = np.ones((1, 1), np.float32)


class Path(NamedTuple):
    """A unit's field is β · its own + (1 − β) · `base`, and its precision β · its own + (1 − β)."""

    betas: Floats2
    base: Floats3

    @classmethod
    def of(cls, n_units: int, betas: np.ndarray | None, base: Tiled | None) -> Path:
        return cls(by_step_and_row(betas), (base or zero_vector(n_units)).tiles)


def by_step_and_row(schedule: np.ndarray | None) -> np.ndarray:
    """A schedule of numbers, or of one number for each row, as a matrix. None is always 1."""
    if schedule is None or schedule.ndim == 1:
        return _ALWAYS_ONE if schedule is None else schedule.astype(np.float32, copy=False)[:, None]
    return np.pad(schedule.astype(np.float32), ((0, 0), (0, padded(schedule.shape[1], WIDTH) - schedule.shape[1])))


@inline
def beta_at(betas: Floats2, step: int, row: int) -> np.float32:
    return betas[step % len(betas), row if betas.shape[1] > 1 else 0]


tempered = inline(tempering.tempered)

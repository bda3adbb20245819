"""What kernels are given. Matrices are padded with zeros to whole tiles, so that loads need no masks."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from harmonium.backends.pytorch.buffers import Array, States

COMPILING = {"enable_fp_fusion": True}  # For every launch: Triton warns that its default will change.
_LARGEST_HALF = 3e4  # Float16 ends at 65,504.


class Tiling(NamedTuple):
    """A program's share of a product, and how the compiler runs it."""

    rows: int
    columns: int
    depth: int
    num_warps: int
    num_stages: int

    def grid(self, n_rows: int, n_columns: int) -> tuple[int, int]:
        return -(-n_rows // self.rows), -(-n_columns // self.columns)

    def options(self) -> dict[str, int]:
        shape = {"ROWS": self.rows, "COLUMNS": self.columns, "DEPTH": self.depth}
        return {**shape, "num_warps": self.num_warps, "num_stages": self.num_stages, **COMPILING}


class Product(NamedTuple):
    """States × weights. These are one float32 matrix, or one or two of float16, which add up to it.

    No product is one without states: Triton 3.6 cannot compare a tuple with None if it holds a None.
    """

    states: Any = None
    width: int = 0
    depth: int = 0
    weights: Any = None
    lower_half: Any = None
    depth_stride: int = 0
    column_stride: int = 0

    @classmethod
    def of(cls, states: Tensor, weights: Array) -> Product:
        matrix = weights.original or weights
        parts: Any = _halves(matrix) if states.dtype == torch.float16 else None
        first, second = (matrix.padded, None) if parts is None else (parts[0], parts[1] if len(parts) > 1 else None)
        strides = first.stride()[:: -1 if weights.original else 1]
        return cls(states, states.shape[1], -(-weights.shape[0] // 16) * 16, first, second, *strides)


def round_for_training(matrix: Array) -> None:
    """To 11 bits, far below the noise of training. Products recorded before this go on with the old weights."""
    matrix.halves = matrix.device.zeros(1, *matrix.padded.shape, dtype=torch.float16)
    matrix.renew_halves()


def _halves(matrix: Array) -> Tensor | None:
    """Two keep 22 bits. A graph that has already changed the matrix would not know to renew them."""
    if matrix.halves is None and not matrix.has_changed and matrix.largest_magnitude() < _LARGEST_HALF:
        matrix.halves = matrix.device.zeros(2, *matrix.padded.shape, dtype=torch.float16)
        matrix.renew_halves()
    return matrix.halves


class Share(NamedTuple):
    """Row r of this rank is row r · `n_ranks` + `own` of all, of which `size` are in use."""

    size: Tensor
    own: int
    n_ranks: int


class Summary(NamedTuple):
    """States as an update needs them: units as rows, in the type of its products; and their means, in parts."""

    turned: Tensor
    depth: int
    parts: Tensor
    n_parts: int

    @classmethod
    def of(cls, states: States, dtype: torch.dtype, rows_per_part: int) -> Summary:
        width, n_parts = states.padded.shape[1], -(-len(states.values) // rows_per_part)
        depth = states.device.padded(len(states.values))
        return cls(states.device.zeros(width, depth, dtype=dtype), depth, states.device.zeros(n_parts, width), n_parts)


class Optimiser(NamedTuple):
    parameter: Tensor
    mean: Tensor | None
    square: Tensor | None
    mask: Tensor | None
    rate: Tensor
    momentum: Tensor
    l1: Tensor | None
    decay: float

"""Tile shapes: the largest that still gives each of an H100's multiprocessors a tile."""

from typing import Any

import torch

from harmonium.backends.pytorch.fused.arguments import Tiling

_ENOUGH_TILES = 120
_BY_TYPE = {
    torch.float32: [Tiling(128, 64, 32, 4, 3), Tiling(64, 64, 32, 4, 3), Tiling(16, 64, 64, 4, 3)],
    torch.float16: [
        Tiling(128, 256, 64, 8, 4),
        Tiling(128, 128, 64, 8, 3),
        Tiling(64, 64, 64, 4, 4),
        Tiling(16, 64, 128, 4, 4),
    ],
    torch.int8: [Tiling(128, 256, 128, 8, 4), Tiling(128, 128, 128, 8, 3), Tiling(64, 64, 128, 4, 4)],
}
_ELEMENTWISE = [Tiling(128, 64, 0, 4, 1), Tiling(16, 64, 0, 4, 1)]
_UPDATES = [Tiling(64, 64, 64, 4, 3), Tiling(32, 32, 64, 4, 3)]
_SMALLEST_SHARED_MEMORY = 99 * 1024  # For each program, on any GPU that Triton supports.


def _first_that_fills(choices: list[Tiling], n_rows: int, width: int) -> Tiling:
    fitting = [x for x in choices if width % x.columns == 0]
    return next((x for x in fitting if n_rows * width >= _ENOUGH_TILES * x.rows * x.columns), fitting[-1])


def for_product(n_rows: int, width: int, right: torch.Tensor, n_rights: int = 1) -> Tiling:
    """`right` is a right factor, of which `n_rights` are loaded at once."""
    tiling, memory = _first_that_fills(_BY_TYPE[right.dtype], n_rows, width), _SMALLEST_SHARED_MEMORY
    if right.is_cuda:
        properties: Any = torch.cuda.get_device_properties(right.device)
        memory = properties.shared_memory_per_block_optin
    per_stage = (tiling.rows + n_rights * tiling.columns) * tiling.depth * right.element_size()
    return tiling._replace(num_stages=max(1, min(tiling.num_stages, memory // per_stage)))


def for_elements(n_rows: int, width: int) -> Tiling:
    return _first_that_fills(_ELEMENTWISE, n_rows, width)


def for_update(n_rows: int, width: int) -> Tiling:
    """Square, and small enough for the optimiser's sums to fit the registers."""
    return _first_that_fills(_UPDATES, n_rows, width)

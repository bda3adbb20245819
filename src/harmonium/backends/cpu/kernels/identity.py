"""Count, for every row of small codes, the rows that nearly equal it."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from harmonium.backends.cpu.buffers import aligned_zeros, n_groups
from harmonium.backends.cpu.compiler import Bytes2, Kernel, Longs2
from harmonium.backends.cpu.lanes import pointer_to
from harmonium.backends.cpu.vector import I64
lazy from harmonium.backends.cpu.program import Program

_SITES_AT_ONCE = 64
_TILE_ROWS = 128


def count_similar_rows(program: Program, codes: np.ndarray, n_matches: int) -> np.ndarray:
    """How many rows, itself included, agree with each in at least `n_matches` columns. Runs the empty `program`."""
    n_rows, n_sites = codes.shape
    if codes.max(initial=0) > np.iinfo(np.uint8).max:
        raise ValueError("Rows can be compared only if no column has more than 256 categories.")
    n_blocks, n_tiles = n_groups(n_sites, _SITES_AT_ONCE), n_groups(n_rows, _TILE_ROWS)
    # Vector loads that straddle cache lines would halve the speed.
    rows = aligned_zeros((n_rows, n_blocks * _SITES_AT_ONCE), np.uint8)
    rows[:, :n_sites] = codes
    counts = np.zeros((2, n_rows), np.int64)
    program.call(_compare_tiles, n_tiles, n_rows * _TILE_ROWS * (3 + n_blocks), rows, n_sites - n_matches, counts)
    program.run(0, n_tiles // 2 + 1)
    return counts.sum(axis=0)


@intrinsic
def _count_differences(_: Any, rows: Any, row: Any, other: Any, site: Any) -> Any:
    """Between two rows, in the 64 columns from `site` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = (pointer_to(context, builder, rows, args[0], [at, args[3]], _SITES_AT_ONCE) for at in args[1:3])
        first, second = (builder.load(start, align=1) for start in starts)
        return builder.ctpop(builder.bitcast(builder.icmp_unsigned("!=", first, second), I64))

    return types.int64(rows, types.int64, types.int64, types.int64), emit


@Kernel
def _compare_tiles(step: int, tile: int, rows: Bytes2, max_differences: int, counts: Longs2) -> None:
    """Meet the tile `step` places on, round a circle. Half a turn covers every pair, and no two tasks share a count."""
    n_rows, n_tiles = len(rows), (len(rows) + _TILE_ROWS - 1) // _TILE_ROWS
    partner = (tile + step) % n_tiles
    partner_counts_itself = 2 * step % n_tiles == 0
    for row in range(tile * _TILE_ROWS, min((tile + 1) * _TILE_ROWS, n_rows)):
        for other in range(partner * _TILE_ROWS, min((partner + 1) * _TILE_ROWS, n_rows)):
            differences = 0
            for site in range(0, rows.shape[1], _SITES_AT_ONCE):
                differences += _count_differences(rows, row, other, site)
            if differences <= max_differences:
                counts[0, row] += 1
                counts[1, other] += not partner_counts_itself

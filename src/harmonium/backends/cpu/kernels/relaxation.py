"""The step of mean field that lets the next product skip the units that have settled."""

import numpy as np

from harmonium.backends.cpu.buffers import States, tile_of
from harmonium.backends.cpu.compiler import Kernel
from harmonium.backends.cpu.lanes import at_most, load, maximum, store, where


@Kernel
def relax(
    step: int, task: int, targets: States, chunk: int, means: States, changes: States, free: States, tolerance: float
) -> None:
    block, first, last = tile_of(targets, chunk, step, task)
    for row in range(first, last):
        mean, target = load(means.values, block, row), load(targets.values, block, row)
        moves = at_most(tolerance, maximum(target - mean, mean - target))
        moves &= free.bits[block, row] if free.n_rows else ~np.uint64(0)
        store(where(moves, target, mean), means.values, block, row)
        store(where(moves, target - mean, 0.0), changes.values, block, row)
        changes.bits[block, row] = moves

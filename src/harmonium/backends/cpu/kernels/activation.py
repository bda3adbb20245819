"""From fields to means and draws."""

import numpy as np

from harmonium.backends.cpu.buffers import States, first_bits, tile_of
from harmonium.backends.cpu.compiler import Floats1, Floats3, Kernel
from harmonium.backends.cpu.lanes import WIDTH, at_most, lanewise, load, store, where
from harmonium.backends.cpu.philox import uniform
from harmonium.formulas.units import Binary

_mean = lanewise(Binary.mean)


@Kernel
def activate(
    step: int,
    task: int,
    fields: States,
    chunk: int,
    betas: Floats1,
    base: Floats3,
    keep_means: bool,
    draws: States,
    key: int,
) -> None:
    """Use the field β · field + (1 − β) · base. Means replace the fields; `draws` may be empty."""
    block, first, last = tile_of(fields, chunk, step, task)
    beta = betas[step % len(betas)]
    offset = load(base, block) * (np.float32(1) - beta)
    units = first_bits(fields.n_units - block * WIDTH)
    for row in range(first, last):
        mean = _mean(load(fields.values, block, row) * beta + offset)
        if keep_means:
            store(where(units, mean, 0.0), fields.values, block, row)
        if draws.n_rows:
            draws.bits[block, row] = at_most(uniform(key, step, row, block), mean) & units


@Kernel
def clamp(step: int, block: int, draws: States, free: States, given: States) -> None:
    for row in range(draws.n_rows):
        draws.bits[block, row] = draws.bits[block, row] & free.bits[block, row] | given.bits[block, row]

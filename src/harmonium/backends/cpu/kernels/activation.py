"""From fields to means and draws."""

from harmonium.backends.cpu.buffers import BINARY, States, first_bits, lanes_of, tile_of
from harmonium.backends.cpu.compiler import Kernel
from harmonium.backends.cpu.lanes import WIDTH, at_most, lanewise, load, store, where
from harmonium.backends.cpu.philox import uniform
from harmonium.backends.cpu.tempering import Path, beta_at, tempered
from harmonium.formulas.units import Binary

_mean = lanewise(Binary.mean)


@Kernel
def activate(
    step: int, task: int, fields: States, chunk: int, path: Path, keep_means: bool, draws: States, key: int
) -> None:
    """For binary units. Means replace the fields; `draws` may be empty."""
    block, first, last = tile_of(fields, chunk, step, task)
    base, units = load(path.base, block), first_bits(fields.n_units - block * WIDTH)
    for row in range(first, last):
        mean = _mean(tempered(load(fields.values, block, row), base, beta_at(path.betas, step, row)))
        if keep_means:
            store(where(units, mean, 0.0), fields.values, block, row)
        if draws.n_rows:
            draws.bits[block, row] = at_most(uniform(key, step, row, block), mean) & units


@Kernel
def clamp(step: int, block: int, states: States, free: States, given: States) -> None:
    for row in range(states.n_rows):
        if states.kind == BINARY:
            states.bits[block, row] = states.bits[block, row] & free.bits[block, row] | given.bits[block, row]
        else:
            kept = where(free.bits[block, row], load(states.values, block, row), lanes_of(given, block, row))
            store(kept, states.values, block, row)

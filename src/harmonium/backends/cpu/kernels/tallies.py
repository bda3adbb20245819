"""Sums over units: the terms of free energies, annealing weights and errors."""

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import States, first_bits, lanes_of, n_groups, rows_at, tile_of
from harmonium.backends.cpu.compiler import Doubles2, Floats1, Floats3, Kernel, Longs1, inline
from harmonium.backends.cpu.lanes import WIDTH, lanewise, load, splat, stack_array, total, where
from harmonium.formulas.units import Binary

_log_normaliser = lanewise(Binary.log_normaliser)
_one_block = stack_array(types.int64, WIDTH)


class Tally:
    """Float64 sums, kept apart by block. Row r of step t adds to slot (t · rows + r) mod `n_slots`."""

    def __init__(self, n_slots: int, n_units: int) -> None:
        self.parts = np.zeros((n_groups(n_units, WIDTH), n_slots))

    def numpy(self) -> np.ndarray:
        return self.parts.sum(axis=0)


@inline
def _first_slot(tally: Doubles2, states: States, step: int) -> int:
    return step * states.n_rows % tally.shape[1]


@Kernel
def add_log_normalisers(
    step: int, task: int, fields: States, chunk: int, betas: Floats1, base: Floats3, sign: float, tally: Doubles2
) -> None:
    block, first, last = tile_of(fields, chunk, step, task)
    beta = betas[step % len(betas)]
    offset = load(base, block) * (np.float32(1) - beta)
    units = first_bits(fields.n_units - block * WIDTH)
    slot = _first_slot(tally, fields, step)
    for row in range(first, last):
        terms = _log_normaliser(load(fields.values, block, row) * beta + offset)
        tally[block, slot + row] += sign * total(where(units, terms, 0.0))


@Kernel
def add_linear_terms(
    step: int, task: int, states: States, chunk: int, factors: Floats3, scales: Floats1, tally: Doubles2
) -> None:
    block, first, last = tile_of(states, chunk, step, task)
    scale, slot = np.float64(scales[step % len(scales)]), _first_slot(tally, states, step)
    for row in range(first, last):
        tally[block, slot + row] += scale * total(
            lanes_of(states, block, row) * load(factors, block, row * (factors.shape[1] > 1))
        )


@Kernel
def record_squared_error(step: int, block: int, states: States, others: States, errors: Doubles2) -> None:
    """One slot per step."""
    squares = splat(0.0)
    for row in range(rows_at(states.sizes, step)):
        difference = lanes_of(states, block, row) - lanes_of(others, block, row)
        squares += difference * difference
    errors[block, step % errors.shape[1]] = total(squares)


@Kernel
def add_flip_gains(
    step: int, task: int, out: States, states: States, site_starts: Longs1, fields: States, weights: Floats3
) -> None:
    """Add to each unit what the neighbour's log-normaliser gains from the unit's being on.

    A binary unit is compared with its being off. A categorical one, whose site starts at `site_starts[unit]`,
    is compared with the site's present state.
    """
    block, row = task // states.n_rows, task % states.n_rows
    if row >= rows_at(states.sizes, step):
        return
    n_lanes, rivals = min(WIDTH, states.n_units - block * WIDTH), _one_block()
    for lane in range(n_lanes if len(site_starts) else 0):
        rival = site_starts[block * WIDTH + lane]
        while rival < states.n_units - 1 and not _is_on(states, row, rival):
            rival += 1
        rivals[lane] = rival
    for other in range(len(weights)):
        field = load(fields.values, other, row)
        present = _log_normaliser(field)
        for lane in range(n_lanes):
            change, sign = load(weights, other, block * WIDTH + lane), np.float32(1)
            if len(site_starts):
                change -= load(weights, other, rivals[lane])
            elif _is_on(states, row, block * WIDTH + lane):
                sign = np.float32(-1)
            out.values[block, row, lane] += sign * total(_log_normaliser(field + change * sign) - present)


@inline
def _is_on(states: States, row: int, unit: int) -> bool:
    return states.bits[unit >> 6, row] >> np.uint64(unit & 63) & np.uint64(1) > 0

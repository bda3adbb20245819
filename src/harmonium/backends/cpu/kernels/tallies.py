"""Sums over units: the terms of free energies, annealing weights and errors."""

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import States, first_bits, lanes_of, n_groups, rows_at, tile_of
from harmonium.backends.cpu.compiler import Doubles2, Floats2, Floats3, Kernel, Longs1, inline
from harmonium.backends.cpu.lanes import WIDTH, exp, lanewise, load, splat, stack_array, total, where
from harmonium.backends.cpu.tempering import Path, beta_at, tempered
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
def first_slot(tally: Doubles2, states: States, step: int) -> int:
    return step * states.n_rows % tally.shape[1]


@Kernel
def add_log_normalisers(
    step: int, task: int, fields: States, chunk: int, path: Path, sign: float, tally: Doubles2
) -> None:
    block, first, last = tile_of(fields, chunk, step, task)
    base, units = load(path.base, block), first_bits(fields.n_units - block * WIDTH)
    slot = first_slot(tally, fields, step)
    for row in range(first, last):
        terms = _log_normaliser(tempered(load(fields.values, block, row), base, beta_at(path.betas, step, row)))
        tally[block, slot + row] += sign * total(where(units, terms, 0.0))


@Kernel
def add_linear_terms(
    step: int, task: int, states: States, chunk: int, factors: Floats3, squared: bool, scales: Floats2, tally: Doubles2
) -> None:
    block, first, last = tile_of(states, chunk, step, task)
    slot = first_slot(tally, states, step)
    for row in range(first, last):
        x, factor = lanes_of(states, block, row), load(factors, block, row * (factors.shape[1] > 1))
        terms = x * x * (exp(factor) - 1.0) * -0.5 if squared else x * factor
        tally[block, slot + row] += np.float64(beta_at(scales, step, row)) * total(terms)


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

    A binary unit, whose `site_starts` is −1, is compared with its being off. A categorical one is compared with
    its site's present state.
    """
    block, row = task // states.n_rows, task % states.n_rows
    if row >= rows_at(states.sizes, step):
        return
    n_lanes, rivals = min(WIDTH, states.n_units - block * WIDTH), _one_block()
    for lane in range(n_lanes):
        rival = site_starts[block * WIDTH + lane]
        while 0 <= rival < states.n_units - 1 and not _is_on(states, row, rival):
            rival += 1
        rivals[lane] = rival
    for other in range(len(weights)):
        field = load(fields.values, other, row)
        present = _log_normaliser(field)
        for lane in range(n_lanes):
            change, sign = load(weights, other, block * WIDTH + lane), np.float32(1)
            if rivals[lane] >= 0:
                change -= load(weights, other, rivals[lane])
            elif _is_on(states, row, block * WIDTH + lane):
                sign = np.float32(-1)
            out.values[block, row, lane] += sign * total(_log_normaliser(field + change * sign) - present)


@inline
def _is_on(states: States, row: int, unit: int) -> bool:
    return states.bits[unit >> 6, row] >> np.uint64(unit & 63) & np.uint64(1) > 0

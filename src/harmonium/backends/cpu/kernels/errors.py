"""Errors: made at a network's output, passed down through its layers, and turned into updates."""

from typing import Any

from numba import types

from harmonium.backends.cpu.buffers import SPARSE, States, lanes_of, rows_at, tile_of
from harmonium.backends.cpu.compiler import Floats3, Kernel, inline
from harmonium.backends.cpu.kernels.factors import Factor
from harmonium.backends.cpu.kernels.products import multiply
from harmonium.backends.cpu.kernels.updates import Ascent, _sum_of_rows, ascend, copy_transposed
from harmonium.backends.cpu.lanes import WIDTH, flat, lanewise, load, nonzero, prefetch_to_write, stack_array, store
from harmonium.backends.cpu.philox import uniform
from harmonium.formulas import dropout

_thinned = lanewise(dropout.thinned)
_logistic_slope = lanewise(dropout.logistic_slope)
_square_tile = stack_array(types.float32, WIDTH, WIDTH)


@inline
def _put(values: Any, states: States, block: int, row: int) -> None:
    store(values, states.values, block, row)
    if states.kind == SPARSE:
        states.bits[block, row] = nonzero(values)


@Kernel
def drop(step: int, task: int, states: States, chunk: int, kept_share: float, key: int) -> None:
    block, first, last = tile_of(states, chunk, step, task)
    for row in range(first, last):
        _put(_thinned(load(states.values, block, row), uniform(key, step, row, block), kept_share), states, block, row)


@Kernel
def subtract_from(step: int, task: int, means: States, chunk: int, targets: States) -> None:
    block, first, last = tile_of(means, chunk, step, task)
    for row in range(first, last):
        _put(lanes_of(targets, block, row) - load(means.values, block, row), means, block, row)


@Kernel
def multiply_by_slopes(step: int, task: int, errors: States, chunk: int, outputs: States, kept_share: float) -> None:
    block, first, last = tile_of(errors, chunk, step, task)
    for row in range(first, last):
        slopes = _logistic_slope(load(outputs.values, block, row), kept_share)
        _put(load(errors.values, block, row) * slopes, errors, block, row)


@Kernel
def follow_errors(
    step: int,
    task: int,
    weights: Ascent,
    bias: Ascent,
    transposed: Floats3,
    inputs: Factor,
    n_inputs: int,
    errors: States,
) -> None:
    """Gradient, decay, optimiser and transposed copy, if that is not empty, for one square of 64 × 64 weights."""
    n_bands = (n_inputs + WIDTH - 1) // WIDTH
    block, band = task // n_bands, task % n_bands
    first, last = band * WIDTH, min((band + 1) * WIDTH, n_inputs)
    n_rows, tile, sums = rows_at(errors.sizes, step), errors.values[block], _square_tile()
    ahead = flat(weights.means[block : block + 1])[first * WIDTH : last * WIDTH]
    multiply(sums, inputs, step, first, last, tile, n_rows, errors.n_units - block * WIDTH, ahead)

    rate, momentum = weights.rates[step % len(weights.rates)], weights.momenta[step % len(weights.momenta)]
    for k in range(last - first):
        for lane in range(0, WIDTH if len(transposed) else 0, 16):
            prefetch_to_write(transposed, band, block * WIDTH + k, lane)
        ascend(weights, block, first + k, load(sums, k) * (1 / n_rows), rate, momentum)
    if len(transposed):
        copy_transposed(weights.values, transposed, block, band)
    if band == 0:
        ascend(bias, block, 0, _sum_of_rows(errors, block, step) * (1 / n_rows), rate, momentum)

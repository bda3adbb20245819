"""Moments and parameter updates, fused so that each weight is read and written once per step."""

from typing import Any, NamedTuple

from numba import types

from harmonium.backends.cpu.buffers import States, lanes_of, rows_at, tile_of
from harmonium.backends.cpu.compiler import Floats1, Floats2, Floats3, Kernel, Words2, inline, routine
from harmonium.backends.cpu.kernels.factors import Factor
from harmonium.backends.cpu.kernels.products import multiply
from harmonium.backends.cpu.lanes import (
    WIDTH,
    Lanes,
    flat,
    lanewise,
    load,
    prefetch_to_write,
    splat,
    stack_array,
    store,
    total,
    transpose_square,
    where,
)
from harmonium.formulas import optimizers

_momentum_step = lanewise(optimizers.momentum_step)
_adam_step = lanewise(optimizers.adam_step, types.UniTuple(Lanes(WIDTH), 3))
_shrink = lanewise(optimizers.shrink)
_square_tile = stack_array(types.float32, WIDTH, WIDTH)


class Ascent(NamedTuple):
    """A parameter and its optimiser: Adam if `squares` is not empty. Without momentum, `means` is empty."""

    values: Floats3
    means: Floats3
    squares: Floats3
    rates: Floats1
    momenta: Floats1
    decay: float
    l1: Floats1  # A schedule.
    mask: Words2  # The entries that may change; all, if it is empty.


class Side(NamedTuple):
    """One layer of a coupling. A centred update adds up in `drift` how far it moves the layer's fields."""

    n_units: int
    gap: Floats3
    offset: Floats3
    drift: Floats3


@inline
def ascend(ascent: Ascent, block: int, row: int, gradient: Any, rate: float, momentum: float, l1: float = 0.0) -> Any:
    """Move one vector of parameters, with their penalties, and return the change."""
    value = load(ascent.values, block, row)
    gradient -= value * ascent.decay
    if len(ascent.mask):
        gradient = where(ascent.mask[block, row], gradient, 0.0)
    mean = load(ascent.means, block, row) if len(ascent.means) else splat(0.0)
    if len(ascent.squares):
        size, mean, square = _adam_step(gradient, mean, load(ascent.squares, block, row), rate, momentum)
        store(square, ascent.squares, block, row)
        change = size * mean
    else:
        change = mean = _momentum_step(gradient, mean, rate, momentum)
        size = splat(rate / (1 - momentum))
    if len(ascent.means):
        store(mean, ascent.means, block, row)
    if l1:
        change = _shrink(value + change, size * l1) - value
    store(value + change, ascent.values, block, row)
    return change


@inline
def _sum_of_rows(states: States, block: int, step: int) -> Any:
    sums = splat(0.0)
    for row in range(rows_at(states.sizes, step)):
        sums += lanes_of(states, block, row)
    return sums


@Kernel
def update_bias(
    step: int, block: int, bias: Ascent, data: States, model: States, gap: Floats3, offset: Floats3, slide: float
) -> None:
    """Also leave the data's mean minus the model's in `gap`, and slide `offset` towards the data's mean."""
    mean = _sum_of_rows(data, block, step) / rows_at(data.sizes, step)
    gradient = mean - _sum_of_rows(model, block, step) / rows_at(model.sizes, step)
    store(gradient, gap, block)
    if len(offset):
        store(load(offset, block) + (mean - load(offset, block)) * slide, offset, block)
    ascend(bias, block, 0, gradient, bias.rates[step % len(bias.rates)], bias.momenta[step % len(bias.momenta)])


@Kernel
def update_weights(
    step: int,
    task: int,
    weights: Ascent,
    transposed: Floats3,
    data_below: Factor,
    data_above: States,
    model_below: Factor,
    model_above: States,
    below: Side,
    above: Side,
    within: bool,
    conditional: bool,
) -> None:
    """Moments, centring, decay, optimiser and transposed copy, for one square of 64 × 64 weights.

    Couplings `within` a layer are their own transposed copy. With `conditional`, the gradient is that of the
    pseudo-likelihood: the model's states are the data below and their conditional means above.
    """
    block, band = task // len(transposed), task % len(transposed)
    if within and band > block:
        return
    first, last = band * WIDTH, min((band + 1) * WIDTH, below.n_units)
    n_data, n_model = rows_at(data_above.sizes, step), rows_at(model_above.sizes, step)

    data_means, model_means = data_above.values[block], model_above.values[block]
    data_sums, model_sums, width = _square_tile(), _square_tile(), above.n_units - block * WIDTH
    at = (block * weights.values.shape[1] + first) * WIDTH
    means = flat(weights.means)[at : at + WIDTH**2]
    others = flat(weights.squares if len(weights.squares) else weights.values)[at : at + WIDTH**2]
    multiply(data_sums, data_below, step, first, last, data_means, n_data, width, means)
    multiply(model_sums, model_below, step, first, last, model_means, n_model, width, others)
    if conditional:
        first_across, last_across = block * WIDTH, min((block + 1) * WIDTH, above.n_units)
        across, above_band = _square_tile(), model_above.values[band]
        multiply(across, model_below, step, first_across, last_across, above_band, n_model, last - first, means[:0])
        add_transposed(model_sums, across)
    data_share = (2 if conditional else 1) / n_data

    rate, momentum = weights.rates[step % len(weights.rates)], weights.momenta[step % len(weights.momenta)]
    l1, centred = weights.l1[step % len(weights.l1)], len(above.offset) > 0
    drift = splat(0.0)
    for k in range(last - first):
        # Another core may hold these lines. Asking for a few at a time hides the wait behind the sums.
        for lane in range(0, WIDTH, 16):
            prefetch_to_write(transposed, band, block * WIDTH + k, lane)
        gradient = load(data_sums, k) * data_share - load(model_sums, k) * (1 / n_model)
        if centred:
            gradient -= load(above.gap, block) * below.offset[band, 0, k]
            gradient -= load(above.offset, block) * below.gap[band, 0, k]
        change = ascend(weights, block, first + k, gradient, rate, momentum, l1)
        if centred:
            drift += change * below.offset[band, 0, k]
            below.drift[band, block, k] = total(change * load(above.offset, block))
    if centred:
        store(drift, above.drift, block, band)

    if within and band == block:
        square = weights.values[block, first : first + WIDTH]
        for k in range(1, last - first):
            for lane in range(k):
                square[lane, k] = square[k, lane]
    else:
        copy_transposed(weights.values, transposed, block, band)


@inline
def transpose_tile(square: Floats2, out: Floats2) -> None:
    for part in range(16):
        transpose_square(square, part // 4 * 16, part % 4 * 16, out, part % 4 * 16, part // 4 * 16)


@routine
def add_transposed(out: Floats2, square: Floats2) -> None:
    turned = _square_tile()
    transpose_tile(square, turned)
    for k in range(min(WIDTH, len(out))):
        store(load(out, k) + load(turned, k), out, k)


@routine
def copy_transposed(matrix: Floats3, transposed: Floats3, block: int, band: int) -> None:
    for lane in range(0, min(WIDTH, transposed.shape[1] - block * WIDTH), 16):
        for row in range(0, min(WIDTH, matrix.shape[1] - band * WIDTH), 16):
            transpose_square(matrix[block], band * WIDTH + row, lane, transposed[band], block * WIDTH + lane, row)


@Kernel
def transpose(step: int, task: int, matrix: Floats3, transposed: Floats3) -> None:
    copy_transposed(matrix, transposed, task // len(transposed), task % len(transposed))


@Kernel
def cancel_drift(step: int, block: int, bias: Floats3, drift: Floats3) -> None:
    sums = splat(0.0)
    for part in range(drift.shape[1]):
        sums += load(drift, block, part)
    store(load(bias, block) - sums, bias, block)


@Kernel
def add_column_sums(step: int, block: int, sums: Floats3, states: States) -> None:
    store(load(sums, block) + _sum_of_rows(states, block, step), sums, block)


@Kernel
def blend(step: int, block: int, average: Floats3, values: Floats3, shares: Floats1) -> None:
    share = shares[step % len(shares)]
    for row in range(values.shape[1]):
        before = load(average, block, row)
        store(before + (load(values, block, row) - before) * share, average, block, row)


@Kernel
def copy_states(step: int, task: int, out: States, chunk: int, states: States, adds: bool) -> None:
    block, first, last = tile_of(out, chunk, step, task)
    for row in range(first, last):
        before = load(out.values, block, row) if adds else splat(0.0)
        store(before + lanes_of(states, block, row), out.values, block, row)

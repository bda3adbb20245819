"""Moments and parameter updates, fused so that each weight is read and written once per step."""

from typing import Any, NamedTuple

from numba import types

from harmonium.backends.cpu.buffers import States, lanes_of, rows_at
from harmonium.backends.cpu.compiler import Floats1, Floats2, Floats3, Kernel, inline, routine
from harmonium.backends.cpu.kernels.factors import Factor, prepare
from harmonium.backends.cpu.kernels.products import add_listed, add_product
from harmonium.backends.cpu.lanes import (
    WIDTH,
    Lanes,
    lanewise,
    load,
    prefetch_to_write,
    splat,
    stack_array,
    store,
    total,
    transpose_square,
)
from harmonium.formulas import optimizers

_momentum_step = lanewise(optimizers.momentum_step)
_adam_step = lanewise(optimizers.adam_step, types.UniTuple(Lanes(WIDTH), 3))
_square_tile = stack_array(types.float32, WIDTH, WIDTH)


class Ascent(NamedTuple):
    """A parameter and its optimiser: Adam if `squares` is not empty. Without momentum, `means` is empty."""

    values: Floats3
    means: Floats3
    squares: Floats3
    rates: Floats1
    momenta: Floats1


class Side(NamedTuple):
    """One layer of a coupling. A centred update adds up in `drift` how far it moves the layer's fields."""

    n_units: int
    gap: Floats3
    offset: Floats3
    drift: Floats3


@inline
def _ascend(ascent: Ascent, block: int, row: int, gradient: Any, rate: float, momentum: float) -> Any:
    mean = load(ascent.means, block, row) if len(ascent.means) else splat(0.0)
    if len(ascent.squares):
        change, mean, square = _adam_step(gradient, mean, load(ascent.squares, block, row), rate, momentum)
        store(square, ascent.squares, block, row)
    else:
        change = mean = _momentum_step(gradient, mean, rate, momentum)
    if len(ascent.means):
        store(mean, ascent.means, block, row)
    store(load(ascent.values, block, row) + change, ascent.values, block, row)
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
    _ascend(bias, block, 0, gradient, bias.rates[step % len(bias.rates)], bias.momenta[step % len(bias.momenta)])


@inline
def _list_or_multiply(
    sums: Floats2, left: Factor, step: int, first: int, last: int, right: Floats2, depth: int
) -> bool:
    """Either make the lists and return True, or put the whole product in `sums`."""
    if prepare(left, step, first, last, depth):
        return True
    for k in range(WIDTH):
        store(splat(0.0), sums, k)
    add_product(sums, left, first, last, right, depth)
    return False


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
    decay: float,
) -> None:
    """Moments, centring, decay, optimiser and transposed copy, for one square of 64 × 64 weights."""
    block, band = task // len(transposed), task % len(transposed)
    first, last = band * WIDTH, min((band + 1) * WIDTH, below.n_units)
    n_data, n_model = rows_at(data_above.sizes, step), rows_at(model_above.sizes, step)

    data_means, model_means = data_above.values[block], model_above.values[block]
    data_sums, model_sums = _square_tile(), _square_tile()
    data_is_listed = _list_or_multiply(data_sums, data_below, step, first, last, data_means, n_data)
    model_is_listed = _list_or_multiply(model_sums, model_below, step, first, last, model_means, n_model)

    rate, momentum = weights.rates[step % len(weights.rates)], weights.momenta[step % len(weights.momenta)]
    centred = len(above.offset) > 0
    drift = splat(0.0)
    for k in range(last - first):
        # Another core may hold these lines. Asking for a few at a time hides the wait behind the sums.
        for lane in range(0, WIDTH, 16):
            prefetch_to_write(transposed, band, block * WIDTH + k, lane)
        data = add_listed(splat(0.0), data_below, first + k, data_means) if data_is_listed else load(data_sums, k)
        model = add_listed(splat(0.0), model_below, first + k, model_means) if model_is_listed else load(model_sums, k)
        gradient = data * (1 / n_data) - model * (1 / n_model) - load(weights.values, block, first + k) * decay
        if centred:
            gradient -= load(above.gap, block) * below.offset[band, 0, k]
            gradient -= load(above.offset, block) * below.gap[band, 0, k]
        change = _ascend(weights, block, first + k, gradient, rate, momentum)
        if centred:
            drift += change * below.offset[band, 0, k]
            below.drift[band, block, k] = total(change * load(above.offset, block))
    if centred:
        store(drift, above.drift, block, band)

    _copy_transposed(weights.values, transposed, block, band)


@routine
def _copy_transposed(matrix: Floats3, transposed: Floats3, block: int, band: int) -> None:
    for lane in range(0, min(WIDTH, transposed.shape[1] - block * WIDTH), 16):
        for row in range(0, min(WIDTH, matrix.shape[1] - band * WIDTH), 16):
            transpose_square(matrix[block], band * WIDTH + row, lane, transposed[band], block * WIDTH + lane, row)


@Kernel
def transpose(step: int, task: int, matrix: Floats3, transposed: Floats3) -> None:
    _copy_transposed(matrix, transposed, task // len(transposed), task % len(transposed))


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

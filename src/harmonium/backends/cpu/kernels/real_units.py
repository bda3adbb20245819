"""Layers of Gaussian or of ReLU units."""

from typing import Any

import numpy as np

from harmonium.backends.cpu.buffers import States, first_bits, lanes_of, rows_at, tile_of
from harmonium.backends.cpu.compiler import Doubles2, Floats3, Kernel, inline, routine
from harmonium.backends.cpu.kernels.tallies import first_slot
from harmonium.backends.cpu.kernels.updates import Ascent, ascend
from harmonium.backends.cpu.lanes import WIDTH, exp, lanewise, load, maximum, minimum, splat, store, total, where
from harmonium.backends.cpu.philox import uniform
from harmonium.backends.cpu.tempering import Path, beta_at, tempered
from harmonium.formulas.units import Gaussian, Relu

_gaussian_mean, _gaussian_draw = lanewise(Gaussian.mean), lanewise(Gaussian.draw)
_gaussian_log_normaliser = lanewise(Gaussian.log_normaliser)
_relu_mean, _relu_draw = lanewise(Relu.mean), lanewise(Relu.draw)
_relu_log_normaliser = lanewise(Relu.log_normaliser)


@inline
def _conditional(fields: States, path: Path, log_precision: Floats3, step: int, block: int, row: int) -> Any:
    """The tempered field and precision."""
    beta = beta_at(path.betas, step, row)
    field = tempered(load(fields.values, block, row), load(path.base, block), beta)
    return field, tempered(exp(load(log_precision, block)), splat(1.0), beta)


@Kernel
def activate_real(
    step: int,
    task: int,
    fields: States,
    chunk: int,
    path: Path,
    is_relu: bool,
    log_precision: Floats3,
    keep_means: bool,
    draws: States,
    key: int,
) -> None:
    block, first, last = tile_of(fields, chunk, step, task)
    units = first_bits(fields.n_units - block * WIDTH)
    for row in range(first, last):
        field, precision = _conditional(fields, path, log_precision, step, block, row)
        if keep_means:
            mean = _relu_mean(field) if is_relu else _gaussian_mean(field, precision)
            store(where(units, mean, 0.0), fields.values, block, row)
        if draws.n_rows:
            chance = uniform(key, step, row, block)
            draw = _relu_draw(field, chance) if is_relu else _gaussian_draw(field, precision, chance)
            store(where(units, draw, 0.0), draws.values, block, row)


@Kernel
def add_real_log_normalisers(
    step: int,
    task: int,
    fields: States,
    chunk: int,
    path: Path,
    is_relu: bool,
    log_precision: Floats3,
    sign: float,
    tally: Doubles2,
) -> None:
    block, first, last = tile_of(fields, chunk, step, task)
    units, slot = first_bits(fields.n_units - block * WIDTH), first_slot(tally, fields, step)
    for row in range(first, last):
        field, precision = _conditional(fields, path, log_precision, step, block, row)
        terms = _relu_log_normaliser(field) if is_relu else _gaussian_log_normaliser(field, precision)
        tally[block, slot + row] += sign * total(where(units, terms, 0.0))


@routine
def _mean_square(states: States, block: int, step: int) -> Any:
    sums = splat(0.0)
    for row in range(rows_at(states.sizes, step)):
        sums += lanes_of(states, block, row) * lanes_of(states, block, row)
    return sums / rows_at(states.sizes, step)


@Kernel
def update_precision(step: int, block: int, log_precision: Ascent, data: States, model: States, limit: float) -> None:
    """The statistic of a precision is −x² / 2. Its logarithm stays within ±`limit`."""
    gap = _mean_square(model, block, step) - _mean_square(data, block, step)
    rate = log_precision.rates[step % len(log_precision.rates)]
    momentum = log_precision.momenta[step % len(log_precision.momenta)]
    ascend(log_precision, block, 0, gap * exp(load(log_precision.values, block)) * np.float32(0.5), rate, momentum)
    store(minimum(maximum(load(log_precision.values, block), -limit), limit), log_precision.values, block)

"""Categorical sites of which each row has only a few. The others are left out, and cost nothing."""

from typing import NamedTuple

from numba import types

from harmonium.backends.cpu.buffers import ROW_GROUP, States, lanes_of, rows_at, tile_of
from harmonium.backends.cpu.compiler import Doubles2, Floats1, Floats3, Ints1, Ints2, Kernel, Longs1, Longs2, inline
from harmonium.backends.cpu.kernels.updates import Ascent, ascend
from harmonium.backends.cpu.lanes import WIDTH, exp, largest, load, nonzero, prefetch, splat, stack_array, store, total
from harmonium.backends.cpu.philox import uniform

N_OWNERS = 4  # Each unit belongs to one task, so that no sum is shared.
_one_block = stack_array(types.float32, WIDTH)


class Rated(NamedTuple):
    """The unit that is on at each of a batch's rated sites, in the data and in their reconstruction."""

    n_levels: int
    batches: Longs2
    row_starts: Longs1
    units: Ints1
    drawn: Ints2


@inline
def _given(rated: Rated, step: int, row: int) -> slice:
    user = rated.batches[step % len(rated.batches), row]
    return slice(rated.row_starts[user], rated.row_starts[user + 1])


@Kernel
def add_rated_field(
    step: int, task: int, out: States, chunk: int, bias: Floats3, rated: Rated, of_drawn: bool, weights: Floats3
) -> None:
    block, first, last = tile_of(out, chunk, step, task)
    for row in range(first, last):
        sums, units = load(bias, block), rated.units[_given(rated, step, row)]
        for k in range(len(units)):
            sums += load(weights, block, rated.drawn[row, k] if of_drawn else units[k])
        store(sums, out.values, block, row)


@Kernel
def draw_ratings(
    step: int, task: int, hidden: States, rated: Rated, bias: Floats1, weights: Floats3, key: int, errors: Doubles2
) -> None:
    odds, chances, error = _one_block(), _one_block(), 0.0
    for row in range(task * ROW_GROUP, min((task + 1) * ROW_GROUP, rows_at(hidden.sizes, step))):
        units = rated.units[_given(rated, step, row)]
        for k in range(len(units)):
            if k % WIDTH == 0:
                store(uniform(key, step, row, k // WIDTH), chances)
            given, coming = units[k] % rated.n_levels, units[min(k + 2, len(units) - 1)]
            store(splat(-1e30), odds)
            for level in range(rated.n_levels):
                for lane in range(0, WIDTH, 16):
                    prefetch(weights, 0, coming - coming % rated.n_levels + level, lane)
                sums = splat(0.0)
                for block in range(len(weights)):
                    sums += load(weights, block, units[k] - given + level) * lanes_of(hidden, block, row)
                odds[level] = bias[units[k] - given + level] + total(sums)
            shares = exp(load(odds) - largest(load(odds)))
            shares = shares / total(shares)
            store(shares, odds)
            error += total(shares * shares) + 1 - 2 * odds[given]
            level, rest = 0, chances[k % WIDTH] - odds[0]
            while rest > 0 and level < rated.n_levels - 1:
                level += 1
                rest -= odds[level]
            rated.drawn[row, k] = units[k] - given + level
    errors[task, step % errors.shape[1]] = error


@Kernel
def update_rated_weights(
    step: int, task: int, weights: Ascent, sums: Floats3, bias_sums: Floats1, rated: Rated, data: States, model: States
) -> None:
    """Only the weights of units that were on move or decay. `sums` are zero before and after."""
    block, owner, n_rows = task // N_OWNERS, task % N_OWNERS, rows_at(data.sizes, step)
    rate, momentum = weights.rates[step % len(weights.rates)], weights.momenta[step % len(weights.momenta)]
    for turn in range(4):
        is_model, share = turn % 2 == 1, (-1 if turn % 2 else 1) / n_rows
        for row in range(n_rows):
            units, means = (
                rated.units[_given(rated, step, row)],
                load(model.values if is_model else data.values, block, row) * share,
            )
            for k in range(len(units)):
                unit = rated.drawn[row, k] if is_model else units[k]
                if (unit >> 4) % N_OWNERS != owner:
                    continue
                if turn < 2:
                    store(load(sums, block, unit) + means, sums, block, unit)
                    if block == 0:
                        bias_sums[unit] += share
                elif nonzero(load(sums, block, unit)):
                    ascend(weights, block, unit, load(sums, block, unit), rate, momentum)
                    store(splat(0.0), sums, block, unit)


@Kernel
def update_rated_bias(step: int, task: int, bias: Ascent, sums: Floats3) -> None:
    rate, momentum = bias.rates[step % len(bias.rates)], bias.momenta[step % len(bias.momenta)]
    for block in range(task, len(sums), N_OWNERS):
        if nonzero(load(sums, block)):
            ascend(bias, block, 0, load(sums, block), rate, momentum)
            store(splat(0.0), sums, block)

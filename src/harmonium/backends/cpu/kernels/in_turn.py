"""Update a layer's units one after another, as couplings within it and categorical sites require.

Here the lanes are 64 rows, not 64 units: a task turns its rows' tiles over, so that each unit is one vector.
"""

from typing import Any

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import BINARY, States, first_bits, rows_at
from harmonium.backends.cpu.compiler import Floats1, Floats2, Floats3, Kernel, Words2, inline, routine
from harmonium.backends.cpu.graphs import FIELD, MEAN, METROPOLIS, Graph, Turned
from harmonium.backends.cpu.kernels.factors import Factor, offset_of
from harmonium.backends.cpu.kernels.products import add_product, multiply
from harmonium.backends.cpu.kernels.updates import add_transposed, copy_transposed
from harmonium.backends.cpu.lanes import (
    WIDTH,
    at_most,
    exp,
    flat,
    lanewise,
    load,
    maximum,
    nonzero,
    splat,
    stack_array,
    store,
    transpose_bits,
    where,
)
from harmonium.backends.cpu.philox import uniform
from harmonium.backends.cpu.tempering import Path, beta_at, tempered
from harmonium.formulas.units import CATEGORICAL, GAUSSIAN, Binary, Gaussian

_PANEL = 16  # Units whose fields come from one dense product.
_square_tile, _square_of_bits = stack_array(types.float32, WIDTH, WIDTH), stack_array(types.uint64, 1, WIDTH)
_mean = lanewise(Binary.mean)
_flip_chance = lanewise(Binary.metropolis_chance)
_gaussian_mean, _gaussian_draw = lanewise(Gaussian.mean), lanewise(Gaussian.draw)


@Kernel
def sweep_in_turn(
    step: int,
    group: int,
    fields: States,
    start: States,
    graph: Graph,
    dense: Factor,
    drawn: Factor,
    mode: int,
    n_sweeps: int,
    path: Path,
    log_precision: Floats3,
    free: States,
    keep_means: bool,
    draws: States,
    key: int,
    turned: Turned,
) -> None:
    """`fields` come from outside the layer. `start`, `free` and `draws` may be empty.

    Where states are bits throughout, `drawn` is `draws` as a factor, and dense couplings are multiplied by that.
    """
    if group * WIDTH >= rows_at(fields.sizes, step):
        return
    n_units, n_blocks = fields.n_units, len(fields.values)
    x, words = turned.states[group], turned.words
    if start.n_rows and start.kind != BINARY:
        for block in range(n_blocks):
            copy_transposed(start.values, turned.states, block, group)
    else:
        _turn_bits(start.bits, words, group)
        for unit in range(n_units):
            store(where(words[group, unit], 1.0, 0.0) if start.n_rows else splat(0.5), x, unit)
    words[group] = first_bits(WIDTH)
    _turn_bits(free.bits, words, group)

    for sweep in range(n_sweeps):
        for block in range(n_blocks):
            copy_transposed(fields.values, turned.fields, block, group)
        random = key + sweep, step, group
        _sweep(turned, fields, graph, dense, drawn, mode, path, flat(log_precision), random)

    for block in range(n_blocks):
        if keep_means:
            copy_transposed(turned.fields, fields.values, group, block)
        if draws.n_rows and draws.kind != BINARY:
            copy_transposed(turned.states, draws.values, group, block)
        elif draws.n_rows:
            _to_bits(x, n_units, block, draws.bits, group)


@routine
def _to_bits(x: Floats2, n_units: int, block: int, bits: Words2, group: int) -> None:
    words = _square_of_bits()
    for k in range(WIDTH):
        words[0, k] = nonzero(load(x, block * WIDTH + k)) if block * WIDTH + k < n_units else np.uint64(0)
    transpose_bits(words, 0, 0, bits, block, group * WIDTH, first_bits(WIDTH))


@routine
def _turn_bits(bits: Words2, words: Words2, group: int) -> None:
    for block in range(len(bits)):
        transpose_bits(bits, block, group * WIDTH, words, group, block * WIDTH, first_bits(WIDTH))


@routine
def _sweep(
    turned: Turned,
    like: States,
    graph: Graph,
    dense: Factor,
    drawn: Factor,
    mode: int,
    path: Path,
    log_precision: Floats1,
    random: tuple[int, int, int],
) -> None:
    """`turned.fields` end as each unit's mean at its turn, or under FIELD as its whole field."""
    (key, step, group), free = random, turned.words
    n_units, n_rows = like.n_units, like.n_rows - group * WIDTH
    x, f, changes = turned.states[group], turned.fields[group], turned.changes[group]
    base, is_shared = flat(path.base), path.betas.shape[1] == 1
    beta = splat(beta_at(path.betas, step, 0)) if is_shared else load(path.betas, step % len(path.betas), group * WIDTH)
    ready = since = 0  # The fields before `ready` hold the dense couplings, as of the turn of unit `since`.
    for site in range(len(graph.sites) - 1 if len(graph.sites) else n_units):
        first, last = (graph.sites[site], graph.sites[site + 1]) if len(graph.sites) else (site, site + 1)
        for unit in range(first, min(last, ready)):
            store(_caught_up(load(f, unit), dense, unit, changes, since, first), f, unit)
        while len(dense.values) and ready < last:
            if drawn.kind == BINARY:
                for block in range(since >> 6, (first + 63 >> 6) if ready else len(drawn.bits)):
                    _to_bits(x, n_units, block, drawn.bits, group)
                _add_block_of_fields(f, ready >> 6, drawn, dense, like, step, group)
            else:
                stop, nothing = min(ready + _PANEL, n_units), base[:0]
                add_product(f[ready:], nothing, dense, step, ready, stop, x, n_units, n_rows, nothing)
            ready, since = min(ready + (WIDTH if drawn.kind == BINARY else _PANEL), n_units), first
        peak = splat(-np.inf)
        for unit in range(first, last):
            field = load(f, unit)
            if len(graph.starts):
                for edge in range(graph.starts[unit], graph.starts[unit + 1]):
                    field += load(x, graph.neighbours[edge]) * graph.strengths[edge]
            field = tempered(field, splat(base[unit]), beta)
            peak = maximum(peak, field)
            store(field, f, unit)
        if mode == FIELD:
            continue

        chance = splat(0.0) if mode == MEAN else uniform(key, step, site, group)
        total, undecided, family = splat(0.0), first_bits(WIDTH), graph.families[site]
        if family == CATEGORICAL:
            for unit in range(first, last):
                store(exp(load(f, unit) - peak), f, unit)
                total += load(f, unit)
        for unit in range(first, last):
            old = load(x, unit)
            if family == CATEGORICAL:
                mean = load(f, unit) / total
                is_on = undecided & (at_most(chance, mean) if unit < last - 1 else undecided)
                chance, undecided, draw = chance - mean, undecided & ~is_on, where(is_on, 1.0, 0.0)
            elif family == GAUSSIAN:
                precision = tempered(exp(splat(log_precision[unit])), splat(1.0), beta)
                mean = _gaussian_mean(load(f, unit), precision)
                draw = mean if mode == MEAN else _gaussian_draw(load(f, unit), precision, chance)
            elif mode == METROPOLIS:
                mean = _flip_chance(load(f, unit), old)
                draw = where(nonzero(old) ^ at_most(chance, mean), 1.0, 0.0)
            else:
                mean = _mean(load(f, unit))
                draw = where(at_most(chance, mean), 1.0, 0.0)
            new = where(free[group, unit], mean if mode == MEAN else draw, old)
            store(mean, f, unit)
            store(new, x, unit)
            if ready:
                store(new - old, changes, unit)


@inline
def _caught_up(field: Any, dense: Factor, unit: int, changes: Floats2, first: int, last: int) -> Any:
    while first < last:  # A unit's couplings lie side by side only within a block.
        stop = min(last, (first | WIDTH - 1) + 1)
        couplings = dense.values[np.uintp(offset_of(dense, unit, first)) :]
        for k in range(stop - first):
            field += load(changes, first + k) * couplings[k]
        first = stop
    return field


@routine
def _add_block_of_fields(
    f: Floats2, block: int, drawn: Factor, dense: Factor, like: States, step: int, group: int
) -> None:
    """As between layers, so that units that are off cost little or nothing."""
    first, last, sums = group * WIDTH, min((group + 1) * WIDTH, rows_at(like.sizes, step)), _square_tile()
    blocks = dense.values[block * dense.block_size : (block + 2) * dense.block_size]
    couplings, ahead = blocks[: dense.block_size].reshape(-1, WIDTH), blocks[dense.block_size :]
    drawn.prepared[drawn.thread, first >> 2] = 0  # The states have changed within the step.
    multiply(sums, drawn, step, first, last, couplings, like.n_units, like.n_units - block * WIDTH, ahead)
    add_transposed(f[block * WIDTH :], sums)

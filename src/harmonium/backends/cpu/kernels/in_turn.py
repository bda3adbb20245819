"""Update a layer's units one after another, as couplings within it and categorical sites require.

Here the lanes are 64 rows, not 64 units: a task turns its rows' tiles over, so that each unit is one vector.
"""

from typing import Any

import numpy as np

from harmonium.backends.cpu.buffers import BINARY, States, first_bits, rows_at
from harmonium.backends.cpu.compiler import Floats1, Floats2, Floats3, Kernel, Words2, inline, routine
from harmonium.backends.cpu.graphs import FIELD, MEAN, METROPOLIS, Graph, Turned
from harmonium.backends.cpu.kernels.factors import Factor, offset_of
from harmonium.backends.cpu.kernels.products import add_product
from harmonium.backends.cpu.kernels.updates import copy_transposed
from harmonium.backends.cpu.lanes import (
    WIDTH,
    at_most,
    exp,
    lanewise,
    load,
    maximum,
    nonzero,
    splat,
    store,
    transpose_bits,
    where,
)
from harmonium.backends.cpu.philox import uniform
from harmonium.backends.cpu.tempering import Path, beta_at, tempered
from harmonium.formulas.units import CATEGORICAL, GAUSSIAN, Binary, Gaussian

_PANEL = 16  # Units whose fields come from one dense product.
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
    """`fields` come from outside the layer. `start`, `free` and `draws` may be empty."""
    if group * WIDTH >= rows_at(fields.sizes, step):
        return
    n_units, n_blocks = fields.n_units, len(fields.values)
    x, f, words = turned.states[group], turned.fields[group], turned.words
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
        _sweep(x, f, words, n_units, graph, dense, mode, path, log_precision.reshape(-1), random)

    for block in range(n_blocks):
        if keep_means:
            copy_transposed(turned.fields, fields.values, group, block)
        if draws.n_rows and draws.kind != BINARY:
            copy_transposed(turned.states, draws.values, group, block)
        elif draws.n_rows:
            for unit in range(block * WIDTH, (block + 1) * WIDTH):
                words[group, unit] = nonzero(load(x, unit)) if unit < n_units else np.uint64(0)
            transpose_bits(words, group, block * WIDTH, draws.bits, block, group * WIDTH, first_bits(WIDTH))


@routine
def _turn_bits(bits: Words2, words: Words2, group: int) -> None:
    for block in range(len(bits)):
        transpose_bits(bits, block, group * WIDTH, words, group, block * WIDTH, first_bits(WIDTH))


@routine
def _sweep(
    x: Floats2,
    f: Floats2,
    free: Words2,
    n_units: int,
    graph: Graph,
    dense: Factor,
    mode: int,
    path: Path,
    log_precision: Floats1,
    random: tuple[int, int, int],
) -> None:
    """`f` ends as each unit's mean at its turn, or under FIELD as its whole field."""
    key, step, group = random
    base, is_shared = path.base.reshape(-1), path.betas.shape[1] == 1
    beta = splat(beta_at(path.betas, step, 0)) if is_shared else load(path.betas, step % len(path.betas), group * WIDTH)
    ready = 0  # Units before this one have the dense couplings in their fields.
    for site in range(len(graph.sites) - 1 if len(graph.sites) else n_units):
        first, last = (graph.sites[site], graph.sites[site + 1]) if len(graph.sites) else (site, site + 1)
        while len(dense.values) and ready < last:
            add_product(f[ready:], dense, ready, min(ready + _PANEL, n_units), x, n_units)
            ready = min(ready + _PANEL, n_units)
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
            _pass_on(new - old, f, dense, unit, last, ready)


@inline
def _pass_on(change: Any, f: Floats2, dense: Factor, unit: int, first: int, last: int) -> None:
    """Correct the fields that were summed before `unit` changed."""
    for other in range(first, last):
        store(load(f, other) + change * dense.values[np.uintp(offset_of(dense, other, unit))], f, other)

"""The update of couplings on a sparse graph, at a cost in proportion to its edges."""

from typing import Any

from numba import types

from harmonium.backends.cpu.buffers import first_bits, rows_at
from harmonium.backends.cpu.compiler import Floats3, Ints2, Kernel, Longs1, inline
from harmonium.backends.cpu.kernels.updates import Ascent, ascend
from harmonium.backends.cpu.lanes import WIDTH, load, splat, stack_array, store, total, where

_one_block = stack_array(types.float32, WIDTH)


@inline
def _mean_product(left: Floats3, right: Floats3, i: int, j: int, n_rows: int) -> Any:
    """Lanes that add up to the mean of left[i] · right[j]. Both have a vector of rows for each unit."""
    sums = splat(0.0)
    for group in range((n_rows + WIDTH - 1) // WIDTH):
        sums += where(first_bits(n_rows - group * WIDTH), load(left, group, i) * load(right, group, j), 0.0)
    return sums * (1 / n_rows)


@Kernel
def update_edges(
    step: int,
    block: int,
    strengths: Ascent,
    ends: Ints2,
    data: Floats3,
    data_sizes: Longs1,
    model: Floats3,
    model_sizes: Longs1,
    conditional: bool,
) -> None:
    """Both directions of an edge have the same `ends`, and so stay equal to the last bit."""
    n_data, n_model, gradients = rows_at(data_sizes, step), rows_at(model_sizes, step), _one_block()
    store(splat(0.0), gradients)
    for edge in range(block * WIDTH, min((block + 1) * WIDTH, len(ends))):
        i, j = ends[edge, 0], ends[edge, 1]
        terms = _mean_product(data, data, i, j, n_data)
        if conditional:
            terms += terms - _mean_product(data, model, i, j, n_data) - _mean_product(model, data, i, j, n_data)
        else:
            terms -= _mean_product(model, model, i, j, n_model)
        gradients[edge & 63] = total(terms)
    rate, momentum = strengths.rates[step % len(strengths.rates)], strengths.momenta[step % len(strengths.momenta)]
    ascend(strengths, block, 0, load(gradients), rate, momentum, strengths.l1[step % len(strengths.l1)])

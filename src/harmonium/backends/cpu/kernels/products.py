"""The one matrix product, states × tile, which gives both fields and moments.

Each task takes the cheapest of three routes: add only the tile's rows whose state is not zero; look up
sums of four rows in a table ("four Russians"); or multiply densely in registers. The first and last add
in the same order, so for real values the route does not change the result. `rounded` and `short_lists` have more.
"""

from typing import Any

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import BINARY, DENSE, MOST_TILE_ROWS, States, tile_of
from harmonium.backends.cpu.calls import call
from harmonium.backends.cpu.compiler import Floats1, Floats2, Floats3, Kernel, Words2, inline
from harmonium.backends.cpu.kernels.factors import FROM_EARLIER, Factor, offset_of, remember_bits
from harmonium.backends.cpu.kernels.routes import LISTED, MIXED, ROUNDED, SHORT_LISTS, WHOLE, choose_route
from harmonium.backends.cpu.lanes import (
    STRIP,
    WIDTH,
    flat,
    load,
    load_strip,
    prefetch,
    splat,
    stack_array,
    store,
    zero_strip,
)

_GROUPS = 4 * WIDTH // STRIP  # Of four rows each. Their table fills half of the nearest cache.
_table_of_sums = stack_array(types.float32, 16 * _GROUPS, STRIP)
_SPAN, _FEWEST_IN_A_SPAN = 192, 10  # Rows, and the entries that repay a break in their list.
_place_in_each_list = stack_array(types.int64, MOST_TILE_ROWS)
_strips_of_sums = stack_array(types.float32, MOST_TILE_ROWS, STRIP)


@inline
def add_product(
    out: Floats2,
    start: Floats1,
    left: Factor,
    step: int,
    first: int,
    last: int,
    right: Floats2,
    depth: int,
    width: int,
    ahead: Floats1,
    block: int = 0,
) -> None:
    """out[k] = start + Σᵢ left[first + k, i] · right[i], for i below `depth`.

    A line goes on from what `out` holds if `start` is empty or the line lists flips. Lanes from `width` on are
    padding, and may be skipped. `block` numbers `right` among the weights, so that its rounded copy is found again.
    `ahead` is what the thread will read next, which the rounded routes fetch while they add.
    """
    call(left.product, step, block, left.thread, (out, start, left, first, last, right, depth, width, ahead))


@inline
def multiply(
    out: Floats2, left: Factor, step: int, first: int, last: int, right: Floats2, depth: int, width: int, ahead: Floats1
) -> None:
    """Fill 64 lines of `out` with the product alone. Lines from `last` on are zero."""
    for k in range(min(last - first, WIDTH - 1), WIDTH):
        store(splat(0.0), out, k)
    zeros = out[WIDTH - 1]  # Read before any line is written.
    add_product(out, zeros, left, step, first, last, right, depth, width, ahead)


@Kernel
def product(
    step: int,
    block: int,
    out: Floats2,
    start: Floats1,
    left: Factor,
    first: int,
    last: int,
    right: Floats2,
    depth: int,
    width: int,
    ahead: Floats1,
) -> None:
    """What `add_product` calls. Each thread makes the lines ready once in a step."""
    route, is_new, origin = WHOLE, False, load(start) if len(start) else splat(0.0)
    if left.kind != DENSE or left.rounded.product:
        is_new = left.prepared[left.thread, first >> 2] >> 3 != step + 1
        if is_new:
            left.prepared[left.thread, first >> 2] = 8 * (step + 1) + choose_route(left, step, first, last, depth)
        route = left.prepared[left.thread, first >> 2] & 7
    if route == SHORT_LISTS:
        arguments = out, start, left, is_new, first, last, right, depth, ahead
        call(left.rounded.product_by_lists, step, block, left.thread, arguments)
        return
    if route in (LISTED, MIXED):
        _add_by_lists(out, origin, len(start) == 0, left, first, last, right, depth)
        if route == LISTED:
            return
    elif len(start):
        for k in range(last - first):
            store(origin, out, k)
    if route == ROUNDED:
        call(left.rounded.product, step, 0, left.thread, (out, left, is_new, first, last, right, depth, ahead))
    elif left.kind == BINARY or route == MIXED:
        bits = left.turned[left.thread] if left.transposed or route == MIXED else left.bits
        for lane in range(0, min(width, WIDTH), STRIP):
            _add_by_table(out, bits, first, last, right, depth, lane)
    else:
        _add_densely(out, left, first, last, right, depth, min(width, WIDTH))


@inline
def _add_by_lists(
    out: Floats2, start: Any, goes_on: bool, left: Factor, first: int, last: int, right: Floats2, depth: int
) -> None:
    """Where the second cache is slow, long lists go a span of rows at a time, which then stay in the nearest."""
    places, counts = _place_in_each_list(), left.counts[left.thread, first:last]
    origins = left.origins[left.thread, first:last]
    n_entries = 0
    for k in range(len(counts) if STRIP < WIDTH else 0):
        n_entries += counts[k]
    span = _SPAN if n_entries * _SPAN > _FEWEST_IN_A_SPAN * depth * len(counts) else depth
    for end in range(span, depth + span, span):
        limit = min(end, depth)
        for k in range(len(counts)):
            positions, at = left.positions[left.thread, first + k], np.uintp(places[k] if end > span else 0)
            sums = load(out, k) if goes_on or end > span or origins[k] == FROM_EARLIER else start
            if len(left.coefficients):
                coefficients = left.coefficients[left.thread, first + k]
                while positions[at] < limit:
                    sums += load(right, positions[at]) * coefficients[at]
                    at += np.uintp(1)
            else:
                while positions[at] < limit:
                    sums += load(right, positions[at])
                    at += np.uintp(1)
            store(sums, out, k)
            places[k] = at


@inline
def _add_by_table(out: Floats2, bits: Words2, first: int, last: int, right: Floats2, depth: int, lane: int) -> None:
    # Side by side, the strips spread over the whole cache.
    table, strips = _table_of_sums(), _strips_of_sums()
    for k in range(last - first):
        store(load_strip(out, k, lane), strips, k)
    for start in range(0, depth, 4 * _GROUPS):
        words, n_fours = bits[start >> 6, first:last], min(_GROUPS // 4, (depth - start + 15) >> 4)
        for group in range(4 * n_fours):
            a, b = load_strip(right, start + 4 * group, lane), load_strip(right, start + 4 * group + 1, lane)
            c, d = load_strip(right, start + 4 * group + 2, lane), load_strip(right, start + 4 * group + 3, lane)
            for high in range(4):
                base = zero_strip() if high == 0 else c if high == 1 else d if high == 2 else c + d
                at = 16 * group + 4 * high
                store(base, table, at)
                store(base + a, table, at + 1)
                store(base + b, table, at + 2)
                store(base + a + b, table, at + 3)
        for k in range(len(words)):
            # The next table's rows, a cache line at a time.
            prefetch(right, start + 4 * _GROUPS + k // (STRIP // 16), lane + k % (STRIP // 16) * 16)
            if not words[k]:
                continue
            code, sums = np.int64(words[k] >> np.uint64(start & 63)), load_strip(strips, k)
            for four in range(_GROUPS // 4):
                if four < n_fours:
                    at, part = 64 * four, code >> 16 * four
                    low = load_strip(table, at + (part & 15)) + load_strip(table, at + 16 + (part >> 4 & 15))
                    high = load_strip(table, at + 32 + (part >> 8 & 15))
                    sums += low + (high + load_strip(table, at + 48 + (part >> 12 & 15)))
            store(sums, strips, k)
    for k in range(last - first):
        store(load_strip(strips, k), out, k, lane)


@inline
def _add_densely(out: Floats2, left: Factor, first: int, last: int, right: Floats2, depth: int, width: int) -> None:
    along, across = (WIDTH, 1) if left.transposed else (1, WIDTH)
    # A left factor's entries are evenly spaced only within a block, and 64 rows of `right` fit the nearest cache.
    for start in range(0, depth, WIDTH):
        for k in range(0, last - first, 4):
            for lane in range(0, width, STRIP):
                a, b = load_strip(out, k, lane), load_strip(out, k + 1, lane)
                c, d = load_strip(out, k + 2, lane), load_strip(out, k + 3, lane)
                at = offset_of(left, first + k, start)
                for i in range(start, min(start + WIDTH, depth)):
                    row = load_strip(right, i, lane)
                    a += row * left.values[np.uintp(at)]
                    b += row * left.values[np.uintp(at + across)]
                    c += row * left.values[np.uintp(at + 2 * across)]
                    d += row * left.values[np.uintp(at + 3 * across)]
                    at += along
                store(a, out, k, lane)
                store(b, out, k + 1, lane)
                store(c, out, k + 2, lane)
                store(d, out, k + 3, lane)


@Kernel
def add_field(
    step: int, task: int, out: States, chunk: int, bias: Floats3, left: Factor, weights: Floats3, depth: int
) -> None:
    """Add left × weights to `bias`, or to what `out` holds if `bias` is empty or `left` lists flips."""
    block, first, last = tile_of(out, chunk, step, task)
    if first >= last:
        return
    start = bias[block, 0] if len(bias) else out.values[block, 0, :0]
    width, ahead = out.n_units - block * WIDTH, flat(weights[block + 1 : block + 2])
    add_product(out.values[block, first:], start, left, step, first, last, weights[block], depth, width, ahead, block)
    if block == 0:
        remember_bits(left, step, first, last)

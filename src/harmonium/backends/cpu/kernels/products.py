"""The one matrix product, states × tile, which gives both fields and moments.

Each task takes the cheapest of three routes: add only the tile's rows whose state is not zero; look up
sums of four rows in a table ("four Russians"); or multiply densely in registers. The first and last add
in the same order, so for real values the route does not change the result. Training has a fourth, in `rounded`.
"""

from typing import Any

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import BINARY, DENSE, MOST_TILE_ROWS, States, tile_of
from harmonium.backends.cpu.compiler import Floats2, Floats3, Kernel, Words2, inline, routine
from harmonium.backends.cpu.kernels.factors import (
    LISTED,
    ROUNDED,
    WHOLE,
    Factor,
    choose_route,
    offset_of,
    remember_bits,
)
from harmonium.backends.cpu.kernels.rounded import add_rounded_product, round_states
from harmonium.backends.cpu.lanes import STRIP, WIDTH, load, load_strip, prefetch, splat, stack_array, store, zero_strip
from harmonium.backends.cpu.shorts import HAS_PAIRS

_GROUPS = 4 * WIDTH // STRIP  # Of four rows each. Their table fills half of the nearest cache.
_table_of_sums = stack_array(types.float32, 16 * _GROUPS, STRIP)
_SPAN, _FEWEST_IN_A_SPAN = 192, 10  # Rows, and the entries that repay a break in their list.
_place_in_each_list = stack_array(types.int64, MOST_TILE_ROWS)
_strips_of_sums = stack_array(types.float32, MOST_TILE_ROWS, STRIP)


@inline
def _prepare(left: Factor, step: int, first: int, last: int, depth: int) -> int:
    """The route for these lines, for which each thread makes them ready once in a step."""
    if left.kind == DENSE and not len(left.rounded.piece):
        return WHOLE
    if left.prepared[left.thread, first >> 2] >> 2 != step + 1:
        route = choose_route(left, step, first, last, depth)
        if HAS_PAIRS and route == ROUNDED and left.kind != BINARY:
            round_states(left, first, last, depth)
        left.prepared[left.thread, first >> 2] = 4 * (step + 1) + route
    return left.prepared[left.thread, first >> 2] & 3


@inline
def _add_by_lists(
    out: Floats2, start: Any, goes_on: bool, left: Factor, first: int, last: int, right: Floats2, depth: int
) -> None:
    """Where the second cache is slow, long lists go a span of rows at a time, which then stay in the nearest."""
    places, counts = _place_in_each_list(), left.counts[left.thread, first:last]
    lists_flips = left.lists_flips[left.thread, first:last]
    span = _SPAN if STRIP < WIDTH and counts.sum() * _SPAN > _FEWEST_IN_A_SPAN * depth * len(counts) else depth
    for end in range(span, depth + span, span):
        limit = min(end, depth)
        for k in range(len(counts)):
            positions, at = left.positions[left.thread, first + k], np.uintp(places[k] if end > span else 0)
            sums = load(out, k) if goes_on or end > span or lists_flips[k] else start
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


@routine
def add_product(out: Floats2, left: Factor, first: int, last: int, right: Floats2, depth: int, width: int) -> None:
    """out[k] += Σᵢ left[first + k, i] · right[i], for i below `depth`, without lists.

    Lanes from `width` on are padding, and may be skipped.
    """
    if left.kind == BINARY:
        bits = left.turned[left.thread] if left.transposed else left.bits
        for lane in range(0, min(width, WIDTH), STRIP):
            _add_by_table(out, bits, first, last, right, depth, lane)
    else:
        _add_densely(out, left, first, last, right, depth, min(width, WIDTH))


@routine
def multiply(
    out: Floats2, left: Factor, step: int, first: int, last: int, right: Floats2, depth: int, width: int
) -> None:
    """Fill 64 lines of `out` with that product, by the cheapest route. Lines from `last` on are zero."""
    for k in range(last - first, WIDTH):
        store(splat(0.0), out, k)
    _by_cheapest_route(out, splat(0.0), False, left, step, first, last, right, depth, width)


@inline
def _by_cheapest_route(
    out: Floats2,
    start: Any,
    goes_on: bool,
    left: Factor,
    step: int,
    first: int,
    last: int,
    right: Floats2,
    depth: int,
    width: int,
) -> None:
    """Add the product to `start`, or to what `out` holds if it `goes_on` or a line lists flips."""
    route = _prepare(left, step, first, last, depth)
    if route == LISTED:
        _add_by_lists(out, start, goes_on, left, first, last, right, depth)
        return
    for k in range(0 if goes_on else last - first):
        store(start, out, k)
    if HAS_PAIRS and route == ROUNDED:
        add_rounded_product(out, left, step, first, last, right, depth)
    else:
        add_product(out, left, first, last, right, depth, width)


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
    start, width = load(bias, block) if len(bias) else splat(0.0), out.n_units - block * WIDTH
    tile = out.values[block, first:]
    _by_cheapest_route(tile, start, len(bias) == 0, left, step, first, last, weights[block], depth, width)
    if block == 0:
        remember_bits(left, step, first, last)

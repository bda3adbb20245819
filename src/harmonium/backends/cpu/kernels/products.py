"""The one matrix product, states × tile, which gives both fields and moments.

Each task takes the cheapest of three routes: add only the tile's rows whose state is not zero; look up
sums of four rows in a table ("four Russians"); or multiply densely in registers. The first and last add
in the same order, so for real values the route does not change the result.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import (
    BINARY,
    DENSE,
    ROW_GROUP,
    SPARSE,
    States,
    aligned_zeros,
    first_bits,
    n_groups,
    padded,
    rows_at,
    tile_of,
)
from harmonium.backends.cpu.compiler import (
    Floats1,
    Floats2,
    Floats3,
    Ints1,
    Ints2,
    Kernel,
    Words2,
    inline,
    routine,
)
from harmonium.backends.cpu.lanes import (
    STRIP,
    WIDTH,
    append_set_bits,
    count_set_bits,
    load,
    load_strip,
    splat,
    stack_array,
    store,
)

# A field that follows flips is summed afresh this often, before rounding errors add up.
_FLIP_UPDATES = 32
_table_of_sums = stack_array(types.float32, 64, WIDTH)


class Factor(NamedTuple):
    """States prepared as the left factor of a product: a line per row, or per unit if `transposed`."""

    kind: int
    transposed: bool
    bits: Words2  # (words, lines)
    values: Floats1
    block_size: int
    positions: Ints2  # Each line's non-zero entries.
    coefficients: Floats2  # Their values; empty where all are one.
    counts: Ints1
    ages: Ints1  # How often a line has listed flips since it last listed states.

    @classmethod
    def of(cls, states: States, transposed: bool = False, signed: bool = False) -> "Factor":
        n_lines, depth = (states.n_units, states.n_rows) if transposed else (states.n_rows, states.n_units)
        listed = 0 if states.kind == DENSE else n_lines
        bits = states.bits
        if transposed:
            bits = aligned_zeros((n_groups(depth, WIDTH), padded(listed, WIDTH)), np.uint64)
        room = padded(depth, ROW_GROUP) + WIDTH + ROW_GROUP
        return cls(
            states.kind,
            transposed,
            bits,
            states.values.reshape(-1),
            states.values.shape[1] * WIDTH,
            np.empty((listed, room), np.int32),
            np.empty((listed if signed or states.kind == SPARSE else 0, room), np.float32),
            aligned_zeros((n_lines,), np.int32),
            np.full(n_lines, _FLIP_UPDATES if signed else 0, np.int32),
        )


@inline
def _offset(left: Factor, line: int, position: int) -> int:
    row, unit = (position, line) if left.transposed else (line, position)
    return (unit >> 6) * left.block_size + row * WIDTH + (unit & 63)


@routine
def _list_lines(left: Factor, first: int, last: int, depth: int) -> None:
    for line in range(first, last):
        count = 0
        for word in range((depth + WIDTH - 1) // WIDTH):
            count = append_set_bits(left.positions, line, count, left.bits[word, line], word * WIDTH)
        left.counts[line] = count
        if left.kind == SPARSE:
            for k in range(count):
                left.coefficients[line, k] = left.values[
                    np.uintp(_offset(left, line, left.positions[line, k]))
                ]


@Kernel
def list_rows(step: int, task: int, states: States, left: Factor) -> None:
    first = task * ROW_GROUP
    _list_lines(left, first, min(first + ROW_GROUP, rows_at(states.sizes, step)), states.n_units)


@Kernel
def list_flips(step: int, task: int, left: Factor, before: Words2) -> None:
    """List the units that went on with +1 and those that went off with −1, where that list is the shorter."""
    for row in range(task * ROW_GROUP, min((task + 1) * ROW_GROUP, len(left.counts))):
        saved = 0
        for word in range(len(before)):
            now = left.bits[word, row]
            saved += count_set_bits(now) - count_set_bits(now ^ before[word, row])
        follow = saved > 0 and left.ages[row] < _FLIP_UPDATES
        left.ages[row] = left.ages[row] + 1 if follow else 0
        count = 0
        for sign in range(1, -2 if follow else 0, -2):
            start = count
            for word in range(len(before)):
                now, then = left.bits[word, row], before[word, row] if follow else np.uint64(0)
                flipped = now & ~then if sign > 0 else then & ~now
                count = append_set_bits(left.positions, row, count, flipped, word * WIDTH)
            for k in range(start, count, WIDTH):
                store(splat(sign), left.coefficients, row, k)
        left.counts[row] = count
        for word in range(len(before)):
            before[word, row] = left.bits[word, row]


@Kernel
def list_units(step: int, block: int, states: States, left: Factor) -> None:
    """Transpose one block's bits, 64 × 64 at a time by swapping ever smaller squares, and list them."""
    n_rows, first = rows_at(states.sizes, step), block * WIDTH
    for word in range((n_rows + WIDTH - 1) // WIDTH):
        square = left.bits[word, first : first + WIDTH]
        for k in range(WIDTH):
            square[k] = states.bits[block, word * WIDTH + k]
        mask = first_bits(32)
        for level in range(6):
            size = np.uint64(32 >> level)
            for pair in range(32):
                low = np.uint64(pair + (pair & -(32 >> level)))
                swapped = (square[low] >> size ^ square[low + size]) & mask
                square[low] ^= swapped << size
                square[low + size] ^= swapped
            mask ^= mask << (size >> np.uint64(1))
        for k in range(WIDTH):
            square[k] &= first_bits(n_rows - word * WIDTH)
    _list_lines(left, first, min(first + WIDTH, states.n_units), n_rows)


@inline
def lists_are_cheapest(left: Factor, first: int, last: int, depth: int) -> bool:
    """Compare the routes by their rough cost in processor cycles."""
    if left.kind == DENSE:
        return False
    n_lines, n_listed = last - first, 0
    for line in range(first, last):
        n_listed += left.counts[line]
    by_lists = n_listed * (2.5 if depth <= 128 else 4.2) + 20 * n_lines
    return by_lists < depth * (0.75 * n_lines + 18 if left.kind == BINARY else 2.1 * n_lines)


@routine
def add_product(
    out: Floats2, left: Factor, first: int, last: int, right: Floats2, depth: int, by_lists: bool
) -> None:
    """out[k] += Σᵢ left[first + k, i] · right[i], for i below `depth`."""
    if by_lists:
        weighted = len(left.coefficients) > 0
        for line in range(first, last):
            sums = load(out, line - first)
            if weighted:
                for k in range(left.counts[line]):
                    sums += load(right, left.positions[line, k]) * left.coefficients[line, k]
            else:
                for k in range(left.counts[line]):
                    sums += load(right, left.positions[line, k])
            store(sums, out, line - first)
    elif left.kind == BINARY:
        _add_by_table(out, left.bits, first, last, right, depth)
    else:
        _add_densely(out, left, first, last, right, depth)


@inline
def _add_by_table(out: Floats2, bits: Words2, first: int, last: int, right: Floats2, depth: int) -> None:
    table = _table_of_sums()
    for start in range(0, depth, 16):
        for group in range(4):
            a, b = load(right, start + 4 * group), load(right, start + 4 * group + 1)
            c, d = load(right, start + 4 * group + 2), load(right, start + 4 * group + 3)
            for high in range(4):
                base = splat(0.0) if high == 0 else c if high == 1 else d if high == 2 else c + d
                at = 16 * group + 4 * high
                store(base, table, at)
                store(base + a, table, at + 1)
                store(base + b, table, at + 2)
                store(base + a + b, table, at + 3)
        words = bits[start >> 6, first:last]
        for k in range(len(words)):
            code = np.int64(words[k] >> np.uint64(start & 63))
            sums = load(out, k) + load(table, code & 15) + load(table, 16 + (code >> 4 & 15))
            store(sums + load(table, 32 + (code >> 8 & 15)) + load(table, 48 + (code >> 12 & 15)), out, k)


@inline
def _add_densely(out: Floats2, left: Factor, first: int, last: int, right: Floats2, depth: int) -> None:
    along, across = (WIDTH, 1) if left.transposed else (1, WIDTH)
    # A left factor's entries are evenly spaced only within a block, and 64 rows of `right` fit the nearest cache.
    span = 2 * WIDTH if left.transposed else WIDTH
    for start in range(0, depth, span):
        for k in range(0, last - first, 4):
            for lane in range(0, WIDTH, STRIP):
                a, b = load_strip(out, k, lane), load_strip(out, k + 1, lane)
                c, d = load_strip(out, k + 2, lane), load_strip(out, k + 3, lane)
                at = _offset(left, first + k, start)
                for i in range(start, min(start + span, depth)):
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
    by_lists = lists_are_cheapest(left, first, last, depth)
    if len(bias):
        for row in range(first, last):
            if not (by_lists and left.ages[row]):
                store(load(bias, block), out.values, block, row)
    add_product(out.values[block, first:], left, first, last, weights[block], depth, by_lists)

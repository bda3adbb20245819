"""Tables and dense products in 16-bit whole numbers, which training takes where they are faster.

The right factor is rounded 128 rows at a time, with a scale for each column at which no sum of its entries can
overflow. Sums are then exact, so the only error is that rounding: for each entry, about 2⁻¹⁶ of its column's summed
magnitudes at most. Real states are rounded to 2⁻¹⁶ of the largest among 128.
"""

from typing import Any

import numpy as np
from numba import types

from harmonium.backends.cpu.buffers import BINARY, MOST_TILE_ROWS, first_bits
from harmonium.backends.cpu.compiler import Floats1, Floats2, Kernel, Words2, inline, routine
from harmonium.backends.cpu.kernels.factors import PIECE, Factor, needs_rounding, offset_of
from harmonium.backends.cpu.kernels.updates import transpose_tile
from harmonium.backends.cpu.lanes import (
    WIDTH,
    absolute,
    count_set_bits,
    first_set_bit,
    flat,
    largest,
    load,
    maximum,
    prefetch,
    splat,
    stack_array,
    store,
)
from harmonium.backends.cpu.shorts import (
    HALF,
    IS_WIDE,
    add_products,
    as_floats,
    folded,
    load_folded,
    neighbours_paired,
    no_shorts,
    no_sums,
    paired,
    plus,
    scale_for,
    unfolded,
    words_in_use,
)

_LARGEST = 2**15 - 1 - PIECE // 2  # Rounding may add a half to each entry.
_STEPS = PIECE // 2  # The last row of a piece.
_LINES_AT_ONCE = 4 if IS_WIDE else 1  # Their sums must fit the registers.
_GROUPS = 8  # Of four rows each. Their table fills half of the nearest cache.
_table_of_sums = stack_array(types.float32, 16 * _GROUPS, HALF)
_partial_sums = stack_array(types.float32, MOST_TILE_ROWS, HALF)
_square_tile = stack_array(types.float32, WIDTH, WIDTH)
_ONE = np.uint64(1)


@Kernel
def rounded_product(
    step: int,
    _task: int,
    out: Floats2,
    left: Factor,
    is_new: bool,
    first: int,
    last: int,
    right: Floats2,
    depth: int,
    later: Floats1,
) -> None:
    """Add it to `out`. Neighbouring tasks often need the same piece, so the last one is kept."""
    if is_new and left.kind != BINARY:
        _round_states(left, first, last, depth)
    piece, held = left.rounded.piece[left.thread], left.rounded.held[left.thread]
    bits = left.turned[left.thread] if left.transposed else left.bits
    for start in range(0, depth, PIECE):
        rows = right[start : min(start + PIECE, depth)]
        if needs_rounding(held, step, rows):
            _round_piece(piece, rows, left.kind == BINARY)
        ahead = flat(right[start + PIECE : depth]) if start + PIECE < depth else later
        if left.kind == BINARY:
            _add_by_tables(out, bits[start >> 6 : (start + len(rows) + 63) >> 6], first, last, piece, len(rows), ahead)
        else:
            _add_by_pairs(out, left, start // PIECE, first, last, piece, ahead)


@inline
def _rounded_states(left: Factor) -> tuple[Floats2, Any, Any]:
    return left.rounded.pairs[left.thread], left.rounded.steps[left.thread], left.rounded.pairs_in_use[left.thread]


@inline
def _fetch_ahead(ahead: Floats1, line: int) -> None:
    """A hundred lines fetch about the next piece."""
    if 5 * 16 * line < len(ahead):
        for part in range(5):
            prefetch(ahead, (5 * line + part) * 16)


@routine
def _round_piece(piece: Floats2, rows: Floats2, folds: bool) -> None:
    """Binary states add folded rows; real ones multiply pairs of rows."""
    magnitude = splat(0.0)
    for k in range(len(rows)):
        magnitude += absolute(load(rows, k))
    scale = scale_for(magnitude, _LARGEST)
    store(splat(2.0**-16 if folds else 1.0) / scale, piece, _STEPS)
    if folds:
        for k in range(len(rows)):
            store(folded(load(rows, k) * scale), flat(piece), k * HALF)
    else:
        _pair_rows(piece, rows, scale)


@inline
def _pair_rows(pairs: Floats2, rows: Floats2, scale: Any) -> None:
    for k in range(len(rows) >> 1):
        store(paired(load(rows, 2 * k) * scale, load(rows, 2 * k + 1) * scale), pairs, k)
    if len(rows) & 1:
        store(paired(load(rows, len(rows) - 1) * scale, 0.0), pairs, len(rows) >> 1)


@routine
def _add_by_tables(
    out: Floats2, bits: Words2, first: int, last: int, piece: Floats2, depth: int, ahead: Floats1
) -> None:
    table, sums_of, entries = _table_of_sums(), _partial_sums(), flat(piece)
    for start in range(0, depth, 4 * _GROUPS):
        n_groups = min(_GROUPS, (depth - start + 3) >> 2)
        for group in range(n_groups):
            at, base = (start + 4 * group) * HALF, 16 * group
            a, b = load_folded(entries, at), load_folded(entries, at + HALF)
            c, d = load_folded(entries, at + 2 * HALF), load_folded(entries, at + 3 * HALF)
            for high in range(4):
                sums = no_shorts() if high == 0 else c if high == 1 else d if high == 2 else plus(c, d)
                store(sums, table, base + 4 * high)
                store(plus(sums, a), table, base + 4 * high + 1)
                store(plus(sums, b), table, base + 4 * high + 2)
                store(plus(plus(sums, a), b), table, base + 4 * high + 3)
        words = bits[start >> 6, first:last]
        for k in range(len(words)):
            code, sums = np.int64(words[k] >> np.uint64(start & 63)), load_folded(sums_of, k) if start else no_shorts()
            for group in range(_GROUPS):
                if group < n_groups:
                    sums = plus(sums, load_folded(table, 16 * group + (code >> 4 * group & 15)))
            store(sums, sums_of, k)
    for k in range(last - first):
        _fetch_ahead(ahead, k)
        store(load(out, k) + unfolded(load_folded(sums_of, k)) * load(piece, _STEPS), out, k)


@routine
def _add_by_pairs(
    out: Floats2, left: Factor, number: int, first: int, last: int, piece: Floats2, ahead: Floats1
) -> None:
    """Two rows at a time, wherever either state is not zero. As with floats, up to three unused lines come along."""
    pairs, steps, in_use = _rounded_states(left)
    entries = flat(piece)
    for k in range(0, last - first, _LINES_AT_ONCE):
        at, word = number * left.rounded.n_lines + first + k, np.uint64(0)
        for line in range(_LINES_AT_ONCE):
            _fetch_ahead(ahead, k + line)
            word |= in_use[at + line]
        factors = flat(pairs[at : at + _LINES_AT_ONCE])
        a = b = c = d = no_sums()
        for _ in range(count_set_bits(word)):
            pair, word = first_set_bit(word), word & word - _ONE
            row = load(entries, pair * WIDTH)
            a = add_products(a, row, factors[pair])
            if IS_WIDE:
                b = add_products(b, row, factors[pair + WIDTH])
                c = add_products(c, row, factors[pair + 2 * WIDTH])
                d = add_products(d, row, factors[pair + 3 * WIDTH])
        _add_scaled(out, k, a, steps[at], piece)
        if IS_WIDE:
            _add_scaled(out, k + 1, b, steps[at + 1], piece)
            _add_scaled(out, k + 2, c, steps[at + 2], piece)
            _add_scaled(out, k + 3, d, steps[at + 3], piece)


@inline
def _add_scaled(out: Floats2, line: int, sums: Any, step: float, piece: Floats2) -> None:
    store(load(out, line) + as_floats(sums) * step * load(piece, _STEPS), out, line)


@routine
def _round_states(left: Factor, first: int, last: int, depth: int) -> None:
    """Make the real lines from `first` to `last` ready for `_add_by_pairs`."""
    pairs, steps, in_use = _rounded_states(left)
    for start in range(0, depth, PIECE):
        at, count = start // PIECE * left.rounded.n_lines, min(PIECE, depth - start)
        if left.transposed:
            corner, square, magnitude = offset_of(left, first, start), _square_tile(), splat(0.0)
            rows = left.values[corner : corner + count * WIDTH].reshape(-1, WIDTH)
            for k in range(count):
                magnitude = maximum(magnitude, absolute(load(rows, k)))
            store(splat(1.0) / scale_for(magnitude, _LARGEST), steps, at + first)
            _pair_rows(square, rows, scale_for(magnitude, _LARGEST))
            transpose_tile(square, pairs[at + first :])
        else:
            for line in range(first, last):
                low = load(left.values, offset_of(left, line, start))
                high = load(left.values, offset_of(left, line, start + WIDTH)) if count > WIDTH else splat(0.0)
                scale = scale_for(splat(largest(maximum(absolute(low), absolute(high)))), _LARGEST)
                steps[at + line] = np.float32(1) / largest(scale)
                store(neighbours_paired(low * scale, high * scale), pairs, at + line)
        for line in range(first, last):
            in_use[at + line] = words_in_use(load(pairs, at + line)) & first_bits((count + 1) >> 1)

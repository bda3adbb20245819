"""Sums of listed rows in 16-bit whole numbers, which are half as much to fetch as floats.

Each column is scaled so that four entries add up without overflow, and such sums are added in 32 bits. An entry is off
by at most 2⁻¹³ of its column's largest.
"""

from typing import Any

import numpy as np

from harmonium.backends.cpu.buffers import first_bits
from harmonium.backends.cpu.compiler import Floats1, Floats2, Ints1, Kernel, Words2, inline, routine
from harmonium.backends.cpu.kernels.factors import (
    FROM_ALL,
    FROM_EARLIER,
    FROM_NONE,
    LARGEST_SHORT,
    SHORTS_AT_ONCE,
    SHORTS_HEAD,
    Factor,
    needs_rounding,
)
from harmonium.backends.cpu.lanes import WIDTH, absolute, load, maximum, prefetch, splat, store
from harmonium.backends.cpu.set_bits import append_set_bits
from harmonium.backends.cpu.shorts import HALF, add_folded, as_floats, folded, load_folded, no_sums, plus, scale_for

_FETCHED_PER_ENTRY = 16 // SHORTS_AT_ONCE  # A cache line at once.
# What comes before the folded rows: each column's step and total, and the row of zeros that pads lists.
_STEPS, _TOTALS, _ZEROS = 0, WIDTH, (SHORTS_HEAD - 1) * HALF
_GOLDEN = np.uint32(0x9E3779B9)


@Kernel
def product_by_short_lists(
    step: int,
    block: int,
    out: Floats2,
    start: Floats1,
    left: Factor,
    is_new: bool,
    first: int,
    last: int,
    right: Floats2,
    depth: int,
    ahead: Floats1,
) -> None:
    """Each line adds one list of rows to its origin, and takes off another."""
    if is_new:
        _make_lists(left, left.turned[left.thread] if left.transposed else left.bits, step, first, last, depth)
    kept = left.rounded.shorts
    slot = block % kept.n_kept[0]
    shorts = kept.blocks[left.thread, slot]
    if needs_rounding(kept.held[left.thread, slot], 0 if kept.is_fixed else step, right):
        _round_rows(shorts, right[:depth], kept.scale)
    elif not left.transposed:  # The next weights will be rounded already, too.
        ahead = ahead[:0]
    positions, middles = left.positions[left.thread, first:last], left.rounded.middles[left.thread, first:last]
    ends, origins = left.counts[left.thread, first:last], left.origins[left.thread, first:last]
    steps, origin = load(shorts, _STEPS), load(start) if len(start) else splat(0.0)
    for k in range(len(ends)):
        sums = _sum_of(shorts, positions[k], 0, middles[k], ahead) * steps
        ahead = ahead[middles[k] * _FETCHED_PER_ENTRY :]
        if origins[k] != FROM_NONE:
            sums -= _sum_of(shorts, positions[k], middles[k], ends[k], ahead[:0]) * steps
            if origins[k] == FROM_ALL:
                sums += load(shorts, _TOTALS)
        store(sums + (origin if len(start) and origins[k] != FROM_EARLIER else load(out, k)), out, k)


@inline
def _sum_of(shorts: Floats1, positions: Ints1, start: int, stop: int, ahead: Floats1) -> Any:
    sums, at = no_sums(), np.uintp(start)
    while at < np.uintp(stop):
        if at * np.uintp(_FETCHED_PER_ENTRY) < np.uintp(len(ahead)):
            prefetch(ahead, at * np.uintp(_FETCHED_PER_ENTRY))
        four = load_folded(shorts, positions[at])
        for k in range(1, SHORTS_AT_ONCE):
            four = plus(four, load_folded(shorts, positions[at + np.uintp(k)]))
        sums = add_folded(sums, four)
        at += np.uintp(SHORTS_AT_ONCE)
    return as_floats(sums)


@routine
def _make_lists(left: Factor, bits: Words2, step: int, first: int, last: int, depth: int) -> None:
    """Of the rows' places among the shorts."""
    n_words = (depth + WIDTH - 1) >> 6
    for line in range(np.uintp(first), np.uintp(last)):
        positions, origin, count = left.positions[left.thread, line], left.origins[left.thread, line], 0
        is_following = origin == FROM_EARLIER
        for word in range(0 if origin == FROM_ALL else n_words):
            before = left.earlier[~step & 1, word, line] if is_following else np.uint64(0)
            count = append_set_bits(positions, count, bits[word, line] & ~before, SHORTS_HEAD + word * WIDTH, HALF)
        left.rounded.middles[left.thread, line] = count = _padded(positions, count)
        for word in range(0 if origin == FROM_NONE else n_words):
            before = left.earlier[~step & 1, word, line] if is_following else first_bits(depth - word * WIDTH)
            count = append_set_bits(positions, count, before & ~bits[word, line], SHORTS_HEAD + word * WIDTH, HALF)
        left.counts[left.thread, line] = _padded(positions, count)


@inline
def _padded(positions: Ints1, count: int) -> int:
    for k in range(SHORTS_AT_ONCE - 1):
        positions[np.uintp(count + k)] = _ZEROS
    return count + (-count & SHORTS_AT_ONCE - 1)


@routine
def _round_rows(shorts: Floats1, rows: Floats2, exact_scale: int) -> None:
    magnitude = totals = splat(0.0)
    for k in range(len(rows)):
        magnitude, totals = maximum(magnitude, absolute(load(rows, k))), totals + load(rows, k)
    # The totals carry any NaN.
    scale = splat(exact_scale) if exact_scale else scale_for(magnitude + totals * 0.0, LARGEST_SHORT)
    store(splat(1.0) / scale, shorts, _STEPS)
    store(totals, shorts, _TOTALS)
    store(folded(0.0), shorts, _ZEROS)
    for k in range(len(rows)):
        # Equal entries would all round the same way, and their errors add up. So the threshold varies by row.
        dither = np.float32(np.int32(np.uint32(k) * _GOLDEN)) * np.float32(0.99 * 2.0**-32)
        store(folded(load(rows, k) * scale + dither), shorts, (SHORTS_HEAD + k) * HALF)

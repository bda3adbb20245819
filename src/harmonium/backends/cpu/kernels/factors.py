"""States as the left factor of a product, and the lists of their non-zero entries.

Each thread makes the lists that it needs for itself. That repeats a little work, but fetching short
lists from another core's cache costs several times more.
"""

from typing import NamedTuple

import numpy as np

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
)
from harmonium.backends.cpu.compiler import (
    Floats1,
    Floats3,
    Ints2,
    Ints3,
    Longs2,
    Thread,
    Words2,
    Words3,
    inline,
    routine,
)
from harmonium.backends.cpu.lanes import STRIP, WIDTH, append_set_bits, count_set_bits, transpose_bits

# A field that follows flips is summed afresh this often, before rounding errors add up.
_STEPS_BETWEEN_FRESH_SUMS = 32
# Rough costs in processor cycles, with AVX-512 and without. Up to 128 rows of the right factor stay in the nearest
# cache. Real entries must also be gathered, and each multiply-add waits for the one before.
_NEAR_BIT, _FAR_BIT, _REAL_ENTRY = (2.5, 4.2, 6.5) if STRIP == WIDTH else (6.0, 11.5, 13.0)
_LOOK_UP, _TABLE_ROW, _DENSE_ENTRY = (0.8, 18.0, 2.1) if STRIP == WIDTH else (1.45, 40.0, 4.5)


class Factor(NamedTuple):
    """A line per row of the states, or per unit if `transposed`. The arrays from `turned` on are per thread."""

    kind: int
    transposed: bool
    bits: Words2
    values: Floats1
    block_size: int
    earlier: Words3  # When following flips: the bits of the last step, at its parity.
    thread: Thread
    turned: Words3  # The transposed bits.
    positions: Ints3  # Each line's non-zero entries.
    coefficients: Floats3  # Their values; empty where all are one.
    counts: Ints2
    lists_flips: Ints2  # Whether a line lists changes since the last step.
    prepared: Longs2  # By a piece's first line / 4: 2 · (step + 1), plus one if it was listed.

    @classmethod
    def of(cls, states: States, n_threads: int, *, transposed: bool = False, follow_flips: bool = False) -> Factor:
        n_lines, depth = (states.n_units, states.n_rows) if transposed else (states.n_rows, states.n_units)
        n_lines = 0 if states.kind == DENSE else padded(n_lines, WIDTH)
        room = padded(depth, 2 * ROW_GROUP) + ROW_GROUP  # An odd number of cache lines spreads over the cache.
        is_weighted = follow_flips or states.kind == SPARSE
        return cls(
            states.kind,
            transposed,
            states.bits,
            states.values.reshape(-1),
            states.values.shape[1] * WIDTH,
            aligned_zeros((2 * follow_flips, *states.bits.shape), np.uint64),
            0,
            aligned_zeros((n_threads, n_groups(depth, WIDTH) * transposed, n_lines), np.uint64),
            np.empty((n_threads, n_lines, room), np.int32),
            np.empty((n_threads * is_weighted, n_lines, room), np.float32),
            aligned_zeros((n_threads, n_lines), np.int32),
            aligned_zeros((n_threads, n_lines), np.int32),
            aligned_zeros((n_threads, n_lines // 4), np.int64),
        )


@inline
def offset_of(left: Factor, line: int, position: int) -> int:
    """Where an entry lies in `values`."""
    row, unit = (position, line) if left.transposed else (line, position)
    return (unit >> 6) * left.block_size + row * WIDTH + (unit & 63)


@inline
def remember_bits(left: Factor, step: int, first: int, last: int) -> None:
    if len(left.earlier):
        for word in range(len(left.bits)):
            for line in range(first, last):
                left.earlier[step & 1, word, line] = left.bits[word, line]


@inline
def _entries(left: Factor, bits: Words2, step: int, word: int, line: int) -> np.uint64:
    if left.lists_flips[left.thread, line]:
        return bits[word, line] ^ left.earlier[~step & 1, word, line]
    return bits[word, line]


@routine
def prepare(left: Factor, step: int, first: int, last: int, depth: int) -> bool:
    """Make the lines from `first` to `last` ready for a product. Return whether it should go by lists."""
    if left.kind == DENSE:
        return False
    if left.prepared[left.thread, first >> 2] >> 1 == step + 1:
        return left.prepared[left.thread, first >> 2] & 1 == 1
    n_words, bits = (depth + WIDTH - 1) // WIDTH, left.bits
    if left.transposed:
        bits = left.turned[left.thread]
        for word in range(n_words):
            in_use = first_bits(depth - word * WIDTH)
            transpose_bits(left.bits, first >> 6, word * WIDTH, bits, word, first, in_use)

    n_entries = 0
    may_follow = len(left.earlier) > 0 and step % _STEPS_BETWEEN_FRESH_SUMS > 0
    for line in range(first, last):
        n_on = n_flips = 0
        for word in range(n_words):
            n_on += count_set_bits(bits[word, line])
            if may_follow:
                n_flips += count_set_bits(bits[word, line] ^ left.earlier[~step & 1, word, line])
        follows = may_follow and n_flips < n_on
        left.lists_flips[left.thread, line] = follows
        n_entries += n_flips if follows else n_on

    n_lines = last - first
    cost_of_lists = n_entries * (_REAL_ENTRY if left.kind == SPARSE else _NEAR_BIT if depth <= 128 else _FAR_BIT)
    cost_of_row = _LOOK_UP * n_lines + _TABLE_ROW if left.kind == BINARY else _DENSE_ENTRY * n_lines
    by_lists = cost_of_lists + 20 * n_lines < depth * cost_of_row
    left.prepared[left.thread, first >> 2] = 2 * (step + 1) + by_lists
    if by_lists:
        _make_lists(left, bits, step, first, last, n_words)
    return by_lists


@inline
def _make_lists(left: Factor, bits: Words2, step: int, first: int, last: int, n_words: int) -> None:
    positions = left.positions[left.thread]
    for line in range(first, last):
        count = 0
        for word in range(n_words):
            count = append_set_bits(positions, line, count, _entries(left, bits, step, word, line), word * WIDTH)
        left.counts[left.thread, line] = count
        if len(left.coefficients):
            coefficients = left.coefficients[left.thread, line]
            for k in range(count):
                at = np.int64(np.uint32(positions[line, k]))
                if left.kind == SPARSE:
                    coefficients[k] = left.values[np.uintp(offset_of(left, line, at))]
                else:
                    coefficients[k] = 2 * np.int32(bits[at >> 6, line] >> np.uint64(at & 63) & np.uint64(1)) - 1

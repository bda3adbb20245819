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
    Floats2,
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
from harmonium.backends.cpu.lanes import FEATURES, STRIP, WIDTH, append_set_bits, count_set_bits, transpose_bits

# A field that follows flips is summed afresh this often, before rounding errors add up.
_STEPS_BETWEEN_FRESH_SUMS = 32
# Rough costs in processor cycles, with AVX-512 and without. Up to 128 rows of the right factor stay in the nearest
# cache. Real entries must also be gathered, and each multiply-add waits for the one before.
_NEAR_BIT, _FAR_BIT, _REAL_ENTRY = (2.5, 4.2, 6.5) if STRIP == WIDTH else (6.0, 9.5, 11.0)
_LOOK_UP, _TABLE_ROW, _DENSE_ENTRY = (0.8, 18.0, 2.1) if STRIP == WIDTH else (1.45, 40.0, 4.5)
_ROUNDED_BIT, _ROUNDED_ENTRY, _ROUNDED_ROW = (1.4, 1.3, 8.0) if STRIP == WIDTH else (2.3, 2.3, 16.0)
_ROUNDED_LINE = 50.0
if STRIP == WIDTH and "+avx512vnni" not in FEATURES:  # Pairs are then multiplied no faster than floats.
    _ROUNDED_ENTRY = _DENSE_ENTRY

PIECE = 128  # Rows of the right factor that are rounded together.
MOST_LISTED_BITS = 0.3  # The share beyond which a rounded product goes by tables.
WHOLE, LISTED, ROUNDED = range(3)  # How a product goes.


class Rounded(NamedTuple):
    """Each thread's room for 16-bit numbers. The last three hold real states, by piece and then by line."""

    product: int  # Its kernel's address, or 0 if nothing is rounded.
    piece: Floats3  # Of the right factor.
    held: Longs2  # Which that is: the step + 1, and its address.
    n_lines: int
    pairs: Floats3
    pairs_in_use: Words2
    steps: Floats2

    @classmethod
    def of(cls, product: int, n_threads: int, n_pieces: int, n_lines: int) -> Rounded:
        return cls(
            product,
            aligned_zeros((n_threads, PIECE // 2 + 3, WIDTH)),
            aligned_zeros((n_threads, 8), np.int64),  # A cache line for each thread.
            n_lines,
            aligned_zeros((n_threads, n_pieces * n_lines, WIDTH)),
            aligned_zeros((n_threads, n_pieces * n_lines), np.uint64),
            aligned_zeros((n_threads, n_pieces * n_lines)),
        )


_NOT_ROUNDED = Rounded.of(0, 0, 0, 0)


class Factor(NamedTuple):
    """A line per row of the states, or per unit if `transposed`. The arrays from `turned` on are per thread."""

    product: int  # The address of the kernel that multiplies.
    kind: int
    transposed: bool
    bits: Words2
    values: Floats1
    block_size: int
    earlier: Words3  # When following flips: the bits of the last step, at its parity.
    thread: Thread
    turned: Words3  # The transposed bits.
    positions: Ints3  # Each line's non-zero entries, and then one that lies beyond all.
    coefficients: Floats3  # Their values; empty where all are one.
    counts: Ints2
    lists_flips: Ints2  # Whether a line lists changes since the last step.
    prepared: Longs2  # By a task's first line / 4: 4 · (step + 1) + its route.
    rounded: Rounded

    @classmethod
    def of(
        cls,
        states: States,
        n_threads: int,
        products: tuple[int, int],
        *,
        transposed: bool = False,
        follow_flips: bool = False,
    ) -> Factor:
        """`products` are the addresses of the exact kernel and of the rounded one, or 0 for that."""
        product, rounded = products
        n_lines, depth = (states.n_units, states.n_rows) if transposed else (states.n_rows, states.n_units)
        n_lines = 0 if states.kind == DENSE and not rounded else padded(n_lines, WIDTH)
        n_pieces = n_groups(depth, PIECE) * (states.kind != BINARY)
        room = padded(depth, 2 * ROW_GROUP) + ROW_GROUP  # An odd number of cache lines spreads over the cache.
        is_weighted = follow_flips or states.kind == SPARSE
        return cls(
            product,
            states.kind,
            transposed,
            states.bits,
            states.values.reshape(-1),
            states.values.shape[1] * WIDTH,
            aligned_zeros((2 * follow_flips, *states.bits.shape), np.uint64),
            0,
            aligned_zeros((n_threads, n_groups(depth, WIDTH) * transposed, n_lines), np.uint64),
            np.empty((n_threads * (states.kind != DENSE), n_lines, room), np.int32),
            np.empty((n_threads * is_weighted, n_lines, room), np.float32),
            aligned_zeros((n_threads, n_lines), np.int32),
            aligned_zeros((n_threads, n_lines), np.int32),
            aligned_zeros((n_threads, n_lines // 4), np.int64),
            Rounded.of(rounded, n_threads, n_pieces, n_lines) if rounded else _NOT_ROUNDED,
        )

    def for_another_product(self) -> Factor:
        """It makes its lists in the same place, which then stays in the cache."""
        rounded = self.rounded._replace(piece=aligned_zeros(self.rounded.piece.shape), held=self.rounded.held.copy())
        return self._replace(prepared=np.zeros_like(self.prepared), rounded=rounded)

    def forget(self) -> None:
        """Before a run, which may repeat a step with other states or weights."""
        self.prepared.fill(0)
        self.rounded.held.fill(0)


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
def choose_route(left: Factor, step: int, first: int, last: int, depth: int) -> int:
    """The cheapest for the lines from `first` to `last`. Any lists or transposed bits that it needs are made."""
    n_lines, n_words = last - first, (depth + WIDTH - 1) // WIDTH
    bits = left.turned[left.thread] if left.transposed else left.bits
    n_entries = n_lines * depth if left.kind == DENSE else _count_entries(left, bits, step, first, last, depth)

    by_lists = 20 * n_lines + n_entries * (
        _REAL_ENTRY if left.kind != BINARY else _NEAR_BIT if depth <= 128 else _FAR_BIT
    )
    whole = depth * (_LOOK_UP * n_lines + _TABLE_ROW if left.kind == BINARY else _DENSE_ENTRY * n_lines)
    if left.rounded.product:
        # Moments use one rounded piece for many tasks.
        cost = _ROUNDED_LINE * n_lines * ((depth + PIECE - 1) // PIECE)
        cost += _ROUNDED_ROW * depth / (4 if left.transposed else 1)
        if left.kind == BINARY:
            cost += _ROUNDED_BIT * min(n_entries, MOST_LISTED_BITS * n_lines * depth)
        else:
            cost += _ROUNDED_ENTRY * min(2 * n_entries, n_lines * depth)
        if cost < min(by_lists, whole):
            return ROUNDED
    if left.kind == DENSE or whole <= by_lists:
        return WHOLE
    _make_lists(left, bits, step, first, last, n_words)
    return LISTED


@inline
def _count_entries(left: Factor, bits: Words2, step: int, first: int, last: int, depth: int) -> int:
    """Also fill `bits` if they are transposed, and choose the lines that list flips."""
    n_entries, n_words = 0, (depth + WIDTH - 1) // WIDTH
    for word in range(n_words if left.transposed else 0):
        transpose_bits(left.bits, first >> 6, word * WIDTH, bits, word, first, first_bits(depth - word * WIDTH))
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
    return n_entries


@inline
def _make_lists(left: Factor, bits: Words2, step: int, first: int, last: int, n_words: int) -> None:
    positions = left.positions[left.thread]
    for line in range(first, last):
        count = 0
        for word in range(n_words):
            count = append_set_bits(positions, line, count, _entries(left, bits, step, word, line), word * WIDTH)
        left.counts[left.thread, line], positions[line, count] = count, n_words * WIDTH
        if len(left.coefficients):
            coefficients = left.coefficients[left.thread, line]
            for k in range(count):
                at = np.int64(np.uint32(positions[line, k]))
                if left.kind == SPARSE:
                    coefficients[k] = left.values[np.uintp(offset_of(left, line, at))]
                else:
                    coefficients[k] = 2 * np.int32(bits[at >> 6, line] >> np.uint64(at & 63) & np.uint64(1)) - 1

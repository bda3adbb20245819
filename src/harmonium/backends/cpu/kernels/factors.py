"""States as the left factor of a product, with room for their lists and for rounded numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harmonium.backends.cpu.buffers import (
    BINARY,
    DENSE,
    ROW_GROUP,
    SPARSE,
    States,
    aligned_empty,
    aligned_zeros,
    n_groups,
    padded,
)
from harmonium.backends.cpu.compiler import (
    Floats1,
    Floats2,
    Floats3,
    Ints2,
    Ints3,
    Longs1,
    Longs2,
    Longs3,
    Thread,
    Words2,
    Words3,
    inline,
)
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.set_bits import MOST_SCRIBBLED

PIECE = 128  # Rows of the right factor that are rounded together.
SHORTS_AT_ONCE = 4  # Listed rows that are added in 16 bits.
LARGEST_SHORT = 2**15 // SHORTS_AT_ONCE - 2
SHORTS_HEAD = 5  # Rows before those of a block that is rounded for lists.
_MOST_SHORTS = 2**18  # Of these rows. More could overflow their sum.
FROM_NONE, FROM_EARLIER, FROM_ALL = range(3)  # The units that are on at the origin, from which a line lists changes.


class Shorts(NamedTuple):
    """Each thread's room for whole blocks of a right factor, rounded for lists."""

    blocks: Floats3
    held: Longs3  # For each of them, what `needs_rounding` notes.
    n_kept: Longs1  # Blocks that no second product reads are best put in one place, which stays in the cache.
    is_fixed: bool  # Whether they hold for all steps of a run.
    scale: int = 0  # One that leaves nothing to round, if such is known.

    @classmethod
    def of(cls, n_threads: int, n_blocks: int, block_size: int, is_fixed: bool = False) -> Shorts:
        blocks = aligned_empty((n_threads, n_blocks, block_size))
        return cls(blocks, aligned_zeros((n_threads, n_blocks, 8), np.int64), np.ones(1, np.int64), is_fixed)

    def like(self, n_blocks: int, is_fixed: bool = False) -> Shorts:
        n_threads, _, block_size = self.blocks.shape
        return Shorts.of(n_threads, n_blocks, block_size, is_fixed)


class Rounded(NamedTuple):
    """Each thread's room for 16-bit numbers. The last three hold real states, by piece and then by line."""

    product: int  # The addresses of kernels, or 0 for a route that is closed.
    product_by_lists: int
    piece: Floats3  # Of the right factor.
    held: Longs2  # Which that is.
    shorts: Shorts
    middles: Ints2  # Where a line's list of rows to take off begins.
    n_lines: int
    pairs: Floats3
    pairs_in_use: Words2
    steps: Floats2

    @classmethod
    def of(cls, products: Sequence[int], n_threads: int, is_binary: bool, n_lines: int, depth: int) -> Rounded:
        has_lists, n_pieces = is_binary and depth < _MOST_SHORTS, 0 if is_binary else n_groups(depth, PIECE)
        return cls(
            products[0],
            products[1] * has_lists,
            aligned_zeros((n_threads, PIECE // 2 + 1, WIDTH)),
            aligned_zeros((n_threads, 8), np.int64),  # A cache line for each thread.
            Shorts.of(n_threads * has_lists, 1, (SHORTS_HEAD + depth) * WIDTH // 2),
            aligned_zeros((n_threads, n_lines), np.int32),
            n_lines,
            aligned_zeros((n_threads, n_pieces * n_lines, WIDTH)),
            aligned_zeros((n_threads, n_pieces * n_lines), np.uint64),
            aligned_zeros((n_threads, n_pieces * n_lines)),
        )


_NOT_ROUNDED = Rounded.of((0, 0), 0, False, 0, 0)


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
    turned: Words3  # The transposed bits, or else those of the crowded lines.
    positions: Ints3  # Each line's non-zero entries, and then one that lies beyond all.
    coefficients: Floats3  # Their values; empty where all are one.
    counts: Ints2
    origins: Ints2
    prepared: Longs2  # By a task's first line / 4: 8 · (step + 1) + its route.
    rounded: Rounded

    @classmethod
    def of(
        cls,
        states: States,
        n_threads: int,
        products: Sequence[int],
        *,
        transposed: bool = False,
        follow_flips: bool = False,
    ) -> Factor:
        """`products` are the addresses of the exact kernel, and perhaps of those that `Rounded` names."""
        product, *rounded = products
        n_lines, depth = (states.n_units, states.n_rows) if transposed else (states.n_rows, states.n_units)
        n_lines = 0 if states.kind == DENSE and not rounded else padded(n_lines, WIDTH)
        # An odd number of cache lines spreads over the cache.
        room = padded(depth, 2 * ROW_GROUP) + MOST_SCRIBBLED + ROW_GROUP
        is_weighted = follow_flips or states.kind == SPARSE
        is_turned = transposed or (states.kind == SPARSE and not rounded and depth > WIDTH)
        return cls(
            product,
            states.kind,
            transposed,
            states.bits,
            states.values.reshape(-1),
            states.values.shape[1] * WIDTH,
            aligned_zeros((2 * follow_flips, *states.bits.shape), np.uint64),
            0,
            aligned_zeros((n_threads, n_groups(depth, WIDTH) * is_turned, n_lines), np.uint64),
            np.empty((n_threads * (states.kind != DENSE), n_lines, room), np.int32),
            np.empty((n_threads * is_weighted, n_lines, room), np.float32),
            aligned_zeros((n_threads, n_lines), np.int32),
            aligned_zeros((n_threads, n_lines), np.int32),
            aligned_zeros((n_threads, n_lines // 4), np.int64),
            Rounded.of(rounded, n_threads, states.kind == BINARY, n_lines, depth) if rounded else _NOT_ROUNDED,
        )

    def for_another_product(self) -> Factor:
        """It makes its lists in the same place, which then stays in the cache."""
        rounded = self.rounded
        if rounded.product:
            piece, shorts = aligned_zeros(rounded.piece.shape), rounded.shorts.like(1)
            rounded = rounded._replace(piece=piece, held=rounded.held.copy(), shorts=shorts)
        return self._replace(prepared=np.zeros_like(self.prepared), rounded=rounded)

    def with_shorts(self, shorts: Shorts) -> Factor:
        """Fixed weights, which sampling uses, are rounded for lists alone: the other routes are coarser."""
        product = 0 if shorts.is_fixed else self.rounded.product
        return self._replace(rounded=self.rounded._replace(product=product, shorts=shorts))

    def forget(self) -> None:
        """Before a run, which may repeat a step with other states or weights."""
        self.prepared.fill(0)
        self.rounded.held.fill(0)
        self.rounded.shorts.held.fill(0)


@inline
def offset_of(left: Factor, line: int, position: int) -> int:
    """Where an entry lies in `values`."""
    row, unit = (position, line) if left.transposed else (line, position)
    return (unit >> 6) * left.block_size + row * WIDTH + (unit & 63)


@inline
def needs_rounding(held: Longs1, step: int, rows: Floats2) -> bool:
    """Whether these are other rows than last time. Neighbouring tasks often need the same."""
    is_other = held[0] != step + 1 or held[1] != np.int64(rows.ctypes.data)
    held[0], held[1] = step + 1, rows.ctypes.data
    return is_other


@inline
def remember_bits(left: Factor, step: int, first: int, last: int) -> None:
    for word in range(len(left.bits) if len(left.earlier) else 0):
        now, kept = left.bits[word, first:last], left.earlier[step & 1, word, first:last]
        for k in range(len(now)):
            kept[k] = now[k]

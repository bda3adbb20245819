"""States as the left factor of a product, and the lists of their non-zero entries.

Each thread makes the lists that it needs for itself. That repeats a little work, but fetching short
lists from another core's cache costs several times more.
"""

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
    Longs1,
    Longs2,
    Longs3,
    Thread,
    Words2,
    Words3,
    inline,
    routine,
)
from harmonium.backends.cpu.lanes import FEATURES, STRIP, WIDTH, count_set_bits, load, nonzero, transpose_bits
from harmonium.backends.cpu.set_bits import MOST_SCRIBBLED, append_set_bits

# A field that follows flips is summed afresh this often, before rounding errors add up.
_STEPS_BETWEEN_FRESH_SUMS = 32
# Rough costs in processor cycles, with AVX-512 and without. Up to 128 rows of the right factor stay in the nearest
# cache. Real entries must also be gathered, and each multiply-add waits for the one before.
_NEAR_BIT, _FAR_BIT, _REAL_ENTRY = (2.5, 4.2, 6.5) if STRIP == WIDTH else (6.0, 9.5, 11.0)
_LOOK_UP, _TABLE_ROW, _DENSE_ENTRY = (0.8, 18.0, 2.1) if STRIP == WIDTH else (1.45, 40.0, 4.5)
_ROUNDED_LOOK_UP, _ROUNDED_ENTRY, _ROUNDED_ROW = (0.22, 1.3, 8.0) if STRIP == WIDTH else (0.47, 2.3, 16.0)
_NEAR_SHORT, _FAR_SHORT = (1.3, 2.1) if STRIP == WIDTH else (2.3, 4.2)
_ROUNDED_LINE = 50.0
if STRIP == WIDTH and "+avx512vnni" not in FEATURES:  # Pairs are then multiplied no faster than floats.
    _ROUNDED_ENTRY = _DENSE_ENTRY

PIECE = 128  # Rows of the right factor that are rounded together.
SHORTS_HEAD = 5  # Rows before those of a block that is rounded for lists.
_MOST_SHORTS = 2**18  # Of these rows. More could overflow their sum.
WHOLE, LISTED, MIXED, ROUNDED, SHORT_LISTS = range(5)  # How a product goes. MIXED: some lines by lists, some by tables.
_CROWDED = 0.35  # From this share of ones on, a row of data that holds no other values goes by tables.
FROM_NONE, FROM_EARLIER, FROM_ALL = range(3)  # The units that are on at the origin, from which a line lists changes.


class Shorts(NamedTuple):
    """Each thread's room for whole blocks of a right factor, rounded for lists."""

    blocks: Floats3
    held: Longs3  # For each of them, what `needs_rounding` notes.
    n_kept: Longs1  # Blocks that no second product reads are best put in one place, which stays in the cache.
    is_fixed: bool  # Whether they hold for all steps of a run.

    @classmethod
    def of(cls, n_threads: int, depth: int) -> Shorts:
        blocks = aligned_empty((n_threads, 1, (SHORTS_HEAD + depth) * WIDTH // 2))
        return cls(blocks, aligned_zeros((n_threads, 1, 8), np.int64), np.ones(1, np.int64), False)

    def like(self, n_blocks: int, is_fixed: bool = False) -> Shorts:
        n_threads, _, size = self.blocks.shape
        blocks = aligned_empty((n_threads, n_blocks, size))
        return Shorts(blocks, aligned_zeros((n_threads, n_blocks, 8), np.int64), np.ones(1, np.int64), is_fixed)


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
            Shorts.of(n_threads * has_lists, depth),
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
            own = {"piece": aligned_zeros(rounded.piece.shape), "held": rounded.held.copy()}
            rounded = rounded._replace(shorts=rounded.shorts.like(1), **own)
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


@routine
def choose_route(left: Factor, step: int, first: int, last: int, depth: int) -> int:
    """The cheapest for the lines from `first` to `last`. Any lists or transposed bits that it needs are made."""
    n_lines, n_words = last - first, (depth + WIDTH - 1) // WIDTH
    bits = left.turned[left.thread] if left.transposed else left.bits
    n_entries = n_shorts = n_lines * depth
    if left.kind != DENSE:
        n_entries, n_shorts = _count_entries(left, bits, step, first, last, depth)

    by_lists = 20 * n_lines + n_entries * (
        _REAL_ENTRY if left.kind != BINARY else _NEAR_BIT if depth <= 128 else _FAR_BIT
    )
    whole = depth * (_LOOK_UP * n_lines + _TABLE_ROW if left.kind == BINARY else _DENSE_ENTRY * n_lines)
    rounding = 0.0 if left.rounded.shorts.is_fixed else _ROUNDED_ROW * depth / (4 if left.transposed else 1)
    by_shorts = by_pieces = np.inf
    if left.rounded.product_by_lists:
        by_shorts = rounding + 25 * n_lines + n_shorts * (_NEAR_SHORT if depth <= 256 else _FAR_SHORT)
    if left.rounded.product:
        by_pieces = rounding + _ROUNDED_LINE * n_lines * ((depth + PIECE - 1) // PIECE)
        if left.kind == BINARY:
            by_pieces += _ROUNDED_LOOK_UP * n_lines * depth
        else:
            by_pieces += _ROUNDED_ENTRY * min(2 * n_entries, n_lines * depth)
    if min(by_shorts, by_pieces) < min(by_lists, whole):
        return SHORT_LISTS if by_shorts < by_pieces else ROUNDED
    is_mixed = not left.transposed and left.turned.shape[1] > 0 and _mark_crowded(left, first, last, depth)
    if left.kind == DENSE or (whole <= by_lists and not is_mixed):
        return WHOLE
    _make_lists(left, bits, step, first, last, n_words, is_mixed)
    return MIXED if is_mixed else LISTED


@inline
def _mark_crowded(left: Factor, first: int, last: int, depth: int) -> bool:
    """Tables add in another order, so a row's own values must decide, and never its batch."""
    has_any = False
    for line in range(first, last):
        is_crowded = left.counts[left.thread, line] > _CROWDED * depth
        for word in range(len(left.bits)):
            if is_crowded:
                is_crowded = (
                    nonzero(load(left.values, offset_of(left, line, word * WIDTH)) - 1.0) == ~left.bits[word, line]
                )
        for word in range(len(left.bits)):
            left.turned[left.thread, word, line] = left.bits[word, line] if is_crowded else np.uint64(0)
        has_any |= is_crowded
    return has_any


@inline
def _count_entries(left: Factor, bits: Words2, step: int, first: int, last: int, depth: int) -> tuple[int, int]:
    """In lists of floats, and of shorts. Also fill `bits` if they are transposed, and choose each line's origin."""
    n_entries, n_shorts, n_words = 0, 0, (depth + WIDTH - 1) // WIDTH
    for word in range(n_words if left.transposed else 0):
        transpose_bits(left.bits, first >> 6, word * WIDTH, bits, word, first, first_bits(depth - word * WIDTH))
    may_follow = len(left.earlier) > 0 and step % _STEPS_BETWEEN_FRESH_SUMS > 0
    for line in range(first, last):
        n_on, n_flips, at = 0, 0, np.uintp(line)
        for word in range(n_words):
            n_on += count_set_bits(bits[word, at])
        for word in range(n_words if may_follow else 0):
            n_flips += count_set_bits(bits[word, at] ^ left.earlier[~step & 1, word, at])
        follows = may_follow and n_flips < n_on
        count, origin = (n_flips, FROM_EARLIER) if follows else (n_on, FROM_NONE)
        if left.rounded.product_by_lists and depth - n_on < count:  # Lists of floats then start from none.
            count, origin = depth - n_on, FROM_ALL
        left.origins[left.thread, line], left.counts[left.thread, line] = origin, n_on
        n_entries, n_shorts = n_entries + (n_on if origin == FROM_ALL else count), n_shorts + count
    return n_entries, n_shorts


@inline
def _make_lists(left: Factor, bits: Words2, step: int, first: int, last: int, n_words: int, is_mixed: bool) -> None:
    positions = left.positions[left.thread]
    for line in range(first, last):
        count, follows = 0, left.origins[left.thread, line] == FROM_EARLIER
        for word in range(n_words):
            news = bits[word, np.uintp(line)] ^ (left.earlier[~step & 1, word, line] if follows else np.uint64(0))
            news ^= left.turned[left.thread, word, line] if is_mixed else np.uint64(0)
            count = append_set_bits(positions[line], count, news, word * WIDTH, 1)
        left.counts[left.thread, line], positions[line, count] = count, n_words * WIDTH
        if len(left.coefficients):
            coefficients = left.coefficients[left.thread, line]
            for k in range(count):
                at = np.int64(np.uint32(positions[line, k]))
                if left.kind == SPARSE:
                    coefficients[k] = left.values[np.uintp(offset_of(left, line, at))]
                else:
                    coefficients[k] = 2 * np.int32(bits[at >> 6, line] >> np.uint64(at & 63) & np.uint64(1)) - 1

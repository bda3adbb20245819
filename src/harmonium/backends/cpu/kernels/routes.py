"""Choose the cheapest route through a product, and make the lists that floats need for it.

Each thread makes the lists that it needs for itself. That repeats a little work, but fetching short
lists from another core's cache costs several times more.
"""

import numpy as np

from harmonium.backends.cpu.buffers import BINARY, DENSE, SPARSE, first_bits
from harmonium.backends.cpu.compiler import Words2, inline, routine
from harmonium.backends.cpu.kernels.factors import FROM_ALL, FROM_EARLIER, FROM_NONE, PIECE, Factor, offset_of
from harmonium.backends.cpu.lanes import FEATURES, STRIP, WIDTH, count_set_bits, load, nonzero, transpose_bits
from harmonium.backends.cpu.set_bits import append_set_bits

WHOLE, LISTED, MIXED, ROUNDED, SHORT_LISTS = range(5)  # How a product goes. MIXED: some lines by lists, some by tables.
_CROWDED = 0.35  # From this share of ones on, a row of data that holds no other values goes by tables.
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

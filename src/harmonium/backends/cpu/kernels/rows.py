"""Move rows between the user's arrays and states. Arrays are read where they lie, with no copy."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from scipy import sparse

from harmonium.backends.cpu.buffers import BINARY, ROW_GROUP, States, first_bits, lanes_of, n_groups, rows_at
from harmonium.backends.cpu.compiler import (
    Bytes2,
    Doubles1,
    Doubles2,
    Floats1,
    Floats2,
    Floats3,
    Ints1,
    Kernel,
    Longs1,
    Longs2,
    Words2,
    inline,
)
from harmonium.backends.cpu.lanes import (
    WIDTH,
    at_most,
    largest,
    load,
    maximum,
    minimum,
    precise_dot,
    prefetch,
    splat,
    stack_array,
    store,
    where,
)
from harmonium.backends.cpu.philox import uniform

SCAN_ROWS = 64
FLOATS_PER_TOUCH, _FLOATS_PER_PAGE = 2**22, 2**10
_one_block = stack_array(types.float32, WIDTH)
_NO_DENSE: Any = [np.empty((0, 0), dtype) for dtype in (np.float32, np.float64, np.uint8)]
_NO_CSR: Any = [np.empty(0, dtype) for dtype in (np.int64, np.int32, np.float32)]
_NO_BITS = np.empty((0, 0), np.uint64)


class Source(NamedTuple):
    """A matrix in one of four forms; the other three are empty. Values are divided by `scale`.

    `bits` is a copy of a matrix that holds only 0 and 1, which is far less to read; else it is empty.
    """

    n_columns: int
    scale: float
    singles: Floats2
    doubles: Doubles2
    octets: Bytes2
    row_starts: Longs1
    columns: Ints1
    entries: Floats1
    bits: Words2 = _NO_BITS  # By row, and then by block.

    @classmethod
    def of(cls, matrix: Any, scale: float) -> Source:
        """`matrix` is C-ordered float32, float64 or uint8, or canonical CSR."""
        if not sparse.issparse(matrix):
            dense: Any = [matrix if matrix.dtype == empty.dtype else empty for empty in _NO_DENSE]
            return cls(matrix.shape[1], scale, *dense, *_NO_CSR)
        parts = zip((matrix.indptr, matrix.indices, matrix.data), _NO_CSR, strict=True)
        with np.errstate(over="ignore"):  # The scan reports what became infinite.
            compressed: Any = [np.ascontiguousarray(part, empty.dtype) for part, empty in parts]
        return cls(matrix.shape[1], scale, *_NO_DENSE, *compressed)

    def room_for_bits(self, n_rows: int) -> Words2:
        """None at all where they would be no great saving."""
        n_blocks = n_groups(self.n_columns, WIDTH)
        n_bytes = self.singles.nbytes + self.doubles.nbytes + self.octets.nbytes + 2 * self.entries.nbytes
        return np.zeros((n_rows, n_blocks), np.uint64) if 4 * 8 * n_rows * n_blocks <= n_bytes else _NO_BITS

    def without_bits(self) -> Source:
        return self._replace(bits=_NO_BITS)


@inline
def _fetch(source: Source, row: int, block: int, entry: int, spare: Floats1) -> tuple[Any, int]:
    """One block of a row. `entry` counts the sparse row's entries that earlier blocks have used."""
    first = block * WIDTH
    if len(source.row_starts) or first + WIDTH > source.n_columns:
        store(splat(0.0), spare)
        if len(source.row_starts):
            at = source.row_starts[row] + entry
            while at < source.row_starts[row + 1] and source.columns[at] < first + WIDTH:
                spare[source.columns[at] & 63] = source.entries[at]
                at += 1
            entry = at - source.row_starts[row]
        else:
            for lane in range(source.n_columns - first):
                if len(source.singles):
                    spare[lane] = source.singles[row, np.uintp(first + lane)]
                elif len(source.doubles):
                    spare[lane] = source.doubles[row, np.uintp(first + lane)]
                else:
                    spare[lane] = source.octets[row, np.uintp(first + lane)]
        values = load(spare)
    elif len(source.singles):
        values = load(source.singles, row, first)
    elif len(source.doubles):
        values = load(source.doubles, row, first)
    else:
        values = load(source.octets, row, first)
    return values if source.scale == 1 else values / source.scale, entry


@inline
def _next_block(source: Source, row: int, block: int, entry: int, n_blocks: int) -> int:
    """A sparse row skips the blocks in which it has nothing."""
    if not len(source.row_starts):
        return block + 1
    at = source.row_starts[row] + entry
    return max(block + 1, source.columns[at] >> 6) if at < source.row_starts[row + 1] else n_blocks


@inline
def _prefetch(source: Source, row: int, block: int) -> None:
    for first in range(block * WIDTH, (block + 1) * WIDTH, 16):
        if len(source.singles):
            prefetch(source.singles, row, first)
        elif len(source.doubles):
            prefetch(source.doubles, row, first)
            prefetch(source.doubles, row, first + 8)
        elif len(source.octets):
            prefetch(source.octets, row, first)


@Kernel
def scan_rows(
    step: int, task: int, source: Source, directions: Floats3, fingerprints: Doubles1, extremes: Floats2, bits: Words2
) -> None:
    """Project each row on `directions`, and mark its ones in `bits` unless that is empty.

    Per task, find min(x, 0), max(x, 0) and the largest min(x, 1 − x).
    """
    spare = _one_block()
    low = high = grey = splat(0.0)
    for row in range(task * SCAN_ROWS, min((task + 1) * SCAN_ROWS, len(fingerprints))):
        fingerprint, entry = 0.0, 0
        block = _next_block(source, row, -1, entry, len(directions))
        while block < len(directions):
            x, entry = _fetch(source, row, block, entry, spare)
            fingerprint += precise_dot(x, load(directions, block))
            low, high, grey = minimum(low, x), maximum(high, x), maximum(grey, minimum(x, splat(1.0) - x))
            if len(bits):
                bits[row, block] = at_most(splat(1.0), x)
            block = _next_block(source, row, block, entry, len(directions))
        fingerprints[row] = fingerprint
    extremes[task, 0], extremes[task, 1], extremes[task, 2] = (-largest(low * -1.0), largest(high), largest(grey))


@Kernel
def read_rows(
    step: int, task: int, out: States, source: Source, batches: Longs2, tags: Longs1, key: int, redraw: bool
) -> None:
    """With `tags`, draw binary states from grey values. A row's tag, not its place, picks its random numbers."""
    spare = _one_block()
    batch = batches[step % len(batches)]
    for row in range(task * ROW_GROUP, min((task + 1) * ROW_GROUP, rows_at(out.sizes, step))):
        entry = 0
        if len(source.bits):
            prefetch(source.bits, batch[min(row + 4, len(batch) - 1)], 0)
            for block in range(len(out.bits)):
                out.bits[block, row] = word = source.bits[batch[row], block]
                if out.kind != BINARY:
                    store(where(word, 1.0, 0.0), out.values, block, row)
            continue
        for block in range(len(out.bits)):
            _prefetch(source, batch[min(row + 2, len(batch) - 1)], block)
            x, entry = _fetch(source, batch[row], block, entry, spare)
            # One comparison serves all cases: LLVM would merge several through memory, lane by lane.
            if out.kind != BINARY:
                store(x, out.values, block, row)
                low, high, flips = maximum(x, x * -1.0), splat(0.0), first_bits(WIDTH)
            elif len(tags):
                low, high, flips = uniform(key, step * redraw, tags[batch[row]], block), x, np.uint64(0)
            else:
                low, high, flips = splat(0.5), x, np.uint64(0)
            out.bits[block, row] = at_most(low, high) ^ flips


@Kernel
def touch_pages(step: int, task: int, out: Floats1, n_tasks: int) -> None:
    first = (step * n_tasks + task) * FLOATS_PER_TOUCH
    for at in range(first, min(first + FLOATS_PER_TOUCH, len(out)), _FLOATS_PER_PAGE):
        out[at] = 0


@Kernel
def write_rows(step: int, task: int, states: States, out: Floats2) -> None:
    """Step t fills the rows from t · states.n_rows on."""
    spare = _one_block()
    n_whole = states.n_units // WIDTH
    for row in range(task * ROW_GROUP, min((task + 1) * ROW_GROUP, rows_at(states.sizes, step))):
        target = out[step * states.n_rows + row]
        for block in range(n_whole):
            store(lanes_of(states, block, row), target, block * WIDTH)
        if states.n_units > n_whole * WIDTH:
            store(lanes_of(states, n_whole, row), spare)
            for lane in range(states.n_units - n_whole * WIDTH):
                target[np.uintp(n_whole * WIDTH + lane)] = spare[lane]

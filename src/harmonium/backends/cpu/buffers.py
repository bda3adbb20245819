"""How parameters and states lie in memory.

Units are cut into blocks of 64. Floats are tiles of shape (blocks, rows, 64), so that a task reads one
contiguous piece; binary states are words of shape (blocks, rows). Padding units are always zero.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from harmonium.backends.cpu.compiler import Floats3, Longs1, Words2, address_of, inline
from harmonium.backends.cpu.lanes import WIDTH, load, where

# What states hold: bits alone; values, with bits that mark the non-zero ones; values alone.
BINARY, SPARSE, DENSE = range(3)
MOST_TILE_ROWS = 128  # In one task.
ROW_GROUP = 16  # Kernels may read whole groups of rows, so tiles are padded to them.


def n_groups(count: int, size: int) -> int:
    return -(-count // size)


def padded(count: int, size: int) -> int:
    return n_groups(count, size) * size


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...]) -> np.ndarray:
    return _aligned(np.empty, shape, np.float32)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line; a vector that straddles two costs two loads."""
    if 0 in shape:
        return np.empty(shape, dtype)
    raw = allocate(math.prod(shape) + 64, dtype)
    return np.ndarray(shape, dtype, raw, -address_of(raw) % 64)


def packed_bits(rows: np.ndarray) -> Words2:
    """A 0/1 matrix as words of shape (blocks, rows)."""
    octets = np.packbits(rows.astype(bool, copy=False), axis=1, bitorder="little")
    whole_words = np.zeros((len(rows), padded(octets.shape[1], 8)), np.uint8)
    whole_words[:, : octets.shape[1]] = octets
    return np.ascontiguousarray(whole_words.view(np.uint64).T)


class Tiled:
    """A vector or matrix of parameters."""

    scale = 0  # If set, it turns every entry into a small whole number.

    def __init__(self, shape: tuple[int, ...], values: np.ndarray | None = None) -> None:
        self.shape = shape
        n_rows = 1 if len(shape) == 1 else padded(shape[0], ROW_GROUP)
        layout = n_groups(shape[-1], WIDTH), n_rows, WIDTH
        if values is None:
            self.tiles = aligned_zeros(layout)
        elif len(shape) == 1:
            self.tiles = aligned_zeros(layout)
            self.tiles.reshape(-1)[: shape[0]] = values
        else:
            self.tiles = aligned_empty(layout)
            self.tiles[:, shape[0] :] = self.tiles[shape[1] // WIDTH :] = 0
            for tile, columns in self._pieces(values):
                tile[...] = columns

    def numpy(self) -> np.ndarray:
        if len(self.shape) == 1:
            return self.tiles.reshape(-1)[: self.shape[0]].copy()
        values = np.empty(self.shape, np.float32)
        for tile, columns in self._pieces(values):
            columns[...] = tile
        return values

    def largest_magnitude(self) -> float:
        """NaN if any entry is."""
        return max(float(self.tiles.max(initial=0)), -float(self.tiles.min(initial=0)))

    def _pieces(self, matrix: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in range(len(self.tiles)):
            columns = matrix[:, block * WIDTH : (block + 1) * WIDTH]
            yield self.tiles[block, : len(columns), : columns.shape[1]], columns


@functools.lru_cache(maxsize=16)
def zero_vector(size: int) -> Tiled:
    """Stands in for a parameter that is absent. It is shared, so nothing may write to it."""
    return Tiled((size,))


class States(NamedTuple):
    """One layer's values in `n_rows` rows, of which step t uses the first `sizes[t % len(sizes)]`."""

    kind: int
    n_rows: int
    n_units: int
    sizes: Longs1
    bits: Words2
    values: Floats3

    @classmethod
    def zeros(cls, kind: int, n_rows: int, n_units: int, sizes: Longs1 | None = None) -> States:
        n_blocks = n_groups(n_units, WIDTH)
        bits = aligned_zeros((n_blocks, 0 if kind == DENSE else padded(n_rows, WIDTH)), np.uint64)
        values = aligned_zeros((n_blocks, 0 if kind == BINARY else padded(n_rows, ROW_GROUP), WIDTH))
        return cls(kind, n_rows, n_units, np.array([n_rows], np.int64) if sizes is None else sizes, bits, values)

    def numpy(self) -> np.ndarray:
        """Of shape (rows, units): bytes for binary states, else float32."""
        if self.kind != BINARY:
            return self.values[:, : self.n_rows].transpose(1, 0, 2).reshape(self.n_rows, -1)[:, : self.n_units].copy()
        packed = np.ascontiguousarray(self.bits.T[: self.n_rows]).view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.n_units, bitorder="little")

    def assign(self, rows: np.ndarray) -> None:
        if self.kind != DENSE:
            self.bits[:, : self.n_rows] = packed_bits(rows)
        if self.kind != BINARY:
            self.values[...] = Tiled(rows.shape, rows).tiles

    def head(self, n_rows: int) -> States:
        """A view of the first rows."""
        return self._replace(n_rows=n_rows, sizes=np.array([n_rows], np.int64))


NO_STATES = States.zeros(DENSE, 0, 0)
NO_TILES = np.zeros((0, 0, WIDTH), np.float32)


@inline
def rows_at(sizes: Longs1, step: int) -> int:
    return sizes[step % len(sizes)]


@inline
def first_bits(count: int) -> np.uint64:
    """A mask of the first `count` lanes, for any `count` ≥ 1."""
    return ~np.uint64(0) >> np.uint64(WIDTH - min(count, WIDTH))


@inline
def lanes_of(states: States, block: int, row: int) -> Any:
    if states.kind == BINARY:
        return where(states.bits[block, row], 1.0, 0.0)
    return load(states.values, block, row)


@inline
def tile_of(states: States, chunk: int, step: int, task: int) -> tuple[int, int, int]:
    """A task's block, first row and last row. Neighbouring tasks share a block, and so its weights."""
    n_chunks = (states.n_rows + chunk - 1) // chunk
    first = task % n_chunks * chunk
    return task // n_chunks, first, min(first + chunk, rows_at(states.sizes, step))

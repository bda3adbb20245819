"""Passes over more rows than fit in memory: a window at a time, each mixed from blocks all over the table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from harmonium.backends import Rows
from harmonium.learning.epochs import SHUFFLE, SPLIT, Epochs, Pool

_BLOCKS_PER_WINDOW = 256


class Store(Protocol):
    """The matrix that training reads, in three parts. Loading takes rising numbers of rows, and gives their places."""

    sample_size: int  # Also that of the held-out part.
    window_size: int
    digests: list[np.ndarray]

    @property
    def n_rows(self) -> int:
        """Of the whole table."""

    def load_sample(self, numbers: np.ndarray) -> np.ndarray: ...

    def load_held_out(self, numbers: np.ndarray) -> np.ndarray: ...

    def load_window(self, numbers: np.ndarray, following: np.ndarray | None = None) -> np.ndarray: ...


class _AllBut:
    """The numbers below `count`, less the rising `skipped`, as an array that takes no memory."""

    def __init__(self, count: int, skipped: np.ndarray) -> None:
        self._count, self._kept_before = count - len(skipped), skipped - np.arange(len(skipped))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        return places + np.searchsorted(self._kept_before, places, side="right")


@dataclass(frozen=True, kw_only=True)
class StreamedPool(Pool):
    """`whole` has the numbers of the table's rows, in order. `members` are the places of a sample that stands in."""

    store: Store
    whole: Pool

    @classmethod
    def on(cls, store: Store, weights: np.ndarray | None) -> StreamedPool:
        return cls._sampled(store, in_order(store.n_rows, weights))

    @classmethod
    def _sampled(cls, store: Store, whole: Pool) -> StreamedPool:
        return cls(store.load_sample(_some(whole, store.sample_size)), store=store, whole=whole)

    def __len__(self) -> int:
        return len(self.whole)

    def split(self, n_held_out: int, seed: int) -> tuple[Pool, np.ndarray]:
        """No held-out row is trained on, but only as many are scored as the store has room for."""
        if n_held_out == 0:
            return self, self.members[:0]
        whole, generator = self.whole, np.random.default_rng([seed, SPLIT])
        places = np.sort(generator.choice(len(whole), n_held_out, replace=False, shuffle=False))
        kept: Any = _AllBut(len(whole), places)
        rest = Pool(kept) if isinstance(whole.members, _AllBut) else whole.subset(kept[np.arange(len(kept))])
        held_out = _some(whole.subset(places), self.store.sample_size)
        return self._sampled(self.store, rest), self.store.load_held_out(held_out)

    def epochs(self, batch_size: int, seed: int) -> Epochs:
        return StreamedEpochs(self, batch_size, seed)

    def content(self, rows: Rows) -> list[np.ndarray]:
        listed = self.whole.members, self.whole.weights
        return [*self.store.digests, *(part for part in listed if isinstance(part, np.ndarray))]

    def shares(self, n_rows: int) -> Iterator[np.ndarray]:
        members, weights, size = self.whole.members, self.whole.weights, self.store.window_size
        total = len(self) if weights is None else weights.sum()
        for first in range(0, len(self), size):
            part = np.arange(first, min(first + size, len(self)))
            places = self.store.load_window(members[part])
            yield np.bincount(places, None if weights is None else weights[part], n_rows) / total


class StreamedEpochs(Epochs):
    """The pool is cut into equal stretches, and each stretch into as many blocks as there are windows.

    A window takes a random block from every stretch, so a table that is sorted by class still gives mixed batches.
    """

    pool: StreamedPool

    def __init__(self, pool: StreamedPool, batch_size: int, seed: int) -> None:
        super().__init__(pool, batch_size, seed)
        n_windows = -(-self.n_steps // (pool.store.window_size // self.batch_size))
        self._first_steps = np.arange(n_windows + 1) * self.n_steps // n_windows
        self._loaded: tuple[int, int] | None = None
        self._layout: tuple[int, Any, np.ndarray, np.ndarray] | None = None

    def steps_at_hand(self, epoch: int, step: int, on_loading: Callable[[], None]) -> float:
        window = int(np.searchsorted(self._first_steps, step, side="right")) - 1
        first, stop = self._first_steps[window : window + 2].tolist()
        if self._loaded != (epoch, window):
            following = None if stop == self.n_steps else self._numbers(epoch, window + 1)
            places = self.pool.store.load_window(self._numbers(epoch, window), following)
            order = np.random.default_rng([self.seed, SHUFFLE, epoch, 1 + window]).permutation(places)
            self._loaded, self._first = (epoch, window), first
            self._batches = np.resize(order, (stop - first, self.batch_size))
            on_loading()
        return stop - step

    def prepare(self, epoch: int, last_step: int) -> None:
        """The store is already reading the next window."""

    def _rows(self, epochs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self._batches[steps - self._first]

    def _numbers(self, epoch: int, window: int) -> np.ndarray:
        """The window's share of the epoch's blocks, which is cut to whole batches."""
        members, ends, offsets = self._blocks(epoch)
        positions = np.arange(*(self._first_steps[window : window + 2] * self.batch_size).clip(max=len(self.pool)))
        return members[np.sort(positions + offsets[np.searchsorted(ends, positions, side="right")])]

    def _blocks(self, epoch: int) -> tuple[Any, np.ndarray, np.ndarray]:
        """The epoch's rows; where each block ends in its turn; and how far from there it lies among those rows."""
        if self._layout is None or self._layout[0] != epoch:
            generator = np.random.default_rng([self.seed, SHUFFLE, epoch])
            n_blocks = _BLOCKS_PER_WINDOW * (len(self._first_steps) - 1)
            edges = np.linspace(0, len(self.pool), n_blocks + 1).astype(np.int64)
            by_window = generator.permuted(np.arange(n_blocks).reshape(_BLOCKS_PER_WINDOW, -1), axis=1).T
            blocks = generator.permuted(by_window, axis=1).ravel()
            ends = np.cumsum(np.diff(edges)[blocks])
            self._layout = epoch, self.pool.whole.drawn(generator), ends, edges[blocks + 1] - ends
        return self._layout[1:]


def in_order(n_rows: int, weights: np.ndarray | None) -> Pool:
    """A table's rows as they come. Only unequal weights cost memory for each row."""
    if weights is not None and weights.min() < weights.max():
        return Pool.weighted(np.flatnonzero(weights), weights)
    every_row: Any = _AllBut(n_rows, np.zeros(0, np.int64))
    return Pool(every_row)


def _some(pool: Pool, most: int) -> np.ndarray:
    """A row from each equal stretch. Even distances could keep step with a cycle of classes."""
    count = min(len(pool), most)
    return pool.spread(count, np.random.default_rng(0).random(count))

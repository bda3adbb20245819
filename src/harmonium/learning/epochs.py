"""Which rows each step trains on, and which are held out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from harmonium.backends import Rows

_MOST_REPEATED_ROWS = 2**22
SPLIT, SHUFFLE = 10, 11  # Separate streams of one seed.


@dataclass(frozen=True)
class Pool:
    """Row numbers. With `weights`, a pass draws as many rows as there are, in proportion to them."""

    members: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows, weights: np.ndarray | None) -> Pool:
        """Rows are sorted by content, so that their order in the table cannot affect the model."""
        members = np.argsort(rows.fingerprints)
        return cls(members) if weights is None else cls.weighted(members[weights[members] > 0], weights)

    @classmethod
    def weighted(cls, members: np.ndarray, weights: np.ndarray) -> Pool:
        """`weights` is by row number. Whole numbers repeat their rows."""
        weights = weights[members]
        if np.all(weights == np.round(weights)) and weights.sum() <= max(_MOST_REPEATED_ROWS, len(members)):
            counts = weights.astype(np.int64)
            return cls(np.repeat(members, counts // np.gcd.reduce(counts)))
        return cls(members, weights / weights.max())

    def __len__(self) -> int:
        return len(self.members)

    def split(self, n_held_out: int, seed: int) -> tuple[Pool, np.ndarray]:
        """The rest of the pool, and the held-out rows."""
        if n_held_out == 0:
            return self, self.members[:0]
        held_out, rest = np.split(np.random.default_rng([seed, SPLIT]).permutation(len(self)), [n_held_out])
        return self.subset(rest), self.subset(held_out).spread(n_held_out)

    def spread(self, count: int, shift: float | np.ndarray = 0.5) -> np.ndarray:
        """`count` rows at even distances through the pool: systematic resampling."""
        places = (np.arange(count) + shift) / count
        if self.weights is None:
            return self.members[np.minimum((places * len(self.members)).astype(np.int64), len(self.members) - 1)]
        ends = np.cumsum(self.weights)
        return self.members[np.searchsorted(ends, places * ends[-1]).clip(max=len(self) - 1)]

    def shuffled(self, seed: int, epoch: int) -> np.ndarray:
        generator = np.random.default_rng([seed, SHUFFLE, epoch])
        return generator.permutation(self.drawn(generator))

    def drawn(self, generator: np.random.Generator) -> np.ndarray:
        """The rows of one pass, in the pool's order."""
        return self.members if self.weights is None else self.spread(len(self), generator.random())

    def epochs(self, batch_size: int, seed: int) -> Epochs:
        return Epochs(self, batch_size, seed)

    def content(self, rows: Rows) -> list[np.ndarray]:
        """What tells these rows and weights from others."""
        return [rows.fingerprints[self.members], *([] if self.weights is None else [self.weights])]

    def shares(self, n_rows: int) -> Iterator[np.ndarray]:
        """Each row's share of the pool's weight, for every filling of the matrix that it takes to see them all."""
        weights = np.bincount(self.members, self.weights, n_rows)
        yield weights / weights.sum()

    def subset(self, places: np.ndarray) -> Pool:
        return Pool(self.members[places], None if self.weights is None else self.weights[places])


class Epochs:
    """Cuts shuffled passes over a pool into batches."""

    def __init__(self, pool: Pool, batch_size: int, seed: int) -> None:
        self.pool, self.seed = pool, seed
        self.batch_size = min(batch_size, len(pool))
        self.n_steps = -(-len(pool) // self.batch_size)
        self._passes: dict[int, np.ndarray] = {}

    def steps_at_hand(self, epoch: int, step: int, on_loading: Callable[[], None]) -> float:
        """How many batches from this one on are in memory. If it has to be loaded, `on_loading` is called."""
        return math.inf

    def batches(self, epochs: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and their count at the given steps of consecutive epochs. A short batch is padded."""
        return self._rows(epochs, steps), np.minimum(len(self.pool) - steps * self.batch_size, self.batch_size)

    def prepare(self, epoch: int, last_step: int) -> None:
        """Shuffle from this epoch up to a step that may lie past its end, while a GPU is still busy."""
        self._passes = {k: self._pass(k) for k in range(epoch, epoch + last_step // self.n_steps + 1)}

    def _rows(self, epochs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        self._passes = {epoch: self._pass(epoch) for epoch in range(epochs[0], epochs[-1] + 1)}
        passes = list(self._passes.values())
        return passes[0][steps] if len(passes) == 1 else np.stack(passes)[epochs - epochs[0], steps]

    def _pass(self, epoch: int) -> np.ndarray:
        if epoch in self._passes:
            return self._passes[epoch]
        order = np.zeros(self.n_steps * self.batch_size, np.int64)
        order[: len(self.pool)] = self.pool.shuffled(self.seed, epoch)
        return order.reshape(self.n_steps, self.batch_size)

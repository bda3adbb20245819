"""What every table on disk offers, and the two ways to read one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
lazy import pandas as pd

from harmonium.data.columns import rows_named

_MOST_CELLS_IN_MEMORY = 2**26
_CELLS_PER_PIECE = 2**22
_FEWEST_ROWS_PER_PIECE, _MOST_ROWS_PER_PIECE = 256, 2**14  # A narrow table may have wide results.


class LargeTable(ABC):
    """Rows that come in order, as arrays or as pandas frames. `names` and `lengths` are those of its shards."""

    def __init__(self, name: str, names: Sequence[str], lengths: Sequence[int], n_columns: int) -> None:
        self.name, self.names, self.starts = name, names, np.cumsum([0, *lengths])
        self.n_rows, self.n_columns = self.shape = int(self.starts[-1]), n_columns
        if 0 in self.shape:
            raise ValueError(f"{name}: the table is empty. Give at least one row and one column.")

    @abstractmethod
    def pieces(self) -> Iterator[Any]:
        """All rows, up to about `rows_per_piece` at a time."""

    @property
    def is_streamed(self) -> bool:
        """Whoever splits a table has memory in mind, so several shards are streamed sooner."""
        return self.n_rows * self.n_columns * (8 if len(self.names) > 1 else 1) > _MOST_CELLS_IN_MEMORY

    @property
    def rows_per_piece(self) -> int:
        return min(max(_CELLS_PER_PIECE // self.n_columns, _FEWEST_ROWS_PER_PIECE), _MOST_ROWS_PER_PIECE)

    def numbered_pieces(self) -> Iterator[tuple[np.ndarray, Any]]:
        """Each piece, after the numbers of its rows."""
        first = 0
        for piece in self.pieces():
            yield first + np.arange(len(piece)), piece
            first += len(piece)

    def results(self, compute: Callable[[Any], Any]) -> Iterator[Any]:
        """What `compute` makes of each piece."""
        for numbers, piece in self.numbered_pieces():
            with self.naming(numbers):
                result = compute(piece)
            yield result

    def head(self) -> Any:
        return next(self.pieces())

    def take(self, numbers: np.ndarray) -> Any:
        """The rows with these numbers, which never fall."""
        return joined(
            rows_of(piece, numbers[slice(*np.searchsorted(numbers, [own[0], own[-1] + 1]))] - own[0])
            for own, piece in self.numbered_pieces()
        )

    def sample_numbers(self) -> np.ndarray:
        """A piece's worth of rows, one from each equal stretch. Even distances could keep step with a cycle."""
        count = min(self.n_rows, self.rows_per_piece)
        edges = np.arange(count + 1) * self.n_rows // count
        return np.random.default_rng(0).integers(edges[:-1], edges[1:])

    def whole(self, job: str = "this") -> Any:
        if self.n_rows * self.n_columns > _MOST_CELLS_IN_MEMORY:
            raise ValueError(
                f"{self.name} has {self.n_rows:,} rows, too many for {job}, which needs them all in memory. Give it "
                "a part of them. Fitting, transforming, predicting and scoring take any number of rows."
            )
        return self._all()

    def _all(self) -> Any:
        return joined(self.pieces())

    def naming(self, numbers: np.ndarray) -> AbstractContextManager[None]:
        """Inside, messages about a table of these rows say which shard a row is in, and where."""

        def name(row: int) -> str:
            shard = self.shards_of(numbers[row])
            return f"{self.names[shard]}, row {numbers[row] - self.starts[shard]}"

        return rows_named(name)

    def shards_of(self, numbers: Any) -> Any:
        return np.searchsorted(self.starts, numbers, side="right") - 1


class LargeArray(LargeTable):
    """Numbers, of which any rows can be read quickly and from several threads."""

    dtype: np.dtype

    @abstractmethod
    def read(self, numbers: np.ndarray, out: np.ndarray) -> None:
        """`take` into `out`, which is C-ordered and of any numeric type."""

    @abstractmethod
    def expect(self, numbers: np.ndarray) -> None:
        """Ask the system to bring these rows into its cache."""

    def release(self) -> None:
        """Let go of the rows that have been read."""

    def take(self, numbers: np.ndarray) -> np.ndarray:
        rows = np.empty((len(numbers), self.n_columns), self.dtype)
        self.read(numbers, rows)
        return rows

    def pieces(self) -> Iterator[np.ndarray]:
        for first in range(0, self.n_rows, self.rows_per_piece):
            piece = self.take(np.arange(first, min(first + self.rows_per_piece, self.n_rows)))
            self.release()
            yield piece


class AdaptedTable(LargeTable):
    """Another table, with each piece changed in a way that keeps its rows."""

    def __init__(self, table: LargeTable, adapt: Callable[[Any], Any]) -> None:
        self._table, self._adapt = table, adapt
        super().__init__(table.name, table.names, np.diff(table.starts).tolist(), self.head().shape[1])

    def pieces(self) -> Iterator[Any]:
        return map(self._adapt, self._table.pieces())

    def take(self, numbers: np.ndarray) -> Any:
        return self._adapt(self._table.take(numbers))


def runs(numbers: np.ndarray, longest_step: int) -> list[tuple[int, int]]:
    """Where each stretch of nearby numbers begins and ends."""
    ends = (np.flatnonzero(np.diff(numbers) > longest_step) + 1).tolist()
    return list(zip([0, *ends], [*ends, len(numbers)], strict=True))


def rows_of(piece: Any, places: np.ndarray) -> Any:
    return piece[places] if isinstance(piece, np.ndarray) else piece.iloc[places]


def joined(pieces: Iterable[Any]) -> Any:
    parts = [piece for piece in pieces if len(piece)]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)

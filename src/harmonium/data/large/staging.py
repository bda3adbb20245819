"""The part of a streamed table that is in memory: one matrix of [sample | held-out rows | window].

Recorded steps read it in place, so it is overwritten and never replaced.
"""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.backends import Rows
from harmonium.backends.cpu.threads import thread_limit
from harmonium.data.encoding import Encoded
from harmonium.data.large.stream import Stream, UnforeseenRows

_CELLS_PER_WINDOW = 2**25
_FEWEST_ROWS = 256  # No default batch is larger.
_NARROWEST = 128  # Narrower rows cost more in their numbers than in their cells.
_CELLS_PER_TASK = 2**20


class Staging(Encoded):
    """A `Store` for a streamed pool. It has no table and no cells, as nothing is decoded into its form.

    `extra_width` allows for the columns of targets and of derived rows.
    """

    def __init__(self, stream: Stream, n_threads: int | None, batch_size: int = 1, extra_width: int = 0) -> None:
        self.stream, self._n_threads, n_units = stream, thread_limit(n_threads), stream.encoding.n_units
        self._width = max(n_units + extra_width, _NARROWEST)
        self.window_size = max(_CELLS_PER_WINDOW // self._width, batch_size, _FEWEST_ROWS)
        self.sample_size = min(stream.table.rows_per_piece, self.window_size // 4)
        self.digests = [np.array(stream.digest)]

        is_bytes = stream.encoding.is_plain and stream.source.dtype in (np.uint8, bool)
        self.matrix = np.zeros((2 * self.sample_size + self.window_size, n_units), np.uint8 if is_bytes else np.float32)
        self.gaps = np.zeros(self.matrix.shape, np.uint8) if stream.has_gaps else None
        self.rows = self._unscanned(self.matrix, stream.scale, stream.low, stream.high, stream.is_grey)
        if self.gaps is not None:
            self.rows = self.rows._replace(gaps=self._unscanned(self.gaps, 1, 0, 1, False))
        self._n_unchecked = 0 if stream.digest else self.n_rows  # Without weights, no row comes twice before all have.
        self._loaded: dict[int, np.ndarray] = {}  # By the place where a part begins: the numbers of its rows.
        # By role: a matrix with other values for the same rows, its `Rows`, and what makes those values.
        self._companions: dict[str, tuple[np.ndarray, Rows, Callable[[slice, np.ndarray], Any]]] = {}

    @property
    def n_rows(self) -> int:
        return self.stream.table.n_rows

    def load_sample(self, numbers: np.ndarray) -> np.ndarray:
        return self._load(0, numbers)

    def load_held_out(self, numbers: np.ndarray) -> np.ndarray:
        return self._load(self.sample_size, numbers)

    def load_window(self, numbers: np.ndarray, following: np.ndarray | None = None) -> np.ndarray:
        """The disk fetches the `following` rows while these are trained on."""
        places = self._load(2 * self.sample_size, numbers)
        self._n_unchecked -= len(numbers)
        if following is not None:
            threading.Thread(target=self._expect, args=[following], daemon=True).start()
        return places

    def beside(self, targets: Any) -> Rows:
        """`targets` has a row for each of the table's. Call this before loading."""
        scan = self._scan(targets)
        self.digests.append(np.array(hashlib.sha256(scan.fingerprints.data).hexdigest()))
        return self._accompany("targets", targets.shape[1], lambda _, numbers: targets[numbers], scan)

    def derived(self, derive: Callable[[Encoded], Rows]) -> Rows:
        """The rows that `derive` makes of each part that is loaded, until the next call."""
        self._companions.pop("derived", None)
        if (first := derive(part := self._part(slice(0, 1)))) is part.rows:
            return self.rows
        scan = first._replace(is_grey=True)
        return self._accompany(
            "derived", first.n_columns, lambda rows, _: derive(self._part(rows)).source.singles, scan
        )

    def _accompany(self, role: str, width: int, make: Callable[[slice, np.ndarray], Any], like: Rows) -> Rows:
        matrix = np.zeros((len(self.matrix), width), np.float32)
        rows = self._unscanned(matrix, 1, like.low, like.high, like.is_grey)
        self._companions[role] = matrix, rows, make
        for first in self._loaded:
            self._load_companion(role, first)
        return rows

    def _load(self, first: int, numbers: np.ndarray) -> np.ndarray:
        if not np.array_equal(self._loaded.get(first, ()), numbers):
            if first not in self._loaded:  # Nothing has asked the disk for these rows yet.
                self._expect(numbers)
            with ThreadPoolExecutor(self._n_threads) as pool:
                list(pool.map(self._read, *zip(*self._tasks(first, numbers), strict=True)))
            self.stream.source.release()
            self._loaded[first] = numbers
            for role in self._companions:
                self._load_companion(role, first)
        return first + np.arange(len(numbers))

    def _read(self, places: slice, numbers: np.ndarray) -> None:
        """A few rows, which the scan still finds in the cache."""
        matrix, gaps = self.matrix[places], None if self.gaps is None else self.gaps[places]
        self.stream.read(numbers, matrix, gaps)
        if self._n_unchecked <= 0 and not self.rows.is_grey:
            return  # Only the draws from grey values need fingerprints.
        rows = self._scan(matrix, self.stream.scale)
        if not self.stream.is_foreseen(rows):
            raise UnforeseenRows(self.stream.table)
        self.rows.fingerprints[places] = (rows if gaps is None else rows.with_gaps(self._scan(gaps))).fingerprints

    def _load_companion(self, role: str, first: int) -> None:
        matrix, rows, make = self._companions[role]
        for places, numbers in self._tasks(first, self._loaded[first], 4 * _CELLS_PER_TASK):
            values = make(places, numbers)
            matrix[places] = values.toarray() if sparse.issparse(values) else values
            rows.fingerprints[places] = self._scan(matrix[places]).fingerprints

    def _tasks(self, first: int, numbers: np.ndarray, n_cells: int = _CELLS_PER_TASK) -> list[tuple[slice, np.ndarray]]:
        """Short runs of places, each with the numbers of its rows."""
        size = max(1, n_cells // self._width)
        parts = {start: numbers[start : start + size] for start in range(0, len(numbers), size)}
        return [(slice(first + start, first + start + len(part)), part) for start, part in parts.items()]

    def _expect(self, numbers: np.ndarray) -> None:
        with suppress(OSError, ValueError):  # Reading will report it.
            self.stream.source.expect(numbers)

    def _part(self, places: slice) -> Encoded:
        matrix, gaps = self.matrix[places], None if self.gaps is None else self.gaps[places]
        absent: Any = None
        return Encoded(self._scan(matrix, self.stream.scale), matrix, gaps, absent, absent, absent)

    def _scan(self, matrix: Any, scale: float = 1) -> Rows:
        return self.stream.backend.rows(matrix, scale)

    def _unscanned(self, matrix: np.ndarray, scale: float, low: float, high: float, is_grey: bool) -> Rows:
        """What a recorded step takes for granted must hold for all rows to come."""
        rows = self._scan(matrix, scale)
        return rows._replace(source=rows.source.without_bits(), low=low, high=high, is_grey=is_grey)


def rows_for_others(X: Any, table: Encoded) -> Any:
    """What to give a model that trains on the same rows with the same units, so that no survey is repeated."""
    return table.stream if isinstance(table, Staging) else X

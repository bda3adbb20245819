"""A table on disk, with the units chosen for it.

The choice is made on a sample. A survey reads all rows, and adds to the sample those that show something new, such
as a rare category, the only gap or the few values of a column. Without a survey, training raises `UnforeseenRows`
when it meets such a row.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.data.columns import Cells
from harmonium.data.containers.base import Table
from harmonium.data.encoding import Encoded, Encoding
from harmonium.data.frames import as_table
from harmonium.data.large.mapped import MappedArray, on_disk
from harmonium.data.large.notices import each_warning_once
from harmonium.data.large.tables import LargeArray, LargeTable, joined, rows_of
from harmonium.data.later_batches import left_out
from harmonium.data.states import check_numeric, column_states, known_states, overshoots, standardised, unit_matrix
from harmonium.data.table import ROUNDING, is_in_unit_range
from harmonium.data.unit_choice import MOST_WHOLE_CATEGORIES

_MOST_DEVIATIONS = 1_000  # Further from the mean, a value shows that the sample has missed its column's scale.
_MOST_VALUES_SOUGHT = 256  # Of an ignored column, to tell whether it is a variable.

Learner = Callable[[Any, np.ndarray], tuple[Encoding, Encoded]]  # From rows and their numbers.


class UnforeseenRows(ValueError):
    def __init__(self, table: LargeTable) -> None:
        super().__init__(f"{table.name} has changed while it was being read. Fit again once it is complete.")


class Stream:
    """`learn` chooses the units for some rows. Without it, `encoding` is given, and `check` sees the sample.

    Attributes:
        digest: Of all rows, or empty if they were not surveyed.
        source: Where training reads: the table itself, or a temporary copy of one that can only be read in order.
    """

    def __init__(
        self,
        backend: Backend,
        table: LargeTable,
        encoding: Encoding | Learner,
        owner: str,
        *,
        surveys: bool,
        visible: Any = "auto",
        check: Callable[[Encoded, np.ndarray], None] = lambda *_: None,
    ) -> None:
        self.backend, self.table, self.digest = backend, table, ""
        self._given, self._owner, self._visible, self._check = encoding, owner, visible, check
        self._most_deviations = np.inf if isinstance(encoding, Encoding) else _MOST_DEVIATIONS
        self._numbers = table.sample_numbers()
        if isinstance(table, LargeArray):
            table.expect(self._numbers)
        self._sample = table.take(self._numbers)
        with each_warning_once():
            self._study_sample()
            # Rare categories are so usual that it is cheaper to look for them first.
            if surveys or not isinstance(table, LargeArray) or self.encoding.is_one_hot.any() or len(self._scarce):
                self.source = self._surveyed()
            else:
                self.source = table
        self.source.release()
        del self._sample

    def read(self, numbers: np.ndarray, matrix: np.ndarray, gaps: np.ndarray | None) -> None:
        """Fill in the unit states of these rows. Not all is checked: pass their scan to `is_foreseen`."""
        encoding, is_copy = self.encoding, self.source is not self.table
        if encoding.is_plain and encoding.n_units == self.source.n_columns:
            with np.errstate(over="ignore"):
                self.source.read(numbers, matrix)
            if gaps is not None:
                matrix[np.isnan(matrix, out=gaps.view(bool))] = 0
            return
        if len(encoding.gaussians) == self.source.n_columns and gaps is None and not is_copy:
            with np.errstate(over="ignore"):
                matrix[:] = standardised(encoding, self.source.take(numbers))
            return
        if is_copy:
            states = self.source.take(numbers).astype(np.float32, copy=False)
            states[is_gap := np.isnan(states)] = 0
        else:
            with self.table.naming(numbers):
                states, is_gap, is_unseen = self._states(self._cells(self.source.take(numbers)))
            if (is_unseen.any() and not self.digest) or (gaps is None and is_gap.any()):
                raise UnforeseenRows(self.table)
        units = unit_matrix(encoding, states, is_gap)
        matrix[:] = units if isinstance(units, np.ndarray) else units.toarray()
        if gaps is not None:
            gaps[:] = np.repeat(is_gap, encoding.widths, axis=1)

    def is_foreseen(self, rows: Rows) -> bool:
        """Whether a scan of states found nothing that the sample lacks."""
        if len(self.encoding.gaussians):
            is_in_range = max(-rows.low, rows.high) <= self._most_deviations
        else:
            is_in_range = self.encoding.ranges is not None or is_in_unit_range(rows)
        return bool(is_in_range and rows.is_grey <= self.is_grey and np.isfinite(rows.fingerprints).all())

    def _study_sample(self) -> None:
        with self.table.naming(self._numbers):
            if isinstance(self._given, Encoding):
                self.encoding, encoded = self._given, self._given.encode(self.backend, self._sample, self._owner)
                self._check(encoded, self._numbers)
            else:
                self.encoding, encoded = self._given(self._sample, self._numbers)
        rows, self._positions = encoded.rows, encoded.positions
        self.scale, self.low, self.high = rows.source.scale, rows.low, rows.high
        self.is_grey, self.has_gaps = rows.is_grey or len(self.encoding.gaussians) > 0, encoded.gaps is not None
        self._is_bytes = encoded.matrix.dtype == np.uint8
        self._scarce, self._n_sought = self._scarce_columns(encoded.table)

    def _scarce_columns(self, sample: Table) -> tuple[np.ndarray, np.ndarray]:
        """The columns that may be ignored only because the sample has too few of their values, and how many more."""
        if isinstance(self._given, Encoding) or not len(columns := left_out(self.encoding, sample, self._visible)):
            return np.zeros(0, int), np.zeros(0, int)
        # The columns of a wide table share a piece's worth of rows.
        n_enough = np.clip(self.table.rows_per_piece // len(columns), MOST_WHOLE_CATEGORIES + 1, _MOST_VALUES_SOUGHT)
        n_sought = n_enough - (~sample.cells(columns).gaps()).sum(axis=0)
        return columns[n_sought > 0], n_sought[n_sought > 0]

    def _surveyed(self) -> LargeArray:
        """Pass over the rows until the sample no longer grows."""
        while True:
            n_sampled, digest = len(self._numbers), hashlib.sha256()
            pieces = self._survey(digest.update)
            source = self.table if isinstance(self.table, LargeArray) else self._copied(pieces)
            deque(pieces, maxlen=0)
            if len(self._numbers) == n_sampled:
                self.digest = digest.hexdigest()
                return source

    def _copied(self, pieces: Iterator[np.ndarray]) -> LargeArray:
        """It breaks off once the sample has grown, as the states may then be others."""
        is_whole = not (self.is_grey or self.scale > 1) and self.encoding.widths.max() <= 256
        dtype = np.uint8 if (self._is_bytes or is_whole) and not self.has_gaps else np.float32
        n_sampled, shape = len(self._numbers), (self.table.n_rows, len(self._positions))
        copy = on_disk(takewhile(lambda _: len(self._numbers) == n_sampled, pieces), shape, dtype)
        return MappedArray(copy, copy)

    def _survey(self, note: Callable[[Any], None]) -> Iterator[np.ndarray]:
        """Each piece's column states, with NaN in the gaps."""
        for numbers, piece in self.table.numbered_pieces():
            while True:
                with self.table.naming(numbers):
                    states, fingerprints, places = self._examined(piece)
                    places = np.union1d(places, self._scarce_rows(piece, numbers))
                if not len(places := places[~np.isin(numbers[places], self._numbers)]):
                    break
                self._numbers = np.concatenate([self._numbers, numbers[places]])
                self._sample = joined([self._sample, rows_of(piece, places)])
                self._study_sample()
            note(fingerprints)
            yield states

    def _scarce_rows(self, piece: Any, numbers: np.ndarray) -> np.ndarray:
        """The places of rows with values that the sample still needs."""
        if not len(self._scarce):
            return np.zeros(0, int)
        is_new = ~as_table(piece).cells(self._scarce).gaps() & ~np.isin(numbers, self._numbers)[:, None]
        return np.flatnonzero((is_new & (is_new.cumsum(axis=0) <= self._n_sought)).any(axis=1))

    def _examined(self, piece: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A piece's column states, their fingerprints, and the places of rows that show something new."""
        cells, encoding = self._cells(piece), self.encoding
        if encoding.is_plain and not cells.words:
            rows = self.backend.rows(cells.numbers, self.scale)
            if self.is_foreseen(rows):
                return cells.numbers, rows.fingerprints, np.zeros(0, int)
        states, is_gap, is_unseen = self._states(cells)
        if is_unseen.any() and isinstance(self._given, Encoding) and not encoding.is_plain:
            check_numeric(encoding, cells)
            column_states(encoding, cells)  # It reports them.
            is_unseen[:] = False
        shades = states[:, encoding.plains] / np.float32(self.scale)
        sizes = np.abs(states[:, encoding.gaussians])
        learns_ranges = encoding.ranges is not None and not isinstance(self._given, Encoding)
        excess = overshoots(shades if learns_ranges else shades[:, :0])
        places = [
            *excess.argmax(axis=0)[excess.max(axis=0) > 0],
            *sizes.argmax(axis=0)[sizes.max(axis=0) > self._most_deviations],
            *([] if self.has_gaps else np.flatnonzero(is_gap.any(axis=1))[:1]),
            *([] if self.is_grey else np.flatnonzero(((shades > 0) & (shades < 1)).any(axis=1))[:1]),
            *(
                row
                for column in np.flatnonzero(is_unseen.any(axis=0))
                for row in self._firsts(cells, is_unseen, column)
            ),
        ]
        fingerprints = self.backend.rows(np.where(is_gap, np.float32(-1), states)).fingerprints
        states[is_gap] = np.nan
        return states, fingerprints, np.unique(np.array(places, int))

    def _firsts(self, cells: Cells, is_unseen: np.ndarray, column: Any) -> list[int]:
        """A row for each unseen value. A few numbers are enough to show that a column holds measurements."""
        rows = np.flatnonzero(is_unseen[:, column])
        firsts = list(dict(zip(cells.column(column)[rows].tolist(), rows.tolist(), strict=True)).values())
        is_stated = self.encoding.is_one_hot[column] and not self.encoding.is_guess[self.encoding.modelled[column]]
        return firsts if is_stated else firsts[: MOST_WHOLE_CATEGORIES + 1]

    def _cells(self, piece: Any) -> Cells:
        return as_table(piece).cells(self._positions)

    def _states(self, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `known_states`, but a table of pixels alone is not divided: its `Rows` do that."""
        states, is_gap, is_unseen = known_states(self.encoding, cells)
        if self.encoding.is_plain:
            is_unseen |= cells.numbers > self.scale * (1 + ROUNDING)
            states = np.where(is_gap, 0, cells.numbers).astype(np.float32, copy=False)
        return states, is_gap, is_unseen

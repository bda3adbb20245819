"""A user's table as unit states, and unit values in the form of the user's table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import psutil
from scipy import sparse

from harmonium.backends import Backend, Rows
from harmonium.data import ratings, unit_choice
from harmonium.data.alphabets import ALPHABET_NAMES, alphabet_of, guess_alphabet, letter_codes
from harmonium.data.columns import Cells, Words
from harmonium.data.fasta import is_fasta
from harmonium.data.frames import CONTAINERS, Patch, Table, as_table, is_frame
from harmonium.data.schema import BINARY, CATEGORICAL, GAUSSIAN, IGNORED, Schema, listed
from harmonium.data.spelling import GAP_WORDS
from harmonium.data.states import check_numeric, column_states, likeliest_codes, unit_matrix, user_cells
from harmonium.data.table import Scan, check_finite, out_of_range, scan_binary
from harmonium.data.unit_choice import AUTO

_BYTES_PER_DENSE_CELL = 32  # The cells, their states and the temporary arrays between them.


@dataclass(eq=False, repr=False)
class Encoded:
    """One table, encoded."""

    rows: Rows
    matrix: Any  # Dense or CSR, with 0 in the gaps. Pixels are not divided; `rows` does that.
    gaps: np.ndarray | None  # uint8, with 1 on every unit of a missing cell.
    table: Table
    positions: np.ndarray  # Where each modelled column is in the table.
    cells: Cells
    pixel_scale: int = 1
    in_training_form: bool = False  # Whether results ignore the table's form, as those for a dict must.


class Encoding(Schema):
    @classmethod
    def learn(cls, backend: Backend, X: Any, visible: Any = "auto", absent: str = "zero") -> tuple[Self, Encoded]:
        """Choose the units for a training table, and encode it."""
        if absent not in ("zero", "unknown"):
            raise ValueError(f"absent must be 'zero' or 'unknown', but got {absent!r}.")
        table = as_table(X)
        kinds = unit_choice.wished_kinds(visible, table.n_columns, table.labels)
        if absent == "unknown":
            if not sparse.issparse(X):
                raise ValueError("absent='unknown' is for sparse matrices. In other tables, NaN marks unknown cells.")
            cells = ratings.stored_ratings(table, table.cells(np.arange(table.n_columns)))
            encoding = cls._sharing(ratings.rating_levels(cells), kinds, "Ratings", absent=absent)
            return encoding, encoding._encode_ratings(backend, table, encoding.modelled, cells)
        if alphabet := _alphabet(X, table, kinds):
            encoding = cls._sharing(tuple(alphabet), kinds, "Alignments", alphabet=alphabet)
            return encoding, encoding._encode(backend, table, encoding.modelled)
        return cls._learn_columns(backend, table, kinds)

    @classmethod
    def for_parameters(cls, n_units: int, visible: Any = "binary", categories: Any = None) -> Self:
        """`categories` is a list per column, or one list or count for all. They stay in the order given."""
        kinds, lists = unit_choice.stated_units(n_units, visible, categories)
        encoding = cls.of(kinds, lists)
        if encoding.n_units != n_units:
            raise ValueError(
                f"visible and categories describe {encoding.n_units} units, but the parameters have {n_units}. "
                "A categorical column takes one unit per category."
            )
        if len(encoding.lists) == 1 and (kinds == CATEGORICAL).all():
            encoding.alphabet = next((name for name in ALPHABET_NAMES if list(name) == list(encoding.lists[0])), None)
        return encoding

    def encode(self, backend: Backend, X: Any, owner: str = "the model") -> Encoded:
        is_sequence = self.alphabet and isinstance(X, str) and not is_fasta(X) and not os.path.exists(X)
        table = as_table([X] if is_sequence else X)
        return self._encode(backend, table, self._positions(table, owner))

    def encode_given(self, backend: Backend, given: Any, n_samples: int, owner: str = "the model") -> Encoded:
        """One row, or one per sample, whose gaps are free. Columns that are not named are free too."""
        named = self._named_cells(given)
        if named is not None:
            table = self._table_of(named)
            encoded = self._encode(backend, table, self.modelled)
        else:
            if sparse.issparse(given):
                given = given.reshape(1, -1) if given.ndim == 1 else given
            elif self._is_row(given):
                given = given[None] if isinstance(given, np.ndarray) else [list(given)]
            encoded = self.encode(backend, given, owner)
        table = encoded.table
        if table.n_rows not in (1, n_samples):
            raise ValueError(
                f"given has {table.n_rows} rows. Give one row, or one for each of the {n_samples} samples."
            )
        if table.container == "array":
            encoded.in_training_form = self.container != "array" or table.source.dtype.kind not in "biuf"
        return encoded

    def decode(self, values: np.ndarray, like: Encoded | None = None, *, states: bool) -> Any:
        """Draws if `states`, or else means, in the form of `like` or of the training table."""
        if self.alphabet:
            return self._labels_for_all(values)
        if self.absent == "unknown":
            if states:
                return self._labels_for_all(values).astype(np.float32)
            return values.reshape(len(values), self.n_columns, -1) @ self.lists[0].astype(np.float32)
        cells, is_amount = user_cells(self, values, (like or self).pixel_scale, as_means=not states)
        if like is None or like.in_training_form:
            table, positions = self._blank_table(), np.arange(len(self.modelled))
        else:
            table, positions = like.table, like.positions
        if self.is_plain and table.container == "array" and table.n_columns == self.n_units:
            return cells.numbers
        return table.patched(Patch(cells, positions, is_amount, rounds=states))

    def fill(self, table: Encoded, values: np.ndarray, *, states: bool) -> Any:
        """A copy of the table with only its gaps replaced. A single row is repeated to the length of `values`."""
        if self.absent == "unknown":
            return ratings.with_known_ratings(self.decode(values, states=states), table.cells.numbers)
        shape, known = (len(values), len(self.modelled)), _dense(table.cells)
        gaps = np.broadcast_to(known.gaps(), shape)
        if self.alphabet:
            return np.where(gaps, self._labels_for_all(values), _letters(table.table, table.positions)[0])
        if table.in_training_form:
            words = {j: Words(np.broadcast_to(codes, len(values)), names) for j, (codes, names) in known.words.items()}
            known = Cells(np.broadcast_to(np.nan_to_num(known.numbers), shape), words)
            patch = Patch(known, np.arange(shape[1]), np.zeros(shape[1], bool), rounds=False, where=~gaps)
            return as_table(self.decode(values, table, states=states)).patched(patch)
        cells, is_amount = user_cells(self, values, table.pixel_scale, as_means=False)
        return table.table.patched(Patch(cells, table.positions, is_amount, rounds=True, where=gaps))

    def probabilities(self, table: Encoded, values: np.ndarray) -> Any:
        """One column per unit, named if the table is a frame. A Gaussian unit gives its mean in the user's units."""
        if len(self.gaussians):
            units, values = self.starts[self.gaussians], values.astype(np.float64)
            values[:, units] = values[:, units] * self.deviations + self.means
        return table.table.labelled(values, self.unit_names)

    def codes(self, table: Encoded) -> np.ndarray:
        """Each modelled cell's state number, as uint8. A gap has the number after its column's last state."""
        n_states = np.where(self.is_one_hot, self.widths, 2)
        if self.absent == "zero" and not len(self.gaussians) and not table.rows.is_grey and n_states.max() < 256:
            states = table.matrix
            numbers = np.arange(self.n_units) - np.repeat(self.starts - ~self.is_one_hot, self.widths)
            places = np.arange(self.n_units), np.repeat(np.arange(len(self.widths)), self.widths)
            codes = states @ sparse.csr_array((numbers.astype(np.float32), places))
            codes = np.rint((codes.toarray() if sparse.issparse(codes) else codes) / table.pixel_scale)
            codes = codes if table.gaps is None else np.where(table.gaps[:, self.starts], n_states, codes)
            return np.ascontiguousarray(codes, np.uint8)
        raise ValueError(
            "Rows can be compared for identity only if every column is binary, spin or categorical, with no grey "
            "values, no ratings and at most 255 categories. Pass sequence_identity=None."
        )

    @classmethod
    def _sharing(cls, categories: tuple[Any, ...], kinds: np.ndarray, what: str, **given: Any) -> Self:
        if not np.isin(kinds, (AUTO, CATEGORICAL)).all():
            raise ValueError(f"{what} have categorical units in every column. Leave `visible` out.")
        return cls.of(np.full_like(kinds, CATEGORICAL), dict.fromkeys(range(len(kinds)), categories), **given)

    @classmethod
    def _learn_columns(cls, backend: Backend, table: Table, kinds: np.ndarray) -> tuple[Self, Encoded]:
        def modelled() -> np.ndarray:
            if (kinds == IGNORED).all():
                cls.of(kinds, {}, labels=table.labels)  # Raises the error that lists them.
            return np.flatnonzero(kinds != IGNORED)

        unit_choice.ignore_identifiers(table, kinds)
        columns = modelled()
        cells = table.cells(columns)
        if texts := [j for j in cells.words if kinds[columns[j]] == AUTO and unit_choice.is_free_text(cells, j)]:
            kinds[columns[texts]] = IGNORED
            columns, cells = modelled(), cells.without(texts)
        wished = kinds[columns]
        dtype_names, dtype_of = np.unique(table.dtype_names(), return_inverse=True)
        found: dict[str, Any] = {"labels": table.labels, "container": table.container}
        found |= {"dtype_names": dtype_names.tolist(), "dtype_of": np.resize(dtype_of, len(kinds))}
        is_grey, is_guess = np.zeros((2, len(kinds)), bool)

        if not cells.words and np.isin(wished, (AUTO, BINARY)).all():
            if scan := scan_binary(backend, cells.numbers, None if (wished == AUTO).all() else 1):
                kinds[columns] = BINARY
                # An array is one kind of thing throughout, but a frame may put proportions beside answers.
                by_column = table.labels and scan.rows.is_grey and scan.pixel_scale == 1
                is_grey[columns] = _has_grey(cells.numbers) if by_column else scan.rows.is_grey
                encoding = cls.of(kinds, {}, is_grey=is_grey, pixel_scale=scan.pixel_scale, **found)
                return encoding, encoding._from_scan(scan, table, columns, cells)

        cells = _dense(cells)
        check_finite(cells)
        chosen, categories = unit_choice.choose_units(cells, wished)
        kinds[columns] = chosen
        is_guess[columns] = wished == AUTO
        is_guess[columns[[*cells.words, *cells.declared]]] = False
        is_stated = (wished == BINARY) & ~np.isin(np.arange(len(columns)), list(categories))
        is_grey[columns[is_stated]] = _has_grey(cells.numbers[:, is_stated])
        found["means"], found["deviations"] = unit_choice.moments(cells.numbers[:, chosen == GAUSSIAN])
        categories = {int(columns[column]): values for column, values in categories.items()}
        encoding = cls.of(kinds, categories, is_grey=is_grey, is_guess=is_guess, **found)
        cells = cells.without(np.flatnonzero(chosen == IGNORED).tolist())
        return encoding, encoding._encode_cells(backend, table, encoding.modelled, cells)

    def _positions(self, table: Table, owner: str) -> np.ndarray:
        """Where the modelled columns are: by name if both sides have names, and else by position."""
        if self._matches_by_name(table.labels) and table.labels != self.labels:
            places = {label: position for position, label in enumerate(table.labels or ())}
            names = self.names(self.modelled)
            if missing := [name for name in names if name not in places]:
                raise ValueError(
                    f"The table lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, which {owner} was "
                    f"fitted on. It has {listed(places)}. Rename or add columns; an added one may be empty."
                )
            return np.array([places[name] for name in names])
        if table.n_columns == self.n_columns:
            return self.modelled
        if table.n_columns == len(self.modelled):  # As in samples, which leave out the ignored columns.
            return np.arange(table.n_columns)
        raise ValueError(
            f"X has {table.n_columns} features, but {owner} is expecting {self.n_columns} features as input. "
            "Give the columns that it was fitted on."
        )

    def _matches_by_name(self, labels: list[Any] | None) -> bool:
        if labels is None or self.labels is None:
            return False
        # The numbers that pandas gives to unnamed columns are no names, unless the other side uses them too.
        is_numbered = any(side == list(range(len(side))) for side in (labels, self.labels))
        return not (is_numbered and set(labels).isdisjoint(self.labels))

    def _encode(self, backend: Backend, table: Table, positions: np.ndarray) -> Encoded:
        if self.alphabet:
            letters, gaps = _letters(table, positions)
            codes = letter_codes(np.where(gaps, "-", letters), self.alphabet)
            cells = Cells(np.where(gaps, np.float32(np.nan), codes) if gaps.any() else codes)
            return self._from_states(backend, codes.astype(np.float32), gaps, table, positions, cells)
        return self._encode_cells(backend, table, positions, table.cells(positions))

    def _encode_cells(self, backend: Backend, table: Table, positions: np.ndarray, cells: Cells) -> Encoded:
        check_numeric(self, cells)
        if self.absent == "unknown":
            return self._encode_ratings(backend, table, positions, ratings.stored_ratings(table, cells))
        if not self.is_plain:
            cells = _dense(cells)
            return self._from_states(backend, *column_states(self, cells), table, positions, cells)
        if scan := scan_binary(backend, cells.numbers, self.pixel_scale):
            return self._from_scan(scan, table, positions, cells)
        raise out_of_range(cells, self.pixel_scale)

    def _encode_ratings(self, backend: Backend, table: Table, positions: np.ndarray, cells: Cells) -> Encoded:
        matrix = ratings.one_hot_ratings(cells, self.lists[0])
        return Encoded(backend.rows(matrix), matrix, None, table, positions, cells)

    def _from_scan(self, scan: Scan, table: Table, positions: np.ndarray, cells: Cells) -> Encoded:
        gaps = None if scan.gaps is None else scan.gaps.view(np.uint8)
        pixel_scale = scan.pixel_scale if scan.rows.high else self.pixel_scale  # Zeros show no scale.
        return Encoded(scan.rows, scan.matrix, gaps, table, positions, cells, pixel_scale)

    def _from_states(
        self, backend: Backend, states: np.ndarray, gaps: np.ndarray, table: Table, positions: np.ndarray, cells: Cells
    ) -> Encoded:
        matrix = unit_matrix(self, states, gaps)
        unit_gaps = np.repeat(gaps, self.widths, axis=1).view(np.uint8) if gaps.any() else None
        return Encoded(backend.rows(matrix), matrix, unit_gaps, table, positions, cells)

    def _named_cells(self, given: Any) -> dict[Any, Any] | None:
        """`given` by column, unless it is a whole table or row."""
        if isinstance(given, Mapping):
            return dict(given)
        if is_frame(given, "pandas") or is_frame(given, "polars"):
            labels = as_table(given).labels
            if self._matches_by_name(labels) and not set(self.names(self.modelled)) <= set(given.columns):
                return {label: given[label].to_list() for label in given.columns}
        elif hasattr(given, "iloc") and (len(given) != self.n_columns or self._matches_by_name(list(given.index))):
            return given.to_dict()
        return None

    def _table_of(self, named: dict[Any, Any]) -> Table:
        lengths = {len(cells) for cells in named.values() if np.ndim(cells)} - {1}
        if len(lengths) > 1:
            raise ValueError(f"The columns of given have the lengths {listed(sorted(lengths))}. Make them equal.")
        objects = np.full((max(lengths, default=1), self.n_columns), None, object)
        positions = unit_choice.positions_of(list(named), self.n_columns, self.labels, "given")
        for position, cells in zip(positions, named.values(), strict=True):
            objects[:, position] = list(cells) if np.ndim(cells) else cells
        table = as_table(objects)
        table.labels = self.labels
        return table

    def _is_row(self, given: Any) -> bool:
        if isinstance(given, str | os.PathLike) or hasattr(given, "columns") or not np.iterable(given):
            return False
        is_flat = all(np.ndim(cell) == 0 for cell in given)
        is_sequences = self.alphabet and all(isinstance(cell, str) and len(cell) > 1 for cell in given)
        return is_flat and not is_sequences

    def _blank_table(self) -> Table:
        dtype_names = np.array(self.dtype_names, object)[self.dtype_of[self.modelled]].tolist()
        return CONTAINERS[self.container].blank(self.names(self.modelled), dtype_names)

    def _labels_for_all(self, values: np.ndarray) -> np.ndarray:
        categories, columns = self.groups[0]
        return categories[likeliest_codes(self, values, columns, len(categories))]


def _alphabet(X: Any, table: Table, kinds: np.ndarray) -> str | None:
    if isinstance(X, str | os.PathLike):
        return guess_alphabet(table.source)
    if table.container != "array" or table.source.dtype.kind in "biuf" or not (kinds == CATEGORICAL).all():
        return None
    letters, gaps = _letters(table, np.arange(table.n_columns))
    return alphabet_of(np.where(gaps, "-", letters))


def _letters(table: Table, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells as text, and where they are missing. An alignment's "-" is a state, and not missing."""
    if sparse.issparse(table.source) or getattr(table.source, "dtype", np.dtype(object)).kind in "biuf":
        raise ValueError(
            "The model was fitted on sequences, but the table holds numbers. Give letters or a FASTA file."
        )
    letters = np.asarray(table.source).take(positions, axis=1).astype(str, copy=False)
    if letters.dtype == "U1":
        return letters, np.isin(letters.view(np.uint32), (0, ord("?")))
    gaps = np.isin(letters, (*GAP_WORDS, "None"))
    return np.array(np.where(gaps, "?", letters).tolist()), gaps


def _has_grey(numbers: np.ndarray) -> np.ndarray:
    return ((numbers > 0) & (numbers < 1)).any(axis=0)


def _dense(cells: Cells) -> Cells:
    if not sparse.issparse(cells.numbers):
        return cells
    n_bytes = _BYTES_PER_DENSE_CELL * cells.numbers.shape[0] * cells.numbers.shape[1]
    if n_bytes > psutil.virtual_memory().total:
        raise MemoryError(
            f"This sparse matrix must become dense, which needs {n_bytes / 1e9:,.1f} GB. Binarise it with X > 0, "
            "pass absent='unknown' if it holds ratings, or give fewer rows at a time."
        )
    return replace(cells, numbers=cells.numbers.toarray())

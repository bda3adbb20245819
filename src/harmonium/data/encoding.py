"""A user's table as unit states, and unit values in the form of the user's table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import psutil
from scipy import sparse

from harmonium.backends import Backend, Rows
from harmonium.data import ratings, unit_choice
from harmonium.data.alphabets import ALPHABET_NAMES, letter_codes
from harmonium.data.columns import Cells, Words, as_index
from harmonium.data.containers.base import Patch, Table
from harmonium.data.frames import CONTAINERS, as_table
from harmonium.data.letters import alignment_alphabet, letters_of
from harmonium.data.matching import given_table, modelled_positions, table_for
from harmonium.data.outliers import warn_of_outliers
from harmonium.data.schema import BINARY, CATEGORICAL, GAUSSIAN, IGNORED, Schema
from harmonium.data.states import check_numeric, column_states, likeliest_codes, unit_matrix, user_cells, with_known_na
from harmonium.data.summaries import summarise
from harmonium.data.table import Scan, check_finite, is_of_one_kind, out_of_range, scan_binary
from harmonium.data.unit_choice import AUTO

_BYTES_PER_DENSE_CELL = 32  # The cells, their states and the temporary arrays between them.


@dataclass(eq=False, repr=False)
class Encoded:
    """One table, encoded."""

    rows: Rows
    matrix: Any  # Dense or CSR, with 0 in the gaps. A table of pixels alone is not divided; `rows` does that.
    gaps: np.ndarray | None  # uint8, with 1 on every unit of a missing cell.
    table: Table
    positions: np.ndarray  # Where each modelled column is in the table.
    cells: Cells
    pixel_scale: int = 1
    in_training_form: bool = False  # Whether results ignore the table's form, as those for a dict must.
    is_given: bool = False  # Whether these are the conditions of samples, and not rows to complete.

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows


class Encoding(Schema):
    @classmethod
    def learn(
        cls,
        backend: Backend,
        X: Any,
        visible: Any = "auto",
        absent: str = "zero",
        *,
        is_first_batch: bool = False,
        weights_of: Callable[[int], np.ndarray | None] = lambda _: None,
        faint_share: float = 1.0,
    ) -> tuple[Self, Encoded]:
        """Choose the units for a training table, or for the first batch of one, and encode it.

        `weights_of` takes the number of rows. Those without weight set no scales, as they are often outliers.
        In a dense table in [0, 1], faint columns are spread over their units' range if they pass `faint_share`.
        """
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
        if alphabet := alignment_alphabet(X, table, (kinds == CATEGORICAL).all()):
            encoding = cls._sharing(tuple(alphabet), kinds, "Alignments", alphabet=alphabet)
            return encoding, encoding._encode(backend, table, encoding.modelled)
        counted = _counted_rows(weights_of(table.n_rows))
        encoding, encoded = cls._learn_columns(backend, table, kinds, counted, is_first_batch)
        return encoding._stretched(backend, encoded, counted, faint_share)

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
        table = table_for(self, X)
        return self._encode(backend, table, modelled_positions(self, table, owner))

    def encode_given(self, backend: Backend, given: Any, n_samples: int, owner: str = "the model") -> Encoded:
        """One row, or one per sample, whose gaps are free. Columns that are not named are free too."""
        table = given_table(self, given)
        # Taken for a gap, an unseen value would be written beside draws that do not depend on it.
        strict = replace(self, is_guess=np.zeros_like(self.is_guess)) if self.is_guess.any() else self
        encoded = strict._encode(backend, table, modelled_positions(self, table, owner))
        if isinstance(given, Mapping) and encoded.pixel_scale != self.pixel_scale:  # A few cells show no scale.
            encoded.rows, encoded.pixel_scale = backend.rows(encoded.matrix, self.pixel_scale), self.pixel_scale
        if table.n_rows not in (1, n_samples):
            raise ValueError(
                f"given has {table.n_rows} rows. Give one row, or one for each of the {n_samples} samples."
            )
        encoded.is_given = True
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
            filled = ratings.with_known_ratings(self.decode(values, states=states), table.cells.numbers)
            return table.table.labelled(filled, lambda: table.table.source.columns)
        shape, known = (len(values), len(self.modelled)), _dense(table.cells)
        gaps = np.broadcast_to(known.gaps(), shape)
        if self.alphabet:
            return np.where(gaps, self._labels_for_all(values), letters_of(table.table, table.positions)[0])
        if table.in_training_form:
            words = {j: Words(np.broadcast_to(codes, len(values)), names) for j, (codes, names) in known.words.items()}
            known = Cells(np.broadcast_to(np.nan_to_num(known.numbers), shape), words)
            patch = Patch(known, np.arange(shape[1]), np.zeros(shape[1], bool), rounds=False, where=~gaps)
            return as_table(self.decode(values, table, states=states)).patched(patch)
        cells, is_amount = user_cells(self, values, table.pixel_scale, as_means=False)
        if self.never_negative is not None and not table.is_given:
            # Training may have seen only a first batch or a sample of a stream, so the table can refute the bound.
            has_negative = (known.numbers[:, as_index(self.gaussians)] < 0).any(axis=0)
            columns = self.gaussians[self.never_negative & ~has_negative]
            cells.numbers[:, columns] = cells.numbers[:, columns].clip(0)
        return table.table.patched(Patch(cells, table.positions, is_amount, rounds=True, where=gaps))

    def count_gaps(self, table: Encoded) -> int:
        """How many cells `fill` replaces."""
        if self.absent == "unknown":
            return int(table.n_rows * self.n_columns - table.cells.numbers.nnz)
        return int(_dense(table.cells).gaps().sum())

    def probabilities(self, table: Encoded, values: np.ndarray) -> Any:
        """One column per unit, named if the table is a frame. A Gaussian unit gives its mean in the user's units."""
        if len(self.gaussians):
            units, values = self.starts[self.gaussians], values.astype(np.float64)
            known = table.cells.numbers[:, self.gaussians]  # The states have lost digits in float32.
            values[:, units] = np.where(np.isnan(known), values[:, units] * self.deviations + self.means, known)
        return table.table.labelled(values, self.unit_names)

    def codes(self, table: Encoded) -> np.ndarray:
        """Each modelled cell's state number, as uint8. A gap has the number after its column's last state."""
        n_states = np.where(self.is_one_hot, self.widths, 2)
        if self.absent == "unknown" or len(self.gaussians) or table.rows.is_grey or n_states.max() > 255:
            raise ValueError(
                "Rows can be compared for identity only if every column is binary, spin or categorical, with no grey "
                "values, no ratings and at most 255 categories. Pass sequence_identity=None."
            )
        if self.is_plain:
            codes = _dense(Cells(table.matrix)).numbers > 0.5
        else:
            codes = table.cells.numbers if self.alphabet else column_states(self, table.cells)[0]
        codes = codes if table.gaps is None else np.where(table.gaps[:, self.starts], n_states, codes)
        return np.ascontiguousarray(codes, np.uint8)

    @classmethod
    def _sharing(cls, categories: tuple[Any, ...], kinds: np.ndarray, what: str, **given: Any) -> Self:
        if not np.isin(kinds, (AUTO, CATEGORICAL)).all():
            raise ValueError(f"{what} have categorical units in every column. Leave `visible` out.")
        return cls.of(np.full_like(kinds, CATEGORICAL), dict.fromkeys(range(len(kinds)), categories), **given)

    @classmethod
    def _learn_columns(
        cls, backend: Backend, table: Table, kinds: np.ndarray, counted: np.ndarray | slice, is_first_batch: bool
    ) -> tuple[Self, Encoded]:
        columns, cells = unit_choice.modelled_cells(table, kinds)
        wished, scan = kinds[columns], None
        is_auto, is_binary = wished == AUTO, wished == BINARY
        if not cells.words and (is_auto.any() or is_binary.all()):
            scan = scan_binary(backend, cells.numbers, 1 if is_binary.any() else None)
        if scan and is_auto.any() and scan.rows.is_grey:
            labels = table.labels and [table.labels[column] for column in columns.tolist()]
            scan = scan if is_of_one_kind(labels, cells.numbers) else None
        pixel_scale = scan.pixel_scale if scan else 1
        dtypes = table.dtype_names()
        numbers = {name: number for number, name in enumerate(sorted(set(dtypes)))}
        is_grey, is_guess = np.zeros((2, len(kinds)), bool)
        found: dict[str, Any] = {"labels": table.labels, "container": table.container, "pixel_scale": pixel_scale}
        found |= {"dtype_names": list(numbers), "dtype_of": np.full(len(kinds), [numbers[x] for x in dtypes])}
        found |= {"is_grey": is_grey, "is_guess": is_guess}

        if scan and (is_auto | is_binary).all():
            kinds[columns] = BINARY
            # An array is one kind of thing throughout, but a frame may put proportions beside answers.
            by_column = table.labels and scan.rows.is_grey and pixel_scale == 1
            is_grey[columns] = unit_choice.has_grey(cells.numbers, 1) if by_column else scan.rows.is_grey
            encoding = cls.of(kinds, {}, **found)
            return encoding, encoding._from_scan(scan, table, columns, cells)

        if scan:
            wished[is_auto] = BINARY
        cells = _dense(cells)
        check_finite(cells)
        chosen, categories = unit_choice.choose_units(cells, wished, pixel_scale)
        if is_first_batch:
            unit_choice.hedge_first_batch(cells, wished, chosen, categories)
        unit_choice.check_exact_codes(cells, categories, np.broadcast_to(dtypes, len(kinds))[columns])
        kinds[columns], is_guess[columns] = chosen, wished == AUTO
        is_guess[columns[[*cells.words, *cells.declared]]] = False
        is_grey[columns[wished == BINARY]] = unit_choice.has_grey(cells.numbers[:, wished == BINARY], pixel_scale)
        found |= _gaussian_facts(cells, counted, np.flatnonzero(chosen == GAUSSIAN))
        found["orders"] = unit_choice.declared_orders(table, columns, cells, categories)
        encoding = cls.of(kinds, {int(columns[column]): values for column, values in categories.items()}, **found)
        cells = cells.without(np.flatnonzero(chosen == IGNORED).tolist())
        return encoding, encoding._encode_cells(backend, table, encoding.modelled, cells)

    def _stretched(
        self, backend: Backend, table: Encoded, counted: np.ndarray | slice, faint_share: float
    ) -> tuple[Self, Encoded]:
        numbers = table.cells.numbers
        has_shades = self.is_plain and self.pixel_scale == 1 and table.rows.is_grey and not sparse.issparse(numbers)
        ranges = unit_choice.faint_ranges(numbers[counted], faint_share) if has_shades and faint_share < 1 else None
        if ranges is None:
            return self, table
        encoding = replace(self, ranges=ranges)
        return encoding, encoding._encode_cells(backend, table.table, table.positions, table.cells)

    def _encode(self, backend: Backend, table: Table, positions: np.ndarray) -> Encoded:
        if self.alphabet:
            letters, gaps = letters_of(table, positions)
            codes = letter_codes(np.where(gaps, "-", letters), self.alphabet)
            cells = Cells(np.where(gaps, np.float32(np.nan), codes) if gaps.any() else codes)
            return self._from_states(backend, codes.astype(np.float32), gaps, table, positions, cells)
        return self._encode_cells(backend, table, positions, table.cells(positions))

    def _encode_cells(self, backend: Backend, table: Table, positions: np.ndarray, cells: Cells) -> Encoded:
        check_numeric(self, cells)
        if self.absent == "unknown":
            return self._encode_ratings(backend, table, positions, ratings.stored_ratings(table, cells))
        if not self.is_plain:
            cells = with_known_na(self, _dense(cells))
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
        return Encoded(backend.rows(matrix), matrix, unit_gaps, table, positions, cells, self.pixel_scale)

    def _blank_table(self) -> Table:
        dtype_names = np.array(self.dtype_names, object)[self.dtype_of[self.modelled]].tolist()
        orders, columns = self.orders or {}, self.modelled.tolist()
        ranked = {column: self.lists[self.list_of[column]][order] for column, order in orders.items()}
        categories = [ranked.get(column, self.categories[column]) for column in columns]
        is_ordered = [column in orders for column in columns]
        return CONTAINERS[self.container].blank(self.names(self.modelled), dtype_names, categories, is_ordered)

    def _labels_for_all(self, values: np.ndarray) -> np.ndarray:
        categories, columns = self.groups[0]
        return categories[likeliest_codes(self, values, columns, len(categories))]


def _counted_rows(weights: np.ndarray | None) -> np.ndarray | slice:
    return weights > 0 if weights is not None and weights.any() and not weights.all() else slice(None)


def _gaussian_facts(cells: Cells, counted: np.ndarray | slice, columns: np.ndarray) -> dict[str, Any]:
    """What a schema records of its Gaussian columns."""
    if not len(columns):
        return {}
    summary = summarise(cells.numbers[:, as_index(columns)][counted])
    warn_of_outliers(summary, cells, counted, columns)
    return {"means": summary.means, "deviations": summary.deviations, "never_negative": ~(summary.lows < 0)}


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

"""The containers that tables come in: reading their cells, and making copies with other cells."""

import os
import sys
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
lazy import pandas as pd

from harmonium.data.columns import Cells, as_matrix, cast, meaning, spelled
from harmonium.data.fasta import is_fasta, read_fasta
from harmonium.data.tensors import without_tensor
from harmonium.model.matrices import check_structure

_OBJECT = np.dtype(object)
_READ_BY_PATH = "a FASTA, .npy or Parquet file or a folder of shards"
_NO_COMPLEX = "Complex data not supported. Give real and imaginary parts as separate columns."


class Patch(NamedTuple):
    """New cells for some columns of a table."""

    cells: Cells
    positions: np.ndarray
    is_amount: np.ndarray  # Per column: whether it holds measured amounts, not labels.
    rounds: bool  # Whether amounts take the column's type even if that is an integer.
    where: np.ndarray | None = None  # The cells to replace; None for all.


class Table(ABC):
    container: ClassVar[str]
    labels: list[Any] | None = None

    def __init__(self, source: Any) -> None:
        self.source = source
        self.n_rows, self.n_columns = source.shape

    @classmethod
    @abstractmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any]) -> Table:
        """A table without rows, for a patch to fill."""

    @abstractmethod
    def dtype_names(self) -> list[str]:
        """One per column, or one for all."""

    @abstractmethod
    def cells(self, positions: np.ndarray) -> Cells: ...

    @abstractmethod
    def patched(self, patch: Patch) -> Any:
        """A changed copy of the source. A single row is repeated to the length of the patch."""

    def labelled(self, values: np.ndarray, names: Any) -> Any:
        """Other columns for the same rows. `names` is called only if the container has names."""
        return values

    def date_columns(self) -> list[int]:
        return []

    def _names(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.labels is None else np.array(self.labels, object)[positions]

    def _is_all(self, positions: np.ndarray) -> bool:
        return len(positions) == self.n_columns and bool((positions == np.arange(self.n_columns)).all())


class ArrayTable(Table):
    container = "array"

    @classmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any]) -> Table:
        return cls(np.empty((0, len(labels)), dtype_names[0]))

    def dtype_names(self) -> list[str]:
        return [{"U": "U", "S": "U", "T": "U"}.get(self.source.dtype.kind, self.source.dtype.name)]

    def cells(self, positions: np.ndarray) -> Cells:
        values = self.source if self._is_all(positions) else self.source[:, positions]
        names = self._names(positions)
        if values.dtype.kind in "biuf":
            if np.ma.is_masked(values):
                return Cells(np.where(values.mask, np.float32(np.nan), as_matrix(values.data)), names=names)
            return Cells(as_matrix(values), names=names)
        cells = Cells(np.empty(values.shape), names=names)
        for column, objects in enumerate(values.T):
            cells.read(column, objects.tolist())
        return cells

    def patched(self, patch: Patch) -> Any:
        values, kind = patch.cells.numbers, self.source.dtype.kind
        is_amount = bool(patch.is_amount.any())
        if kind in "biuf" and not patch.cells.words:
            if patch.rounds or kind == "f" or not is_amount:
                values = cast(values, self.source.dtype, is_amount)
            dtype = np.promote_types(self.source.dtype, values.dtype)
        else:
            dtype, values = _OBJECT, np.empty(values.shape, object)
            for column, position in enumerate(patch.positions):
                values[:, column] = spelled(patch.cells.column(column), self.source[:, position].tolist(), kind in "UT")
        if patch.where is None and self._is_all(patch.positions):
            out = values
        else:
            out = np.array(np.broadcast_to(self.source, (len(values), self.n_columns)), dtype, order="C")
            where = True if patch.where is None else patch.where
            out[:, patch.positions] = np.where(where, values, out[:, patch.positions])
        return out.astype(str) if kind in "UT" else out


class SparseTable(ArrayTable):
    """Results are dense, except that a matrix whose gaps were filled stays sparse."""

    def cells(self, positions: np.ndarray) -> Cells:
        matrix = self.source.tocsr()
        matrix = matrix if self._is_all(positions) else matrix[:, positions]
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return Cells(as_matrix(matrix), names=positions)

    def patched(self, patch: Patch) -> Any:
        out = ArrayTable(self.source.toarray()).patched(patch)
        return out if patch.where is None else type(self.source)(out)


class _Frame(Table):
    """Each column has a `dtype` of its library's, and a NumPy type that is `object` unless it is numeric."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.dtypes = list(source.dtypes)
        natives = {dtype: self._native(dtype) for dtype in set(self.dtypes)}
        self.natives = [natives[dtype] for dtype in self.dtypes]
        labels = list(source.columns)
        if len(set(labels)) < len(labels):
            ((twice, _),) = Counter(labels).most_common(1)
            places = [position for position, label in enumerate(labels) if label == twice]
            raise ValueError(
                f"Columns {places[0]} and {places[1]} (counting from 0) have the duplicate name {twice!r}. Rename one."
            )
        self.labels = labels if all(isinstance(label, str | int | float) for label in labels) else None

    def cells(self, positions: np.ndarray) -> Cells:
        names = self._names(positions)
        is_numeric = np.array([native.kind != "O" for native in self.natives])[positions]
        if is_numeric.all():
            return Cells(as_matrix(self._numbers(positions)), names=names)
        cells = Cells(np.empty((self.n_rows, len(positions))), names=names)
        if is_numeric.any():
            cells.numbers[:, is_numeric] = self._numbers(positions[is_numeric])
        for column in np.flatnonzero(~is_numeric).tolist():
            cells.read(column, self._column(positions[column]).tolist())
            if declared := self._declared(positions[column]):
                cells.declared[column] = [*map(meaning, declared), *cells.declared.get(column, ())]
        return cells

    def patched(self, patch: Patch) -> Any:
        n_rows, changed = len(patch.cells.numbers), {}
        for column, position in enumerate(patch.positions.tolist()):
            where = slice(None) if patch.where is None else patch.where[:, column]
            values, native = patch.cells.column(column)[where], self.natives[position]
            if not len(values):
                continue
            if patch.is_amount[column] and not patch.rounds and native.kind != "f":
                pass  # Means fit no type but a float.
            elif native.kind == "O" or column in patch.cells.words:
                existing = [*self._declared(position), *self._column(position).tolist()]
                values = spelled(values, existing, self._is_text(self.dtypes[position]))
            else:
                values = cast(values, native, patch.is_amount[column])
            if len(values) < n_rows:
                new, dtype = values, np.promote_types(native, values.dtype)
                values = np.array(np.broadcast_to(self._column(position), n_rows), dtype)
                values[where] = new
            changed[position] = values
        return self._with_columns(changed, n_rows)

    @staticmethod
    @abstractmethod
    def _native(dtype: Any) -> np.dtype: ...

    @staticmethod
    @abstractmethod
    def _is_text(dtype: Any) -> bool: ...

    @abstractmethod
    def _declared(self, position: int) -> list[Any]:
        """The categories that a column's type lists."""

    @abstractmethod
    def _numbers(self, positions: np.ndarray) -> np.ndarray:
        """Numeric columns side by side, with NaN in the gaps."""

    @abstractmethod
    def _column(self, position: int) -> np.ndarray:
        """A column in its NumPy type. The gaps of integers hold 0."""

    @abstractmethod
    def _with_columns(self, changed: dict[int, np.ndarray], n_rows: int) -> Any: ...


class PandasTable(_Frame):
    container = "pandas"

    @classmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any]) -> Table:
        empty = {name: pd.Series([], dtype=name) for name in set(dtype_names)}
        columns = [
            pd.Categorical([], values) if name == "category" else empty[name]
            for name, values in zip(dtype_names, categories, strict=True)
        ]
        return cls(pd.DataFrame(dict(zip(labels, columns, strict=True))))

    def dtype_names(self) -> list[str]:
        # Names with arguments, such as those of sparse columns and Arrow's types, cannot all be read back.
        names = {dtype: str(dtype) for dtype in set(self.dtypes)}
        return [
            names[dtype] if names[dtype].removesuffix("[pyarrow]").isalnum() else native.name
            for dtype, native in zip(self.dtypes, self.natives, strict=True)
        ]

    def patched(self, patch: Patch) -> Any:
        is_block = patch.where is None and not patch.cells.words and self._is_all(patch.positions)
        is_uniform = len(set(self.dtypes)) == 1 and self.dtypes[0] == self.natives[0] != _OBJECT
        if is_block and is_uniform and (patch.rounds or patch.is_amount.all()):  # Wide frames are slow by column.
            values = ArrayTable(np.empty((0, self.n_columns), self.natives[0])).patched(patch)
            return self.labelled(values, lambda: self.source.columns)
        return super().patched(patch)

    def labelled(self, values: np.ndarray, names: Any) -> Any:
        index = self.source.index if len(values) == self.n_rows else None
        return sys.modules["pandas"].DataFrame(values, index, names(), copy=False)

    def date_columns(self) -> list[int]:
        return [position for position, dtype in enumerate(self.dtypes) if dtype.kind in "mM"]

    @staticmethod
    def _native(dtype: Any) -> np.dtype:
        if dtype.kind == "c":
            raise ValueError(_NO_COMPLEX)
        return getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) if dtype.kind in "biuf" else _OBJECT

    @staticmethod
    def _is_text(dtype: Any) -> bool:
        return dtype.type is str

    def _declared(self, position: int) -> list[Any]:
        return list(getattr(self.dtypes[position], "categories", ()))

    def _numbers(self, positions: np.ndarray) -> np.ndarray:
        frame = self.source if self._is_all(positions) else self.source.iloc[:, positions]
        dtypes = {self.dtypes[position] for position in positions.tolist()}
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return frame.to_numpy(np.result_type(*dtypes))
        return frame.to_numpy(np.float64, na_value=np.nan)

    def _column(self, position: int) -> np.ndarray:
        column, native = self.source.iloc[:, position], self.natives[position]
        if native.kind == "O":
            return column.astype(object).to_numpy()
        return column.to_numpy(native, na_value=np.nan if native.kind == "f" else native.type(0))

    def _with_columns(self, changed: dict[int, np.ndarray], n_rows: int) -> Any:
        pd = sys.modules["pandas"]
        index = self.source.index if n_rows == self.n_rows else pd.RangeIndex(n_rows)
        rows = np.arange(n_rows) if n_rows == self.n_rows else np.zeros(n_rows, int)
        columns = {}
        for position, dtype in enumerate(self.dtypes):
            values = changed[position] if position in changed else self.source.iloc[:, position].array.take(rows)
            if position in changed and values.dtype != self.natives[position]:
                dtype = None
            elif position in changed and isinstance(dtype, pd.CategoricalDtype):
                added = sorted(set(values[pd.notna(values)]) - set(dtype.categories), key=str)
                dtype = pd.CategoricalDtype([*dtype.categories, *added], dtype.ordered) if added else dtype
            columns[position] = pd.Series(values, dtype=dtype, copy=False)
        return pd.DataFrame(columns).set_axis(index).set_axis(self.source.columns, axis=1)


class PolarsTable(_Frame):
    container = "polars"

    @classmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any]) -> Table:
        try:
            import polars as pl
        except ImportError:  # The model was fitted on another machine.
            return PandasTable.blank(labels, dtype_names, categories)
        types = {"bool": pl.Boolean, "category": pl.Categorical, "object": pl.String}
        return cls(
            pl.DataFrame(
                pl.Series(label, [], types[name]) if name in types else pl.Series(label, np.empty(0, name))
                for label, name in zip(labels, dtype_names, strict=True)
            )
        )

    def dtype_names(self) -> list[str]:
        pl = sys.modules["polars"]
        return [
            "category" if dtype in (pl.Categorical, pl.Enum) else native.name
            for dtype, native in zip(self.dtypes, self.natives, strict=True)
        ]

    def labelled(self, values: np.ndarray, names: Any) -> Any:
        return sys.modules["polars"].DataFrame(values, names(), orient="row")

    def date_columns(self) -> list[int]:
        return [position for position, dtype in enumerate(self.dtypes) if dtype.is_temporal()]

    @staticmethod
    def _native(dtype: Any) -> np.dtype:
        pl = sys.modules["polars"]
        is_numeric = dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean
        return pl.Series([], dtype=dtype).to_numpy().dtype if is_numeric else _OBJECT

    @staticmethod
    def _is_text(dtype: Any) -> bool:
        pl = sys.modules["polars"]
        return dtype in (pl.String, pl.Categorical, pl.Enum)

    def _declared(self, position: int) -> list[Any]:
        dtype = self.dtypes[position]
        return list(dtype.categories) if dtype == sys.modules["polars"].Enum else []

    def _numbers(self, positions: np.ndarray) -> np.ndarray:
        pl, frame = sys.modules["polars"], self.source[:, positions.tolist()]
        is_uniform = len(set(frame.dtypes)) == 1 and not any(frame.null_count().row(0))
        return (frame if is_uniform else frame.cast(pl.Float64)).to_numpy(order="c")

    def _column(self, position: int) -> np.ndarray:
        column = self.source.to_series(int(position))
        if self.natives[position].kind == "O":
            return np.fromiter(column.to_list(), object, self.n_rows)
        return column.fill_null(strategy="zero").to_numpy()

    def _with_columns(self, changed: dict[int, np.ndarray], n_rows: int) -> Any:
        pl, columns = sys.modules["polars"], self.source.get_columns()
        for position, column in enumerate(columns):
            values, dtype = changed.get(position), column.dtype
            if values is None:
                columns[position] = column if n_rows == self.n_rows else column.new_from_index(0, n_rows)
            elif values.dtype != object:
                columns[position] = pl.Series(column.name, values)
            else:
                objects, declared = values.tolist(), self._declared(position)
                if declared:
                    dtype = pl.Enum(declared + sorted(set(objects) - {None, *declared}))
                columns[position] = pl.Series(
                    column.name, objects, dtype if self._is_text(dtype) else None, strict=False
                )
        return pl.DataFrame(columns)


CONTAINERS: dict[str, Any] = {table.container: table for table in (ArrayTable, PandasTable, PolarsTable)}


def frame_library(X: Any) -> str | None:
    loaded = [library for library in ("pandas", "polars") if sys.modules.get(library)]
    return next((library for library in loaded if isinstance(X, sys.modules[library].DataFrame)), None)


def as_table(X: Any) -> Table:
    """A frame, a sparse matrix, anything that NumPy reads, a list of sequences or the path of a FASTA file."""
    X, library = without_tensor(X), frame_library(X)
    source = X if library or sparse.issparse(X) else _as_array(X)
    if source.shape[:1] == (0,):
        raise ValueError("The table is empty (0 samples). Give at least one row.")
    if len(source.shape) != 2:
        raise ValueError(
            f"Expected a 2D array, got {len(source.shape)}D. Reshape your data to one row per sample, "
            "for example with X.reshape(len(X), -1), or with X.reshape(1, -1) if it is a single row."
        )
    if source.shape[1] == 0:
        raise ValueError(f"The table is empty: 0 feature(s) (shape={source.shape}) while a minimum of 1 is required.")
    if library:
        return CONTAINERS[library](source)
    if source.dtype.kind == "c":
        raise ValueError(_NO_COMPLEX)
    check_structure(source)
    return SparseTable(source) if sparse.issparse(source) else ArrayTable(source)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, str | os.PathLike):
        if not is_fasta(X):
            raise ValueError(f"{str(X)[:80]!r} is not a table, nor the path of {_READ_BY_PATH}. Read the file first.")
        return read_fasta(X)[1]
    if isinstance(X, dict) or type(X).__name__ == "LazyFrame":
        remedy = "Make a data frame of it" if isinstance(X, dict) else "Call its collect()"
        raise ValueError(f"A {type(X).__name__} is not a table. {remedy} first.")
    if isinstance(X, np.ma.MaskedArray):
        return X
    is_list = isinstance(X, list | tuple)
    try:
        array = np.asarray(X)
    except ValueError:
        _check_lengths(X if is_list else [], "cells. Give every row the same columns")
        raise
    if array.ndim == 1 and array.size and array.dtype.kind in "UO" and all(isinstance(row, str) for row in X):
        _check_lengths(array, "letters. Align the sequences, or use reshape(-1, 1) if they are one column")
        return np.array(array.tolist()).view("U1").reshape(len(array), -1)
    if is_list and array.ndim == 2 and array.dtype.kind == "U":
        objects = np.array(X, object)  # NumPy has turned any numbers among the words into text.
        return array if all(isinstance(cell, str) for cell in objects.flat) else objects
    return array


def _check_lengths(rows: Any, remedy: str) -> None:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            raise ValueError(f"Row {row} (counting from 0) has length {length}, but row 0 has {lengths[0]} {remedy}.")

"""What the frames of pandas and Polars share."""

from abc import abstractmethod
from collections import Counter
from typing import Any

import numpy as np

from harmonium.data.columns import Cells, as_matrix, cast, category_meaning, decimals, spelled
from harmonium.data.containers.base import Patch, Table

_SAVABLE = str | int | float


class Frame(Table):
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
        if all(isinstance(label, _SAVABLE) for label in labels):
            self.labels = labels
        elif all(isinstance(label, tuple) for label in labels):
            self.labels = [tuple(map(_savable, label)) for label in labels]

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
                cells.declared[column] = [*map(category_meaning, declared), *cells.declared.get(column, ())]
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
            elif column not in patch.cells.words and (digits := self._decimal_digits(position)):
                values = decimals(values, *digits)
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
    def _decimal_digits(self, position: int) -> tuple[int, int] | None:
        """The precision and scale of a column of decimals."""

    @abstractmethod
    def _numbers(self, positions: np.ndarray) -> np.ndarray:
        """Numeric columns side by side, with NaN in the gaps."""

    @abstractmethod
    def _column(self, position: int) -> np.ndarray:
        """A column in its NumPy type. The gaps of integers hold 0."""

    @abstractmethod
    def _with_columns(self, changed: dict[int, np.ndarray], n_rows: int) -> Any: ...


def _savable(part: Any) -> Any:
    """A part of a MultiIndex's label, such as a date, as JSON can hold it."""
    if isinstance(part, np.number | np.bool_):
        return part.item()
    return part if isinstance(part, _SAVABLE) else str(part)

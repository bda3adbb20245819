"""pandas frames."""

import sys
from decimal import Decimal
from typing import Any

import numpy as np
lazy import pandas as pd

from harmonium.data.containers.arrays import ArrayTable
from harmonium.data.containers.base import NO_COMPLEX, OBJECT, Patch, Table
from harmonium.data.containers.frame import Frame

_MOST_WHOLE_DIGITS = 309  # Those of the largest float: Python's decimals have no limit.


class PandasTable(Frame):
    container = "pandas"

    @classmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any], is_ordered: list[bool]) -> Table:
        empty = {name: pd.Series([], dtype=name) for name in set(dtype_names)}
        columns = [
            pd.Categorical([], values, ordered) if name == "category" else empty[name]
            for name, values, ordered in zip(dtype_names, categories, is_ordered, strict=True)
        ]
        return cls(pd.DataFrame(dict(zip(labels, columns, strict=True))))

    def dtype_names(self) -> list[str]:
        # Names with arguments, such as those of sparse columns and Arrow's types, cannot all be read back.
        names = {dtype: str(dtype) for dtype in set(self.dtypes)}
        names |= {dtype: "float64" for dtype in names if dtype.type is Decimal}
        return [
            names[dtype] if names[dtype].removesuffix("[pyarrow]").isalnum() else native.name
            for dtype, native in zip(self.dtypes, self.natives, strict=True)
        ]

    def patched(self, patch: Patch) -> Any:
        is_block = patch.where is None and not patch.cells.words and self._is_all(patch.positions)
        is_uniform = len(set(self.dtypes)) == 1 and self.dtypes[0] == self.natives[0] != OBJECT
        if is_block and is_uniform and (patch.rounds or patch.is_amount.all()):  # Wide frames are slow by column.
            values = ArrayTable(np.empty((0, self.n_columns), self.natives[0])).patched(patch)
            return self.labelled(values, lambda: self.source.columns)
        return super().patched(patch)

    def labelled(self, values: np.ndarray, names: Any) -> Any:
        index = self.source.index if len(values) == self.n_rows else None
        return sys.modules["pandas"].DataFrame(values, index, names(), copy=False)

    def date_columns(self) -> list[int]:
        dated = {dtype for dtype in set(self.dtypes) if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype)}
        return [position for position, dtype in enumerate(self.dtypes) if dtype in dated]

    def ordered_columns(self) -> list[int]:
        return [position for position, dtype in enumerate(self.dtypes) if getattr(dtype, "ordered", False)]

    @staticmethod
    def _native(dtype: Any) -> np.dtype:
        if dtype.kind == "c":
            raise ValueError(NO_COMPLEX)
        return getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) if dtype.kind in "biuf" else OBJECT

    @staticmethod
    def _is_text(dtype: Any) -> bool:
        return dtype.type is str

    def _declared(self, position: int) -> list[Any]:
        return list(getattr(self.dtypes[position], "categories", ()))

    def _decimal_digits(self, position: int) -> tuple[int, int] | None:
        dtype = self.dtypes[position]
        if dtype.type is Decimal:
            return dtype.pyarrow_dtype.precision, dtype.pyarrow_dtype.scale
        if dtype != OBJECT or pd.api.types.infer_dtype(cells := self.source.iloc[:, position].dropna()) != "decimal":
            return None
        scale = max(0, *(-cell.as_tuple().exponent for cell in cells))
        return _MOST_WHOLE_DIGITS + scale, scale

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

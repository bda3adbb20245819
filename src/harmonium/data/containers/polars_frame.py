"""Polars frames."""

import sys
from typing import Any

import numpy as np

from harmonium.data.containers.base import OBJECT, Table
from harmonium.data.containers.frame import Frame
from harmonium.data.containers.pandas_frame import PandasTable


class PolarsTable(Frame):
    container = "polars"

    @classmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any], is_ordered: list[bool]) -> Table:
        try:
            import polars as pl
        except ImportError:  # The model was fitted on another machine.
            return PandasTable.blank(labels, dtype_names, categories, is_ordered)
        types = {"bool": pl.Boolean, "category": pl.Categorical, "object": pl.String}

        def column(label: Any, name: str, values: Any, ordered: bool) -> Any:
            if ordered:
                return pl.Series(label, [], pl.Enum([*map(str, values)]))
            return pl.Series(label, [], types[name]) if name in types else pl.Series(label, np.empty(0, name))

        return cls(pl.DataFrame([*map(column, labels, dtype_names, categories, is_ordered, strict=True)]))

    def dtype_names(self) -> list[str]:
        pl = sys.modules["polars"]
        return [
            "category" if dtype in (pl.Categorical, pl.Enum) else "float64" if dtype.is_decimal() else native.name
            for dtype, native in zip(self.dtypes, self.natives, strict=True)
        ]

    def labelled(self, values: np.ndarray, names: Any) -> Any:
        return sys.modules["polars"].DataFrame(values, names(), orient="row")

    def date_columns(self) -> list[int]:
        return [position for position, dtype in enumerate(self.dtypes) if dtype.is_temporal()]

    def ordered_columns(self) -> list[int]:
        return [position for position, dtype in enumerate(self.dtypes) if dtype == sys.modules["polars"].Enum]

    @staticmethod
    def _native(dtype: Any) -> np.dtype:
        pl = sys.modules["polars"]
        is_numeric = dtype.is_integer() or dtype.is_float() or dtype == pl.Boolean
        return pl.Series([], dtype=dtype).to_numpy().dtype if is_numeric else OBJECT

    @staticmethod
    def _is_text(dtype: Any) -> bool:
        pl = sys.modules["polars"]
        return dtype in (pl.String, pl.Categorical, pl.Enum)

    def _declared(self, position: int) -> list[Any]:
        dtype = self.dtypes[position]
        return list(dtype.categories) if dtype == sys.modules["polars"].Enum else []

    def _decimal_digits(self, position: int) -> tuple[int, int] | None:
        dtype = self.dtypes[position]
        return (dtype.precision, dtype.scale) if dtype.is_decimal() else None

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
                    column.name, objects, dtype if self._is_text(dtype) or dtype.is_decimal() else None, strict=False
                )
        return pl.DataFrame(columns)

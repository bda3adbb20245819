"""NumPy arrays and sparse matrices."""

from typing import Any

import numpy as np

from harmonium.data.columns import Cells, as_matrix, cast, spelled
from harmonium.data.containers.base import OBJECT, Patch, Table


class ArrayTable(Table):
    container = "array"

    @classmethod
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any], is_ordered: list[bool]) -> Table:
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
            dtype, values = OBJECT, np.empty(values.shape, object)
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

"""What every container offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from harmonium.data.columns import Cells, as_objects

OBJECT = np.dtype(object)
NO_COMPLEX = "Complex data not supported. Give real and imaginary parts as separate columns."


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
    def blank(cls, labels: list[Any], dtype_names: list[str], categories: list[Any], is_ordered: list[bool]) -> Table:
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

    def ordered_columns(self) -> list[int]:
        """Those whose type ranks its categories."""
        return []

    def _names(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.labels is None else as_objects(self.labels)[positions]

    def _is_all(self, positions: np.ndarray) -> bool:
        return len(positions) == self.n_columns and bool((positions == np.arange(self.n_columns)).all())

"""Make a table of the cells below a header: drop what is empty, find row labels, and parse the columns."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from harmonium.data.cells import is_text
from harmonium.data.layout import Layout, Row
from harmonium.data.text_columns import TextColumn, parse_column, with_whole_type

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass
class Grid:
    layout: Layout
    columns: list[TextColumn]
    row_numbers: np.ndarray
    text: bytes = b""  # That of a text file, which alone tells a blank line from a row of empty cells.
    dates: dict[str, Any] = field(default_factory=dict)  # A sheet's date and time cells, by their text.

    @classmethod
    def of_rows(cls, layout: Layout, rows: Iterable[Row]) -> Self:
        """Take the rows from the layout's first on, and refuse ragged ones."""
        body = [row for row in rows if row.number >= layout.first_row]
        cells = np.full((layout.width, len(body)), "", object)
        for index, row in enumerate(body):
            _check_length(row, layout)
            cells[: len(row.cells), index] = row.cells[: layout.width]
        columns = [TextColumn.of(pa.array(column, pa.large_string())) for column in cells]
        return cls(layout, columns, np.array([row.number for row in body]))

    def to_table(self, keep_spelling: bool = False) -> np.ndarray | pd.DataFrame:
        """An array if there are only numbers and no names, and otherwise a data frame."""
        self._warn_of_totals()
        if self.layout.names is not None:
            return self._named_table(self.layout.names, keep_spelling)
        columns = [self._parse(index, keep_spelling) for index in self._unnamed_extent()]
        if all(isinstance(column, np.ndarray) for column in columns):
            return np.ascontiguousarray(np.array(columns).T)
        return pd.DataFrame(dict(enumerate(map(with_whole_type, columns))))

    def without_empty_rows(self, keep_records: bool) -> Grid:
        """With `keep_records`, a row of empty cells inside the table stays, as a record of which nothing is known."""
        is_kept = reduce(np.logical_or, (column.is_filled() for column in self.columns))
        if is_kept.all():
            return self
        filled, empty = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        is_doubtful = is_inside = (empty < filled[-1]) & (empty >= (0 if self.layout.names else filled[0]))
        if keep_records:
            # Spreadsheets pad a table with such rows, so those around it are no records.
            lines = self.text.splitlines()
            has_cells = np.array([not lines or bool(lines[n - 1].strip(b" \f")) for n in self.row_numbers[empty]])
            is_kept[empty], is_doubtful = is_inside & has_cells, is_inside != has_cells
            self._warn_of_rows("Kept the empty row {} as gaps.", empty[is_kept[empty]])
        self._warn_of_rows("Skipped the empty row {}. To keep such a row, write NA in it.", empty[is_doubtful])
        return replace(self, columns=[c.take(is_kept) for c in self.columns], row_numbers=self.row_numbers[is_kept])

    def with_na_escaped(self) -> Grid:
        return replace(self, columns=[column.with_na_escaped() for column in self.columns])

    def _warn_of_rows(self, message: str, rows: np.ndarray) -> None:
        if len(rows):
            others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            warnings.warn(message.format(f"{self.row_numbers[rows[0]]}{others}"), stacklevel=2)

    def _warn_of_totals(self) -> None:
        words, codes = self.columns[0]
        word = words[codes[-1]].as_py()
        if word.lower().rstrip(":") in _TOTALS and codes[-1] not in codes[:-1]:
            message = f"Read row {self.row_numbers[-1]} as data, but it starts with {word!r}. If it sums up, remove it."
            warnings.warn(message, stacklevel=2)

    def _unnamed_extent(self) -> range:
        filled = [index for index, column in enumerate(self.columns) if column.is_filled().any()]
        extent = range(filled[0], filled[-1] + 1)
        if len(extent) < len(self.columns):
            # With no names, a column of gaps cannot be told from stray separators.
            warnings.warn(f"Read only columns {extent.start + 1} to {extent.stop}: the rest are empty.", stacklevel=2)
        return extent

    def _named_table(self, names: list[str], keep_spelling: bool) -> pd.DataFrame:
        values, labels = {}, []
        for index, column in enumerate(self.columns):
            if index < len(names) and names[index]:
                values[names[index]] = with_whole_type(self._parse(index, keep_spelling))
            elif column.is_filled().any():
                if values:
                    place = self._place(int(np.argmax(column.is_filled())), index)
                    raise ValueError(f"{place}: the header has no name for this cell. Name its column, or remove it.")
                labels.append(self._parse(index, keep_spelling=True))
        table = pd.DataFrame(values)
        return table.set_index(_row_labels(labels)) if labels else table

    def _parse(self, index: int, keep_spelling: bool) -> Any:
        return parse_column(self.columns[index], self.layout.decimal, keep_spelling, lambda r: self._place(r, index))

    def _place(self, row: int, column: int) -> str:
        return f"row {self.row_numbers[row]}, {self.layout.describe_column(column)}"


def _check_length(row: Row, layout: Layout) -> None:
    n_needed = len(layout.names) if layout.names else layout.width
    if row.stop > layout.width:
        n_cells, fault = row.stop, f"it goes on into column {row.stop}"
    elif row.stop and len(row.cells) < n_needed:
        n_cells, fault = len(row.cells), f"it ends before {layout.describe_column(len(row.cells))}"
    else:
        return
    raise ValueError(f"row {row.number} has {n_cells} cells instead of {n_needed}: {fault}. Correct or remove the row.")


def _row_labels(columns: list[pd.Series]) -> pd.Index:
    """Refuse an unnamed column that may be data: row labels are distinct words or whole numbers."""
    index = pd.MultiIndex.from_arrays(columns) if len(columns) > 1 else pd.Index(columns[0])
    words = (word for column in columns for word in column.fillna(""))
    if not (index.is_unique and all(word.isdigit() or is_text(word) for word in words)):
        raise ValueError(
            "the header has no name for the first column, whose repeated, missing or fractional values "
            "do not look like row labels. Name every column, or remove that one."
        )
    return index

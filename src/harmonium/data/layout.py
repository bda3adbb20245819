"""Find the table in the first rows of a text file or a sheet: title, header, width and decimal mark."""

import re
import warnings
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from harmonium.data.cells import is_number, is_text, shows_decimal_mark, unescape

HEAD_ROWS = 100
# Commas and spaces come last, because they also occur inside cells.
SEPARATORS = "\t;|, "
# What pandas calls a column without a name once it has read it.
_UNNAMED = re.compile(r"Unnamed: [\d.]+")


class Row(NamedTuple):
    number: int
    cells: list[str]
    is_marked_as_text: bool = False
    """Whether the file says that every cell is text, by quotes or by cell types."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def start(self) -> int:
        return next((index for index, cell in enumerate(self.cells) if cell), 0)

    @property
    def stop(self) -> int:
        return next((index for index in range(len(self.cells), 0, -1) if self.cells[index - 1]), 0)


@dataclass(frozen=True)
class Layout:
    first_row: int
    width: int
    names: list[str] | None
    """The header up to its last name, with "" where a column has none."""
    decimal: str

    def describe_column(self, index: int) -> str:
        name = self.names[index] if self.names and index < len(self.names) else ""
        return f"column {index + 1}" + (f" ({name!r})" if name else "")


def find_layout(head: list[Row], header: bool | None, usual_decimal: str = ".") -> Layout:
    """Work out the layout from the first non-empty rows. `header=None` lets those rows decide."""
    titles, header_row, data = _divide(head, header)
    if not data:
        raise ValueError("the table is empty. Give at least one row of values.")
    if titles:
        first, last = titles[0].number, titles[-1].number
        place = f"row {first}" if first == last else f"rows {first} to {last}"
        warnings.warn(f"Skipped {place} as a title: {titles[0].filled[0][:40]!r}.", stacklevel=2)

    names = _column_names(header_row, data) if header_row else None
    above = head[: -len(data)]
    return Layout(
        first_row=above[-1].number + 1 if above else 1,
        width=max(mode(len(row.cells) for row in reversed(data)), len(names or ())),
        names=names,
        decimal=_find_decimal_mark(data, usual_decimal),
    )


def _find_decimal_mark(data: list[Row], usual: str) -> str:
    cells = {cell for row in data for cell in row.cells}
    shown = (mark for mark in (usual, ".", ",") if any(shows_decimal_mark(cell, mark) for cell in cells))
    return next(shown, usual)


def _divide(rows: list[Row], header: bool | None) -> tuple[list[Row], Row | None, list[Row]]:
    """Split the rows into titles, header and data."""
    if not rows:
        return [], None, []
    width = mode(row.stop - row.start for row in reversed(rows))
    data_starts = (index for index, row in enumerate(rows) if _is_data(row, rows[index + 1 :], width))
    n_above = next(data_starts, len(rows))
    above, below = rows[:n_above], rows[n_above:]

    # Gaps make most rows of some tables as short as a title.
    fullest = max([width, *(len(row.filled) for row in below)])
    for index, row in enumerate(above):
        # The row next to the data may lack names, as for a column of row labels.
        is_last_and_fits = row is above[-1] and (len(row.filled) >= min(width, 2) or row.start > rows[-1].start)
        if len(row.filled) >= fullest or is_last_and_fits:
            return (rows[:index], None, rows[index:]) if header is False else (rows[:index], row, rows[index + 1 :])
    if header is False:
        return [], None, rows
    if above and width == 2:
        raise ValueError(
            f"row {above[-1].number} has one name above two columns. "
            "Name both, or use decimal points if they are one column with decimal commas."
        )
    if len(below) > 1 and (header or _is_header_with_numbers(below[0], below[1:])):
        return above, below[0], below[1:]
    return above, None, below


def _is_data(row: Row, below: list[Row], width: int) -> bool:
    """Whether the row resembles those below it more than it does a title or a header."""
    if row.is_marked_as_text and any(map(is_number, row.cells)) and not any(r.is_marked_as_text for r in below):
        return False
    n_values = n_names = 0
    for index, cell in enumerate(row.cells):
        # Numbers joined by another separator than the file's are a faulty row, not a title.
        if not any(map(is_text, re.split(f"[{SEPARATORS}]", cell))):
            n_values += bool(cell)
            continue
        column = _column(below, index)
        if _is_numeric(column):
            n_names += 1
        elif cell in column:
            n_values += 1
        else:
            # A new word says nothing among identifiers, which are all new.
            n_names += 2 * len(set(column)) <= len(column)
    n_filled = len(row.filled)
    return 2 * n_values > n_filled or (n_values >= max(n_names, 1) and (n_filled >= width or not n_names))


def _is_header_with_numbers(row: Row, below: list[Row]) -> bool:
    """Judge a first row that passes for data."""
    for index, cell in enumerate(row.cells):
        if is_text(cell) and (column := _column(below, index)) and not any(map(is_text, column)) and len(row.cells) > 1:
            raise ValueError(
                f"row {row.number}, column {index + 1}: {cell[:40]!r} stands above numbers. "
                "Pass --header if this row names the columns, or else correct the cell."
            )
    # pandas writes 0, 1, 2, … above unnamed columns, but "0,1" alone is a common row of binary data.
    has_row_numbers = row.start == 1 and _column(below, 0) == [str(index) for index in range(len(below))]
    is_long_enough = len(row.filled) > 2 or has_row_numbers
    if not (is_long_enough and row.filled == [str(index) for index in range(len(row.filled))]):
        return False
    message = f"Took row {row.number} for a header, as it numbers the columns. Pass --no-header if it is data."
    warnings.warn(message, stacklevel=2)
    return True


def _column(rows: list[Row], index: int) -> list[str]:
    return [row.cells[index] for row in rows if index < len(row.cells) and row.cells[index]]


def _is_numeric(column: list[str]) -> bool:
    return 2 * sum(map(is_text, column)) < len(column)


def _column_names(header: Row, data: list[Row]) -> list[str]:
    names = ["" if _UNNAMED.fullmatch(cell) else unescape(cell) for cell in header.cells[: header.stop]]
    # R's write.table leaves out the cell above the row labels.
    lacks_corner = all(row.stop == len(header.cells) + 1 for row in data)
    names = [""] * lacks_corner + names
    positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and positions.setdefault(name, position) != position:
            raise ValueError(
                f"row {header.number}, column {position}: the name {name!r} is also that of column "
                f"{positions[name]}. Give each column its own name."
            )
    return names

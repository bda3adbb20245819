"""Find the table in the first lines of a text file: separator, title, header and row labels."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from harmonium.data.cells import is_text, shows_decimal_mark, unescape_formula
from harmonium.data.column_names import match_columns

# Commas and spaces come last, because they also occur inside cells.
SEPARATORS = "\t;|, "
# What pandas calls a column of row labels once it has read it as data.
_UNNAMED = re.compile(r"(Unnamed: [\d.]+)?")


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def start(self) -> int:
        return next((index for index, cell in enumerate(self.cells) if cell), 0)

    @property
    def stop(self) -> int:
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_data_line: int
    extent: range  # Cells outside it must be empty.
    label_columns: range
    value_columns: Sequence[int]
    names: list[str] | None


def split_rows(lines: list[Line], separator: str) -> Iterator[Row]:
    texts = (line.text.strip() if separator == " " else line.text for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    n_consumed = 0
    try:
        for cells in reader:
            yield Row(lines[n_consumed].number, [cell.strip() for cell in cells])
            n_consumed = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"line {lines[n_consumed].number} has a cell that never ends. Check its quotes and separators."
        ) from error


def find_layout(head: list[Line], header: bool | None, columns: Sequence[str] | None) -> Layout:
    """Work out the layout from the first non-empty lines. `header=None` lets those lines decide."""
    separator = _find_separator(head)
    # np.savetxt puts "# " before the header.
    rows = list(split_rows([Line(number, text.removeprefix("# ")) for number, text in head], separator))
    titles, header_row, data = _divide([row for row in rows if row.filled], header)
    if not data:
        raise ValueError("the table is empty. Give at least one row of numbers.")
    if titles:
        first, last = titles[0].line_number, titles[-1].line_number
        place = f"line {first}" if first == last else f"lines {first} to {last}"
        warnings.warn(f"Skipped {place} as a title: {titles[0].filled[0][:40]!r}.", stacklevel=2)

    start = min(row.start for row in data)
    stop = mode(row.stop for row in data)
    n_labels, names = 0, None
    if header_row:
        start = min(start, header_row.start)
        n_labels, names = _column_names(header_row, start, stop)
        stop = start + n_labels + len(names)
    elif start or all(len(row.cells) > stop == row.stop for row in data):
        # With no names, a column of gaps cannot be told from stray separators.
        warnings.warn(f"Read only columns {start + 1} to {stop}, as the others are empty.", stacklevel=2)

    value_columns: Sequence[int] = range(start + n_labels, stop)
    if names and columns is not None:
        value_columns = [value_columns[position] for position in match_columns(names, columns)]
        names = list(columns)
    return Layout(
        separator=separator,
        decimal=_find_decimal_mark(data, separator),
        first_data_line=data[0].line_number,
        extent=range(start, stop),
        label_columns=range(start, start + n_labels),
        value_columns=value_columns,
        names=names,
    )


def _find_separator(head: list[Line]) -> str:
    texts = [line.text.strip() for line in head]
    # Titles and names may hold any punctuation, so lines without words decide where there are some.
    texts = [text for text in texts if not re.search(r"(?![eE])[^\W\d]", text)] or texts
    return next((mark for mark in SEPARATORS if 2 * sum(mark in text for text in texts) >= len(texts)), ",")


def _find_decimal_mark(data: list[Row], separator: str) -> str:
    cells = {cell for row in data for cell in row.cells}
    usual, other = (",", ".") if separator == ";" else (".", ",")
    shown = (mark for mark in (usual, other) if any(shows_decimal_mark(cell, mark) for cell in cells))
    return next(shown, usual)


def _divide(rows: list[Row], header: bool | None) -> tuple[list[Row], Row | None, list[Row]]:
    """Split the rows into titles, header and data. A doubtful row is data, where it gets checked."""
    if header is False or not rows:
        return [], None, rows
    numeric_rows = [row for row in rows if not all(map(is_text, row.filled))] or rows
    width = mode(row.stop - row.start for row in reversed(numeric_rows))
    n_above = next((index for index, row in enumerate(rows) if _is_data(row, width)), len(rows))
    above, below = rows[:n_above], rows[n_above:]

    for index, row in enumerate(above):
        # The line next to the data may lack names, as for a column of row labels.
        if len(row.filled) >= width or (row is above[-1] and len(row.filled) > 1):
            return rows[:index], row, rows[index + 1 :]
    if above and width == 2:
        if above[-1].start > rows[-1].start:
            return above[:-1], above[-1], below
        raise ValueError(
            f"line {above[-1].line_number} has one name above two columns. "
            "Name both, or use decimal points if they are one column with decimal commas."
        )
    if below and header:
        return above, below[0], below[1:]
    if len(below) > 1 and _numbers_the_columns(below[0], below[1]):
        warnings.warn(
            f"Took line {below[0].line_number} for a header, as it numbers the columns. "
            "Pass --no-header if it is data.",
            stacklevel=2,
        )
        return above, below[0], below[1:]
    return above, None, below


def _is_data(row: Row, width: int) -> bool:
    n_filled = len(row.filled)
    # Numbers joined by another separator than the file's are a faulty row, not a title.
    n_values = sum(not any(map(is_text, re.split(f"[{SEPARATORS}]", cell))) for cell in row.filled)
    return 2 * n_values > n_filled or (n_values > 0 and n_filled >= width)


def _numbers_the_columns(row: Row, next_row: Row) -> bool:
    """Whether the row is the 0, 1, 2, … that pandas writes above unnamed columns."""
    # "0,1" alone is a common row of binary data.
    long_enough = len(row.filled) > 2 or row.start > next_row.start
    return long_enough and row.filled == [str(index) for index in range(len(row.filled))]


def _column_names(header: Row, start: int, data_stop: int) -> tuple[int, list[str]]:
    """The number of leading columns that have no name, and the names of the others."""
    cells = header.cells[start : header.stop]
    if len(header.cells) == data_stop - 1:
        # R's write.table leaves out the cell above the row labels.
        cells = ["", *cells]
    elif header.stop < data_stop:
        raise ValueError(
            f"line {header.line_number} names {len(header.filled)} of the {data_stop - start} columns. "
            "Name them all, or none."
        )
    n_labels = next((index for index, cell in enumerate(cells) if not _UNNAMED.fullmatch(cell)), 0)
    names = [unescape_formula(cell).strip() for cell in cells[n_labels:]]
    _check_names(names, header.line_number, first_column=start + n_labels + 1)
    return n_labels, names


def _check_names(names: Iterable[str], line_number: int, first_column: int) -> None:
    seen = set()
    for column, name in enumerate(names, first_column):
        if not name or name in seen:
            fault = f"the name {name!r} is used twice" if name else "the name is missing"
            raise ValueError(f"line {line_number}, column {column}: {fault}. Give each column its own name.")
        seen.add(name)

"""Split a CSV or TSV file into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.csv

from harmonium.data.cells import is_text
from harmonium.data.grid import Grid
from harmonium.data.layout import HEAD_ROWS, SEPARATORS, Layout, Row, find_layout
from harmonium.data.text_columns import TextColumn

_BLOCK_BYTES = 1 << 24


def read_delimited(content: bytes, header: bool | None) -> Grid:
    separator = _find_separator("".join(islice(filter(str.strip, _lines(content)), HEAD_ROWS)))
    if b"\0" in content:
        row = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise ValueError(f"row {row} holds binary data. Save the table as UTF-8 CSV, or give its usual extension.")
    head = list(islice((row for row in _rows(content, separator) if row.stop), HEAD_ROWS))
    layout = find_layout(head, header, "," if separator == ";" else ".")
    grid = _split_quickly(content, separator, layout) or Grid.of_rows(layout, _rows(content, separator))
    return replace(grid, text=content)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")


def _find_separator(head: str) -> str:
    """Of the marks that most lines hold, the one whose count varies least."""
    lines = [line.strip(" ") for line in re.sub(r'"[^"]*"', "x", head).split("\n") if line.strip()]

    def n_agreeing(mark: str) -> int:
        counts = Counter(line.count(mark) for line in lines if mark in line)
        return max(counts.values(), default=0) if 2 * counts.total() >= len(lines) else 0

    best = max(SEPARATORS.removesuffix(" "), key=n_agreeing)
    # Titles and names may hold any punctuation, so numbers alone can show that spaces separate cells.
    n_spaced = sum(sum(not is_text(word) for word in line.split(" ") if word and word[-1] != ",") > 1 for line in lines)
    if n_agreeing(best) >= n_spaced and n_agreeing(best):
        return best
    return " " if 2 * n_spaced >= len(lines) else ","


def _rows(content: bytes, separator: str) -> Iterator[Row]:
    line, n_lines = "", 0

    def lines() -> Iterator[str]:
        nonlocal line, n_lines
        for line in _lines(content):
            n_lines += 1
            # np.savetxt puts "# " before the header.
            yield line.removeprefix("# ").strip() if separator == " " else line

    # The empty line at the end shows a quote that was never closed, by becoming part of its cell.
    reader = csv.reader(chain(lines(), [""]), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > n_lines and cells:
                raise csv.Error
            cells = list(map(str.strip, cells))
            n_quotes = line.replace('""', "").count('"')
            # Decimal commas are quoted without being text.
            is_quoted = n_quotes == 2 * (len(cells) - cells.count("")) and "," not in "".join(cells)
            if number <= n_lines:
                yield Row(number, cells, is_quoted)
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {number} has a cell that never ends. Check its quotes and separators.") from error


def _split_quickly(content: bytes, separator: str, layout: Layout) -> Grid | None:
    """Split with Arrow's reader, or give None unless every line is one regular row."""
    if separator != " " and f'{separator} "'.encode() in content:
        return None
    names = [str(index) for index in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=_BLOCK_BYTES, column_names=names, skip_rows=layout.first_row - 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    row_numbers = np.arange(layout.first_row, content.count(b"\n") + 1 + (not content.endswith(b"\n")))
    if len(table) != len(row_numbers):
        return None
    return Grid(layout, [TextColumn.of(column.combine_chunks()) for column in table.columns], row_numbers)

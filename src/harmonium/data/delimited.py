"""Read the numbers of a CSV or TSV file, block by block."""

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd

from harmonium.data.cells import is_text, parse_number
from harmonium.data.layout import SEPARATORS, Layout, Line, Row, find_layout, split_rows

_HEAD_LINES = 50
_BLOCK_CHARACTERS = 1 << 22
_EMPTY_ROW = re.compile(rf'[\s"{SEPARATORS}]*')

Labels = list[tuple[str, ...]]


def read_delimited(
    text: Iterable[str], header: bool | None, columns: Sequence[str] | None
) -> np.ndarray | pd.DataFrame:
    """Read a table of numbers: a data frame if it has a header, else an array."""
    lines = _filled_lines(text)
    head = list(islice(lines, _HEAD_LINES))
    layout = find_layout(head, header, columns)
    data_lines = chain((line for line in head if line.number >= layout.first_data_line), lines)

    parts, labels = [], []
    for block in _blocks(data_lines):
        block_values, block_labels = _parse_quickly(block, layout) or _parse_by_cell(block, layout)
        parts.append(_narrow_if_exact(block_values))
        labels += block_labels
    if layout.label_columns:
        _check_labels(labels)
    values = np.concatenate(parts)
    return values if layout.names is None else pd.DataFrame(values, columns=layout.names, copy=False)


def _filled_lines(text: Iterable[str]) -> Iterator[Line]:
    for number, line in enumerate(text, 1):
        # pandas would end a cell at this byte without a word.
        if "\0" in line:
            raise ValueError(f"line {number} holds binary data. Give an IDX, .npy or UTF-8 CSV file.")
        if not _EMPTY_ROW.fullmatch(line):
            yield Line(number, line)


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Cut the lines into blocks. pandas' own chunks let a row that is too long pass at their start."""
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line.text)
        if size >= _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _parse_quickly(block: list[Line], layout: Layout) -> tuple[np.ndarray, Labels] | None:
    """Parse with pandas' C reader, or give None if anything in the block needs a closer look."""
    try:
        frame = pd.read_csv(
            io.BytesIO("".join(line.text for line in block).encode()),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal=layout.decimal,
            header=None,
            dtype=dict.fromkeys(layout.label_columns, str),
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except (ValueError, OverflowError):
        return None
    if len(frame) != len(block) or frame.shape[1] < layout.extent.stop:
        return None
    cells, margins = frame[list(layout.value_columns)], frame.drop(columns=layout.extent)
    if any(dtype.kind not in "buif" for dtype in cells.dtypes) or margins.notna().to_numpy().any():
        return None
    values = cells.to_numpy(np.float64)
    # pandas pads a short row with gaps, which an ignored last column would hide.
    if not np.isfinite(values).all() or frame[layout.extent[-1]].isna().any():
        return None
    labels = (frame[column].fillna("").str.strip() for column in layout.label_columns)
    return values, list(zip(*labels, strict=True))


def _parse_by_cell(block: list[Line], layout: Layout) -> tuple[np.ndarray, Labels]:
    """Parse slowly, so as to name the place of a fault."""
    values, labels = [], []
    for row in split_rows(block, layout.separator):
        _check_length(row, layout)
        values.append(np.array([_parse_cell(row, column, layout) for column in layout.value_columns]))
        if layout.label_columns:
            labels.append(tuple(row.cells[column] for column in layout.label_columns))
    return np.array(values), labels


def _check_length(row: Row, layout: Layout) -> None:
    start, stop = layout.extent.start, layout.extent.stop
    if row.start < start or row.stop > stop or len(row.cells) < stop:
        raise ValueError(
            f"line {row.line_number} has the wrong number of cells: {row.stop - min(start, row.start)} "
            f"instead of {stop - start}. Correct or remove the line."
        )


def _parse_cell(row: Row, column: int, layout: Layout) -> float:
    cell = row.cells[column]
    try:
        value = parse_number(cell, layout.decimal)
        if math.isinf(value):
            raise ValueError(f"{cell[:40]!r} is too large. Correct it or remove the row.")
    except ValueError as error:
        place = f"line {row.line_number}, column {column + 1}"
        if layout.names:
            place += f" ({layout.names[layout.value_columns.index(column)]!r})"
        may_be_header = row.line_number == layout.first_data_line and not layout.names and is_text(cell)
        hint = " If this line names the columns, pass --header." if may_be_header else ""
        raise ValueError(f"{place}: {error}{hint}") from None
    return value


def _narrow_if_exact(values: np.ndarray) -> np.ndarray:
    """Store small whole numbers compactly. Not as uint8, which estimators take as a sign of pixels."""
    narrow = values.clip(-(2**15), 2**15 - 1).astype(np.int16, order="C")
    return narrow if np.array_equal(narrow, values) else np.ascontiguousarray(values)


def _check_labels(labels: Labels) -> None:
    """Refuse to drop an unnamed column that may be data: row labels are distinct words or whole numbers."""
    are_labels = all(is_text(label) or label.isdigit() for label in chain.from_iterable(labels))
    if not are_labels or len(set(labels)) < len(labels):
        raise ValueError(
            "the header has no name for the first column, whose repeated, missing or fractional values "
            "do not look like row labels. Name every column, or remove that one."
        )

"""Read and write one sheet of a spreadsheet."""

import datetime
import io
import math
import warnings
from itertools import islice
from typing import IO, Any

import numpy as np
lazy import pandas as pd
lazy import python_calamine as calamine
lazy import xlsxwriter

from harmonium.data.cells import NA, escape
from harmonium.data.grid import Grid
from harmonium.data.layout import HEAD_ROWS, Row, find_layout

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_sheet(stream: IO[bytes], name: str | None, header: bool | None) -> Grid:
    """The sheet of that name, or else the first visible one that holds a table."""
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(stream)
        visible = [s.name for s in workbook.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        if name is not None and name not in workbook.sheet_names:
            raise ValueError(f"there is no sheet {name!r}. Choose among {', '.join(map(repr, visible))}.")
        sheets = [workbook.get_sheet_by_name(n, load_merged_cells=False) for n in ([name] if name else visible)]
    except calamine.CalamineError as error:
        raise ValueError(f"this is not a readable spreadsheet ({error}). Save it again as .xlsx.") from error
    # A sheet of one column is more often notes than data.
    sheets = sorted((sheet for sheet in sheets if sheet.height), key=lambda sheet: sheet.width == 1)
    if len(sheets) > 1:
        warnings.warn(f"Read the sheet {sheets[0].name!r}. For another, pass --table with its name.", stacklevel=2)
    values = sheets[0].to_python(skip_empty_area=False) if sheets else []
    rows = [
        Row(number, list(map(_as_text, cells)), all(isinstance(cell, str) for cell in cells))
        for number, cells in enumerate(values, 1)
    ]
    return Grid.of_rows(find_layout(list(islice((row for row in rows if row.stop), HEAD_ROWS)), header), rows)


def write_sheet(stream: IO[bytes], table: pd.DataFrame, has_header: bool, gap: str) -> None:
    """Write text as text cells, which a spreadsheet neither runs nor converts."""
    content = io.BytesIO()  # XlsxWriter would turn a full disk into an error of its own.
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for column, (name, values) in enumerate(table.items()):
            cells = values.tolist()
            if isinstance(values.dtype, pd.CategoricalDtype):  # Or else the category would be read back as a gap.
                cells = [escape(cell) if isinstance(cell, str) and cell == NA else cell for cell in cells]
            for row, value in enumerate([str(name)] * has_header + cells):
                if _write_cell(sheet, row, column, gap if value is None or pd.isna(value) is True else value):
                    raise ValueError(
                        f"row {row + 1:,}, column {column + 1:,} is more than a sheet can hold. Write .csv or .parquet."
                    )
    stream.write(content.getbuffer())


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> int:
    """XlsxWriter's status, which is 0 on success."""
    if isinstance(value, bool | np.bool_):
        return sheet.write_boolean(row, column, value)
    # Spreadsheets round whole numbers to 15 digits, and have no infinity.
    is_float = isinstance(value, float | np.floating) and math.isfinite(value)
    if is_float or (isinstance(value, int | np.integer) and abs(int(value)) < 10**15):
        return sheet.write_number(row, column, value)
    return sheet.write_string(row, column, str(value)) if str(value) else 0

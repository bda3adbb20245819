"""Read and write one sheet of a spreadsheet."""

import datetime
import io
import math
import warnings
from dataclasses import replace
from decimal import Decimal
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
_DATE_FORMATS = {  # A datetime is also a date, so it comes first.
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_DATE_TYPES = tuple(_DATE_FORMATS)
_DATE_WIDTH = max(map(len, _DATE_FORMATS.values()))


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
    grid = Grid.of_rows(find_layout(list(islice((row for row in rows if row.stop), HEAD_ROWS)), header), rows)
    dates = {cell for cells in values for cell in cells if isinstance(cell, _DATE_TYPES)}
    return replace(grid, dates={_as_text(date): _without_midnight(date) for date in dates})


def write_sheet(stream: IO[bytes], table: pd.DataFrame, has_header: bool, gap: str) -> None:
    """Write text as text cells, which a spreadsheet neither runs nor converts."""
    content = io.BytesIO()  # XlsxWriter would turn a full disk into an error of its own.
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        formats = {kind: workbook.add_format({"num_format": text}) for kind, text in _DATE_FORMATS.items()}
        for column, (name, values) in enumerate(table.items()):
            cells = values.tolist()
            if isinstance(values.dtype, pd.CategoricalDtype):  # Or else the category would be read back as a gap.
                cells = [escape(cell) if isinstance(cell, str) and cell == NA else cell for cell in cells]
            for row, value in enumerate([str(name)] * has_header + cells):
                if _write_cell(sheet, row, column, gap if value is None or pd.isna(value) is True else value, formats):
                    raise ValueError(
                        f"row {row + 1:,}, column {column + 1:,} is more than a sheet can hold. Write .csv or .parquet."
                    )
    stream.write(content.getbuffer())


def _as_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(_without_midnight(value)).strip()


def _without_midnight(value: Any) -> Any:
    return value.date() if isinstance(value, datetime.datetime) and value.time() == datetime.time() else value


def _fits_date_cell(value: Any) -> bool:
    """Sheets have no time zones and no negative durations, and disagree on the days up to February 1900."""
    if isinstance(value, datetime.timedelta):
        return value.days >= 0
    is_naive = isinstance(value, _DATE_TYPES) and getattr(value, "tzinfo", None) is None
    return is_naive and (isinstance(value, datetime.time) or (value.year, value.month) > (1900, 2))


def _write_cell(sheet: Any, row: int, column: int, value: Any, date_formats: dict[Any, Any]) -> int:
    """XlsxWriter's status, which is 0 on success."""
    if isinstance(value, bool | np.bool_):
        return sheet.write_boolean(row, column, value)
    # Spreadsheets round whole numbers to 15 digits, and have no infinity.
    is_float = isinstance(value, float | np.floating) and math.isfinite(value)
    is_short_decimal = isinstance(value, Decimal) and value.is_finite() and len(value.as_tuple().digits) <= 15
    if is_float or is_short_decimal or (isinstance(value, int | np.integer) and abs(int(value)) < 10**15):
        return sheet.write_number(row, column, value)
    if _fits_date_cell(value):
        kind = next(kind for kind in _DATE_TYPES if isinstance(value, kind))
        sheet.set_column(column, column, _DATE_WIDTH)  # A date that does not fit shows as ####.
        return sheet.write_datetime(row, column, value, date_formats[kind])
    return sheet.write_string(row, column, str(value)) if str(value) else 0

"""Write rows to the format that a file's extension names."""

import csv
import os
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from scipy import sparse
lazy import pandas as pd

from harmonium.data.cells import escape, is_text
from harmonium.data.streams import extension_of, file_errors, open_output
from harmonium.data.workbooks import write_sheet

SEPARATOR_OF = {".csv": ",", ".tsv": "\t"}
TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".parquet", ".npy", ".csv.gz", ".tsv.gz", ".npy.gz")


def write_table(path: str | os.PathLike[str], rows: Any) -> None:
    """Write the file whole or not at all, with the column names and row labels of a data frame that has any."""
    if not Path(path).name.lower().endswith(TABLE_EXTENSIONS):
        raise ValueError(f"{path}: unknown format. End the name in one of {', '.join(TABLE_EXTENSIONS)}.")
    extension = extension_of(path)
    rows = rows.toarray() if sparse.issparse(rows) else rows
    with file_errors(path), open_output(path) as stream:
        if extension == ".npy":
            # Given a real file, NumPy goes round Python's buffer, and misses a full disk in its last bytes.
            writer: Any = SimpleNamespace(write=stream.write)
            np.save(writer, _as_array(rows), allow_pickle=False)
            return
        table = pd.DataFrame(rows, copy=False)
        has_labels = any(table.index.names) or table.index.dtype.kind not in "iu"
        if extension == ".parquet":
            table.to_parquet(stream, index=has_labels)
            return
        has_header = has_labels or list(table.columns) != list(range(table.shape[1]))
        if has_labels:
            table = table.reset_index(names=[name or "" for name in table.index.names], allow_duplicates=True)
        # Readers skip empty rows, and empty columns that have no name.
        is_gap = table.isna()
        gap = "NA" if is_gap.all(axis=1).any() or (not has_header and is_gap.all().any()) else ""
        if extension == ".xlsx":
            write_sheet(stream, table, has_header, gap)
        else:
            _write_delimited(stream, table, has_header, gap, SEPARATOR_OF[extension])


def _as_array(rows: np.ndarray | pd.DataFrame) -> np.ndarray:
    array = np.asarray(rows)
    if array.dtype != object:
        return array
    is_word = np.vectorize(lambda value: isinstance(value, str), [bool])(array)
    if is_word.all():
        return array.astype(str)
    if is_word.any():
        raise ValueError("a .npy file cannot hold text beside numbers or gaps. Write .csv, .xlsx or .parquet.")
    return np.where(pd.isna(array), np.nan, array).astype(float)


def _write_delimited(stream: IO[bytes], table: pd.DataFrame, has_header: bool, gap: str, separator: str) -> None:
    dialect: dict[str, Any] = {"sep": separator, "index": False, "lineterminator": "\n"}
    if has_header:
        names = [escape(str(name)) for name in table.columns]
        # Quotes tell a header such as 2019,2020 from a row of data.
        quoting = csv.QUOTE_MINIMAL if all(is_text(name) for name in names if name) else csv.QUOTE_ALL
        pd.DataFrame([names]).to_csv(stream, header=False, quoting=quoting, **dialect)
    columns = {position: _as_cells(column) for position, (_, column) in enumerate(table.items())}
    pd.DataFrame(columns).to_csv(stream, header=False, na_rep=gap, **dialect)


def _as_cells(column: pd.Series) -> Any:
    if column.dtype.kind == "f":
        # Whole numbers read better as 1 than as 1.0.
        known = column.dropna()
        if (known.abs() < 1e15).all() and (known == known.round()).all():
            return column.astype("int64" if len(known) == len(column) else "Int64").array
    elif column.dtype.kind == "O":
        return np.array([escape(value) if isinstance(value, str) else value for value in column], object)
    return column.array

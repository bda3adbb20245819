"""Open a data file and hand it to the reader of its format."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from harmonium.data.archives import ARCHIVE_EXTENSIONS, read_archive
from harmonium.data.array_files import NPY_SIGNATURE, is_idx, read_idx, read_npy
from harmonium.data.fasta import is_fasta, read_fasta
from harmonium.data.large.opening import open_shards
from harmonium.data.parquet_files import read_parquet
from harmonium.data.streams import extension_of, file_errors, is_gzipped
from harmonium.data.workbooks import WORKBOOK_EXTENSIONS, read_sheet
lazy from harmonium.data.arff_files import read_arff
lazy from harmonium.data.cells import GAP_WORDS
lazy from harmonium.data.delimited import read_delimited
lazy from harmonium.data.grid import Grid

# No gzip stream expands by more than this, which bounds what a header may claim.
_DEFLATE_MAX_RATIO = 1032


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    name: str | None = None,
    keep_spelling: bool = False,
    keep_empty_rows: bool = False,
    keep_na: bool = False,
) -> Any:
    """Read a CSV, TSV, spreadsheet, Parquet, ARFF, .mat, .npz, .npy, IDX or FASTA file, gzipped or not.

    A table with column names or text gives a data frame, a sparse matrix stays one, and everything else
    gives an array. Images and sequences become one row each, and gaps become NaN. A folder of shards is one table.

    Args:
        header: Whether a text file or a sheet names its columns. By default its first rows decide.
        name: The sheet or the array to read, in a file that holds several.
        keep_spelling: Leave the numbers and booleans of a text file or a sheet as text, such as "1.50".
        keep_empty_rows: Read a row of empty cells inside such a table as gaps. Blank lines are still skipped.
        keep_na: Read NA in such a table as a word, and not as a gap.
    """
    file = TableFile(path, header, name)
    return file.table(keep_spelling=keep_spelling, keep_empty_rows=keep_empty_rows, keep_na=keep_na)


class TableFile:
    """A file that is read once, and then gives its table in any of the forms of `read_table`."""

    def __init__(self, path: str | os.PathLike[str], header: bool | None, name: str | None) -> None:
        self._path, self._contents = path, _read_contents(path, header, name)

    @property
    def dates(self) -> dict[str, Any]:
        """A sheet's dates, times and durations, by the text that its table has for them."""
        return self._contents.dates if isinstance(self._contents, Grid) else {}

    def table(self, *, keep_spelling: bool = False, keep_empty_rows: bool = False, keep_na: bool = False) -> Any:
        if not isinstance(grid := self._contents, Grid):
            return self._contents
        with file_errors(self._path):
            grid = grid.with_na_escaped() if keep_na else grid
            return grid.without_empty_rows(keep_empty_rows).to_table(keep_spelling)


def _read_contents(path: str | os.PathLike[str], header: bool | None, name: str | None) -> Any:
    """The table, or for a text file or a sheet its grid."""
    if os.path.isdir(path):
        if name is not None:
            raise ValueError(f"{path}: a folder holds one table. Leave out --table.")
        return open_shards(Path(path)).whole()
    if is_fasta(path):
        return read_fasta(path)[1]
    if extension_of(path) in (".sto", ".stk", ".stockholm"):
        raise ValueError(f"{path}: Stockholm files are not read. Convert it to A2M, for example with esl-reformat a2m.")
    with file_errors(path):
        table = _read(Path(path), header, name, lambda shape: sum(length > 1 for length in shape) > 1)
        if isinstance(table, Grid):
            return table
        if 0 in table.shape:
            raise ValueError("the table is empty. Give at least one row and one column.")
        if table.ndim < 2:
            raise ValueError(
                f"this is a flat list of {table.size:,} values, such as labels. "
                "Give a file of rows and columns, or of images."
            )
        return table.reshape(len(table), -1) if table.ndim > 2 else table


def read_labels(path: str | os.PathLike[str], n_rows: int) -> pd.Series:
    """Read one label for each of `n_rows` rows. An empty cell or line is a row without a label."""
    with file_errors(path):
        labels = _read_label_column(Path(path), None, n_rows)
        if len(labels) == n_rows - 1 and isinstance(labels.name, str):
            # A first label that does not recur passes for a header.
            labels = _read_label_column(Path(path), False, n_rows)
        if len(labels) < n_rows or labels.iloc[n_rows:].notna().any():
            raise ValueError(f"there are {len(labels):,} labels for {n_rows:,} rows. Give one label for each row.")
        return labels.iloc[:n_rows]


def clean_labels(labels: pd.Series, path: Path) -> pd.Series:
    """Text from a binary file as a text file would give it: trimmed, and with NaN for the marks of gaps."""
    is_binary = path.is_dir() or extension_of(path) in (".parquet", ".pq", ".npy", *ARCHIVE_EXTENSIONS)
    if not is_binary or labels.dtype.kind != "O":
        return labels
    cleaned = labels.astype(object).map(lambda label: label.strip() if isinstance(label, str) else label)
    return cleaned.mask(cleaned.isin(GAP_WORDS))


def _read_label_column(path: Path, header: bool | None, n_rows: int) -> pd.Series:
    table = _read(path, header, None, lambda shape: shape in ((n_rows,), (n_rows, 1), (1, n_rows)))
    if isinstance(table, Grid):
        table = table.to_table()
    if isinstance(table, np.ndarray) and table.size in table.shape:
        table = pd.DataFrame(table.ravel()).replace("", np.nan)
    if not isinstance(table, pd.DataFrame) or table.shape[1] != 1:
        raise ValueError(f"these are {' x '.join(map(str, table.shape))} values. Give one column of labels.")
    return table.iloc[:, 0].reset_index(drop=True)


def _read(path: Path, header: bool | None, name: str | None, suits: Callable[[tuple[int, ...]], bool]) -> Any:
    if path.exists() and not path.is_file():
        raise ValueError("this is a folder, pipe or device. Name a data file.")
    extension = extension_of(path)
    max_bytes = path.stat().st_size * (_DEFLATE_MAX_RATIO if is_gzipped(path) else 1)
    opener: Any = gzip.open if is_gzipped(path) else open
    with opener(path, "rb") as stream:
        if extension in WORKBOOK_EXTENSIONS:
            return read_sheet(stream, name, header)
        if extension in ARCHIVE_EXTENSIONS:
            return read_archive(stream, extension, name, suits)
        if name is not None:
            raise ValueError("this kind of file holds one table. Leave out --table.")
        if extension in (".parquet", ".pq"):
            return read_parquet(stream)
        if extension == ".arff":
            return read_arff(stream)
        # IDX files have no extension of their own.
        signature = stream.read(len(NPY_SIGNATURE))
        stream.seek(0)
        if signature == NPY_SIGNATURE:
            return read_npy(stream, max_bytes)
        if is_idx(signature):
            return read_idx(stream, max_bytes)
        return read_delimited(stream.read(), header)

"""Read a command's data and labels, in the form that its model takes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
lazy import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from harmonium.cli.messages import notify
lazy from harmonium.data.large.opening import open_large, open_table
lazy from harmonium.data.large.tables import AdaptedTable, LargeTable
lazy from harmonium.data.large.target_column import take_column
lazy from harmonium.data.names import match_names
lazy from harmonium.data.readers import clean_labels, read_labels, read_table
lazy from harmonium.data.schema import listed
lazy from harmonium.data.table import PIXEL_SCALE, looks_like_pixels


class DataFile(NamedTuple):
    path: Path
    header: bool | None = None
    table_name: str | None = None
    keep_empty_rows: bool = False

    def read(self) -> Any:
        return read_table(self.path, header=self.header, name=self.table_name, keep_empty_rows=self.keep_empty_rows)

    def open(self) -> Any:
        """For a command that streams: a folder or a large .npy or Parquet file stays on disk, as a `LargeTable`."""
        if self.table_name is None and self.path.is_dir():
            return open_table(self.path)
        with suppress(ValueError):  # What is no shard, such as an array of text, may still be a table.
            if self.table_name is None and self.path.is_file() and (table := open_large(self.path)):
                return table
        return self.read()

    def row_for_row(self) -> DataFile:
        """For a command whose output must line up with the file's rows."""
        return self._replace(keep_empty_rows=True)


def is_on_disk(table: Any) -> bool:
    return isinstance(table, LargeTable)


def glimpse(table: Any) -> Any:
    """The table, or the first rows of one on disk."""
    return table.head() if is_on_disk(table) else table


def columns_of(table: Any) -> list[Any]:
    return list(getattr(glimpse(table), "columns", range(table.shape[1])))


def has_names(table: Any) -> bool:
    return any(isinstance(column, str) for column in columns_of(table))


def find_column(text: str, columns: Sequence[Any], flag: str) -> Any:
    """The column that an option names. Columns without names go by their positions, counting from 0."""
    if not (found := match_names([text], columns)):
        raise click.ClickException(f"{flag} names {text!r}, but the columns are {listed(columns)}.")
    return columns[found[text]]


def spare_column(table: Any, model: Any) -> str | None:
    """The one column that a predictor lacks, which is then taken for its target."""
    columns = columns_of(table)
    known = model.encoding_.labels or columns
    found = match_names(columns, known)
    others = [column for column in columns if column not in found]
    if len(others) != 1 or table.shape[1] != len(known) + 1:
        return None
    notify(f"Took the column {others[0]!r} for the target, as the model has all the others.")
    return str(others[0])


def split_labels(table: Any, path: Path, target: str | None, labels_path: Path | None) -> tuple[Any, Any]:
    """The features of the table from `path`, and the labels or None."""
    if target is not None and labels_path:
        raise click.UsageError("Give --target or --labels, not both.")
    if labels_path:
        labels = read_labels(labels_path, table.shape[0])
        if isinstance(labels.name, str) and labels.name in columns_of(table):
            notify(f"Left the column {labels.name!r} out of the features, as {labels_path} has that name.")
            table = _adapted(table, lambda rows: rows.drop(columns=labels.name))
        return table, clean_labels(labels, labels_path)
    if target is None:
        return table, None
    if sparse.issparse(table):
        raise click.ClickException("A sparse matrix has no target column. Give its labels with --labels.")
    column = find_column(target, columns_of(table), "--target")
    if is_on_disk(table):
        features, labels = take_column(table, column)
    else:
        frame = pd.DataFrame(table, copy=False)
        features, labels = frame.drop(columns=column), frame[column]
    return features, clean_labels(labels, path)


def suit_to_model(table: Any, model: Any, path: Path, may_rescale: bool = True) -> Any:
    """Settle what only a file leaves open: unnamed columns, and the scale of pixels."""
    encoding, head = model.encoding_, glimpse(table)
    if sparse.issparse(table):
        return table
    dtypes = {head.dtype} if isinstance(head, np.ndarray) else set(head.dtypes)
    if dtypes == {np.dtype("U1")} and "categorical" not in encoding.column_units:
        raise click.ClickException(f"{path} holds sequences, but the model was trained on numbers.")
    takes_fractions = may_rescale and encoding.takes_shades and encoding.pixel_scale == 1
    if takes_fractions and all(dtype.kind in "iuf" for dtype in dtypes) and looks_like_pixels(_numbers(head)):
        notify(f"Dividing the 0-255 values of {path} by 255, as the model takes values from 0 to 1.")
        table = _adapted(table, lambda rows: rows.astype(np.float32) / PIXEL_SCALE)
    # After --target, a model knows unnamed columns by the positions that they had beside the target.
    is_numbered = encoding.labels is not None and all(isinstance(label, int) for label in encoding.labels)
    if is_numbered and not has_names(table):
        if table.shape[1] == encoding.n_columns:
            return _adapted(table, lambda rows: pd.DataFrame(rows, copy=False).set_axis(encoding.labels, axis=1))
        if table.shape[1] == encoding.n_columns + 1:
            return _adapted(table, lambda rows: pd.DataFrame(rows, copy=False))
    return table


def read_for_model(data: DataFile, model: Any) -> Any:
    return suit_to_model(data.open(), model, data.path)


def _numbers(table: Any) -> Any:
    """NumPy makes objects of whole numbers that have gaps."""
    array = np.asarray(table)
    return table.to_numpy(float, na_value=np.nan) if array.dtype == object else array


def _adapted(table: Any, adapt: Callable[[Any], Any]) -> Any:
    return AdaptedTable(table, adapt) if is_on_disk(table) else adapt(table)

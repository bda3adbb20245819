"""Write rows to the format that a file's extension names."""

import gzip
import os
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from harmonium.data.cells import escape_formula
from harmonium.data.streams import open_output

TABLE_EXTENSIONS = (".csv", ".tsv", ".npy", ".csv.gz", ".tsv.gz", ".npy.gz")


def write_table(path: str | os.PathLike[str], rows: np.ndarray | pd.DataFrame) -> None:
    """Write the file whole or not at all. In text formats a data frame gets a header, and an array none."""
    name = Path(path).name.lower()
    if not name.endswith(TABLE_EXTENSIONS):
        raise ValueError(f"{path}: unknown format. End the name in one of {', '.join(TABLE_EXTENSIONS)}.")
    with open_output(path) as stream:
        if name.endswith((".npy", ".npy.gz")):
            np.save(stream, np.asarray(rows), allow_pickle=False)
        else:
            _write_delimited(stream, rows, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")


def _write_delimited(stream: IO[bytes] | gzip.GzipFile, rows: np.ndarray | pd.DataFrame, separator: str) -> None:
    names = [escape_formula(str(name)) for name in rows.columns] if isinstance(rows, pd.DataFrame) else False
    values = np.asarray(rows)
    # Binary samples read better as 0 and 1 than as 0.0 and 1.0, or False and True.
    is_small = values.dtype.kind in "biuf" and np.all(np.abs(values) < 2**31)
    if is_small and np.array_equal(values, whole := values.astype(np.int32)):
        values = whole
    pd.DataFrame(values, copy=False).to_csv(stream, sep=separator, header=names, index=False, lineterminator="\n")

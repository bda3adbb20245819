"""Open a data file and hand it to the reader of its format."""

import gzip
import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from harmonium.data.array_files import NPY_SIGNATURE, is_idx, read_idx, read_npy
from harmonium.data.delimited import read_delimited
from harmonium.data.fasta import is_fasta, read_fasta
from harmonium.data.streams import file_errors

# No gzip stream expands by more than this, which bounds what a header may claim.
_DEFLATE_MAX_RATIO = 1032


def read_table(
    path: str | os.PathLike[str], *, header: bool | None = None, columns: Sequence[str] | None = None
) -> np.ndarray | pd.DataFrame:
    """Read the rows of an IDX, .npy, FASTA or numeric CSV file, gzipped if its name ends in .gz.

    Images and sequences become one row each. A CSV file with column names gives a data frame, and
    everything else an array. `header` says whether there are names; by default the file decides.
    From a file with names, `columns` picks those to read, in that order.
    """
    path = Path(path)
    if is_fasta(path):
        return read_fasta(path)[1]
    with file_errors(path):
        return _read(path, header, columns)


def _read(path: Path, header: bool | None, columns: Sequence[str] | None) -> np.ndarray | pd.DataFrame:
    if path.exists() and not path.is_file():
        raise ValueError("this is a folder, pipe or device. Name a data file.")
    gzipped = path.suffix.lower() == ".gz"
    max_bytes = path.stat().st_size * (_DEFLATE_MAX_RATIO if gzipped else 1)
    with gzip.open(path) if gzipped else open(path, "rb") as stream:
        # IDX files have no extension of their own.
        signature = stream.read(len(NPY_SIGNATURE))
        stream.seek(0)
        if signature == NPY_SIGNATURE:
            return _as_rows(read_npy(stream, max_bytes))
        if is_idx(signature):
            return _as_rows(read_idx(stream, max_bytes))
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
            return read_delimited(text, header, columns)


def _as_rows(array: np.ndarray) -> np.ndarray:
    if array.ndim < 2:
        raise ValueError(
            f"this is a flat list of {array.size:,} values, such as labels. "
            "Give a file of rows and columns, or of images."
        )
    return array.reshape(len(array), -1)

"""Find the container for whatever a user gives as a table."""

import os
import sys
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.data.containers.arrays import ArrayTable, SparseTable
from harmonium.data.containers.base import NO_COMPLEX, Table
from harmonium.data.containers.pandas_frame import PandasTable
from harmonium.data.containers.polars_frame import PolarsTable
from harmonium.data.fasta import is_fasta, read_fasta
from harmonium.data.tensors import without_tensor
from harmonium.model.matrices import check_structure

_READ_BY_PATH = "a FASTA, .npy or Parquet file or a folder of shards"
CONTAINERS: dict[str, Any] = {table.container: table for table in (ArrayTable, PandasTable, PolarsTable)}


def frame_library(X: Any) -> str | None:
    loaded = [library for library in ("pandas", "polars") if sys.modules.get(library)]
    return next((library for library in loaded if isinstance(X, sys.modules[library].DataFrame)), None)


def as_table(X: Any) -> Table:
    """A frame, a sparse matrix, anything that NumPy reads, a list of sequences or the path of a FASTA file."""
    X, library = without_tensor(X), frame_library(X)
    source = X if library or sparse.issparse(X) else _as_array(X)
    if source.shape[:1] == (0,):
        raise ValueError("The table is empty (0 samples). Give at least one row.")
    if len(source.shape) != 2:
        raise ValueError(
            f"Expected a 2D array, got {len(source.shape)}D. Reshape your data to one row per sample, "
            "for example with X.reshape(len(X), -1), or with X.reshape(1, -1) if it is a single row."
        )
    if source.shape[1] == 0:
        raise ValueError(f"The table is empty: 0 feature(s) (shape={source.shape}) while a minimum of 1 is required.")
    if library:
        return CONTAINERS[library](source)
    if source.dtype.kind == "c":
        raise ValueError(NO_COMPLEX)
    check_structure(source)
    return SparseTable(source) if sparse.issparse(source) else ArrayTable(source)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, str | os.PathLike):
        if not is_fasta(X):
            raise ValueError(f"{str(X)[:80]!r} is not a table, nor the path of {_READ_BY_PATH}. Read the file first.")
        return read_fasta(X)[1]
    if isinstance(X, dict) or type(X).__name__ == "LazyFrame":
        remedy = "Make a data frame of it" if isinstance(X, dict) else "Call its collect()"
        raise ValueError(f"A {type(X).__name__} is not a table. {remedy} first.")
    if isinstance(X, np.ma.MaskedArray):
        return X
    is_list = isinstance(X, list | tuple)
    try:
        array = np.asarray(X)
    except ValueError:
        _check_lengths(X if is_list else [], "cells. Give every row the same columns")
        raise
    if array.ndim == 1 and array.size and _names_a_file(array[0]):
        raise ValueError(
            f"This is a list of files, such as {str(array[0])!r}, and not a table. "
            "Give the folder of .npy or Parquet shards, or read the files first."
        )
    if array.ndim == 1 and array.size and array.dtype.kind in "UO" and all(isinstance(row, str) for row in X):
        _check_lengths(array, "letters. Align the sequences, or use reshape(-1, 1) if they are one column")
        return np.array(array.tolist()).view("U1").reshape(len(array), -1)
    if is_list and array.ndim == 2 and array.dtype.kind == "U":
        objects = np.array(X, object)  # NumPy has turned any numbers among the words into text.
        return array if all(isinstance(cell, str) for cell in objects.flat) else objects
    return array


def _names_a_file(cell: Any) -> bool:
    """Letters alone are a sequence, even if a file has that name."""
    return isinstance(cell, str | os.PathLike) and not str(cell).isalnum() and os.path.isfile(cell)


def _check_lengths(rows: Any, remedy: str) -> None:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            raise ValueError(f"Row {row} (counting from 0) has length {length}, but row 0 has {lengths[0]} {remedy}.")

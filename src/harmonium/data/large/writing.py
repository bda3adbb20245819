"""Write a matrix of floats that comes in pieces."""

import os
from collections.abc import Iterator
from itertools import chain

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from harmonium.data.streams import extension_of, open_output
from harmonium.data.writers import SEPARATOR_OF


def write_pieces(path: str | os.PathLike[str], pieces: Iterator[np.ndarray], n_rows: int) -> tuple[int, int]:
    """Write the file whole or not at all, as `write_table` would. Return the matrix's shape."""
    extension = extension_of(path)
    if extension == ".xlsx":
        raise ValueError(f"{path}: {n_rows:,} rows are too many for a spreadsheet. Write .npy, .parquet or .csv.")
    first = next(pieces)
    shape, pieces = (n_rows, first.shape[1]), chain([first], pieces)
    with open_output(path) as stream:
        if extension == ".npy":
            header = np.lib.format.header_data_from_array_1_0(first) | {"shape": shape, "fortran_order": False}
            np.lib.format.write_array_header_1_0(stream, header)
            for piece in pieces:
                stream.write(np.ascontiguousarray(piece).data)
        elif extension == ".parquet":
            with pq.ParquetWriter(stream, _as_arrow(first).schema, use_dictionary=False) as writer:
                for piece in pieces:
                    writer.write_table(_as_arrow(piece))
        else:
            for piece in pieces:
                layout = {"sep": SEPARATOR_OF[extension], "lineterminator": "\n"}
                pd.DataFrame(piece, copy=False).to_csv(stream, header=False, index=False, **layout)
    return shape


def _as_arrow(piece: np.ndarray) -> pa.Table:
    return pa.Table.from_pandas(pd.DataFrame(piece, copy=False), preserve_index=False)

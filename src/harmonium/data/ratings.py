"""Sparse matrices whose absent entries are unknown. Encoding takes time and memory in proportion to the entries."""

from typing import Any

import numpy as np
from scipy import sparse

from harmonium.data.columns import Cells
from harmonium.data.containers.base import Table
from harmonium.data.states import number_codes, unseen_category
from harmonium.data.table import check_finite, first_place

_MOST_LEVELS = 64
_ENTRIES_AT_ONCE = 2**18


def stored_ratings(table: Table, cells: Cells) -> Cells:
    """The known cells as CSR. A stored zero is a rating, and NaN is not."""
    matrix = cells.numbers
    if not sparse.issparse(matrix):
        places = np.nonzero(~np.isnan(matrix))
        matrix = sparse.csr_array((matrix[places], places), matrix.shape)
    elif table.source.format in ("coo", "csr", "csc") and matrix.nnz < table.source.nnz:
        entries = table.source.tocoo()
        counts = sparse.csr_array((np.ones(entries.nnz), (entries.row, entries.col)), entries.shape)
        place = cells.place(*first_place(counts.data > 1, counts))
        raise ValueError(f"The matrix holds more than one rating at {place}. Keep one of them.")
    if (is_gap := np.isnan(matrix.data)).any():
        row_starts = np.r_[0, np.cumsum(~is_gap)][matrix.indptr]
        matrix = sparse.csr_array((matrix.data[~is_gap], matrix.indices[~is_gap], row_starts), matrix.shape)
    ratings = Cells(matrix, names=cells.names)
    check_finite(ratings)
    return ratings


def rating_levels(ratings: Cells) -> tuple[float, ...]:
    levels = np.unique(ratings.numbers.data)
    if not 0 < len(levels) <= _MOST_LEVELS:
        raise ValueError(
            f"absent='unknown' takes ratings with 1 to {_MOST_LEVELS} levels, but the matrix has {len(levels):,} "
            "different entries. Round them to a few levels."
        )
    return tuple(levels.tolist())


def one_hot_ratings(ratings: Cells, levels: np.ndarray) -> Any:
    matrix = ratings.numbers
    shape = matrix.shape[0], matrix.shape[1] * len(levels)
    index_type = sparse.get_index_dtype(maxval=max(matrix.nnz, shape[1]))
    units = np.empty(matrix.nnz, index_type)
    for start in range(0, matrix.nnz, _ENTRIES_AT_ONCE):
        part = slice(start, start + _ENTRIES_AT_ONCE)
        units[part] = number_codes(matrix.data[part], levels)
    if (is_unseen := units < 0).any():
        cause = unseen_category(ratings, matrix.data[is_unseen][0], *first_place(is_unseen, matrix), levels)
        raise ValueError(f"{cause} Correct the rating, or remove it. In a dense table, unrated cells hold NaN.")
    units += matrix.indices.astype(index_type, copy=False) * len(levels)
    return sparse.csr_array((np.ones(matrix.nnz, np.float32), units, matrix.indptr.astype(index_type)), shape)


def with_known_ratings(predicted: np.ndarray, ratings: Any) -> np.ndarray:
    """Predictions for every cell, with the known ratings in their places. One row of ratings serves all rows."""
    known, out = ratings.tocoo(), predicted.astype(np.promote_types(predicted.dtype, ratings.dtype))
    out[known.row if ratings.shape[0] > 1 else slice(None), known.col] = known.data
    return out

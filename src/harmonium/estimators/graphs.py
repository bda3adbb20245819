"""Checks of couplings within a layer and of masks, with messages that name the place."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.estimators.checks import check_parameter
from harmonium.formulas.units import Units
from harmonium.model.machine import Layer
from harmonium.model.matrices import check_structure, dense, first_asymmetry, is_mostly_zero


def check_couplings(name: str, values: Any, units: Units) -> Any:
    """A dense array or a CSR matrix."""
    shape = (int(units.starts[-1]),) * 2
    if not sparse.issparse(values):
        matrix: Any = check_parameter(name, values, shape)
    elif values.shape != shape:
        raise ValueError(f"{name} must have the shape {shape} to match the model, not {values.shape}.")
    else:
        check_structure(values, name)
        matrix = sparse.csr_array(values, dtype=np.result_type(values.dtype, np.float32), copy=True)
        matrix.sum_duplicates()
        check_parameter(name, matrix.data, matrix.data.shape)
    if not shape[0]:
        return matrix
    if place := first_asymmetry(matrix, 1e-5):
        raise ValueError(
            f"{name} must be symmetric, but entry {place} is {matrix[place]:g} and entry {place[::-1]} is "
            f"{matrix[place[::-1]]:g}. If it holds each pair once, add its transpose."
        )
    rows, columns = _within_sites(units)
    if len(found := np.flatnonzero(matrix[rows, columns])):
        place = int(rows[found[0]]), int(columns[found[0]])
        where = "on its diagonal" if place[0] == place[1] else "between the states of one column"
        raise ValueError(f"{name} must be zero {where}, but entry {place} is {matrix[place]:g}. Move it to the bias.")
    return matrix


def check_mask(name: str, mask: Any, shape: tuple[int, int], *, symmetric: bool = False) -> Any:
    """A boolean array or CSR matrix; None allows every pair."""
    if mask is None or (np.ndim(mask) == 0 and not sparse.issparse(mask)):
        if mask not in (None, True, False):
            raise ValueError(f"{name} must be a matrix of shape {shape}, None or False, not {mask!r}.")
        return None if mask in (None, True) else sparse.csr_array(shape, dtype=bool)
    check_structure(mask, name)
    matrix: Any = sparse.csr_array(mask) if sparse.issparse(mask) else np.asarray(mask)
    if matrix.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, an entry for each pair, not {matrix.shape}.")
    if not np.isin(matrix.data if sparse.issparse(matrix) else matrix, (0, 1)).all():
        raise ValueError(f"{name} must hold only 0 and 1, or False and True.")
    matrix = matrix != 0
    if symmetric and (place := first_asymmetry(matrix.astype(np.int8), 0)):
        raise ValueError(
            f"{name} must be symmetric, but its entries {place} and {place[::-1]} differ. Add its transpose."
        )
    return matrix


def on_graph(layer: Layer, mask: Any) -> Layer:
    """The layer with the couplings that `mask`, which is over sites, lets it learn: sparse if there are few."""
    n_sites, old = len(layer.units.widths), layer.couplings
    if n_sites == 1:
        return replace(layer, couplings=None)
    if mask is None or not (sparse.issparse(mask) or is_mostly_zero(mask)):
        layer = replace(layer, mask=mask)
        if old is None:
            return replace(layer, couplings=np.zeros((layer.size,) * 2, np.float32))
        return replace(layer, couplings=dense(old) if mask is None else dense(old) * layer.learned_pairs())
    pairs = sparse.coo_array(mask, dtype=np.float32)
    sites = sparse.csr_array(sparse.triu(pairs, 1) + sparse.tril(pairs, -1))
    by_unit = layer.units.spread(np.arange(n_sites))
    edges = sites[by_unit][:, by_unit]
    edges.eliminate_zeros()
    edges.sort_indices()
    if not edges.nnz:
        return replace(layer, couplings=None)
    edges.data = np.zeros(edges.nnz) if old is None else np.asarray(old[edges.nonzero()], np.float64)
    return replace(layer, couplings=edges)


def _within_sites(units: Units) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each entry in the diagonal blocks."""
    widths, firsts = units.spread(units.widths), units.spread(units.starts[:-1])
    rows = np.repeat(np.arange(len(widths)), widths)
    return rows, firsts[rows] + np.arange(len(rows)) - (np.cumsum(widths) - widths)[rows]

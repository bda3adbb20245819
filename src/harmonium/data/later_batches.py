"""Notice where further training rows contradict the units that the first ones chose."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.data.columns import as_objects
from harmonium.data.containers.base import Table
from harmonium.data.encoding import Encoded
from harmonium.data.frames import as_table
from harmonium.data.names import match_names
from harmonium.data.schema import IGNORED, Schema
from harmonium.data.states import standardised
from harmonium.data.unit_choice import AUTO, modelled_cells, wished_kinds

_MOST_DEVIATIONS = 20
_FEWEST_FAR_CELLS = 5  # Fewer may be the tail of a skewed column.
_FEWEST_VALUES, _MOST_VALUES = 32, 2048  # To tell free text from categories.
_REMEDY = "The first rows fix the units. Start again, with shuffled rows or with a first batch that is like them all."


def check_scales(schema: Schema, batch: Encoded, weights: np.ndarray | None) -> None:
    """Refuse rows that mostly lie far outside a Gaussian column's scale, as they would ruin the model."""
    if not len(schema.gaussians) or max(-batch.rows.low, batch.rows.high) <= _MOST_DEVIATIONS:
        return
    numbers = batch.cells.numbers[slice(None) if weights is None else weights > 0][:, schema.gaussians]
    distances = np.abs(standardised(schema, numbers))
    n_far, n_near = (distances > _MOST_DEVIATIONS).sum(axis=0), (distances <= _MOST_DEVIATIONS).sum(axis=0)
    for place in np.flatnonzero((n_far > n_near) & (n_far >= _FEWEST_FAR_CELLS)):
        no_scale = "It got no scale if the first rows held only one value in it. " * bool(schema.deviations[place] == 1)
        raise ValueError(
            f"Column {batch.cells.name(schema.gaussians[place])} lies {np.nanmedian(distances[:, place]):,.0f} "
            f"deviations from the model's mean of {schema.means[place]:.4g} in these rows, which would ruin the "
            f"model. {no_scale}{_REMEDY}"
        )


def left_out(schema: Schema, table: Table, visible: Any) -> np.ndarray:
    """The columns that are ignored for the values that they showed, and not by the user's wish or as dates."""
    columns = np.setdiff1d(np.flatnonzero(schema.kinds == IGNORED), table.date_columns())
    return columns[wished_kinds(visible, schema.n_columns, schema.labels)[columns] != IGNORED]


class IgnoredColumns:
    """Warns once for each ignored column that later batches show to be a variable."""

    def __init__(self) -> None:
        # By column that is still in doubt: its values, each with its row's fingerprint, as a row may come again.
        self._seen: dict[int, list[tuple[float, Any]]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # A pickled model must not carry the user's text.

    def watch(self, schema: Schema, batch: Encoded, visible: Any) -> None:
        if self._seen is None:
            self._seen = {column: [] for column in left_out(schema, batch.table, visible).tolist()}
        for column, position in _positions(schema, batch.table, list(self._seen)).items():
            seen, (name,) = self._seen[column], schema.names(np.array([column]))
            try:
                values = batch.table.cells(np.array([position])).column(0)
            except TypeError, ValueError:  # An ignored column may hold anything.
                del self._seen[column]
                continue
            n_before, rows = len(seen), np.flatnonzero(values == values)[:_MOST_VALUES]
            seen += zip(batch.rows.fingerprints[rows].tolist(), values[rows].tolist(), strict=True)
            has_doubled, was_empty = len(seen).bit_length() > n_before.bit_length(), schema.is_guess[column]
            if is_missed := has_doubled and (was_empty or _is_variable([value for _, value in set(seen)], name)):
                warnings.warn(
                    f"Column {name!r} stays ignored, as it was empty or passed for free text, but later rows show "
                    f"that it is a variable. {_REMEDY} To leave it out, pass visible={{{name!r}: 'ignored'}}.",
                    stacklevel=2,
                )
            if is_missed or len(seen) >= _MOST_VALUES:
                del self._seen[column]


def _positions(schema: Schema, table: Table, columns: list[int]) -> dict[int, int]:
    """Where these columns are, if the table has them."""
    if not columns or sparse.issparse(table.source):
        return {}
    if schema.labels is None or table.labels in (None, schema.labels):
        return {column: column for column in columns if table.n_columns == schema.n_columns}
    found = match_names(schema.labels, table.labels or ())
    return {column: found[schema.labels[column]] for column in columns if schema.labels[column] in found}


def _is_variable(values: list[Any], name: Any) -> bool:
    table = as_table(as_objects(values)[:, None])
    table.labels = [name]
    with suppress(ValueError):  # No column is left.
        return len(values) >= _FEWEST_VALUES and len(modelled_cells(table, np.full(1, AUTO))[0]) > 0
    return False

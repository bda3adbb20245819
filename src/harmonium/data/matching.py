"""Find a model's columns in a later table, or in the few cells that a sample is conditioned on."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.data.containers.base import Table
from harmonium.data.fasta import is_fasta
from harmonium.data.frames import as_table, frame_library
from harmonium.data.names import match_names
from harmonium.data.schema import Schema, listed
from harmonium.data.unit_choice import positions_of


def table_for(schema: Schema, X: Any) -> Table:
    is_sequence = schema.alphabet and isinstance(X, str) and not is_fasta(X) and not os.path.exists(X)
    return as_table([X] if is_sequence else X)


def given_table(schema: Schema, given: Any) -> Table:
    """A table, a single row or some named columns, as a table with all columns."""
    if isinstance(given, Mapping):
        return _table_of(schema, given)
    if frame_library(given):
        table = as_table(given)
        if _matches_by_name(schema, table.labels) and _missing(schema, _places(schema, table)):
            return _table_of(schema, {label: given[label].to_list() for label in given.columns})
        return table
    if hasattr(given, "iloc") and (len(given) != schema.n_columns or _matches_by_name(schema, list(given.index))):
        return _table_of(schema, given.to_dict())
    if sparse.issparse(given) or isinstance(given, np.ndarray):
        is_row = given.ndim == 1 and not _are_sequences(schema, given)
        return as_table(given.reshape(1, -1) if is_row else given)
    is_row = np.iterable(given) and not isinstance(given, str) and all(np.ndim(cell) == 0 for cell in given)
    return table_for(schema, [list(given)] if is_row and not _are_sequences(schema, given) else given)


def modelled_positions(schema: Schema, table: Table, owner: str) -> np.ndarray:
    """Where the modelled columns are: by name if both sides have names, and else by position."""
    if table.labels != schema.labels and _matches_by_name(schema, table.labels):
        places = _places(schema, table)
        if missing := _missing(schema, places):
            raise ValueError(
                f"The table is missing the column{'s' * (len(missing) > 1)} {listed(missing)}, which {owner} was "
                f"fitted on. It has {listed(table.labels or ())}. Rename or add columns; an added one may be empty."
            )
        return np.array([places[name] for name in schema.names(schema.modelled)])
    if table.n_columns == schema.n_columns:
        return schema.modelled
    if table.n_columns == len(schema.modelled):  # As in samples, which leave out the ignored columns.
        return np.arange(table.n_columns)
    raise ValueError(
        f"X has {table.n_columns} features, but {owner} is expecting {schema.n_columns} features as input. "
        "Give the columns that it was fitted on."
    )


def _places(schema: Schema, table: Table) -> dict[Any, int]:
    return match_names(schema.labels or (), table.labels or ())


def _missing(schema: Schema, places: dict[Any, int]) -> list[Any]:
    return [name for name in schema.names(schema.modelled) if name not in places]


def _matches_by_name(schema: Schema, labels: list[Any] | None) -> bool:
    if labels is None or schema.labels is None:
        return False
    # A file or a join flattens the labels of a MultiIndex beyond recognition.
    if all(isinstance(label, tuple) for label in labels) != isinstance(schema.labels[0], tuple):
        return False
    # The numbers that pandas gives to unnamed columns are no names, unless the other side uses them too.
    is_numbered = any(side == list(range(len(side))) for side in (labels, schema.labels))
    return not (is_numbered and set(labels).isdisjoint(schema.labels))


def _are_sequences(schema: Schema, cells: Any) -> bool:
    return bool(schema.alphabet) and all(isinstance(cell, str) and len(cell) > 1 for cell in cells)


def _table_of(schema: Schema, named: Mapping[Any, Any]) -> Table:
    lengths = {len(cells) for cells in named.values() if np.ndim(cells)} - {1}
    if len(lengths) > 1:
        raise ValueError(f"The columns of given have the lengths {listed(sorted(lengths))}. Make them equal.")
    objects = np.full((max(lengths, default=1), schema.n_columns), None, object)
    positions = positions_of(list(named), schema.n_columns, schema.labels, "given")
    for position, cells in zip(positions, named.values(), strict=True):
        objects[:, position] = list(cells) if np.ndim(cells) else cells
    table = as_table(objects)
    table.labels = schema.labels
    return table

"""Targets for a table on disk. They are held in memory."""

from typing import Any

lazy import pandas as pd

from harmonium.data.large.opening import open_table
from harmonium.data.large.tables import AdaptedTable, LargeTable, joined
from harmonium.data.targets import without_targets
from harmonium.data.unit_choice import positions_of


def split_target(X: Any, y: Any) -> tuple[Any, Any]:
    """The features and the targets, where `y` names a column of shards or was taken from them."""
    if not isinstance(y, str | pd.Series | pd.DataFrame) or (table := open_table(X)) is None:
        return X, y
    if not isinstance(head := table.head(), pd.DataFrame):
        return X, y
    if isinstance(y, str):
        (position,) = positions_of([y], table.n_columns, list(head.columns), "y")
        return take_column(table, head.columns[position])
    kept = without_targets(head, y.iloc[: len(head)]).columns
    return (X if len(kept) == table.n_columns else AdaptedTable(table, lambda piece: piece[kept])), y


def take_column(table: LargeTable, label: Any) -> tuple[LargeTable, pd.Series]:
    """The table without that column, and the column."""
    # A view would keep its whole piece alive.
    column = joined(pd.DataFrame(piece, copy=False)[label].copy() for piece in table.pieces())
    return AdaptedTable(table, lambda piece: pd.DataFrame(piece, copy=False).drop(columns=label)), column

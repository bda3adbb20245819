"""What a classifier or regressor is asked to predict. Rows may lack it."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets
lazy import pandas as pd

from harmonium.data.columns import as_objects
from harmonium.data.frames import frame_library
from harmonium.data.schema import listed
from harmonium.data.summaries import summarise

_ROUNDING = 1e-12


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are known, and the rows that they belong to. None, NaN and empty text are no labels."""
    labels = _as_array(y, n_rows)
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array with one label per row, but has the shape {labels.shape}.")
    is_known = _check_some(~_is_gap(labels))
    labels = labels[is_known]
    if labels.dtype == object:
        n_words = sum(isinstance(label, str) for label in labels)
        if 0 < n_words < len(labels):
            raise ValueError("y mixes text with other labels. Make them all text, or all numbers.")
        labels = labels if n_words else np.array(labels.tolist())
        if not n_words and labels.dtype == object:
            raise ValueError(
                f"Unknown label type: y holds {type(labels[0]).__name__} objects, but labels are text, whole numbers "
                "or booleans. Turn them into text, for example with y.astype(str)."
            )
    if labels.dtype.kind == "f":
        _check_finite(labels)
        labels = labels.astype(np.promote_types(labels.dtype, np.float32))  # pandas cannot look up float16.
    if labels.dtype.kind not in "biuU":  # These always pass, and asking takes longer than a small fit's updates.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # About many classes among few labels, which is no mistake.
            check_classification_targets(labels)
    return labels, is_known


def one_hot(labels: np.ndarray, is_known: np.ndarray, classes: np.ndarray) -> sparse.csr_array:
    """A row without a label is empty."""
    codes = pd.Index(classes).get_indexer(labels)
    if codes.min() < 0:
        new = listed(np.unique(labels[codes < 0]).tolist())
        raise ValueError(f"y holds the new classes {new}. Fit afresh, with warm_start=False.")
    entries = np.ones(len(codes), np.float32), codes, np.concatenate([[0], is_known.cumsum()])
    return sparse.csr_array(entries, shape=(len(is_known), len(classes)))


def read_values(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The float64 values of the rows that have them all, and those rows."""
    cells = _as_array(y, n_rows)
    if cells.ndim > 2 or cells.size == 0:
        raise ValueError(f"y must have a number, or a row of numbers, for each row, but has the shape {cells.shape}.")
    gaps = _is_gap(cells).reshape(n_rows, -1)
    is_known = np.asarray(~gaps.any(axis=1))
    is_partial = ~is_known & ~gaps.all(axis=1)
    if is_partial.any():
        advice = "Fit a regressor for each target to use them."
        if not is_known.any():
            raise ValueError(f"No row has a value for every target. {advice}")
        warnings.warn(
            f"{is_partial.sum():,} rows lack some targets, so they count as unlabelled. {advice}", stacklevel=2
        )
    _check_some(is_known)
    try:
        values = cells[is_known].astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers ({error}). To predict labels, use a classifier.") from error
    _check_finite(values)
    return values, is_known


def without_targets(X: Any, y: Any) -> Any:
    """A frame less the columns that `y` was taken from: those with its names and, where it has any, its values."""
    library = frame_library(X)
    if not library or not (targets := _named_columns(y)) or len(X) != len(y):
        return X
    names = [name for name, target in targets if list(X.columns).count(name) == 1 and _agrees(X[name], target)]
    if not names:
        return X
    warnings.warn(f"X holds the target {listed(names)}, which is left out of the features.", stacklevel=3)
    return X.drop(columns=names) if library == "pandas" else X.drop(names)


def labelled_weights(weights: np.ndarray | None, is_known: np.ndarray) -> np.ndarray:
    """Each row's weight, or zero if it has no target."""
    weights = is_known * (1.0 if weights is None else weights)
    if not weights.any():
        raise ValueError("Every row that has a label has a sample weight of zero.")
    return weights


def weighted_moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each target, in the shape of one row."""
    columns, weights = values.reshape(len(values), -1)[weights > 0], weights[weights > 0]
    *_, mean, scale = summarise(columns)  # Safe on any scale, as the squares below then are.
    standard = (columns - mean) / scale
    shift = np.average(standard, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(standard - shift), axis=0, weights=weights))
    mean, scale = mean + scale * shift, scale * np.where(spread > _ROUNDING, spread, 1)
    return mean.reshape(values.shape[1:]), scale.reshape(values.shape[1:])


def _named_columns(y: Any) -> list[tuple[Any, Any]]:
    """Those of a frame or a Series. A number is no name: pandas gives the same ones to all unnamed columns."""
    if library := frame_library(y):
        columns = [column for _, column in y.items()] if library == "pandas" else y.get_columns()
    else:
        columns = [y] if hasattr(y, "name") and hasattr(y, "to_list") else []
    return [(column.name, column) for column in columns if isinstance(column.name, str | tuple)]


def _agrees(column: Any, target: Any) -> bool:
    cells, values = as_objects(column.to_list()), as_objects(target.to_list())
    is_known = ~_is_gap(values)
    return not pd.isna(cells[is_known]).any() and cells[is_known].tolist() == values[is_known].tolist()


def _as_array(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("y must not be a sparse matrix. Give one label or value per row.")
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data.astype(object))
    cells = np.asarray(y)
    if cells.dtype.kind == "f" and isinstance(y, pd.Series) and y.dtype.kind != "f":
        cells = y.astype(object).to_numpy()  # Gaps would turn whole numbers into floats, which round long ones.
    if cells.dtype.kind == "T":
        cells = cells.astype(object)
    if cells.dtype.kind == "U" and not hasattr(y, "dtype"):  # NumPy would spell out a NaN among words.
        cells = np.array(y, object)
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if cells.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Turn them into text, or into numbers such as days.")
    if cells.shape[:1] != (n_rows,):
        count = f"{len(cells):,} entries" if cells.ndim else "a single value"
        raise ValueError(
            f"X has {n_rows:,} rows, but y has {count}: inconsistent numbers of samples. "
            "Give each row a label, or None or NaN where it has none."
        )
    return cells


def _is_gap(cells: np.ndarray) -> np.ndarray:
    is_gap = np.array(pd.isna(cells))
    if cells.dtype.kind in "OU":
        is_gap[~is_gap] = cells[~is_gap] == ""
    return is_gap


def _check_some(is_known: np.ndarray) -> np.ndarray:
    if not is_known.any():
        raise ValueError("Input y contains NaN or None in every row. At least some rows need a label.")
    return is_known


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError("Input y contains infinity or a value too large for dtype('float64').")

"""What every estimator shares: the back end, tables in and out, and the model file."""

import os
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from harmonium.backends import Backend, Rows, get_backend
from harmonium.data.table import unit_rows
from harmonium.estimators.checks import check_count
from harmonium.storage.model_file import write_document

# Kernels read these three types in place; anything else becomes the first.
_AS_MATRIX: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float32, np.float64, np.uint8],
    "order": "C",
    "ensure_all_finite": False,
}
# These belong to one machine or one run. A path, above all, must not come out of a stranger's file.
_UNSAVED_SETTINGS = {"checkpoint", "device", "n_threads", "verbose"}


class Model(BaseEstimator):
    visible: str
    device: str
    n_threads: int | None
    n_features_in_: int
    pixel_scale_: int
    _labels: list[Any] | None = None  # A training frame's column labels, strings or not.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `harmonium.load` opens. A failure leaves an older file whole."""
        check_is_fitted(self)
        if os.fspath(path).lower().endswith(".mat"):
            raise ValueError(f"{path} would not be a MATLAB file. Use to_mat, or a name that ends in .safetensors.")
        write_document(path, self._document())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _document(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.get_params().items() if name not in _UNSAVED_SETTINGS}
        if isinstance(settings["random_state"], np.random.RandomState | np.random.Generator):
            settings["random_state"] = None
        return {
            "model": next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("harmonium.")),
            "settings": settings,
            "n_columns": self.n_features_in_,
            "column_names": self._labels,
            "pixel_scale": self.pixel_scale_,
        }

    def _restore(self, document: dict[str, Any]) -> Self:
        self.n_features_in_, self.pixel_scale_ = document["n_columns"], document["pixel_scale"]
        self._labels = document["column_names"]
        if self._labels and isinstance(self._labels[0], str):
            self.feature_names_in_ = np.array(self._labels, object)
        return self

    def _backend(self) -> Backend:
        if self.n_threads not in (None, -1):
            check_count("n_threads", self.n_threads)
        return get_backend(self.device, self.n_threads)

    def _rows(self, X: Any, *, reset: bool = False) -> tuple[Rows, int]:
        """The table as visible units, and what its values were divided by."""
        matrix = self._matrix(X)
        table = X if hasattr(X, "columns") else matrix
        if reset:
            validate_data(self, table, skip_check_array=True)
            self._labels = _labels_of(table)
        else:
            self._check_columns(table)
        undecided = None if self.visible == "auto" else 1
        return unit_rows(self._backend(), matrix, undecided if reset else self.pixel_scale_, self._labels)

    def _check_columns(self, table: Any, check_names: bool = True) -> None:
        if check_names:
            validate_data(self, table, reset=False, skip_check_array=True, ensure_2d=False)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input. Give the columns that the model was fitted on."
            )
        labels = _labels_of(table)
        if labels and self._labels and labels != self._labels and set(labels) == set(self._labels):
            raise ValueError(f"The columns must be in the same order as in fit, which began {self._labels[:5]}.")

    def _matrix(self, X: Any) -> Any:
        if 0 in getattr(X, "shape", (1,))[:1] or (isinstance(X, list | tuple) and not X):
            raise ValueError("The table is empty (0 samples). Give at least one row.")
        for label, column in X.items() if hasattr(X, "iloc") and X.ndim == 2 else ():
            if column.dtype.kind not in "biuf":
                try:
                    np.asarray(column.to_numpy(object), np.float32)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"Column {label!r} is not numeric ({error}). Encode it or drop it.") from error
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float32), np.nan)
        if isinstance(X, np.ndarray) and X.dtype == bool:
            X = X.view(np.uint8)
        with np.errstate(over="ignore"):
            matrix = check_array(X, estimator=self, **_AS_MATRIX)
        if sparse.issparse(matrix) and matrix.indptr[-1] > len(matrix.indices):
            raise ValueError("The sparse matrix is inconsistent. Rebuild it; its check_format() names the fault.")
        return matrix

    def _in_users_form(self, values: np.ndarray, scale: int, like: Any = None) -> Any:
        """Visible values in the user's units; a data frame if `like` is one, or else if the model knows names."""
        if scale != 1:
            values *= scale
        if like is None and self._labels is None:
            return values
        if like is not None and not hasattr(like, "iloc"):
            return values
        import pandas as pd  # Slow to import, and most users of arrays never need it.

        if like is None:
            return pd.DataFrame(values, columns=self._labels, copy=False)
        return pd.DataFrame(values, index=like.index, columns=like.columns, copy=False)


def _labels_of(table: Any) -> list[Any] | None:
    """A frame's column labels, if a model file can hold them."""
    labels = list(getattr(table, "columns", ()))
    return labels if labels and all(isinstance(label, str | int | float) for label in labels) else None

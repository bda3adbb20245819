"""What every estimator shares: the back end, tables in, and the model file."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from harmonium.backends import Backend, Rows, get_backend
from harmonium.data.encoding import Encoded, Encoding
from harmonium.data.large.opening import all_rows
from harmonium.data.overshoots import count_overshoots, warn_of_clipping
from harmonium.data.tensors import answering_in_kind
from harmonium.estimators.checks import check_count
from harmonium.storage.model_file import write_document

# These belong to one machine or one run. A path, above all, must not come out of a stranger's file.
UNSAVED_SETTINGS = {"checkpoint", "device", "n_threads", "verbose"}


class Model(BaseEstimator):
    visible: Any
    device: str
    n_threads: int | None
    encoding_: Encoding

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("harmonium."):
            for name, method in list(vars(cls).items()):
                if inspect.isfunction(method) and not name.startswith(("_", "set_")):
                    setattr(cls, name, answering_in_kind(method))

    @property
    def visible_units_(self) -> list[str]:
        """The kind of unit that each column got."""
        return self.encoding_.column_units

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """For each column: the values of its units in order, or those that stand for off and on; else None."""
        return self.encoding_.categories

    @property
    def alphabet_(self) -> str | None:
        return self.encoding_.alphabet

    @property
    def pixel_scale_(self) -> int:
        return self.encoding_.pixel_scale

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `harmonium.load` opens. A failure leaves an older file whole."""
        check_is_fitted(self)
        if os.fspath(path).lower().endswith(".mat"):
            raise ValueError(f"{path} would not be a MATLAB file. Use to_mat, or a name that ends in .safetensors.")
        write_document(path, self._document())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _document(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.get_params().items() if name not in UNSAVED_SETTINGS}
        if isinstance(settings["random_state"], np.random.RandomState | np.random.Generator):
            settings["random_state"] = None
        if np.ndim(settings.get("hidden_layer_sizes", 0)):
            settings["hidden_layer_sizes"] = np.ravel(settings["hidden_layer_sizes"]).tolist()
        if not isinstance(settings.get("visible", ""), str):  # JSON would turn a mapping's column numbers into text.
            is_mapping = isinstance(self.visible, Mapping)
            settings["visible"] = self.visible_units_ if is_mapping else [str(kind) for kind in self.visible]
        return {
            "model": next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("harmonium.")),
            "settings": settings,
            "columns": self.encoding_.document(),
        }

    def _restore(self, document: dict[str, Any]) -> Self:
        if isinstance(sizes := getattr(self, "hidden_layer_sizes", None), list):  # JSON has no tuples.
            self.set_params(hidden_layer_sizes=tuple(sizes))
        self._set_encoding(Encoding.from_document(document["columns"]))
        return self

    def _backend(self) -> Backend:
        if self.n_threads not in (None, -1):
            check_count("n_threads", self.n_threads)
        return get_backend(self.device, self.n_threads)

    def _set_encoding(self, encoding: Encoding) -> None:
        self.encoding_, self.n_features_in_ = encoding, encoding.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if encoding.labels and all(isinstance(label, str) for label in encoding.labels):
            self.feature_names_in_ = np.array(encoding.labels, object)

    def _encode(self, X: Any) -> Encoded:
        check_is_fitted(self)
        with all_rows(X) as rows:
            return self.encoding_.encode(self._backend(), rows, type(self).__name__)

    def _encode_inputs(self, X: Any) -> Encoded:
        """For features and predictions, which take rows that overshoot."""
        check_is_fitted(self)
        try:
            return self._encode(X)
        except ValueError:
            if not (n_cells := count_overshoots(self.encoding_, X)):
                raise
        warn_of_clipping(n_cells, "outside [0, 1], the range of the training rows")
        return self._encode(X.clip(0, 1))

    def _rows(self, table: Encoded) -> Rows:
        """The table's states, together with its gaps."""
        if table.gaps is None or table.rows.gaps is not None:
            return table.rows
        return table.rows.with_gaps(self._backend().rows(table.gaps))

"""Rows on their way into a directed model: gaps are filled, and slight overshoots clipped."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.backends import Rows
from harmonium.data.columns import is_whole
from harmonium.data.encoding import Encoded
from harmonium.data.frames import frame_library
from harmonium.data.table import ROUNDING
from harmonium.estimators.editable import EditableModel
from harmonium.estimators.generative import GenerativeModel
from harmonium.model.machine import VISIBLE
from harmonium.model.network import Network
from harmonium.sampling.forward import forward_means

_LARGEST_CLIPPED_SHARE = 0.25


class FillingModel(EditableModel):
    base_rates_: np.ndarray
    input_model_: GenerativeModel | None  # The lowest pretrained machine, which fills gaps.

    def _keep_input_model(self, model: Any) -> None:
        model._training = model._outer_encoding = model.checkpoint = None
        model._stops_early = False
        self.input_model_ = model

    def _borrowed(self, model: Any) -> Any:
        """An inner estimator under this one's present settings."""
        view = object.__new__(type(model))
        view.__dict__.update(vars(model), device=self.device, n_threads=self.n_threads, random_state=self.random_state)
        return view

    def _encode_inputs(self, X: Any) -> Encoded:
        """For a pass through the network. A scaler that put the training rows in [0, 1] lets new ones overshoot."""
        check_is_fitted(self)
        try:
            return self._encode(X)
        except ValueError:
            encoding, is_dense = self.encoding_, isinstance(X, np.ndarray) or frame_library(X) == "pandas"
            is_plain = is_dense and X.shape[1:] == (encoding.n_columns,) and encoding.takes_shades
            if not (is_plain and encoding.pixel_scale == 1 and (n_cells := _count_overshoots(np.asarray(X)))):
                raise
        warn_of_clipping(n_cells, "outside [0, 1], the range of the training rows")
        return self._encode(X.clip(0, 1))

    def _filled(self, table: Encoded) -> Rows:
        """The table's states. A gap gets its mean under the input model, or without one its column's mean."""
        if table.gaps is None:
            return table.rows
        if self.input_model_ is None:
            states = forward_means(self._backend(), Network.of_inputs(self.encoding_.units), table.rows)
            return self._backend().rows(np.where(table.gaps, self.base_rates_.astype(np.float32), states))
        model = self._borrowed(self.input_model_)
        return self._backend().rows(model._infer(model._on_device(), self._rows(table), VISIBLE).means[VISIBLE])


def warn_of_clipping(n_cells: int, where: str) -> None:
    message = f"{n_cells:,} cells lie {where}, and are clipped. To extrapolate, fit with visible='gaussian'."
    warnings.warn(message, stacklevel=5)


def _count_overshoots(values: np.ndarray) -> int:
    """Zero where the values are on another scale altogether, such as 0 to 255 or ±1, which stays an error."""
    if values.dtype.kind != "f":
        return 0
    outside = values[(values < -ROUNDING) | (values > 1 + ROUNDING)]
    is_other_scale = len(outside) > _LARGEST_CLIPPED_SHARE * values.size or is_whole(outside)
    return 0 if is_other_scale or np.isinf(outside).any() else len(outside)

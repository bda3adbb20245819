"""Rows on their way into a directed model: its lowest pretrained machine fills their gaps."""

from typing import Any

import numpy as np

from harmonium.backends import Rows
from harmonium.data.encoding import Encoded
from harmonium.estimators.editable import EditableModel
from harmonium.estimators.generative import GenerativeModel
from harmonium.model.machine import VISIBLE
from harmonium.model.network import Network
from harmonium.sampling.forward import forward_means


class FillingModel(EditableModel):
    base_rates_: np.ndarray
    input_model_: GenerativeModel | None  # The lowest pretrained machine, which fills gaps.

    def _keep_input_model(self, model: Any) -> None:
        model._training = model._outer_encoding = model.checkpoint = None
        model._outer_options = {}
        self.input_model_ = model

    def _borrowed(self, model: Any) -> Any:
        """An inner estimator under this one's present settings."""
        view = object.__new__(type(model))
        view.__dict__.update(vars(model), device=self.device, n_threads=self.n_threads, random_state=self.random_state)
        return view

    def _filled(self, table: Encoded) -> Rows:
        """The table's states. A gap gets its mean under the input model, or without one its column's mean."""
        if table.gaps is None:
            return table.rows
        if self.input_model_ is None:
            states = forward_means(self._backend(), Network.of_inputs(self.encoding_.units), table.rows)
            return self._backend().rows(np.where(table.gaps, self.base_rates_.astype(np.float32), states))
        model = self._borrowed(self.input_model_)
        return self._backend().rows(model._infer(model._on_device(), self._rows(table), VISIBLE).means[VISIBLE])

"""One view of every kind of estimator."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from harmonium.data.encoding import Encoded
from harmonium.data.states import user_cells
from harmonium.estimators.base import Model
from harmonium.estimators.bernoulli_rbm import BernoulliRBM
from harmonium.estimators.coding import CodingModel
from harmonium.estimators.generative import GenerativeModel
from harmonium.likelihood import ratings
from harmonium.model.machine import VISIBLE, DeviceMachine, Machine
from harmonium.model.network import Network
from harmonium.sampling.base_rates import base_biases
from harmonium.sampling.forward import forward_means


class Subject:
    """`machine` runs from the visible layer to the top hidden one, in unit states."""

    def __init__(self, model: Any) -> None:
        self.model: Any = model.to_rbm() if isinstance(model, BernoulliRBM) else model
        model = self.model
        if not isinstance(model, Model):
            raise ValueError(f"Diagnostics need one of harmonium's models, not a {type(model).__name__}.")
        check_is_fitted(model)
        self.encoding, self.units, self.backend = model.encoding_, model.encoding_.units, model._backend()
        self.is_undirected, self.has_ratings = isinstance(model, GenerativeModel), self.encoding.absent == "unknown"
        self.can_sample = hasattr(model, "sample") and not self.has_ratings
        self.machine: Machine
        if isinstance(model, GenerativeModel):
            self.machine = model._machine()
        elif isinstance(model, CodingModel):
            self.machine = model._halves()[0]
        else:
            network = self.model._network()
            self.machine = network.part(VISIBLE, network.last - 1)
        self.n_parameters = sum(parameter.size for parameter in self.machine.parameters)
        self.column_names = [str(name) for name in self.encoding.names(self.encoding.modelled)]

    def encode(self, X: Any) -> Encoded:
        table: Encoded = self.model._encode(X)
        return table

    def states(self, table: Encoded) -> np.ndarray:
        """Unit states, with NaN in the gaps."""
        states = forward_means(self.backend, Network.of_inputs(self.units), table.rows)
        return states if table.gaps is None else np.where(table.gaps, np.float32(np.nan), states)

    def cells(self, states: np.ndarray) -> np.ndarray:
        """The user's numbers and words that unit states stand for, with NaN in the gaps."""
        cells = user_cells(self.encoding, np.nan_to_num(states), self.encoding.pixel_scale, as_means=True)[0]
        values = cells.numbers.astype(object if cells.words else np.float64)
        for column in cells.words:
            values[:, column] = cells.column(column)
        values[np.isnan(states[:, self.encoding.starts])] = np.nan
        return values

    def reconstructions(self, table: Encoded) -> np.ndarray:
        """An autoencoder's, as unit means."""
        return np.asarray(self.model._echo(table))

    def row_weights(self, table: Encoded, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """As training would weigh these rows, which for an alignment discounts near-copies."""
        return copy.copy(self.model)._row_weights(table, sample_weight) if self.is_undirected else sample_weight

    def hidden_means(self, table: Encoded) -> list[np.ndarray]:
        """For each hidden layer, from the bottom up."""
        model, hidden = self.model, self.machine.hidden
        if self.has_ratings:
            return [ratings.hidden_means(self.machine, table.matrix)]
        if isinstance(self.machine, Network):
            rows = model._filled(table) if isinstance(model, CodingModel) else model._inputs(table)
            return [forward_means(self.backend, self.machine.part(VISIBLE, k), rows) for k in hidden]
        return [*model._infer(model._on_device(), model._rows(table), *hidden).means.values()] if hidden else []

    def sampler(self) -> tuple[DeviceMachine, list[np.ndarray], int]:
        """The machine that chains run in, the biases that start them, and the depth of its lowest layer."""
        if self.is_undirected:
            machine = self.model._on_device()
            return machine, self.model._base_biases(machine), VISIBLE
        belief = self.model._fitted_model()
        top = DeviceMachine(self.backend, belief.top)
        return top, base_biases(belief.top, belief.top_rates), belief.recognition.last


def take_rows(source: Any, rows: np.ndarray) -> Any:
    """From an array, a sparse matrix, or a pandas or Polars frame."""
    if len(rows) == source.shape[0] and (np.diff(rows) > 0).all():
        return source
    return (source.tocsr() if sparse.issparse(source) else getattr(source, "iloc", source))[rows]

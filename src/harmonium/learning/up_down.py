"""One update of a deep belief network by the up-down algorithm (Hinton, Osindero & Teh 2006)."""

import numpy as np

from harmonium.backends import Backend, Rows, States
from harmonium.learning.backpropagation import NEGATIVE_SQUARED_ERROR, negative_squared_error
from harmonium.learning.epochs import Epochs
from harmonium.learning.plan import Plan
from harmonium.learning.state import TrainingState
from harmonium.learning.step import Step
from harmonium.likelihood.belief import label_probabilities
from harmonium.model.belief_network import LABELS, BeliefNetwork
from harmonium.model.machine import HIDDEN, VISIBLE
from harmonium.model.network import DeviceNetwork
from harmonium.sampling.forward import forward_means
from harmonium.sampling.population import Population


class UpDown(Step):
    """The top RBM's own step, on states that the recognition network draws from the data.

    The generative network learns to predict those states from above. If the network `dreams`, the recognition
    network learns to predict from below the states that are drawn downwards from the RBM's chains.
    """

    def __init__(
        self,
        backend: Backend,
        belief: BeliefNetwork,
        rows: Rows,
        labels: Rows | None,
        dreams: bool,
        epochs: Epochs,
        plan: Plan,
        state: TrainingState,
    ) -> None:
        self._labels = labels
        self._up, self._down = DeviceNetwork(backend, belief.recognition), DeviceNetwork(backend, belief.generative)
        super().__init__(backend, belief.top, rows, None, epochs, plan, state)
        self.model, self.score_name, self.error_period = belief, NEGATIVE_SQUARED_ERROR, 1
        self.include(self._up.parameters + self._down.parameters, state)
        if dreams:
            dream = self._like(self._down, self._fantasy)
            dream.sweep(belief.generative.hidden)
            self._record_delta_rule(self._up, dream.current[::-1])
        self._record_delta_rule(self._down, self._wake[::-1])

    def scores(self, model: BeliefNetwork, subset: np.ndarray) -> np.ndarray:  # type: ignore[override]
        if self._labels:
            chances = label_probabilities(self.backend, model, self.rows, subset)
            return negative_squared_error(self.backend, model.top.layers[LABELS], chances, self._labels, subset)
        echo = forward_means(self.backend, model.encoder.followed_by(model.decoder), self.rows, subset)
        return negative_squared_error(self.backend, model.generative.layers[-1], echo, self.rows, subset)

    def _like(self, network: DeviceNetwork, inputs: States) -> Population:
        rows = Population(self.program, network, inputs.n_rows, inputs.sizes)
        rows.current[0] = inputs
        return rows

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

    title = "Up-down"

    def __init__(
        self,
        backend: Backend,
        rows: Rows,
        labels: Rows | None,
        dreams: bool,
        belief: BeliefNetwork,
        epochs: Epochs,
        plan: Plan,
        state: TrainingState,
    ) -> None:
        self._labels = labels
        self._up, self._down = DeviceNetwork(backend, belief.recognition), DeviceNetwork(backend, belief.generative)
        super().__init__(backend, belief.top, rows, None, epochs, plan, state)
        self.model, self.score_name = belief, NEGATIVE_SQUARED_ERROR
        self.include(self._up.parameters + self._down.parameters, state)
        if dreams:
            dream = self._fed(self._down, self._fantasy)
            dream.sweep(belief.generative.hidden)
            self._record_delta_rule(self._up, dream.current[::-1])
        self._record_delta_rule(self._down, self._wake[::-1], measures=True)

    def scores(self, model: BeliefNetwork, subset: np.ndarray) -> np.ndarray:  # type: ignore[override]
        if self._labels:
            chances = label_probabilities(self.backend, model, self.rows, subset)
            return negative_squared_error(self.backend, model.top.layers[LABELS].units, chances, self._labels, subset)
        echo = forward_means(self.backend, model.encoder.followed_by(model.decoder), self.rows, subset)
        return negative_squared_error(self.backend, model.generative.layers[-1].units, echo, self.rows, subset)

    def _read(self, into: Population, batches: np.ndarray, *, redraw: bool) -> None:
        like = into.draws[VISIBLE]
        wake = Population(into.program, self._up, like.n_rows, like.sizes) if self._up.layout.hidden else into
        super()._read(wake, batches, redraw=redraw)
        if wake is not into:
            wake.sweep(self._up.layout.hidden)
            into.current[VISIBLE] = into.draws[VISIBLE] = wake.current[-1]
        self._wake = wake.current[: len(self._up.sizes)]
        if self._labels:
            into.program.read(into.draws[LABELS], self._labels, batches)

    def _enters_by_means(self, layer: int) -> bool:
        return layer == HIDDEN

    def _record_data_phase(self) -> Population:
        data = self._batch()
        self._read(data, self.batches, redraw=True)
        data.sweep([HIDDEN], draw=self.plan.method == "cd", means=True)
        return data

    def _record_sweeps(self, chains: Population, reconstructed: Population | None = None) -> list[States]:
        for remaining in reversed(range(self.plan.n_gibbs_steps)):
            chains.sweep([VISIBLE, LABELS] if self._labels else [VISIBLE])
            chains.sweep([HIDDEN], means=not remaining)
        if reconstructed:
            self._record_error(reconstructed)
        self._fantasy = chains.current[VISIBLE]
        return self._statistics(chains)

    def _record_error(self, data: Population) -> Population:
        """The data's own reconstruction comes with the generative network's update, if there is one."""
        return data if self._up.layout.hidden else super()._record_error(data)

    def _record_delta_rule(self, network: DeviceNetwork, states: list[States], *, measures: bool = False) -> None:
        """Make each layer's states more probable given those of the layer before."""
        guess = self._fed(network, states[0])
        for k in network.layout.hidden:
            guess.sweep([k], draw=False, means=True)
            errors, guess.current[k] = guess.current[k], states[k]
            if measures and k == len(states) - 1:
                with self.program.every(self.error_period):
                    self.program.record_squared_error(self.errors, states[k], errors)
            self.program.subtract_from(states[k], errors)
            ascents = self.ascent(network.upward[k - 1], self.plan.weight_decay), self.ascent(network.biases[k])
            self.program.follow_errors(*ascents, states[k - 1], errors)

    def _fed(self, network: DeviceNetwork, inputs: States) -> Population:
        rows = Population(self.program, network, inputs.n_rows, inputs.sizes)
        rows.current[0] = inputs
        return rows

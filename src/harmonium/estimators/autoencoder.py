"""The deep autoencoder."""

from typing import Any

import numpy as np

from harmonium.backends import Rows
from harmonium.data.encoding import Encoded
from harmonium.data.overshoots import warn_of_clipping
from harmonium.data.states import overshoots
from harmonium.estimators import deep_defaults
from harmonium.estimators.coding import CodingModel
from harmonium.estimators.deep_call import Call
from harmonium.estimators.editable import PublicParameter
from harmonium.estimators.network_files import describe_chain, restore_chain
from harmonium.estimators.piecewise import piecewise
from harmonium.formulas.units import GAUSSIAN, Units
from harmonium.learning.plan import Plan
from harmonium.learning.softening import softened
from harmonium.model.network import Network
from harmonium.sampling.forward import forward_means


class DeepAutoencoder(CodingModel):
    """A stack of RBMs, unrolled into an encoder and a decoder, and fine-tuned (Hinton & Salakhutdinov 2006).

    The code layer is linear and the others are logistic. Backpropagation minimises the cross-entropy of discrete
    columns plus half the squared error of real ones, which are standardised.
    Every "auto" is chosen from the table's size; a value that you give is obeyed.

    Args:
        hidden_layer_sizes: The encoder's layers. The last is the code.
        visible: The columns' units, as for `RBM`.
        pretraining_epochs: Passes over the rows for each RBM. By default at most `n_epochs`.
        method, n_gibbs_steps, n_chains: How the RBMs run their chains, as for `RBM`.
        n_epochs: Passes of fine-tuning. By default it stops by itself.
        batch_size, weight_decay, momentum: For fine-tuning.
        optimizer: "adam", the default, or "sgd".
        learning_rate: Where fine-tuning's rate starts. It falls linearly to zero.
        validation_fraction: The share of rows held out of fine-tuning, and scored during it.
        warm_start: Whether `fit` goes on fine-tuning from the present state.
        checkpoint: A file that `fit` keeps writing, and from which the same call resumes, at any stage.
        random_state, device, n_threads, verbose: As for `RBM`.

    Attributes:
        hidden_layer_sizes_: The sizes in use.
        weights_, biases_: Lists, from the input through the code to the output. They act on unit states.
        history_: A dict per epoch of fine-tuning, with "epoch", the summed squared "error" and any validation score.
        input_model_: The lowest RBM, which fills gaps.

    Example:
        >>> from sklearn.datasets import load_digits
        >>> X = load_digits().data / 16
        >>> DeepAutoencoder((64, 2), n_epochs=5, random_state=0).fit_transform(X).shape
        (1797, 2)
    """

    weights_ = PublicParameter()
    biases_ = PublicParameter()

    @piecewise
    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Each row's squared error over its known cells.

        Pixels count from 0 to 1, real columns in standard deviations, stretched ones in their spans, and categories as
        one-hot probabilities.
        """
        table = self._encode_inputs(X)
        states = forward_means(self._backend(), Network.of_inputs(self.encoding_.units), table.rows)
        is_known = True if table.gaps is None else table.gaps == 0
        return np.asarray(np.square(self._echo(table) - states).sum(axis=1, dtype=np.float64, where=is_known))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean of `reconstruction_error`. `y` is ignored."""
        return -float(self.reconstruction_error(X).mean())

    def _default_sizes(self) -> tuple[int, ...]:
        return deep_defaults.autoencoder_sizes(self.encoding_.n_units)

    def _halves(self) -> tuple[Network, Network]:
        network, depth = self._fitted_model(), len(self.hidden_layer_sizes_)
        return network.part(0, depth), network.part(depth, network.last)

    def _pretrain(self, call: Call) -> Network:
        stack = self._stack(call, deep_defaults.autoencoder_pretraining, code="gaussian")
        unrolled = Network.upward(stack).followed_by(Network.downward(stack)).with_unit_variance()
        # A narrow code needs the stack's curvature. A wide one needs to pass on detail, as a linear map does.
        is_wide = 2 * self.hidden_layer_sizes_[-1] >= len(self.encoding_.units.families)
        if is_wide and self._has_overfit_stack(call) and not call.is_interrupted:
            unrolled = softened(self._backend(), unrolled, *call.some_inputs(self._backend(), self._filled))
        return self._livened(call, unrolled, self._filled)

    def _has_overfit_stack(self, call: Call) -> bool:
        """On a small table. The stack over binary columns serves as it is."""
        return deep_defaults.may_overfit_in_pretraining(call.fixed, call.n_rows) and not self.encoding_.units.is_binary

    def _backpropagation_plan(self, call: Call, network: Network, n_rows: int) -> Plan:
        plan = super()._backpropagation_plan(call, network, n_rows)
        return deep_defaults.relearning(plan, call.fixed, n_rows) if self._has_overfit_stack(call) else plan

    def _fine_tune(self, call: Call) -> None:
        rows = call.inputs(self._filled)
        targets = rows if self.encoding_.ranges is None else call.inputs(self._reachable)
        self._backpropagate(call, self._model, rows, targets, [0.0] * self._model.last, is_last=True)

    def _reachable(self, table: Encoded) -> Rows:
        """Later rows may pass the range of a stretched column, which its logistic output cannot."""
        states = forward_means(self._backend(), Network.of_inputs(self.encoding_.units), self._filled(table))
        if n_cells := np.count_nonzero(overshoots(states) > 0):
            warn_of_clipping(int(n_cells), "well outside the range that this autoencoder can reconstruct")
        return self._backend().rows(states.clip(0, 1))

    def _describe_model(self) -> dict[str, Any]:
        return {"network": describe_chain(self._fitted_model())}

    def _restore_model(self, document: dict[str, Any]) -> Network:
        visible, sizes = self.encoding_.units, self.hidden_layer_sizes_
        units = {0: visible, len(sizes): Units.of(GAUSSIAN, sizes[-1]), -1: visible}
        network = restore_chain(Network, document["network"], units)
        if network.last != 2 * len(sizes):
            raise ValueError("the network has another depth")
        return network

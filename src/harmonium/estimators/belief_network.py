"""The deep belief network."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.data.encoding import Encoded
from harmonium.estimators import deep_defaults
from harmonium.estimators.annealed import value_or_warning
from harmonium.estimators.coding import CodingModel
from harmonium.estimators.deep_call import Call
from harmonium.estimators.editable import PublicParameter
from harmonium.estimators.network_files import describe_belief, restore_belief
from harmonium.estimators.piecewise import Parts, piecewise
from harmonium.estimators.rbm import RBM
from harmonium.estimators.stacking import MirroringRBM
from harmonium.likelihood.belief import variational_bound
from harmonium.likelihood.estimate import Estimate
from harmonium.model.belief_network import BeliefNetwork
from harmonium.model.network import Network


class DeepBeliefNetwork(CodingModel):
    """An RBM on top of a directed network: trained greedily, then by up-down (Hinton, Osindero & Teh 2006).

    The parameters are those of `DeepAutoencoder`. Fine-tuning here is up-down, so `method`, `n_gibbs_steps` and
    `n_chains` also set how its top RBM runs.

    Attributes:
        hidden_layer_sizes_: The sizes in use.
        weights_: For each pair of layers, lowest first, a matrix of shape (below, above). All but the last, which is
            the top RBM's, are generative: they lead down. They act on unit states.
        visible_bias_, hidden_biases_: The generative model's biases.
        recognition_weights_, recognition_biases_: These lead up, to each hidden layer but the top one.
        history_: A dict per epoch of up-down, with "epoch" and the summed squared reconstruction "error".
        input_model_: The lowest RBM as pretrained, which fills gaps.

    Example:
        >>> X = np.repeat(np.eye(4), 50, axis=0)
        >>> DeepBeliefNetwork((6, 6), random_state=0).fit(X).log_likelihood(X).is_bound
        True
    """

    _PARAMETERS = "weights_", "visible_bias_", "hidden_biases_", "recognition_weights_", "recognition_biases_"
    weights_ = PublicParameter()
    visible_bias_ = PublicParameter()
    hidden_biases_ = PublicParameter()
    recognition_weights_ = PublicParameter()
    recognition_biases_ = PublicParameter()

    def sample(
        self, n_samples: int = 1, given: Any = None, n_steps: int | None = None, random_state: Any = None
    ) -> Any:
        """Draw rows: a sample of the top RBM for each, and then one pass down.

        The arguments are those of `RBM.sample`. With `given`, the lowest RBM draws the free cells.
        """
        if given is not None:
            return self._rbm_for_gaps().sample(n_samples, given, n_steps, random_state)
        return self._draw(self._fitted_model(), n_samples, n_steps, random_state)

    def impute(
        self, X: Any, *, probabilities: bool = False, n_draws: int | None = None, random_state: Any = None
    ) -> Any:
        """`RBM.impute`, by the lowest RBM."""
        return self._rbm_for_gaps().impute(X, probabilities=probabilities, n_draws=n_draws, random_state=random_state)

    @piecewise
    def free_energy(self, X: Any) -> np.ndarray:
        """An upper bound on −log p(v) − log Z for each row."""
        return self._top_rbm().free_energy(X) if self._is_shallow() else -self._weigh(self._encode(X))

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_temperatures: int | None = None,
        n_runs: int | None = None,
        random_state: Any = None,
    ) -> Estimate:
        """log Z of the top RBM, which is also the network's. The arguments are those of `RBM.log_partition`."""
        options: Any = {"n_temperatures": n_temperatures, "n_runs": n_runs, "random_state": random_state}
        return self._top_rbm().log_partition(method, **options)

    def log_likelihood(
        self,
        X: Any,
        method: str = "auto",
        *,
        n_temperatures: int | None = None,
        n_runs: int | None = None,
        random_state: Any = None,
    ) -> Estimate:
        """The variational lower bound on the rows' mean log-probability (Salakhutdinov & Murray 2008), in nats.

        With one hidden layer it is the log-probability itself. The other arguments are those of `log_partition`.
        """
        options: Any = {"n_temperatures": n_temperatures, "n_runs": n_runs, "random_state": random_state}
        if self._is_shallow():
            return self._top_rbm().log_likelihood(X, method, **options)
        parts = Parts(X, self._encode)
        bound = self.log_partition(method, **options).subtracted_from(float(parts.collect(self._weigh).mean()))
        return self._lowest_rbm()._noted(replace(bound, is_bound=True), parts.greyest)

    def score_samples(self, X: Any) -> np.ndarray:
        """The bound on log p of each row's known cells, in nats."""
        if self._is_shallow():
            return self._top_rbm().score_samples(X)
        parts, log_z = Parts(X, self._encode), value_or_warning(self.log_partition())
        scores = parts.collect(lambda table: self._weigh(table) - log_z)
        self._lowest_rbm()._warn_if_grey(parts.greyest)
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def _views(self, model: Any) -> dict[str, Any]:
        visible, *hidden = reversed(model.decoder.layers)
        return {
            "weights_": [weights.T for weights in reversed(model.decoder.weights)],
            "visible_bias_": visible.bias,
            "hidden_biases_": [layer.bias for layer in hidden],
            "recognition_weights_": model.recognition.weights,
            "recognition_biases_": model.recognition.biases,
        }

    def _faint_share(self) -> float:
        return 1.0  # Never, as its likelihood is that of the cells themselves.

    def _is_shallow(self) -> bool:
        return not self._fitted_model().recognition.hidden

    def _weigh(self, table: Encoded) -> np.ndarray:
        lowest = self._lowest_rbm()
        bounds = variational_bound(self._backend(), self._fitted_model(), self._rows(table), self._filled(table))
        return bounds - lowest._log_scale(lowest._on_device(), table)

    def _lowest_rbm(self) -> RBM:
        check_is_fitted(self)
        rbm: RBM = self._borrowed(self.input_model_)
        return rbm

    def _rbm_for_gaps(self) -> RBM:
        return self._top_rbm() if self._is_shallow() else self._lowest_rbm()

    def _top_rbm(self) -> RBM:
        belief = self._fitted_model()
        if self._is_shallow():
            rbm = self._lowest_rbm()
            rbm._set_machine(belief.top)
        else:
            visible_bias, hidden_bias, weights = belief.top.parameters
            rbm = self._borrowed(RBM.from_parameters(weights, visible_bias, hidden_bias))
            rbm._training = self._training  # Backward annealing starts from its chains.
        rbm.base_rates_, rbm._log_z = belief.top_rates, self._lowest_rbm()._log_z
        return rbm

    def _default_sizes(self) -> tuple[int, ...]:
        return deep_defaults.belief_network_sizes(self.encoding_.n_units)

    def _halves(self) -> tuple[Network, Network]:
        belief = self._fitted_model()
        return belief.encoder, belief.decoder

    def _pretrain(self, call: Call) -> BeliefNetwork:
        return self._belief(call, self._stack(call, deep_defaults.generative_pretraining, upper=MirroringRBM))

    def _fine_tune(self, call: Call) -> None:
        self._run_up_down(call, self._model, is_last=True)

    def _describe_model(self) -> dict[str, Any]:
        return {"belief_network": describe_belief(self._fitted_model())}

    def _restore_model(self, document: dict[str, Any]) -> BeliefNetwork:
        return restore_belief(document["belief_network"], self.encoding_.units, None)

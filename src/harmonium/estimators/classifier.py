"""The deep classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
lazy from sklearn.metrics import accuracy_score

from harmonium.data.large.target_column import split_target
from harmonium.data.schema import listed
from harmonium.data.targets import one_hot, read_labels
from harmonium.estimators import deep_defaults
from harmonium.estimators.deep_call import Call
from harmonium.estimators.network_files import describe_belief, restore_belief
from harmonium.estimators.piecewise import piecewise
from harmonium.estimators.predictor import DeepPredictor
from harmonium.formulas.units import CATEGORICAL, Units
from harmonium.learning.livening import decisive
from harmonium.likelihood.belief import label_probabilities
from harmonium.model.belief_network import LABELS, BeliefNetwork
from harmonium.model.network import Network
from harmonium.sampling.base_rates import column_means
from harmonium.sampling.forward import forward_draws, forward_means

_FEWEST_ROWS_PER_CLASS_TO_SPLIT = 5
_ANCHORS_PER_CLASS = 40


class DeepClassifier(ClassifierMixin, DeepPredictor):
    """Logistic layers that are pretrained without labels, and fine-tuned with them.

    Args:
        pretraining: "rbm" stacks RBMs and adds a softmax (Hinton & Salakhutdinov 2006). "dbn" joins label units to the
            top RBM of a belief network, which classifies by free energy and can draw rows of a class (Hinton, Osindero
            & Teh 2006). "dbm" starts from a deep Boltzmann machine, whose second layer's means become further inputs
            (Salakhutdinov & Hinton 2009). None starts from random weights.
        dropout, input_dropout: The shares of hidden units and of inputs that backpropagation drops.

    The other parameters are those of `DeepAutoencoder`.

    Attributes:
        classes_: The labels, sorted.
        hidden_layer_sizes_: The sizes in use.
        weights_, biases_: Lists, from the input to the output. They act on unit states.
        history_: A dict per epoch of fine-tuning, with "epoch", the summed squared "error" and any validation score.
        input_model_: The lowest RBM or the DBM, which fills gaps; None without pretraining.

    Example:
        >>> X, y = [[0.1, 7], [0.2, 8], [0.9, 1], [0.8, 2], [0.7, 2]], ["low", "low", "high", "high", None]
        >>> DeepClassifier(visible="gaussian", random_state=0).fit(X, y).predict([[0.85, 1.5]]).tolist()
        ['high']
    """

    classes_: np.ndarray

    @piecewise
    def predict_proba(self, X: Any) -> np.ndarray:
        """Of shape (rows, classes), in the order of `classes_`."""
        model = self._fitted_model()
        if self._is_belief_network():
            return label_probabilities(self._backend(), model, self._filled(self._encode_inputs(X)))
        chances = self._outputs(X)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        places = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        X, y = split_target(X, y)
        predictions = self.predict(X)
        labels, is_known = read_labels(y, len(predictions))
        weights = self._weights_of(is_known, sample_weight)
        return float(accuracy_score(labels, predictions[is_known], sample_weight=weights))

    def _is_belief_network(self) -> bool:
        return getattr(self, "pretraining_", self.pretraining) == "dbn"

    @available_if(_is_belief_network)
    def sample(
        self, n_samples: int = 1, given: Any = None, n_steps: int | None = None, random_state: Any = None
    ) -> Any:
        """Draw rows of the class `given`, or of any class. Only for `pretraining="dbn"`; otherwise as `RBM.sample`."""
        belief, classes = self._fitted_model(), self.classes_.tolist()
        if given is None:
            assert self._training is not None
            # Centring has kept the labels' running means. Before up-down, their biases are the shares' logarithms.
            offsets = self._training.offsets
            shares = offsets[LABELS].astype(np.float64) if offsets else np.exp(belief.top.layers[LABELS].bias)
        elif np.isscalar(given) and given in classes:
            shares = np.arange(len(classes)) == classes.index(given)
        else:
            raise ValueError(f"given must be one of the classes {listed(classes)}, not {given!r}.")
        return self._draw(belief, n_samples, n_steps, random_state, shares)

    def _targets(self, y: Any, n_rows: int, weights: np.ndarray | None, *, reset: bool) -> tuple[Any, np.ndarray]:
        labels, is_known = read_labels(y, n_rows)
        if reset:
            self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y holds only one class, {listed(self.classes_.tolist())}. A classifier needs two or more."
            )
        return one_hot(labels, is_known, self.classes_), is_known

    def _held_out_count(self, call: Call) -> int:
        """With few rows per class, whole classes would be held out, and their score would stop training at once."""
        is_scarce = len(call.pool) < _FEWEST_ROWS_PER_CLASS_TO_SPLIT * len(self.classes_)
        if is_scarce and "validation_fraction" not in call.fixed:
            return 0
        return super()._held_out_count(call)

    def _output_units(self) -> Units:
        return Units([CATEGORICAL], len(self.classes_))

    def _as_network(self, model: Any) -> Network:
        return (
            model.recognition.followed_by(Network(model.top.layers, model.top.couplings))
            if self._is_belief_network()
            else model
        )

    def _pretrain(self, call: Call) -> Any:
        if self.pretraining != "dbn":
            return super()._pretrain(call)
        assert call.targets is not None
        self.pretraining_ = self.pretraining
        stack = self._stack(call, deep_defaults.pretraining)
        recognition = Network.upward(stack).part(0, len(stack) - 1)
        if recognition.hidden:
            trained = self._learn_targets(call, self._with_head(call, recognition), is_last=False)
            body = trained.part(0, len(stack) - 1)
            recognition = decisive(self._backend(), body, *call.some_inputs(self._backend(), self._filled))
        subset = call.pool.spread(len(call.pool.members))
        shares = column_means(self._backend(), self._output_units(), call.targets, subset)
        return self._belief(call, stack, recognition).with_labels(shares.clip(0.5 / len(call.pool)))

    def _fine_tune(self, call: Call) -> None:
        if self._is_belief_network():
            self._run_up_down(call, self._model, is_last=True)
        else:
            super()._fine_tune(call)

    def _calibrated(self, call: Call, belief: BeliefNetwork, seed: int) -> tuple[Any, np.ndarray | None]:
        """Other biases would change the predictions. So this only keeps some states of each class, to sample from."""
        assert call.targets is not None
        backend, rows = self._backend(), call.some_rows
        labels = forward_means(backend, Network.of_inputs(self._output_units()), call.targets, rows).argmax(axis=1)
        by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        chosen = np.concatenate([places[:: -(-len(places) // _ANCHORS_PER_CLASS)] for places in by_class])
        states = forward_draws(backend, belief.recognition, call.inputs(self._filled), [seed], rows[chosen])
        return belief, np.column_stack([states, labels[chosen]]).astype(np.float32)

    def _describe_model(self) -> dict[str, Any]:
        return (
            {"belief_network": describe_belief(self._fitted_model())}
            if self._is_belief_network()
            else super()._describe_model()
        )

    def _restore_model(self, document: dict[str, Any]) -> Any:
        if self._is_belief_network():
            return restore_belief(document["belief_network"], self.encoding_.units, self._output_units())
        return super()._restore_model(document)

    def _document(self) -> dict[str, Any]:
        kind = self.classes_.dtype.kind
        return {**super()._document(), "classes": self.classes_ if kind in "biuf" else self.classes_.tolist()}

    def _restore(self, document: dict[str, Any]) -> Self:
        self.classes_ = np.asarray(document["classes"])
        if self.classes_.ndim != 1:
            raise ValueError("the classes are no list")
        return super()._restore(document)

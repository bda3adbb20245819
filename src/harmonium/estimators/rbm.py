"""The restricted Boltzmann machine."""

import os
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.errors import ModelFileError
from harmonium.estimators import defaults
from harmonium.estimators.checks import check_choice, check_count, check_memory, check_parameter, is_auto
from harmonium.estimators.trainable import TrainableModel
from harmonium.formulas.units import Binary
from harmonium.model.machine import Machine
from harmonium.storage import matlab

_COPIES_IN_TRAINING = 8


class RBM(TrainableModel):
    """A restricted Boltzmann machine with binary units: E(v, h) = −vᵀWh − aᵀv − bᵀh.

    Every "auto" is chosen from the data; a value that you give is obeyed exactly.

    Args:
        n_hidden: Hidden units. By default twice the columns, between 16 and 500.
        visible: "binary" takes values in [0, 1]. "auto" also takes pixels from 0 to 255.
        hidden: "binary".
        recipe: "hinton2006" makes every "auto" mean what it does in that paper; see `RBM.hinton2006`.
        method: "pcd", persistent contrastive divergence (Tieleman 2008), or "cd" (Hinton 2002).
        n_gibbs_steps: Sweeps of the chains per update: the k of CD-k. It is 1 if you give `method` or `n_epochs`.
        n_chains: Persistent chains. By default `batch_size`.
        n_epochs: Passes over the rows. By default training stops by itself.
        batch_size: Rows per update, by default 100.
        optimizer: "adam" or "sgd". By default Adam, unless you give `learning_rate`.
        learning_rate: A constant rate. By default the rate falls linearly to zero.
        momentum: For Adam, the decay of the gradient's running mean.
        weight_decay: `weight_decay * W` is subtracted from the gradient. Biases do not decay.
        centering: Whether to use centred gradients (Montavon & Müller 2012).
        validation_fraction: The share of rows held out and scored during training.
        warm_start: Whether `fit` goes on from the present state, for `n_epochs` more.
        checkpoint: A file that `fit` writes about once a second, and from which the same call resumes.
        random_state: One seed gives one model, whatever the number of threads.
        device: "cpu".
        n_threads: The most threads to use. By default every core.
        verbose: Whether to show a progress bar. By default only in a terminal or notebook.

    Attributes:
        weights_: W, of shape (visible, hidden).
        visible_bias_, hidden_bias_: a and b.
        history_: A dict per epoch, with "epoch", the summed squared reconstruction "error" and,
            where it was measured, "validation_pseudo_likelihood".
        base_rates_: The training columns' means, or None for imported parameters.
        pixel_scale_: 255 if the model was fitted on 0–255 pixels, else 1.

    Example:
        >>> X = np.repeat(np.eye(4), 50, axis=0)
        >>> rbm = RBM(n_hidden=8, random_state=0).fit(X)
        >>> round(float(rbm.log_likelihood(X)), 1)  # log ¼
        -1.4
    """

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        visible: str = "auto",
        hidden: str = "binary",
        recipe: str | None = None,
        method: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        centering: bool | str = "auto",
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = None,
        device: str = "cpu",
        n_threads: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.n_hidden = n_hidden
        self.visible = visible
        self.hidden = hidden
        self.recipe = recipe
        self.method = method
        self.n_gibbs_steps = n_gibbs_steps
        self.n_chains = n_chains
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.centering = centering
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def hinton2006(cls, n_hidden: int | str = "auto", n_epochs: int = 50, **settings: Any) -> Self:
        """The recipe of `rbm.m` (Hinton & Salakhutdinov 2006).

        CD-1 on batches of 100, from weights of 0.1 · randn and zero biases. The rate is 0.1, the weight cost
        0.0002, and momentum 0.5 for five epochs and then 0.9. Hidden states are sampled once; the
        reconstruction and all statistics use probabilities.
        """
        return cls(n_hidden, recipe="hinton2006", n_epochs=n_epochs, **settings)

    @classmethod
    def from_parameters(cls, weights: Any, visible_bias: Any, hidden_bias: Any, **settings: Any) -> Self:
        """A fitted model with copies of these parameters. `weights` has the shape (visible, hidden)."""
        weights = check_parameter("weights", weights).copy()
        n_visible, n_hidden = weights.shape
        biases = [
            check_parameter(name, np.atleast_1d(np.squeeze(bias)), (size,)).copy()
            for name, bias, size in [("visible_bias", visible_bias, n_visible), ("hidden_bias", hidden_bias, n_hidden)]
        ]
        model = cls(**{"n_hidden": n_hidden, **settings})
        model._set_machine(Machine.restricted(weights, *biases))
        model.n_features_in_, model.pixel_scale_ = n_visible, 1
        model._forget_training()
        model._check_structure(is_continued=True)
        return model

    @classmethod
    def from_mat(cls, path: str | os.PathLike[str], layer: int | None = None, **settings: Any) -> Self:
        """Read the 2006 code's weights. `layer`, from 1, picks one where a file holds several."""
        parameters = matlab.read_rbm(path, layer)
        try:
            model = cls.from_parameters(*parameters)
        except (ValueError, TypeError) as error:
            raise ModelFileError(f"{path} does not hold a valid RBM: {error}") from error
        return model.set_params(**settings)

    def to_mat(self, path: str | os.PathLike[str], layer: int = 1) -> None:
        """Write the parameters under the names that the 2006 code gives that layer of its stack."""
        check_is_fitted(self)
        visible_bias, hidden_bias, weights = self._machine().parameters
        matlab.write_rbm(path, layer, weights, visible_bias, hidden_bias)

    def _machine(self) -> Machine:
        weights = check_parameter("weights_", self.weights_)
        if len(weights) != self.n_features_in_:
            raise ValueError(f"weights_ must have {self.n_features_in_} rows, one per column, not {len(weights)}.")
        return Machine.restricted(
            weights,
            check_parameter("visible_bias_", self.visible_bias_, weights.shape[:1]),
            check_parameter("hidden_bias_", self.hidden_bias_, weights.shape[1:]),
        )

    def _set_machine(self, machine: Machine) -> None:
        self.visible_bias_, self.hidden_bias_, self.weights_ = machine.parameters

    def _structure(self) -> tuple[Any, ...]:
        return (defaults.hidden_size(self.n_features_in_) if is_auto(self.n_hidden) else int(self.n_hidden),)

    def _check_structure(self, is_continued: bool) -> None:
        check_choice("visible", self.visible, ("auto", "binary"))
        check_choice("hidden", self.hidden, ("binary",))
        if is_auto(self.n_hidden):
            return
        if check_count("n_hidden", self.n_hidden) != (len(self.hidden_bias_) if is_continued else self.n_hidden):
            raise ValueError(
                f"n_hidden={self.n_hidden}, but the model's parameters have {len(self.hidden_bias_)} hidden units. "
                "Keep that number, or fit afresh with warm_start=False."
            )

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        (n_hidden,) = self._structure()
        shape = len(smoothed_rates), n_hidden
        n_bytes = _COPIES_IN_TRAINING * 4 * (shape[0] + 63) * (n_hidden + 63)
        check_memory(f"Training {shape[0]:,} × {n_hidden:,} weights", n_bytes, "Lower n_hidden.")
        if self.recipe == "hinton2006":
            weights = 0.1 * generator.standard_normal(shape, np.float32)
            return Machine.restricted(weights, np.zeros(shape[0]), np.zeros(n_hidden))
        rates = smoothed_rates, np.full(n_hidden, defaults.first_hidden_rate(n_hidden))
        weights = 0.04 * (generator.random(shape, np.float32) - 0.5)
        return Machine.restricted(weights, *(Binary.field_for_mean(np, rate) for rate in rates))

    def _document(self) -> dict[str, Any]:
        visible_bias, hidden_bias, weights = self._machine().parameters
        return {**super()._document(), "weights": weights, "visible_bias": visible_bias, "hidden_bias": hidden_bias}

    def _restore(self, document: dict[str, Any]) -> Self:
        self._set_machine(Machine.restricted(document["weights"], document["visible_bias"], document["hidden_bias"]))
        return super()._restore(document)

"""The restricted Boltzmann machine."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.backends import Rows
from harmonium.errors import ModelFileError
from harmonium.estimators import defaults
from harmonium.estimators.checks import check_indices, check_parameter
from harmonium.estimators.shallow import ShallowModel
from harmonium.learning.epochs import Pool
from harmonium.learning.plan import Plan
from harmonium.likelihood import ratings
from harmonium.model.finiteness import with_finite_weights
from harmonium.model.machine import DeviceMachine, Machine
from harmonium.storage import matlab

_ROWS_FOR_COVARIANCE = 5_000


class RBM(ShallowModel):
    """A restricted Boltzmann machine: E(v, h) = −vᵀWh − aᵀv − bᵀh.

    Every "auto" is chosen from the data; a value that you give is obeyed exactly.

    Args:
        n_hidden: Hidden units. By default twice the columns, between 16 and 500.
        visible: "binary", "spin", "categorical" or "gaussian"; a list with one per column, or a dict for some.
            Under "auto", the values decide.
        hidden: "binary", "spin", "gaussian" or "relu".
        absent: What a sparse matrix's absent entries are: "zero", or "unknown" if it holds ratings.
        sequence_identity: Rows that agree in this share of the columns share one weight. By default 0.8 for
            an alignment and None for other tables.
        recipe: "hinton2006" makes every "auto" mean what it does in that paper; see `RBM.hinton2006`.
        effort: "low", "medium", "high" or a factor. It scales the budgets of training, sampling and scoring.
        method: "pcd", persistent contrastive divergence (Tieleman 2008); "cd" (Hinton 2002); "pt", with
            parallel tempering (Desjardins et al. 2010); or "ptt", with trajectory tempering (Béreux et al. 2025).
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
        device: "cpu"; or with PyTorch "cuda", "cuda:N", "mps" or "torch:cpu", which `torchrun` can distribute.
        n_threads: The most threads to use. By default every core.
        verbose: Whether to show a progress bar. By default only in a terminal or notebook.

    Attributes:
        weights_: W, of shape (visible, hidden).
        visible_bias_, hidden_bias_: a and b.
        visible_variance_: σ² of each Gaussian visible unit, and 1 for the others.
        visible_units_, categories_: Each column's kind of unit, and its categories.
        history_: A dict per epoch, with "epoch", the summed squared reconstruction "error" and,
            where it was measured, a validation score.
        base_rates_: The visible units' means in training, or None for imported parameters.
        pixel_scale_: 255 if the model was fitted on 0–255 pixels, else 1.

    Example:
        >>> X = np.repeat(np.eye(4), 50, axis=0)
        >>> rbm = RBM(n_hidden=8, random_state=0).fit(X)
        >>> round(float(rbm.log_likelihood(X)), 1)  # log ¼
        -1.4
    """

    _FEWEST_HIDDEN = 1

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        visible: Any = "auto",
        hidden: str = "binary",
        absent: str = "zero",
        sequence_identity: float | str | None = "auto",
        recipe: str | None = None,
        effort: float | str = "medium",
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
        self.absent = absent
        self.sequence_identity = sequence_identity
        self.recipe = recipe
        self.effort = effort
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
    def from_parameters(
        cls,
        weights: Any,
        visible_bias: Any,
        hidden_bias: Any,
        *,
        visible_variance: Any = None,
        categories: Any = None,
        **settings: Any,
    ) -> Self:
        """A fitted model with copies of these parameters. `weights` has the shape (visible units, hidden units).

        `categories` has a list for each categorical column, or one list or count for all.
        """
        weights = check_parameter("weights", weights)
        model = cls(**{"n_hidden": weights.shape[1], **settings})
        return model._take_parameters(weights, visible_bias, hidden_bias, visible_variance, categories)

    @classmethod
    def from_mat(cls, path: str | os.PathLike[str], layer: int | None = None, **settings: Any) -> Self:
        """Read the 2006 code's weights. `layer`, from 1, picks one where a file holds several."""
        found, *parameters = matlab.read_rbm(path, layer)
        try:
            model = cls.from_parameters(*parameters, hidden="gaussian" if found == matlab.CODE_LAYER else "binary")
        except (ValueError, TypeError) as error:
            raise ModelFileError(f"{path} does not hold a valid RBM: {error}") from error
        return model.set_params(**settings)

    def to_mat(self, path: str | os.PathLike[str], layer: int | None = None) -> None:
        """Write the parameters under the names that the 2006 code gives that layer of its stack."""
        check_is_fitted(self)
        if not self.encoding_.is_plain or self.hidden_units_ not in ("binary", "gaussian"):
            raise ValueError("That format holds only 0/1 visible units, under binary or Gaussian ones. Use save.")
        visible_bias, hidden_bias, weights = self._machine().parameters
        layer = (1 if self.hidden_units_ == "binary" else matlab.CODE_LAYER) if layer is None else layer
        if (layer == matlab.CODE_LAYER) != (self.hidden_units_ == "gaussian"):
            raise ValueError(f"Layer {matlab.CODE_LAYER}, and only that, has Gaussian hidden units. Leave `layer` out.")
        matlab.write_rbm(path, layer, weights, visible_bias, hidden_bias)

    def predict_ratings(self, X: Any, users: Any, items: Any) -> np.ndarray:
        """The expected rating for each pair of a row of `X` and a column, given the ratings in that row."""
        table, machine = self._encode(X), self._machine()
        if not self._has_ratings:
            raise ValueError("predict_ratings is for models fitted with absent='unknown'. Use impute.")
        users, items = np.broadcast_arrays(
            check_indices("users", users, table.rows.n_rows), check_indices("items", items, self.n_features_in_)
        )
        found = ratings.log_chances(machine, ratings.hidden_means(machine, table.matrix), users.ravel(), items.ravel())
        return (np.exp(found) @ self.encoding_.lists[0]).reshape(users.shape)

    def _default_n_hidden(self) -> int:
        return defaults.HIDDEN_SIZE_FOR_RATINGS if self._has_ratings else defaults.hidden_size(self.encoding_.n_units)

    def _plan(self, fixed: dict[str, Any], job: defaults.Job) -> tuple[Plan, int]:
        plan, n_held_out = super()._plan(fixed, job)
        if not job.machine.has_discrete_layer:
            plan = replace(plan, calibrates=plan.stops_early and plan.rate_decays)  # Both are left to us.
        return plan, n_held_out

    def _calibrated(self, rows: Rows, pool: Pool, machine: Machine, seed: int) -> tuple[Machine, np.ndarray | None]:
        """Between real layers, what needs correcting is the spread of the one mode."""
        if machine.has_discrete_layer:
            return super()._calibrated(rows, pool, machine, seed)
        subset = pool.spread(_ROWS_FOR_COVARIANCE)
        states = self._complete_states(DeviceMachine(self._backend(), machine), rows, subset)
        return with_finite_weights(machine, states), None

"""scikit-learn's `BernoulliRBM`, on harmonium's trainer."""

import copy
import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from harmonium.backends import Rows, get_backend
from harmonium.data.encoding import Encoding
from harmonium.data.large.opening import all_rows, open_large
from harmonium.data.large.staging import Staging
from harmonium.data.large.stream import Stream
from harmonium.data.table import is_in_unit_range
from harmonium.estimators.checks import check_count, check_number, check_parameter, check_seed
from harmonium.estimators.piecewise import piecewise
from harmonium.estimators.rbm import RBM
from harmonium.formulas.units import BINARY, Units
from harmonium.learning.epochs import Pool
from harmonium.learning.interrupts import deferred_interrupt
from harmonium.learning.plan import Plan
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.step import Step
from harmonium.learning.trainer import Trainer
from harmonium.learning.windows import StreamedPool
from harmonium.likelihood.posterior import Inference
from harmonium.model.machine import HIDDEN, VISIBLE, Coupling, DeviceMachine, Layer, Machine
from harmonium.model.matrices import check_structure
from harmonium.model.random_weights import normal_weights
from harmonium.sampling.samples import one_sweep


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A drop-in for `sklearn.neural_network.BernoulliRBM`. docs/scikit-learn.md lists the differences."""

    components_: np.ndarray
    intercept_hidden_: np.ndarray
    intercept_visible_: np.ndarray
    h_samples_: np.ndarray
    n_features_in_: int

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A copy of a fitted scikit-learn `BernoulliRBM`."""
        check_is_fitted(model)
        ours = cls(**model.get_params())
        ours.__dict__.update({name: copy.deepcopy(value) for name, value in vars(model).items() if name.endswith("_")})
        return ours

    def to_rbm(self) -> RBM:
        """The same model as an `RBM`, which has likelihoods, samples, imputation and model files."""
        visible_bias, hidden_bias, weights = self._machine().parameters
        rbm = RBM.from_parameters(weights, visible_bias, hidden_bias)
        if hasattr(self, "feature_names_in_"):
            rbm._set_encoding(replace(rbm.encoding_, labels=self.feature_names_in_.tolist()))
        return rbm

    def fit(self, X: Any, y: Any = None) -> Self:
        matrix, rows, pool = self._read_for_training(X)
        generator = check_random_state(self.random_state)
        self._start(matrix, generator)
        n_epochs = check_count("n_iter", self.n_iter, minimum=0)
        for epoch in range(1, n_epochs + 1) if self.verbose else ():
            began = time.perf_counter()
            self._train(rows, pool, 1, self.batch_size, generator)
            score = self._noisy_scores(matrix, get_backend("cpu", None).rows(matrix)).mean()
            seconds = time.perf_counter() - began
            print(f"[{type(self).__name__}] Iteration {epoch}, pseudo-likelihood = {score:.2f}, time = {seconds:.2f}s")
        if n_epochs and not self.verbose:
            self._train(rows, pool, n_epochs, self.batch_size, generator)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One update, with all of `X` as its batch."""
        is_first = not hasattr(self, "components_")
        matrix, rows = self._read(X, reset=is_first)
        if is_first:
            self._start(matrix, self._generator())
        self._train(rows, Pool(np.arange(rows.n_rows)), 1, rows.n_rows, self._generator())
        return self

    @piecewise
    def transform(self, X: Any) -> np.ndarray:
        """Each hidden unit's probability of being on."""
        machine, (matrix, rows) = self._on_device(), self._read(X)
        means = Inference(machine, np.zeros(0), (HIDDEN,), weighs=False).of_rows(rows).means[HIDDEN]
        return means.astype(matrix.dtype, copy=False)

    def gibbs(self, v: Any) -> np.ndarray:
        """The visible units after one sweep from `v`."""
        machine, is_one_row = self._on_device(), np.ndim(v) == 1
        states = one_sweep(machine, self._read(np.atleast_2d(v) if is_one_row else v)[1], check_seed(self._generator()))
        return states[0] > 0 if is_one_row else states > 0

    @piecewise
    def score_samples(self, X: Any) -> np.ndarray:
        """A noisy estimate of each row's pseudo-likelihood, from flipping one random cell."""
        check_is_fitted(self)
        return self._noisy_scores(*self._read(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _generator(self) -> np.random.RandomState:
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        return self.random_state_

    def _read_for_training(self, X: Any) -> tuple[Any, Rows, Pool]:
        """The matrix, or a sample of a table on disk; the rows that training reads; and their pool."""
        table = open_large(X)
        matrix, rows = self._read(X if table is None else table.take(table.sample_numbers()), reset=True)
        if table is not None and isinstance(X, np.ndarray) and not is_in_unit_range(rows):
            table, (matrix, rows) = None, self._read(X)  # Only a stream must be in range.
        if table is None:
            return matrix, rows, Pool(np.arange(rows.n_rows))
        encoding, name = Encoding.for_parameters(table.n_columns), type(self).__name__
        stream = Stream(get_backend("cpu", None), table, encoding, name, surveys=True)
        if stream.has_gaps:
            raise ValueError(f"{table.name} contains NaN. Use harmonium.RBM, which takes gaps.")
        staging = Staging(stream, None, check_count("batch_size", self.batch_size))
        return matrix, staging.rows, StreamedPool.on(staging, None)

    def _read(self, X: Any, *, reset: bool = False) -> tuple[Any, Rows]:
        with all_rows(X, "one batch") as batch:
            check_structure(batch)
            matrix = check_array(
                batch,
                "csr",
                dtype=[np.float64, np.float32],
                order="C",
                ensure_all_finite=False,
                estimator=self,
                input_name="X",
            )
        if sparse.issparse(matrix) and not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows = get_backend("cpu", None).rows(matrix)
        if not np.isfinite(rows.fingerprints).all():  # Which spares good data a second pass.
            assert_all_finite(matrix, estimator_name=type(self).__name__, input_name="X")
        validate_data(self, batch, reset=reset, skip_check_array=True)
        if not is_in_unit_range(rows):
            message = (
                f"Binary units take values in [0, 1], but the data reach {rows.low if rows.low < 0 else rows.high:g}."
            )
            warnings.warn(
                f"{message} Rescale them, or use harmonium.RBM, which picks units to suit them.", stacklevel=3
            )
        return matrix, rows

    def _start(self, matrix: Any, generator: np.random.RandomState) -> None:
        shape = check_count("n_components", self.n_components), matrix.shape[1]
        # In the order that the back end reads them.
        weights = normal_weights(shape[::-1], 0.01, np.random.default_rng(check_seed(generator)))
        self.components_ = weights.T.astype(matrix.dtype, copy=False)
        self.intercept_hidden_, self.intercept_visible_ = (np.zeros(size, matrix.dtype) for size in shape)
        self.h_samples_ = np.zeros((0, shape[0]), matrix.dtype)

    def _machine(self) -> Machine:
        check_is_fitted(self)
        shape = np.shape(self.components_)[-1], np.size(self.intercept_hidden_)
        weights = check_parameter(
            "components_", self.components_, (shape[1], getattr(self, "n_features_in_", None) or shape[0])
        ).T
        biases = ("intercept_visible_", self.intercept_visible_), ("intercept_hidden_", self.intercept_hidden_)
        layers = [
            Layer(Units.of(BINARY, n), check_parameter(*bias, (n,))) for bias, n in zip(biases, shape, strict=True)
        ]
        return Machine(tuple(layers), (Coupling(VISIBLE, HIDDEN, weights),))

    def _on_device(self) -> DeviceMachine:
        return DeviceMachine(get_backend("cpu", None), self._machine())

    def _train(self, rows: Rows, pool: Pool, n_epochs: int, batch_size: int, generator: np.random.RandomState) -> None:
        n_chains, rate = check_count("batch_size", self.batch_size), check_number("learning_rate", self.learning_rate)
        plan = Plan("pcd", 1, n_chains, n_epochs, batch_size, "sgd", rate, 0.0, 0.0, False, samples_data=False)
        machine, state = self._machine(), TrainingState(check_seed(generator))
        shape = n_chains, len(self.components_)
        hidden = self.h_samples_ if np.shape(getattr(self, "h_samples_", ())) == shape else np.zeros(shape)
        state.chains = [np.zeros((n_chains, rows.n_columns), bool), hidden]
        make_step = partial(Step, get_backend("cpu", None), machine, rows, None, needs_error=False)
        trainer = Trainer(make_step, *pool.split(0, 0), plan, state, RunState())
        with deferred_interrupt() as interrupt:
            while not (trainer.run.is_finished or interrupt.is_pressed):
                trainer.advance()
            (machine, state), dtype = trainer.snapshot(), self.components_.dtype
            parameters = (p.astype(dtype, copy=False) for p in machine.parameters)
            self.intercept_visible_, self.intercept_hidden_, weights = parameters
            self.components_, self.h_samples_ = weights.T, state.chains[HIDDEN].astype(dtype)

    def _noisy_scores(self, matrix: Any, rows: Rows) -> np.ndarray:
        machine, (n_rows, n_columns) = self._on_device(), matrix.shape
        cells = np.arange(n_rows), check_random_state(self.random_state).randint(0, n_columns, n_rows)
        changes = sparse.csr_array((1 - 2 * np.asarray(matrix[cells]).ravel(), cells), matrix.shape)
        flipped = matrix + changes
        flipped = (
            sparse.csr_array(flipped).sorted_indices() if sparse.issparse(flipped) else np.ascontiguousarray(flipped)
        )
        weigh = Inference(machine, np.zeros(0), (), weighs=True).of_rows
        return n_columns * log_expit(weigh(rows).log_weights - weigh(machine.backend.rows(flipped)).log_weights)

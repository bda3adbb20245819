"""What a fitted undirected model can do: features, samples and likelihoods."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from harmonium.backends import Rows
from harmonium.data.table import unit_rows
from harmonium.errors import GreyValuesWarning, UnreliableEstimateWarning
from harmonium.estimators.base import Model
from harmonium.estimators.checkpoint import digest_of
from harmonium.estimators.checks import check_choice, check_count, check_parameter, check_seed
from harmonium.likelihood import free_energy
from harmonium.likelihood.estimate import Estimate
from harmonium.likelihood.partition import anneals, log_partition
from harmonium.model.machine import VISIBLE, DeviceMachine, Machine
from harmonium.sampling.base_rates import base_biases, column_means
from harmonium.sampling.batches import conditional_means
from harmonium.sampling.samples import draw_samples

_HIDDEN = VISIBLE + 1
_FEWEST_ROWS_FOR_RATES = 30
_SAMPLED = "grey values were sampled to 0 or 1"


class GenerativeModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    random_state: Any
    base_rates_: np.ndarray | None
    _log_z: dict[str, Estimate]

    def _machine(self) -> Machine:
        """The public parameters, checked anew each time: users may replace them."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """Each hidden unit's probability of being on: float32 of shape (rows, hidden units)."""
        return conditional_means(self._on_device(), self._rows(X)[0], [VISIBLE, _HIDDEN])

    def inverse_transform(self, X: Any) -> Any:
        """The visible units' means, given hidden states or probabilities."""
        machine, matrix = self._on_device(), self._matrix(X)
        if matrix.shape[1] != machine.sizes[_HIDDEN]:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but the model has {machine.sizes[_HIDDEN]} hidden units. "
                "Give rows like those that transform returns."
            )
        means = conditional_means(machine, unit_rows(machine.backend, matrix, 1)[0], [_HIDDEN, VISIBLE])
        out = self._in_users_form(means, self.pixel_scale_)
        if hasattr(out, "iloc") and hasattr(X, "iloc"):
            out.index = X.index
        return out

    def reconstruct(self, X: Any) -> Any:
        """`inverse_transform(transform(X))`, in the form and units of `X`."""
        machine, (rows, scale) = self._on_device(), self._rows(X)
        means = conditional_means(machine, rows, [VISIBLE, _HIDDEN, VISIBLE])
        return self._in_users_form(means, scale if rows.high else self.pixel_scale_, like=X)

    def sample(
        self, n_samples: int = 1, given: Any = None, n_steps: int | None = None, random_state: Any = None
    ) -> Any:
        """Draw rows from the model, each from a Gibbs chain of its own.

        Args:
            n_samples: How many rows.
            given: A row, or one for each sample, with NaN in the free cells. The other cells stay as they are.
            n_steps: The number of sweeps. By default the chains are annealed over 2,000.
            random_state: By default the model's own, so that a seeded model repeats its samples.
        """
        machine, n_samples = self._on_device(), check_count("n_samples", n_samples)
        n_steps = None if n_steps is None else check_count("n_steps", n_steps)
        seed = check_seed(self.random_state if random_state is None else random_state)
        cells, scale = (None, self.pixel_scale_) if given is None else self._given_cells(given, n_samples)
        in_unit_range = None if cells is None else np.broadcast_to(cells / scale, (n_samples, cells.shape[1]))
        samples = draw_samples(machine, self._base_biases(machine), n_samples, in_unit_range, n_steps, seed)
        values = samples * np.float32(scale)
        if cells is not None:
            np.copyto(values, cells, where=~np.isnan(cells))
        return self._in_users_form(values, 1, given if hasattr(given, "columns") and len(given) == n_samples else None)

    def free_energy(self, X: Any) -> np.ndarray:
        """F(v) = −log Σₕ exp(−E(v, h)) for each row. Grey values enter as they are."""
        return free_energy.free_energy(self._on_device(), self._rows(X)[0])

    def pseudo_likelihood(self, X: Any) -> np.ndarray:
        """Σᵢ log p(vᵢ | the row's other cells) for each row, summed exactly over every column."""
        machine, (rows, _) = self._on_device(), self._rows(X)
        _warn_if_grey(rows)
        return free_energy.pseudo_likelihood(machine, rows)

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_temperatures: int | None = None,
        n_runs: int | None = None,
        random_state: Any = None,
    ) -> Estimate:
        """log Z: "exact" by enumeration, "ais" by annealed importance sampling, "auto" whichever suits the size."""
        return self._log_partition(self._on_device(), None, method, n_temperatures, n_runs, random_state)

    def log_likelihood(
        self,
        X: Any,
        method: str = "auto",
        *,
        n_temperatures: int | None = None,
        n_runs: int | None = None,
        random_state: Any = None,
    ) -> Estimate:
        """The mean log-probability of the rows, in nats. The other arguments are those of `log_partition`."""
        machine, (rows, _) = self._on_device(), self._rows(X)
        log_z = self._log_partition(machine, rows, method, n_temperatures, n_runs, random_state)
        estimate = log_z.subtracted_from(-float(free_energy.free_energy(machine, rows, binarise=True).mean()))
        return estimate.with_note(_SAMPLED) if rows.is_grey else estimate

    def score_samples(self, X: Any) -> np.ndarray:
        """log p of each row, in nats."""
        machine, (rows, _) = self._on_device(), self._rows(X)
        _warn_if_grey(rows)
        log_z = self._log_partition(machine, rows, "auto", None, None, None)
        if not log_z.reliable:
            message = f"log Z is unreliable: {log_z}. Use log_likelihood, which takes these settings."
            warnings.warn(message, UnreliableEstimateWarning, stacklevel=2)
        return -free_energy.free_energy(machine, rows, binarise=True) - log_z.value

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._machine().layers[_HIDDEN].size

    def _document(self) -> dict[str, Any]:
        return {**super()._document(), "base_rates": self.base_rates_}

    def _restore(self, document: dict[str, Any]) -> Self:
        self.base_rates_, self._log_z = document["base_rates"], {}
        return super()._restore(document)

    def _on_device(self) -> DeviceMachine:
        check_is_fitted(self)
        return DeviceMachine(self._backend(), self._machine())

    def _given_cells(self, given: Any, n_samples: int) -> tuple[np.ndarray, int]:
        table = given.to_frame().T if hasattr(given, "to_frame") else given
        table = table.toarray() if sparse.issparse(table) else table
        cells = self._matrix(table if hasattr(table, "columns") else np.atleast_2d(table))
        if len(cells) not in (1, n_samples):
            raise ValueError(f"given has {len(cells)} rows. Give one row, or one for each of the {n_samples} samples.")
        has_names = hasattr(table, "columns") and hasattr(self, "feature_names_in_")
        self._check_columns(table if has_names else cells, check_names=has_names)
        rows, scale = unit_rows(self._backend(), np.where(np.isnan(cells), 0, cells), self.pixel_scale_)
        return cells, scale if rows.high else self.pixel_scale_

    def _base_biases(self, machine: DeviceMachine, rows: Rows | None = None) -> list[np.ndarray]:
        if self.base_rates_ is not None:
            return base_biases(machine.layout, check_parameter("base_rates_", self.base_rates_, (self.n_features_in_,)))
        if rows is not None and rows.n_rows >= _FEWEST_ROWS_FOR_RATES:
            return base_biases(machine.layout, column_means(machine.backend, rows, np.arange(rows.n_rows)))
        return base_biases(machine.layout, None)

    def _log_partition(
        self,
        machine: DeviceMachine,
        rows: Rows | None,
        method: str,
        n_temperatures: int | None,
        n_runs: int | None,
        random_state: Any,
    ) -> Estimate:
        check_choice("method", method, ("auto", "exact", "ais"))
        n_temperatures = None if n_temperatures is None else check_count("n_temperatures", n_temperatures)
        n_runs = None if n_runs is None else check_count("n_runs", n_runs, minimum=2)
        # One fixed seed by default: a model's score should not change from call to call.
        seed = 0 if random_state is None else check_seed(random_state)
        bases = self._base_biases(machine, rows)

        annealing = [*bases, np.array(repr((n_temperatures, n_runs, seed)))] if anneals(machine.layout, method) else []
        key = digest_of(machine.layout.parameters + annealing)
        estimate = self._log_z.get(key)
        if estimate is None:
            estimate = log_partition(machine, bases, method, n_temperatures, n_runs, seed)
            self._log_z.clear()
            self._log_z[key] = estimate
        return estimate


def _warn_if_grey(rows: Rows) -> None:
    if rows.is_grey:
        message = f"Only binary rows have a likelihood under binary units, so {_SAMPLED}, with a fixed seed."
        warnings.warn(message, GreyValuesWarning, stacklevel=3)

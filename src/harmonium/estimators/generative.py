"""What a fitted undirected model can do: features, samples and likelihoods."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium.data.encoding import Encoded, Encoding
from harmonium.errors import GreyValuesWarning
from harmonium.estimators.annealed import AnnealedModel, value_or_warning
from harmonium.estimators.checks import check_count, check_effort, check_memory, check_seed
from harmonium.estimators.piecewise import Parts, piecewise
from harmonium.likelihood import conditionals, ratings
from harmonium.likelihood.completion import averaged_gaps, averaged_hidden
from harmonium.likelihood.estimate import Estimate
from harmonium.likelihood.posterior import Posterior, unit_states
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Machine
from harmonium.model.matrices import dense
from harmonium.model.variables import Change, substitute

_SAMPLED = "grey values were sampled to 0 or 1"
_LARGEST_TO_SQUARE = 100


class GenerativeModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, AnnealedModel):
    random_state: Any

    @piecewise
    def transform(self, X: Any) -> Any:
        """The means of the top hidden units, for binary ones their probabilities: float32 of shape (rows, units)."""
        machine = self._on_device()
        table = self._encode_inputs(X) if self.encoding_.is_grey.any() else self._encode(X)
        if self._has_ratings:
            return ratings.hidden_means(machine.layout, table.matrix)
        if not machine.layout.hidden:
            return np.empty((table.rows.n_rows, 0), np.float32)
        means = self._means(machine, table, machine.layout.hidden[-1])
        return 2 * means - 1 if self.hidden_units_ == "spin" else means

    def inverse_transform(self, X: Any) -> Any:
        """The visible units' means, or most probable categories, given states or means of the top hidden units."""
        machine = self._on_device()
        if not machine.layout.hidden:
            raise ValueError("The model has no hidden units, so there is nothing to transform back.")
        kind = "binary" if self.hidden_units_ == "binary" else "gaussian"
        features = Encoding.for_parameters(machine.sizes[-1], kind).encode(machine.backend, X, "inverse_transform")
        if features.gaps is not None:
            raise ValueError("X holds NaN. Give rows like those that transform returns.")
        rows = machine.backend.rows((features.matrix + 1) / 2) if self.hidden_units_ == "spin" else features.rows
        out = self.encoding_.decode(conditionals.visible_means(machine, rows), states=False)
        if hasattr(out, "iloc") and hasattr(X, "iloc"):
            out.index = X.index
        return out

    def reconstruct(self, X: Any) -> Any:
        """Each cell's mean, or most probable category, given the hidden means and the row's other cells."""
        machine, table = self._on_device(), self._encode(X)
        rows, means = self._rows(table), {}
        if rows.gaps is not None or not machine.layout.has_independent_hidden:
            means = self._infer(machine, rows, *range(len(machine.sizes))[: HIDDEN + 1]).means
            rows = machine.backend.rows(means[VISIBLE])
        return self.encoding_.decode(conditionals.reconstruction(machine, rows, means.get(HIDDEN)), table, states=False)

    def impute(
        self, X: Any, *, probabilities: bool = False, n_draws: int | None = None, random_state: Any = None
    ) -> Any:
        """A copy of `X` with each gap filled by its most probable category, or its mean, given the row's known cells.

        Args:
            probabilities: Return instead a column for each unit, with its probability or mean.
            n_draws: Return instead a list of this many copies, filled by random draws, for multiple imputation.
            random_state: For the draws. By default the model's own.
        """
        machine, table = self._on_device(), self._encode(X)
        if n_draws is None and self._has_ratings:
            check_memory(
                "A dense table of ratings", 12 * table.rows.n_rows * table.rows.n_columns, "Use predict_ratings."
            )
            means = conditionals.reconstruction(machine, table.rows, None)
        elif n_draws is None:
            means = self._means(machine, table, VISIBLE)
        if n_draws is None:
            return (
                self.encoding_.probabilities(table, means)
                if probabilities
                else self.encoding_.fill(table, means, states=False)
            )
        if probabilities:
            raise ValueError("Ask for probabilities or for n_draws, not both.")
        n_draws, cells = check_count("n_draws", n_draws), self._cells(self._scorable(), table)
        is_open = np.isnan(cells).any(axis=1)
        seed, copies = check_seed(self.random_state if random_state is None else random_state), []
        for drawn in self._completions(machine, cells[is_open], n_draws, seed):
            states = cells.copy()
            states[is_open] = drawn
            copies.append(self.encoding_.fill(table, states, states=True))
        return copies

    def sample(
        self, n_samples: int = 1, given: Any = None, n_steps: int | None = None, random_state: Any = None
    ) -> Any:
        """Draw rows from the model, with a warning if they may not be at equilibrium.

        Args:
            n_samples: How many rows.
            given: A row, or one for each sample, with NaN in the free cells; or a dict of named columns.
                The known cells stay as they are.
            n_steps: Asks for plain Gibbs chains of this many sweeps, with no check.
            random_state: By default the model's own, so that a seeded model repeats its samples.
        """
        machine, n_samples = self._scorable(), check_count("n_samples", n_samples)
        n_steps = None if n_steps is None else check_count("n_steps", n_steps)
        seed = check_seed(self.random_state if random_state is None else random_state)
        if given is None:
            return self.encoding_.decode(self._draw(machine, n_samples, None, n_steps, [seed]), states=True)
        table = self.encoding_.encode_given(machine.backend, given, n_samples, type(self).__name__)
        cells = np.broadcast_to(self._cells(machine, table), (n_samples, machine.sizes[VISIBLE]))
        return self.encoding_.fill(table, self._draw(machine, n_samples, cells, n_steps, [seed]), states=True)

    @piecewise
    def free_energy(self, X: Any) -> np.ndarray:
        """F(v) = −log Σₕ exp(−E(v, h)) for each row. Grey values enter as they are, and gaps are summed out."""
        with np.errstate(over="ignore"):  # Where float32 overflows, the precise route is taken.
            machine = self._scorable()
        table = self._encode(X)
        if table.gaps is None and machine.layout.has_independent_hidden and _has_huge_squares(machine.layout):
            return self._precise_free_energy(machine, table)
        log_weights = self._infer(machine, self._rows(table), weighs=True).log_weights
        return self._log_scale(machine, table) - self._log_scale(machine) - log_weights - machine.layout.constant

    @piecewise
    def pseudo_likelihood(self, X: Any) -> np.ndarray:
        """Σᵢ log p(vᵢ | the row's other cells) for each row, summed over every known cell."""
        machine, table = self._scorable(), self._encode(X)
        self._warn_if_grey(table)
        scores = conditionals.pseudo_likelihood(machine, self._base_biases(machine)[VISIBLE], self._rows(table))
        return scores - self._log_scale(machine, table)

    def score_mutations(self, sequence: Any) -> np.ndarray:
        """log p(mutant) − log p(sequence) for every substitution: sites × letters, as in `alphabet_`."""
        machine = self._scorable()
        if set(self.encoding_.families) != {"categorical"} or np.ptp(self.encoding_.widths):
            raise ValueError(
                "Mutations need a model of sequences, or of columns with equally many categories. "
                "Fit on a FASTA file, or on an array of letters with visible='categorical'."
            )
        table = self.encoding_.encode_given(machine.backend, sequence, 1, type(self).__name__)
        if table.gaps is not None:
            raise ValueError("The sequence has missing cells. Give a letter for every site, and '-' for a gap.")
        gains = conditionals.substitution_gains(machine, self._base_biases(machine)[VISIBLE], table.rows)
        return gains.reshape(len(self.encoding_.widths), -1)

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_temperatures: int | None = None,
        n_runs: int | None = None,
        random_state: Any = None,
    ) -> Estimate:
        """log Z: "exact", "ais" (annealing forwards), "two_sided", or "auto" for the first or last, by size."""
        machine = self._scorable()
        log_z = self._log_partition(machine, None, method, n_temperatures, n_runs, random_state)
        return log_z.plus(machine.layout.constant + float(self._log_scale(machine)))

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
        machine, parts, are_bounds = self._scorable(), Parts(X, self._encode), set()
        log_z = self._log_partition(machine, self._rows(parts.sample), method, n_temperatures, n_runs, random_state)

        def weigh(table: Encoded) -> np.ndarray:
            found = self._weigh(machine, table)
            are_bounds.add(found.is_bound)
            return found.log_weights

        estimate = log_z.subtracted_from(float(parts.collect(weigh).mean()))
        return self._noted(replace(estimate, is_bound=any(are_bounds)), parts.greyest)

    def score_samples(self, X: Any) -> np.ndarray:
        """log p of each row's known cells, in nats."""
        machine, parts = self._scorable(), Parts(X, self._encode)
        log_z = value_or_warning(self._log_partition(machine, self._rows(parts.sample), "auto", None, None, None))
        scores = parts.collect(lambda table: self._weigh(machine, table).log_weights - log_z)
        self._warn_if_grey(parts.greyest)
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _has_ratings(self) -> bool:
        return self.encoding_.absent == "unknown"

    @property
    def _n_features_out(self) -> int:
        layers = self._public_machine().layers
        return layers[-1].size if len(layers) > 1 else 0

    def _restore(self, document: dict[str, Any]) -> Self:
        self._log_z = {}
        return super()._restore(document)

    def _scorable(self) -> DeviceMachine:
        machine = self._on_device()
        if self._has_ratings:
            raise ValueError(
                "A model of ratings is another machine for each user, so it has no one distribution to score or "
                "sample. Use predict_ratings, or impute without draws."
            )
        return machine

    def _cells(self, machine: DeviceMachine, table: Encoded) -> np.ndarray:
        """Unit states, with NaN in the gaps."""
        states = unit_states(machine, table.rows, np.arange(table.rows.n_rows))[0]
        return states if table.gaps is None else np.where(table.gaps, np.float32(np.nan), states)

    def _means(self, machine: DeviceMachine, table: Encoded, layer: int) -> np.ndarray:
        """Mean field settles on one way to fill a row, where there may be several. So chains replace it if they can."""
        rows, is_sampled = self._rows(table), self._needs_chains(machine, table.gaps, layer)
        if not is_sampled.any():
            return self._infer(machine, rows, layer).means[layer]
        means, annealer = np.empty((rows.n_rows, machine.sizes[layer]), np.float32), self._plain_annealer(machine)
        if len(rest := np.flatnonzero(~is_sampled)):
            means[rest] = self._infer(machine, rows, layer, subset=rest).means[layer]
        average, cells = averaged_gaps if layer == VISIBLE else averaged_hidden, self._cells(machine, table)[is_sampled]
        means[is_sampled] = average(annealer, self._kept_runs(annealer), cells, check_effort(self.effort))
        return means

    def _log_scale(self, machine: DeviceMachine, table: Encoded | None = None) -> np.ndarray:
        """What standardising the real cells, or those known in each row of `table`, adds to a log-density."""
        by_unit = np.log(self.encoding_.scale) * machine.layout.layers[VISIBLE].units.is_real
        return by_unit.sum() - (0 if table is None or table.gaps is None or not by_unit.any() else table.gaps @ by_unit)

    def _precise_free_energy(self, machine: DeviceMachine, table: Encoded) -> np.ndarray:
        """With real columns in the user's units."""
        encoding, public, states = self.encoding_, self._public_machine(), self._cells(machine, table).astype(float)
        is_real = public.layers[VISIBLE].units.is_real
        if is_real.any():
            states[:, is_real] = dense(table.cells.numbers)[:, encoding.gaussians]
        visible = Change(np.where(is_real, 1, encoding.scale), np.where(is_real, 0, encoding.shift))
        return substitute(public, [visible, *self._changes(public)[HIDDEN:]]).free_energy(states)

    def _weigh(self, machine: DeviceMachine, table: Encoded) -> Posterior:
        """Without the machine's constant, which cancels against that of log Z and may dwarf them both."""
        found = self._infer(machine, self._rows(table), weighs=True, binarise=True)
        return replace(found, log_weights=found.log_weights - self._log_scale(machine, table))

    def _is_sampled(self, table: Encoded) -> bool:
        return table.rows.is_grey and not len(self.encoding_.gaussians)

    def _noted(self, estimate: Estimate, table: Encoded) -> Estimate:
        return estimate.with_note(_SAMPLED) if self._is_sampled(table) else estimate

    def _warn_if_grey(self, table: Encoded) -> None:
        if self._is_sampled(table):
            message = f"Only binary rows have a likelihood under binary units, so {_SAMPLED}, with a fixed seed."
            warnings.warn(message, GreyValuesWarning, stacklevel=4)


def _has_huge_squares(machine: Machine) -> bool:
    """Real units square their fields, which in float32 would overflow, or cancel to nothing."""
    has_real_units = not all(layer.units.is_discrete for layer in machine.layers)
    return has_real_units and any(np.abs(p).max(initial=0) > _LARGEST_TO_SQUARE for p in machine.parameters)

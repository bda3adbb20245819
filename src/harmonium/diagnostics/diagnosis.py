"""Every measurement of one model on one table, each made on first use and within a budget."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from harmonium.data.encoding import Encoded
from harmonium.data.large.opening import all_rows
from harmonium.data.matching import table_for
from harmonium.diagnostics import predictions
from harmonium.diagnostics.activity import Activity
from harmonium.diagnostics.copying import Copying, measure_copying
from harmonium.diagnostics.images import square_shape
from harmonium.diagnostics.mixing import Mixing, measure_mixing
from harmonium.diagnostics.moments import Moments, compare_moments, independent_log_likelihood, unit_moments
from harmonium.diagnostics.parameters import Couplings, Filters, strongest_filters, visible_couplings
from harmonium.diagnostics.subject import Subject, take_rows
from harmonium.estimators.autoencoder import DeepAutoencoder
from harmonium.estimators.checks import check_count, check_row_weights, check_seed
from harmonium.likelihood.estimate import Estimate

_MOST_ROWS = 20_000
_MOST_INFERRED_ROWS = 2_000
_MOST_CELLS = 2**23
_FEWEST_ROWS = 20
_MOST_WORK = 10**6  # Weights that a sweep reads. Larger models are measured the quick way, with fewer sweeps.
_QUICK_SWEEPS = 200
_MIXING_SWEEPS = 2_000


class Diagnosis:
    """What can be measured of `model` on `X`. A measurement that does not apply to the model is None.

    Args:
        X: The training rows, or others like them. Only training rows can show copying.
        y: The true labels or values, for a classifier or a regressor.
        sample_weight: The rows' weights, if training had any.
        image_shape: (height, width). Square images are recognised without it.
        n_samples: How many rows to draw.
        quick: Sample by a short plain Gibbs run, and leave out the likelihood. By default only for very large models.
        random_state: For the choice of rows, the samples and the chains.

    Attributes:
        notes: Where a budget has cut a measurement so far.
        complaints: The model's own warnings and refusals so far, each with the topic that it came under.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        image_shape: tuple[int, int] | None = None,
        n_samples: int = 1000,
        quick: bool | None = None,
        random_state: Any = 0,
    ) -> None:
        self.subject = subject = Subject(model)
        self.model, self.seed = subject.model, check_seed(random_state)
        self.notes: list[str] = []
        self.complaints: dict[str, str] = {}
        with all_rows(X, "diagnostics") as rows:
            encoding, source = subject.encoding, table_for(subject.encoding, rows)
        self._source, self.n_rows = source.source, source.n_rows
        if self.n_rows < _FEWEST_ROWS:
            raise ValueError(f"Diagnostics need at least {_FEWEST_ROWS} rows, but the table has {self.n_rows}.")
        if y is not None and not hasattr(model, "predict"):
            raise ValueError(f"A {type(model).__name__} predicts no target. Leave out y.")
        self._targets = None if y is None else predictions.known_targets(model, y, self.n_rows)
        self._sample_weight = check_row_weights(sample_weight, self.n_rows)

        sizes = [layer.size for layer in subject.machine.layers]
        most = max(_FEWEST_ROWS, _MOST_CELLS // (1 if subject.has_ratings else encoding.n_units))
        self._n_inferred = max(_FEWEST_ROWS, min(_MOST_INFERRED_ROWS, most, _MOST_CELLS // max(sizes[1:], default=1)))
        self._n_samples = min(check_count("n_samples", n_samples, minimum=_FEWEST_ROWS), most)
        self._slowness = max(1.0, subject.n_parameters / encoding.widths.mean() / _MOST_WORK)
        self.quick = bool(self._slowness > 1 if quick is None else quick)
        self._order = np.random.default_rng(self.seed).permutation(self.n_rows)
        self._rows = self._some_rows(min(most, _MOST_ROWS), "Means, correlations and nearest rows", subject.can_sample)
        self._table = self._encoded(self._rows)
        self.image_shape = self._find_image_shape(image_shape)

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """For each measure in `history_`: a row of epochs and a row of values."""
        points: dict[str, list[tuple[float, float]]] = {}
        for record in self.model.history_:
            for name, value in record.items():
                is_curve = name in ("error", "log_likelihood") or name.startswith("validation_")
                if is_curve and isinstance(value, int | float) and np.isfinite(value):
                    points.setdefault(name, []).append((record["epoch"], value))
        return {name: np.transpose(pairs) for name, pairs in points.items()}

    @cached_property
    def filters(self) -> Filters | None:
        return strongest_filters(self.subject)

    @cached_property
    def couplings(self) -> Couplings | None:
        return visible_couplings(self.subject)

    @cached_property
    def data(self) -> np.ndarray:
        """The rows in use as unit states, in random order, with NaN in the gaps."""
        return self._shuffled(self.subject.states(self._table), self._rows)

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each row of `data` counts."""
        given = None if self._sample_weight is None else self._sample_weight[self._rows]
        weights = self.subject.row_weights(self._table, given)
        if weights is None or not weights.any():
            return np.ones(len(self._rows), np.float32)
        self.notes.append("Means and correlations weigh the rows as training does.")
        return self._shuffled(weights / weights.mean(), self._rows).astype(np.float32)

    @cached_property
    def samples(self) -> np.ndarray | None:
        """As unit states."""
        if self.subject.can_sample:
            n_steps = self._sweeps(_QUICK_SWEEPS) if self.quick else None
            if n_steps:
                self.notes.append(
                    f"To save time, samples come from {n_steps} plain Gibbs sweeps and may be out of equilibrium, "
                    "and the likelihood is left out."
                )
            with self._listening("samples", ValueError):
                rows = self.model.sample(self._n_samples, n_steps=n_steps, random_state=self.seed)
                return self.subject.states(self.subject.encode(rows))
        return None

    @cached_property
    def reconstructions(self) -> np.ndarray | None:
        """An autoencoder's, of the first rows of `data`."""
        if not isinstance(self.model, DeepAutoencoder):
            return None
        rows, table = self._inferred
        with self._listening("samples"):
            return self._shuffled(self.subject.reconstructions(table), rows)

    @cached_property
    def likelihood(self) -> tuple[Estimate, float] | None:
        """The log-likelihood per row, and that of independent columns."""
        if hasattr(self.model, "log_likelihood") and not self.quick and self.samples is not None:
            subject, (rows, table) = self.subject, self._inferred
            with self._listening("fit", ValueError):
                estimate = self.model.log_likelihood(table.table.source)
                states = self.data[: len(rows)]
                return estimate, independent_log_likelihood(states, subject.units, subject.encoding.scale)
        return None

    @cached_property
    def moments(self) -> Moments | None:
        if self.samples is None:
            return None
        data, units = self.data, self.subject.units
        if self._table.rows.is_grey:  # To binary units a grey value is a probability.
            drawn = np.ceil(data - np.random.default_rng(self.seed).random(data.shape, np.float32))
            data = np.where(units.is_real, data, drawn)
        return compare_moments(data, self.weights, self.samples, units)

    @cached_property
    def copying(self) -> Copying | None:
        return None if self.samples is None else measure_copying(self.data, self.samples, self.subject.units, self.seed)

    @cached_property
    def mixing(self) -> Mixing | None:
        if self.samples is None:
            return None
        machine, bases, depth = self.subject.sampler()
        layers = [self.data[: len(self._inferred[0])], *self.hidden_means][depth:]
        return measure_mixing(machine, bases, layers, self._sweeps(_MIXING_SWEEPS), self.seed)

    @cached_property
    def hidden_means(self) -> list[np.ndarray]:
        """For each hidden layer, on the first rows of `data`."""
        rows, table = self._inferred
        with self._listening("units"):
            return [self._shuffled(means, rows) for means in self.subject.hidden_means(table)]

    @cached_property
    def activity(self) -> list[Activity]:
        layers = zip(self.hidden_means, self.subject.machine.layers[1:], strict=True)
        return [Activity.of(means, layer.units.is_binary) for means, layer in layers]

    @cached_property
    def predictions(self) -> predictions.Predictions | None:
        """Of targets, of hidden ratings, or an autoencoder's of its input."""
        with self._listening("fit"):
            if self.subject.has_ratings:
                return predictions.of_ratings(self.model, self._inferred[1].cells.numbers, self.seed)
            if self.reconstructions is not None:
                data = self.data[: len(self.reconstructions)]
                means = unit_moments(data, np.ones(len(data), np.float32))[0]
                return predictions.of_values(data, self.reconstructions, means, "each column's mean")
            if self._targets is None:
                return None
            labelled = self._order[~np.isnan(self._targets[self._order, 0])]
            rows = np.sort(labelled[: self._n_inferred])
            if len(rows) < len(labelled):
                self.notes.append(f"Predictions use {len(rows):,} of the {len(labelled):,} labelled rows.")
            return predictions.of_targets(self.model, take_rows(self._source, rows), self._targets[rows])

    def measured(self) -> Diagnosis:
        """Make every measurement now, so that `notes` and `complaints` are complete."""
        for name in "likelihood", "moments", "copying", "mixing", "activity", "predictions":
            getattr(self, name)
        return self

    @cached_property
    def _inferred(self) -> tuple[np.ndarray, Encoded]:
        rows = self._some_rows(self._n_inferred, "Hidden units and scores")
        return rows, self._table if len(rows) == len(self._rows) else self._encoded(rows)

    def _some_rows(self, most: int, purpose: str, is_noted: bool = True) -> np.ndarray:
        """In the table's order, so that an error about a whole table names the right row."""
        if most < self.n_rows and is_noted:
            self.notes.append(f"{purpose} use {most:,} of the {self.n_rows:,} rows, chosen at random.")
        return np.sort(self._order[:most])

    def _shuffled(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(values[np.searchsorted(rows, self._order[: len(rows)])])

    def _encoded(self, rows: np.ndarray) -> Encoded:
        with self._listening("data"):
            try:
                return self.subject.encode(take_rows(self._source, rows))
            except ValueError:
                self.subject.encode(self._source)  # Fails alike, and counts rows as the user does.
                raise

    def _sweeps(self, wanted: int) -> int:
        return max(wanted // 10, round(wanted / self._slowness))

    def _find_image_shape(self, shape: tuple[int, int] | None) -> tuple[int, int] | None:
        encoding, n_columns = self.subject.encoding, len(self.subject.column_names)
        is_numeric = not self.subject.has_ratings and all(values.dtype.kind in "if" for values in encoding.lists)
        if shape is None:
            return square_shape(self.subject.cells(self.data[:500])) if is_numeric else None
        if not is_numeric or len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] != n_columns:
            cause = f"it has {n_columns:,} columns" if is_numeric else "it has text, sequences or ratings"
            raise ValueError(f"The model cannot show images of {'x'.join(map(str, shape))}: {cause}.")
        return shape[0], shape[1]

    @contextmanager
    def _listening(self, topic: str, *refusals: type[Exception]) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            try:
                yield
            except refusals as error:
                self.complaints.setdefault(str(error), topic)
        for warning in heard:
            self.complaints.setdefault(str(warning.message), topic)

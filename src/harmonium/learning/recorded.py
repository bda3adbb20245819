"""What every kind of update shares: schedules, the optimiser's sums, and replaying the record for each batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np

from harmonium.backends import Ascent, Backend, Parameter
from harmonium.learning.epochs import Epochs, Pool
from harmonium.learning.plan import Plan
from harmonium.learning.state import TrainingState

_AVERAGING_PERIOD = 16
_MOST_SCHEDULED_ROWS = 2**18
_UPDATES = 20  # A separate stream of the seed.


class Parametrised(Protocol):
    @property
    def parameters(self) -> list[np.ndarray]: ...

    def with_parameters(self, parameters: Sequence[np.ndarray]) -> Self: ...


class RecordedStep:
    """A subclass records in `program` one update of `parameters`, the device's copies of those of `model`.

    It reads the rows that `batches` and `sizes` name, and leaves the squared error of `n_outputs` units in `errors`.
    """

    score_name: str  # Under which the mean of `scores` enters the history.
    title = ""  # For the progress bar.
    error_period = 1
    # Whether a new model's parameters may be the best. Scores may then fall long before they rise: no run ends early.
    starts_well = False

    def __init__(
        self,
        backend: Backend,
        model: Parametrised,
        parameters: list[Parameter],
        n_outputs: int,
        epochs: Epochs,
        plan: Plan,
        state: TrainingState,
    ) -> None:
        self.backend, self.model, self.plan = backend, model, plan
        self.program = backend.program([state.seed, _UPDATES], trains=True)
        self.window = max(1, min(_MOST_SCHEDULED_ROWS // epochs.batch_size, epochs.n_steps * plan.n_epochs))
        self.batches = np.zeros((self.window, epochs.batch_size), np.int64)
        self.sizes = np.zeros(self.window, np.int64)
        self.errors = backend.tally(self.window, n_outputs)
        self._rates, self._momenta, self._shares = np.zeros((3, self.window), np.float32)
        self._penalties: list[tuple[np.ndarray, float]] = []
        self._moments: dict[Parameter, dict[str, Parameter]] = {}
        self.include(parameters, state)
        self._goes_on = state.moments_since < state.n_updates

    @property
    def parameters(self) -> list[Parameter]:
        return list(self._moments)

    def include(self, parameters: list[Parameter], state: TrainingState) -> None:
        """Add parameters to train. The optimiser's sums go on from `state` if they fit, and else from zero."""
        names, saved = self.plan.moment_names, state.moments[len(self._moments) :][: len(parameters)]
        shapes = [{name: x.shape for name, x in sums.items()} for sums in saved]
        if shapes == [dict.fromkeys(names, p.shape) for p in parameters]:
            moments = [{name: self.backend.parameter(x) for name, x in sums.items()} for sums in saved]
        else:
            moments = [{name: self.backend.zeros(p.shape) for name in sorted(names)} for p in parameters]
            state.moments_since = state.n_updates
        self._moments.update(zip(parameters, moments, strict=True))

    def scores(self, model: Any, subset: np.ndarray) -> np.ndarray:
        """How well `model` does on each of these rows. Higher is better."""
        raise NotImplementedError

    def further_records(self, model: Any, subset: np.ndarray) -> dict[str, float]:
        """What else enters the history at a validation."""
        return {}

    def restart_chains(self, pool: Pool, seed: list[int]) -> None:
        """Put any plain persistent chains back on rows of the data."""

    def relieve_saturation(self, pool: Pool, averages: list[Parameter], seed: list[int], *, frees: bool) -> None:
        """Restart chains that saturated units hold fast. If it `frees` units, it does so in the `averages` too."""

    def ascent(
        self, parameter: Parameter, decay: float = 0.0, l1: float = 0.0, mask: np.ndarray | None = None
    ) -> Ascent:
        self._penalties.append((penalty := np.full(1, l1, np.float32), l1))
        schedules, moments = (self._rates, self._momenta), self._moments[parameter]
        if mask is not None and self._goes_on:  # The mask may be new, and momentum would move what it forbids.
            for name in moments.keys() - {"square"}:
                moments[name] = self.backend.parameter((moments[name].numpy() * mask).reshape(parameter.shape))
        return self.backend.ascent(parameter, moments, *schedules, decay, penalty, mask)

    def scale_l1(self, share: float) -> None:
        for penalty, strength in self._penalties:
            penalty[0] = share * strength

    def record_averaging(self, averages: list[Parameter]) -> None:
        with self.program.every(_AVERAGING_PERIOD):
            for averaged, values in zip(averages, self.parameters, strict=True):
                self.program.blend(averaged, values, self._shares)

    def run(
        self, first: int, n_done: int, batches: np.ndarray, sizes: np.ndarray, rates: np.ndarray, momenta: np.ndarray
    ) -> None:
        """Start up to `window` updates from number `first` on, `n_done` into the run. A GPU goes on by itself."""
        slots = (first + np.arange(len(sizes))) % self.window
        self.batches[slots], self.sizes[slots] = batches, sizes
        self._rates[slots], self._momenta[slots] = rates, momenta
        # These shares weigh an update by the cube of its place in the run, so that the start is forgotten.
        self._shares[slots] = 4 / (4 + (n_done + np.arange(len(sizes))) // _AVERAGING_PERIOD)
        self.program.run(first, first + len(sizes))

    def errors_of(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Wait for these updates. Return each one's error, and the rows that it was measured on."""
        steps = first + np.arange(count)
        slots, measured = steps % self.window, steps % self.error_period == 0
        return self.errors.numpy()[slots] * measured, self.sizes[slots] * measured

    def saved_in(self, state: TrainingState, *, with_moments: bool) -> TrainingState:
        kept = self._moments.values() if with_moments else ()
        return replace(state, moments=[{name: x.numpy() for name, x in sums.items()} for sums in kept])

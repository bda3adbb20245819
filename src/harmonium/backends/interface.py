"""What every back end offers. The layers above know no more than this.

P, S, T, N and A stand for a back end's own kinds of Parameter, States, Tally, Inner and Ascent.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from harmonium.formulas.units import Units
lazy from harmonium.backends.cpu.rows import Rows


class Parameter(Protocol):
    """A vector or matrix."""

    shape: tuple[int, ...]

    def numpy(self) -> np.ndarray: ...

    def largest_magnitude(self) -> float:
        """NaN if any entry is."""


class States(Protocol):
    """One layer's values in `n_rows` rows, of which the schedule `sizes` says how many are in use."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_units(self) -> int: ...

    @property
    def sizes(self) -> np.ndarray: ...

    def numpy(self) -> np.ndarray:
        """Of shape (rows, units): bytes for binary states, else float32."""

    def assign(self, rows: np.ndarray) -> None: ...

    def head(self, n_rows: int) -> States:
        """A view of the first rows, for reading."""


class Tally(Protocol):
    """Float64 sums. Row r of step t adds to slot (t · rows + r) mod their number."""

    def numpy(self) -> np.ndarray: ...


class Inner(Protocol):
    """A layer's units, their precisions, and any couplings among them: a matrix, or a sparse one's entries."""

    units: Units
    is_sparse: bool
    values: Parameter | None
    log_precision: Parameter


type Ascent = Any  # A parameter with its optimiser, which only the back end looks into.


class LayerMoments[P, S, N, A](NamedTuple):
    """What a layer brings to an update: its states in both phases, the offset that centres them, its couplings."""

    bias: A
    data: S
    model: S
    offset: P | None
    inner: tuple[A, N] | None = None
    log_precision: tuple[A, float] | None = None  # With the limit of its size.


class Ranks:
    """The processes that share a piece of work. This base is a process on its own."""

    own, count = 0, 1

    def gather(self, purpose: str, value: Any) -> list[Any]:
        """Every rank's value. All must call, for the same purpose."""
        return [value]

    def by_first(self, work: Callable[[], Any]) -> Any:
        """Only the first rank does the work, and all get its result or its error."""
        if self.count == 1:
            return work()
        try:
            outcome: Any = work() if self.own == 0 else None, None
        except Exception as error:
            outcome = None, error
        result, failure = self.gather("fitting", outcome)[0]
        if failure:
            raise failure
        return result


class Program[P, S, T, N, A](ABC):
    """Each primitive is recorded, and `run` repeats the record, step after step.

    A draw depends on the seed, the primitive's place in the record, the step, the row and the unit.
    Schedules of batches, sizes, rates, momenta, penalties and shares may be rewritten between runs.
    """

    def __init__(self, seed: int | list[int], cycles_per_slice: float) -> None:
        numbers = seed if isinstance(seed, list) else [seed]
        self._keys = hashlib.blake2b(" ".join(map(str, numbers)).encode(), digest_size=8)
        self._period = 1
        self._cycles, self._cycles_per_slice = 1.0, cycles_per_slice

    @property
    def steps_per_slice(self) -> int:
        """Steps that take about a tenth of a second, judged by shapes alone."""
        return max(1, int(self._cycles_per_slice / self._cycles))

    @contextmanager
    def every(self, period: int) -> Iterator[None]:
        """What is recorded inside runs only at steps that `period` divides."""
        self._period = period
        yield
        self._period = 1

    def _next_key(self) -> int:
        """A hash of the seed and the count. Seeding a NumPy generator would slow a small job."""
        self._keys.update(b"+")
        return int.from_bytes(self._keys.digest(), signed=True)

    @abstractmethod
    def run(self, start: int, stop: int) -> None: ...

    @abstractmethod
    def read(self, out: S, rows: Rows, batches: np.ndarray, *, redraw: bool = False) -> None:
        """Load the rows that the schedule `batches` names.

        Binary states are drawn from grey values: anew at each step if `redraw`, else alike for equal rows.
        """

    @abstractmethod
    def refresh_rows(self) -> None:
        """Take note that the matrices which `read` was given have been overwritten."""

    @abstractmethod
    def write(self, states: S, out: np.ndarray) -> None:
        """Step t stores its rows in the new float32 array `out`, from row t · states.n_rows on."""

    @abstractmethod
    def field(self, out: S, bias: P | None, inputs: Sequence[tuple[S, P]], *, follow_flips: bool = False) -> None:
        """out = bias + Σ states × weights. Without `bias`, the sum is added to `out`.

        `follow_flips` promises that the parameters stay fixed and that nothing else writes to `out`, so that
        the last field can be corrected by the few binary units that changed.
        """

    @abstractmethod
    def add_inner_field(self, out: S, states: S, inner: N) -> None:
        """out += states × the couplings within their layer."""

    @abstractmethod
    def activate(
        self,
        fields: S,
        inner: N | None = None,
        *,
        means: bool = False,
        draws: S | None = None,
        betas: np.ndarray | None = None,
        base: P | None = None,
        start: S | None = None,
        free: S | None = None,
        n_sweeps: int = 1,
        metropolis: bool = False,
    ) -> None:
        """Fill `draws`. The fields become the `means`, or else are used up. Without `inner`, the units are binary.

        `betas` and `base` temper the fields; the schedule `betas` has a number for each step, or for each row.

        Units with couplings are updated one after another, from `start` or else from ½, and stay where `free` is
        off. Without `draws` each is set to its mean, which is mean field. `means` are those at a unit's last turn.
        """

    @abstractmethod
    def clamp(self, states: S, free: S, given: S) -> None:
        """Keep the states where `free` is on; elsewhere take `given`, which is zero in free cells."""

    @abstractmethod
    def relax(self, means: S, targets: S, changes: S, free: S | None, tolerance: float) -> None:
        """Move the `free` means that are further than `tolerance` from their targets, and note the `changes`."""

    @abstractmethod
    def copy(self, out: S, states: S, *, adds: bool = False) -> None:
        """`out` holds real states."""

    @abstractmethod
    def exchange(
        self, tally: T, these: Sequence[S], those: Sequence[S], distance: int, refusals: np.ndarray | None = None
    ) -> None:
        """Swap row r of `these` with row r + `distance` of `those`, by the chance exp(their sums), and clear the tally.

        With a distance, even and odd groups of that many rows take turns. `refusals[0]` gets the share refused.
        """

    @abstractmethod
    def add_log_normalisers(
        self,
        tally: T,
        fields: S,
        inner: N | None = None,
        sign: float = 1.0,
        betas: np.ndarray | None = None,
        base: P | None = None,
    ) -> None:
        """Add sign · Σ log-normalisers over each row's units, which are all of one family but the categorical."""

    @abstractmethod
    def add_linear_terms(self, tally: T, states: S, factors: P | S, scales: np.ndarray | None = None) -> None:
        """Add scale · Σ states · factors for each row. The factors are a vector, or real states."""

    @abstractmethod
    def add_square_terms(self, tally: T, states: S, log_precision: P, scales: np.ndarray | None = None) -> None:
        """Add scale · Σ −(precision − 1) · states² / 2 for each row."""

    @abstractmethod
    def add_flip_gains(self, out: S, states: S, inner: N, fields: S, weights: P) -> None:
        """Add to each unit's log-odds what comes from summing out the binary neighbours that have `fields`.

        A binary unit's being on is compared with its being off, and a categorical one's with its site's state.
        """

    @abstractmethod
    def record_squared_error(self, tally: T, states: S, others: S) -> None:
        """Step t sets slot t mod the tally's length to the sum over all rows."""

    @abstractmethod
    def add_column_sums(self, sums: P, states: S) -> None: ...

    @abstractmethod
    def update(
        self,
        layers: Sequence[LayerMoments[P, S, N, A]],
        couplings: Sequence[tuple[int, int, A, P]],
        slide: float,
        *,
        conditional: bool = False,
    ) -> None:
        """Move every parameter along the data's moments minus the model's.

        A coupling is (layer below, layer above, weights, transposed weights). With `conditional`, the model's
        states are each unit's mean given the rest of its data row, and the gradient is the pseudo-likelihood's.

        With offsets, gradients are the centred ones (Montavon & Müller 2012), offsets move a share `slide`
        towards the data's means, and the biases absorb the difference, so that they stay the plain energy's.
        Sparse couplings are not centred, as few neighbours add little to a field.

        Means that are given to it cannot be fetched after the run.
        """

    @abstractmethod
    def blend(self, average: P, values: P, shares: np.ndarray) -> None:
        """Move `average` this share of the way to `values`."""

    @abstractmethod
    def transpose(self, out: P, matrix: P) -> None:
        """Bring `out`, which came from `Backend.transposed(matrix)`, up to date."""

    @abstractmethod
    def drop(self, states: S, share: float) -> None:
        """Set this share of real states to zero at random, and scale up the rest."""

    @abstractmethod
    def subtract_from(self, targets: S, means: S) -> None:
        """means = targets − means."""

    @abstractmethod
    def multiply_by_slopes(self, errors: S, outputs: S, dropped_share: float) -> None:
        """From errors at the `outputs` of logistic units to errors at their fields."""

    @abstractmethod
    def follow_errors(self, weights: A, bias: A, inputs: S, errors: S, transposed: P | None = None) -> None:
        """Move the weights along the rows' mean of inputs ⊗ errors, and the bias along that of the errors."""


class Backend[P, S, T, N, A](ABC):
    ranks = Ranks()  # They divide all rows of states among them, and so must make the same calls.
    breadth = 1  # How many times the rows or chains that fill a processor's cache are best taken at once.

    @abstractmethod
    def program(self, seed: Any = 0, *, trains: bool = False, samples: bool = False) -> Program[P, S, T, N, A]:
        """`seed` is a whole number or a list of them. A program that `trains` may multiply in 16 bits.

        One that only `samples` may round weights that stay fixed, if that moves the fields by very little.
        """

    @abstractmethod
    def rows(self, matrix: Any, scale: float = 1.0) -> Rows:
        """Wrap and scan a matrix: C-ordered float32, float64 or uint8, or canonical CSR."""

    @abstractmethod
    def parameter(self, values: np.ndarray) -> P: ...

    @abstractmethod
    def zeros(self, shape: tuple[int, ...]) -> P: ...

    @abstractmethod
    def transposed(self, matrix: P) -> P:
        """A copy or a view. Whatever changes the matrix must also be given this, or call `transpose`."""

    def coarsened(self, weights: P) -> P:
        """Nearby weights by which binary states are multiplied faster, with no further rounding; or else these."""
        return weights

    @abstractmethod
    def binary_states(self, n_rows: int, n_units: int, sizes: np.ndarray | None = None) -> S: ...

    @abstractmethod
    def real_states(self, n_rows: int, n_units: int, sizes: np.ndarray | None = None, *, data: bool = False) -> S:
        """States for fields and means, or for `data`, whose zeros are worth skipping."""

    @abstractmethod
    def tally(self, n_slots: int, n_units: int) -> T:
        """Sums over layers of up to `n_units` units."""

    @abstractmethod
    def inner(self, units: Units, couplings: Any, log_precision: P | None) -> N:
        """`couplings` is a dense or CSR matrix, or None."""

    @abstractmethod
    def ascent(
        self,
        values: P,
        moments: dict[str, P],
        rates: np.ndarray,
        momenta: np.ndarray,
        decay: float = 0.0,
        l1: np.ndarray | float = 0.0,
        mask: np.ndarray | None = None,
    ) -> A:
        """A parameter with its schedules and penalties, under Adam if `moments` has a "square"."""

    @abstractmethod
    def rated_batches(self, program: Any, rows: Rows, n_levels: int, batches: np.ndarray) -> Any:
        """The primitives `field`, `draw` and `update` for ratings, recorded on `program`.

        `rows` is one-hot CSR with `n_levels` units for each site, and `batches` a schedule.
        """

    @abstractmethod
    def count_similar_rows(self, codes: np.ndarray, n_matches: int) -> np.ndarray:
        """For each row of bytes, the rows that agree with it in at least `n_matches` places."""

"""The primitives. Each method records kernel calls; `run` repeats the record, step after step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from harmonium.backends.cpu import scheduler
from harmonium.backends.cpu.buffers import (
    DENSE,
    NO_STATES,
    NO_TILES,
    ROW_GROUP,
    States,
    Tiled,
    aligned_zeros,
    n_groups,
    padded,
)
from harmonium.backends.cpu.compiler import Kernel
from harmonium.backends.cpu.kernels import activation, products, tallies, updates
from harmonium.backends.cpu.kernels.factors import Factor
from harmonium.backends.cpu.kernels.rows import read_rows, write_rows
from harmonium.backends.cpu.kernels.tallies import Tally
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.rows import Rows
from harmonium.backends.cpu.threads import threads_worth_starting

# Kernels cannot be interrupted, so Python gets control back after this many cycles per thread.
_CYCLES_PER_SLICE = 400_000_000
_ONE = np.ones(1, np.float32)


class LayerMoments(NamedTuple):
    """What a layer brings to an update: its states in both phases, and the offset that centres them."""

    bias: updates.Ascent
    data: States
    model: States
    offset: Tiled | None


class Program:
    """A draw depends on the seed, the primitive's place in the record, the step, the row and the unit."""

    def __init__(self, n_threads: int, seed: Any) -> None:
        self._n_threads = n_threads
        self._seed = seed
        self._keys: Any = None
        self._calls: list[list[int]] = []
        self._kept_alive: list[Any] = []
        self._factors: list[Factor] = []
        self._fusing: tuple[States, list[int]] | None = None
        self._period = 1
        self._cycles = 1.0

    @property
    def steps_per_slice(self) -> int:
        """Steps that take about a tenth of a second."""
        return max(1, int(_CYCLES_PER_SLICE / self._cycles))

    def run(self, start: int, stop: int) -> None:
        calls = np.array(self._calls, np.int64)
        for factor in self._factors:
            factor.prepared.fill(0)
        for first in range(start, stop, self.steps_per_slice):
            n_steps = min(self.steps_per_slice, stop - first)
            useful = threads_worth_starting(n_steps * self._cycles, n_steps * len(calls))
            scheduler.run(calls, first, first + n_steps, min(self._n_threads, useful), self._kept_alive)

    def call(self, kernel: Kernel, n_tasks: int, cycles: float, *arguments: Any) -> None:
        """Record a kernel. `cycles` is its rough cost, which sets thread counts but never results."""
        words = kernel.pack(*arguments)
        self._kept_alive += words, arguments
        self._calls.append([kernel.compiled.address, words.ctypes.data, n_tasks, self._period, 1])
        self._fusing = None
        self._cycles += (cycles + 200) / self._period

    @contextmanager
    def every(self, period: int) -> Iterator[None]:
        """What is recorded inside runs only at steps that `period` divides."""
        self._period, self._fusing = period, None
        yield
        self._period, self._fusing = 1, None

    def read(self, out: States, rows: Rows, batches: np.ndarray, *, redraw: bool = False) -> None:
        """Load the rows that the schedule `batches` names.

        Binary states are drawn from grey values: anew at each step if `redraw`, else alike for equal rows.
        """
        tags = rows.fingerprints.view(np.int64)[: None if rows.is_grey else 0]
        self._by_rows(read_rows, out, 100, out, rows.source, batches, tags, self._next_key(), redraw)

    def write(self, states: States, out: np.ndarray) -> None:
        """Step t stores its rows in the float32 array `out`, from row t · states.n_rows on."""
        self._by_rows(write_rows, states, 60, states, out)

    def field(
        self, out: States, bias: Tiled, inputs: Sequence[tuple[States, Tiled]], *, follow_flips: bool = False
    ) -> None:
        """out = bias + Σ states × weights.

        `follow_flips` promises that states are binary, that the parameters stay fixed and that nothing else
        writes to `out`, so that the last field can be corrected by the few units that changed.
        """
        start = bias.tiles
        for states, weights in inputs:
            left = self._factor(states, follow_flips=follow_flips and len(inputs) == 1)
            cycles = 20 + states.n_units * (2 if states.kind == DENSE else 0.7)
            self._by_tiles(products.add_field, out, cycles, start, left, weights.tiles, states.n_units)
            start = NO_TILES

    def activate(
        self,
        fields: States,
        *,
        means: bool = False,
        draws: States | None = None,
        betas: np.ndarray = _ONE,
        base: Tiled | None = None,
    ) -> None:
        """Under β · field + (1 − β) · base, replace the fields by `means`, and fill `draws`."""
        base_tiles = (base or Tiled((fields.n_units,))).tiles
        key = self._next_key() if draws else 0
        self._by_tiles(
            activation.activate, fields, 90 if draws else 40, betas, base_tiles, means, draws or NO_STATES, key
        )

    def clamp(self, draws: States, free: States, given: States) -> None:
        """Keep the draws where `free` is on; elsewhere take `given`, which is off in free cells."""
        self._by_blocks(activation.clamp, draws, 1, draws, free, given)

    def add_log_normalisers(
        self, tally: Tally, fields: States, sign: float = 1.0, betas: np.ndarray = _ONE, base: Tiled | None = None
    ) -> None:
        """Add sign · Σ log-normaliser(β · field + (1 − β) · base) over each row's units."""
        base_tiles = (base or Tiled((fields.n_units,))).tiles
        self._by_tiles(tallies.add_log_normalisers, fields, 50, betas, base_tiles, sign, tally.parts)

    def add_linear_terms(self, tally: Tally, states: States, vector: Tiled, scales: np.ndarray = _ONE) -> None:
        """Add scale · states · vector for each row."""
        self._by_tiles(tallies.add_linear_terms, states, 10, vector.tiles, scales, tally.parts)

    def add_pseudo_likelihood(self, tally: Tally, states: States, bias: Tiled, fields: States, weights: Tiled) -> None:
        """Add Σ log p(unit | its layer's other units), with the neighbour that has `fields` summed out."""
        cycles = states.n_rows * states.n_units * len(fields.values) * 60
        arguments = states, bias.tiles, fields, weights.tiles, tally.parts
        self.call(tallies.add_pseudo_likelihood, len(states.bits) * states.n_rows, cycles, *arguments)

    def record_squared_error(self, tally: Tally, states: States, others: States) -> None:
        """Step t sets slot t mod the tally's length to the sum over all rows."""
        self._by_blocks(tallies.record_squared_error, states, 8, states, others, tally.parts)

    def update(
        self,
        layers: Sequence[LayerMoments],
        couplings: Sequence[tuple[int, int, updates.Ascent, Tiled]],
        decay: float,
        slide: float,
    ) -> None:
        """Move every parameter along the data's moments minus the model's.

        A coupling is (layer below, layer above, weights, transposed weights); the states above are means.
        With offsets, gradients are the centred ones (Montavon & Müller 2012), offsets move a share `slide`
        towards the data's means, and the biases absorb the difference, so that they stay the plain energy's.
        """
        gaps = [Tiled((layer.data.n_units,)).tiles for layer in layers]
        offsets = [layer.offset.tiles if layer.offset else NO_TILES for layer in layers]
        for layer, gap, offset in zip(layers, gaps, offsets, strict=True):
            self._by_blocks(updates.update_bias, layer.data, 8, layer.bias, layer.data, layer.model, gap, offset, slide)
        for below, above, weights, transposed in couplings:
            lower, upper = layers[below], layers[above]
            sides = [
                updates.Side(
                    layers[this].data.n_units,
                    gaps[this],
                    offsets[this],
                    aligned_zeros((len(offsets[this]), len(offsets[other]), WIDTH)),
                )
                for this, other in ((below, above), (above, below))
            ]
            phases = [
                part
                for below, above in ((lower.data, upper.data), (lower.model, upper.model))
                for part in (self._factor(below, transposed=True), above)
            ]
            per_weight_row = 60 + sum(s.n_rows * (2 if s.kind == DENSE else 0.7) for s in (lower.data, lower.model))
            cycles = lower.data.n_units * len(weights.values) * per_weight_row
            n_tasks = len(weights.values) * len(transposed.tiles)
            self.call(updates.update_weights, n_tasks, cycles, weights, transposed.tiles, *phases, *sides, decay)
            for layer, side in zip((lower, upper), sides, strict=True):
                if layer.offset:
                    self.call(
                        updates.cancel_drift, len(side.drift), side.drift.size / 16, layer.bias.values, side.drift
                    )

    def blend(self, average: Tiled, values: Tiled, shares: np.ndarray) -> None:
        """Move `average` this share of the way to `values`."""
        self.call(updates.blend, len(values.tiles), values.tiles.size / 4, average.tiles, values.tiles, shares)

    def add_column_sums(self, sums: Tiled, states: States) -> None:
        self._by_blocks(updates.add_column_sums, states, 8, sums.tiles, states)

    def _factor(self, states: States, **form: bool) -> Factor:
        self._factors.append(Factor.of(states, self._n_threads, **form))
        return self._factors[-1]

    def _next_key(self) -> int:
        self._keys = self._keys or np.random.PCG64(self._seed)
        return int(self._keys.random_raw()) - 2**63

    # In these three, `cycles` is the cost for one block of one row.

    def _by_blocks(self, kernel: Kernel, states: States, cycles: float, *arguments: Any) -> None:
        self.call(kernel, len(states.bits), cycles * len(states.bits) * states.n_rows, *arguments)

    def _by_rows(self, kernel: Kernel, states: States, cycles: float, *arguments: Any) -> None:
        self.call(kernel, n_groups(states.n_rows, ROW_GROUP), cycles * len(states.bits) * states.n_rows, *arguments)

    def _by_tiles(self, kernel: Kernel, states: States, cycles: float, *arguments: Any) -> None:
        # The cut depends on the shape alone, because the route through a product depends on the cut.
        n_blocks = len(states.bits)
        n_chunks = max(n_groups(states.n_rows, 128), 2 if n_blocks < 4 else 1)
        chunk = padded(n_groups(states.n_rows, n_chunks), 4)
        n_tasks = n_blocks * n_groups(states.n_rows, chunk)
        fusing = self._fusing
        self.call(kernel, n_tasks, cycles * n_blocks * states.n_rows, states, chunk, *arguments)
        # Kernels that work tile by tile on the same states run as one, while the tile is in the nearest cache.
        if fusing and fusing[0] is states:
            fusing[1][scheduler.N_FUSED] += 1
            self._calls[-1][scheduler.N_FUSED] = 0
            self._fusing = fusing
        else:
            self._fusing = states, self._calls[-1]

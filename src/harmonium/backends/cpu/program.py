"""The primitives. Each method records kernel calls; `run` repeats the record, step after step."""

from collections.abc import Sequence

import numpy as np

from harmonium.backends.cpu.buffers import DENSE, NO_STATES, NO_TILES, States, Tiled, n_groups
from harmonium.backends.cpu.gradients import GradientRecorder
from harmonium.backends.cpu.graphs import DRAW, FIELD, MEAN, METROPOLIS, Inner, Turned
from harmonium.backends.cpu.kernels import activation, products, tallies
from harmonium.backends.cpu.kernels.factors import Factor
from harmonium.backends.cpu.kernels.rows import read_rows, write_rows
from harmonium.backends.cpu.kernels.tallies import Tally
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.rows import Rows

_ONE = np.ones(1, np.float32)


class Program(GradientRecorder):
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
        self, out: States, bias: Tiled | None, inputs: Sequence[tuple[States, Tiled]], *, follow_flips: bool = False
    ) -> None:
        """out = bias + Σ states × weights. Without `bias`, the sum is added to `out`.

        `follow_flips` promises that states are binary, that the parameters stay fixed and that nothing else
        writes to `out`, so that the last field can be corrected by the few units that changed.
        """
        start = bias.tiles if bias else NO_TILES
        if not inputs:
            self._by_tiles(products.add_field, out, 6, start, self._factor(NO_STATES), start, 0)
        for states, weights in inputs:
            left = self._factor(states, follow_flips=follow_flips and len(inputs) == 1)
            cycles = 20 + states.n_units * (2 if states.kind == DENSE else 0.7)
            self._by_tiles(products.add_field, out, cycles, start, left, weights.tiles, states.n_units)
            start = NO_TILES

    def add_inner_field(self, out: States, states: States, inner: Inner) -> None:
        """out += states × the couplings within their layer."""
        if inner.is_sparse:
            self._in_turn(out, states, inner, FIELD, 1, _ONE, None, None, True, None)
        elif inner.values:
            self.field(out, None, [(states, inner.values)])

    def sweep_in_turn(
        self,
        fields: States,
        start: States | None,
        inner: Inner,
        *,
        means: bool = False,
        draws: States | None = None,
        betas: np.ndarray = _ONE,
        base: Tiled | None = None,
        free: States | None = None,
        n_sweeps: int = 1,
        metropolis: bool = False,
    ) -> None:
        """`activate` for a layer with sites or couplings, whose units are updated one after another.

        The units start from `start`, or at ½. Where `free` is off they stay. Without `draws` each is set to its
        mean, which is mean field. `means` are those at each unit's last turn.
        """
        mode = MEAN if draws is None else METROPOLIS if metropolis else DRAW
        self._in_turn(fields, start, inner, mode, n_sweeps, betas, base, free, means, draws)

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

    def add_linear_terms(
        self, tally: Tally, states: States, factors: Tiled | States, scales: np.ndarray = _ONE
    ) -> None:
        """Add scale · Σ states · factors for each row. The factors are a vector, or real states."""
        tiles = factors.tiles if isinstance(factors, Tiled) else factors.values
        self._by_tiles(tallies.add_linear_terms, states, 10, tiles, scales, tally.parts)

    def add_flip_gains(
        self, out: States, states: States, sites: np.ndarray | None, fields: States, weights: Tiled
    ) -> None:
        """Add to each unit's log-odds what comes from summing out the neighbouring layer that has `fields`."""
        site_starts = np.empty(0, np.int64) if sites is None else np.repeat(sites[:-1], np.diff(sites))
        cycles = states.n_rows * states.n_units * len(fields.values) * 60
        arguments = out, states, site_starts, fields, weights.tiles
        self.call(tallies.add_flip_gains, len(states.bits) * states.n_rows, cycles, *arguments)

    def record_squared_error(self, tally: Tally, states: States, others: States) -> None:
        """Step t sets slot t mod the tally's length to the sum over all rows."""
        self._by_blocks(tallies.record_squared_error, states, 8, states, others, tally.parts)

    def _in_turn(
        self,
        fields: States,
        start: States | None,
        inner: Inner,
        mode: int,
        n_sweeps: int,
        betas: np.ndarray,
        base: Tiled | None,
        free: States | None,
        means: bool,
        draws: States | None,
    ) -> None:
        from harmonium.backends.cpu.kernels.in_turn import sweep_in_turn

        n_tasks, key = n_groups(fields.n_rows, WIDTH), self._next_key() if draws else 0
        cycles = n_tasks * n_sweeps * (150 * fields.n_units + (4 if inner.is_sparse else 2) * inner.n_entries)
        layer = fields, start or NO_STATES, inner.graph, Factor.of(inner.dense_rows(), 1)
        course = mode, n_sweeps, betas, (base or Tiled((fields.n_units,))).tiles, free or NO_STATES
        self.call(sweep_in_turn, n_tasks, cycles, *layer, *course, means, draws or NO_STATES, key, Turned.like(fields))

"""The primitives of sampling and scoring, as kernel calls."""

from collections.abc import Sequence

import numpy as np

from harmonium.backends.cpu.backpropagation import ErrorRecorder
from harmonium.backends.cpu.buffers import BINARY, DENSE, NO_STATES, NO_TILES, States, Tiled, n_groups
from harmonium.backends.cpu.gradients import GradientRecorder
from harmonium.backends.cpu.graphs import DRAW, FIELD, MEAN, METROPOLIS, Inner, Turned
from harmonium.backends.cpu.kernels import activation, products, tallies
from harmonium.backends.cpu.kernels.rows import FLOATS_PER_TOUCH, read_rows, touch_pages, write_rows
from harmonium.backends.cpu.kernels.tallies import Tally
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.rows import Rows
from harmonium.backends.cpu.tempering import Path, by_step_and_row
from harmonium.formulas import units
lazy from harmonium.backends.cpu.kernels.exchanges import choose_swaps, swap_rows
lazy from harmonium.backends.cpu.kernels.in_turn import sweep_in_turn
lazy from harmonium.backends.cpu.kernels.real_units import activate_real, add_real_log_normalisers
lazy from harmonium.backends.cpu.kernels.relaxation import relax

_LARGEST_REUSED = 2**23  # Floats. For more, glibc always asks the system for new pages.


class Program(GradientRecorder, ErrorRecorder):
    def read(self, out: States, rows: Rows, batches: np.ndarray, *, redraw: bool = False) -> None:
        if rows.n_columns != out.n_units:
            raise ValueError(f"Rows of {rows.n_columns:,} units do not fit the model's layer of {out.n_units:,}.")
        tags = rows.fingerprints.view(np.int64)[: None if rows.is_grey else 0]
        self._by_rows(read_rows, out, 100, out, rows.source, batches, tags, self._next_key(), redraw)

    def refresh_rows(self) -> None:
        """Matrices are read in place."""

    def write(self, states: States, out: np.ndarray) -> None:
        if out.size > _LARGEST_REUSED:
            # Else all threads would meet on each new page, and wait while the system clears it.
            program, per_step = Program(self._n_threads, 0), self._n_threads * FLOATS_PER_TOUCH
            program.call(touch_pages, self._n_threads, per_step, out.reshape(-1), self._n_threads)
            program.run(0, n_groups(out.size, per_step))
        self._by_rows(write_rows, states, 60, states, out)

    def field(
        self, out: States, bias: Tiled | None, inputs: Sequence[tuple[States, Tiled]], *, follow_flips: bool = False
    ) -> None:
        start = bias.tiles if bias else NO_TILES
        if not inputs:
            self._by_tiles(products.add_field, out, 6, start, self._factor(NO_STATES), start, 0)
        for states, weights in inputs:
            # With a narrow layer, listing the flips costs more than it saves.
            follows = follow_flips and len(inputs) == 1 and states.kind == BINARY and min(weights.shape) > WIDTH
            left = self._factor_before(weights, states, follow_flips, follows)
            cycles = 20 + states.n_units * (2 if states.kind == DENSE else 0.7)
            self._by_tiles(products.add_field, out, cycles, start, left, weights.tiles, states.n_units)
            start = NO_TILES

    def add_inner_field(self, out: States, states: States, inner: Inner) -> None:
        if inner.is_sparse:
            self._in_turn(out, states, inner, FIELD, 1, Path.of(out.n_units, None, None), None, True, None)
        elif inner.values:
            self.field(out, None, [(states, inner.values)])

    def activate(
        self,
        fields: States,
        inner: Inner | None = None,
        *,
        means: bool = False,
        draws: States | None = None,
        betas: np.ndarray | None = None,
        base: Tiled | None = None,
        start: States | None = None,
        free: States | None = None,
        n_sweeps: int = 1,
        metropolis: bool = False,
    ) -> None:
        path = Path.of(fields.n_units, betas, base)
        if inner and (inner.values or inner.units.family is None):
            mode = MEAN if draws is None else METROPOLIS if metropolis else DRAW
            coupled = (n_sweeps, path, free) if inner.values else (1, path, None)
            self._in_turn(fields, start if inner.values else None, inner, mode, *coupled, means, draws)
            return
        outputs = means, draws or NO_STATES, self._next_key() if draws else 0
        if inner is None or inner.units.is_binary:
            self._by_tiles(activation.activate, fields, 90 if draws else 40, path, *outputs)
        else:
            self._by_tiles(activate_real, fields, 200 if draws else 60, path, *_real_family(inner), *outputs)

    def clamp(self, states: States, free: States, given: States) -> None:
        self._by_blocks(activation.clamp, states, 4, states, free, given)

    def relax(self, means: States, targets: States, changes: States, free: States | None, tolerance: float) -> None:
        self._by_tiles(relax, targets, 15, means, changes, free or NO_STATES, tolerance)

    def add_log_normalisers(
        self,
        tally: Tally,
        fields: States,
        inner: Inner | None = None,
        sign: float = 1.0,
        betas: np.ndarray | None = None,
        base: Tiled | None = None,
    ) -> None:
        path = Path.of(fields.n_units, betas, base)
        if inner is None or inner.units.is_binary:
            self._by_tiles(tallies.add_log_normalisers, fields, 50, path, sign, tally.parts)
        else:
            self._by_tiles(add_real_log_normalisers, fields, 80, path, *_real_family(inner), sign, tally.parts)

    def add_linear_terms(
        self, tally: Tally, states: States, factors: Tiled | States, scales: np.ndarray | None = None
    ) -> None:
        tiles = factors.tiles if isinstance(factors, Tiled) else factors.values
        self._by_tiles(tallies.add_linear_terms, states, 10, tiles, False, by_step_and_row(scales), tally.parts)

    def add_square_terms(
        self, tally: Tally, states: States, log_precision: Tiled, scales: np.ndarray | None = None
    ) -> None:
        arguments = log_precision.tiles, True, by_step_and_row(scales), tally.parts
        self._by_tiles(tallies.add_linear_terms, states, 30, *arguments)

    def exchange(
        self,
        tally: Tally,
        these: Sequence[States],
        those: Sequence[States],
        distance: int,
        refusals: np.ndarray | None = None,
    ) -> None:
        swaps, refusals = np.zeros(these[0].n_rows, np.int64), np.zeros(0, np.float32) if refusals is None else refusals
        self.call(choose_swaps, 1, 40 * len(swaps), tally.parts, distance, self._next_key(), swaps, refusals)
        for first, second in zip(these, those, strict=True):
            self._by_blocks(swap_rows, first, 4, first, second, swaps, distance)

    def add_flip_gains(self, out: States, states: States, inner: Inner, fields: States, weights: Tiled) -> None:
        site_starts = inner.units.spread(np.where(inner.units.families == units.BINARY, -1, inner.units.starts[:-1]))
        cycles = states.n_rows * states.n_units * len(fields.values) * 60
        arguments = out, states, site_starts, fields, weights.tiles
        self.call(tallies.add_flip_gains, len(states.bits) * states.n_rows, cycles, *arguments)

    def record_squared_error(self, tally: Tally, states: States, others: States) -> None:
        self._by_blocks(tallies.record_squared_error, states, 8, states, others, tally.parts)

    def _in_turn(
        self,
        fields: States,
        start: States | None,
        inner: Inner,
        mode: int,
        n_sweeps: int,
        path: Path,
        free: States | None,
        means: bool,
        draws: States | None,
    ) -> None:
        n_tasks, key = n_groups(fields.n_rows, WIDTH), self._next_key() if draws else 0
        cycles = n_tasks * n_sweeps * (150 * fields.n_units + (4 if inner.is_sparse else 2) * inner.n_entries)
        dense = inner.dense_rows()
        by_bits = dense.n_rows > WIDTH and start and draws and start.kind == draws.kind == BINARY
        bits = draws if draws and by_bits else NO_STATES
        drawn = self._new_factor(bits, rounds=self._rounds(bits.n_units))
        layer = fields, start or NO_STATES, inner.graph, self._new_factor(dense), drawn
        course = mode, n_sweeps, path, inner.log_precision.tiles, free or NO_STATES
        self.call(sweep_in_turn, n_tasks, cycles, *layer, *course, means, draws or NO_STATES, key, Turned.like(fields))


def _real_family(inner: Inner) -> tuple[bool, np.ndarray]:
    return inner.units.family == units.RELU, inner.log_precision.tiles

"""The primitives that compute a layer's states."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from harmonium.backends.cpu.rows import Rows
from harmonium.backends.pytorch import host
from harmonium.backends.pytorch import namespace as xp
from harmonium.backends.pytorch.buffers import Array, Inner, States
from harmonium.backends.pytorch.recorder import Recorder
from harmonium.backends.pytorch.sweeps import Conditions, panels, sparse_product
from harmonium.backends.pytorch.timetable import Now
from harmonium.formulas import dropout
from harmonium.formulas.tempering import tempered
from harmonium.formulas.units import BINARY, GAUSSIAN, RELU, Binary, Gaussian, Relu

_FORMULAS: dict[int | None, Any] = {BINARY: Binary, GAUSSIAN: Gaussian, RELU: Relu}


class LayerRecorder(Recorder):
    def read(self, out: States, rows: Rows, batches: np.ndarray, *, redraw: bool = False) -> None:
        self.record(host.reader(out, rows, batches, self._next_key(), redraw))

    def refresh_rows(self) -> None:
        """Matrices are read in place."""

    def write(self, states: States, out: np.ndarray) -> None:
        def write(now: Now) -> None:
            first, size = now.step * states.n_rows, states.sizes[now.step % len(states.sizes)]
            torch.from_numpy(out)[first : first + size] = states.whole()[:size]

        self.needs_host = True
        self.record(write)

    def field(
        self, out: States, bias: Array | None, inputs: Sequence[tuple[States, Array]], *, follow_flips: bool = False
    ) -> None:
        def field(now: Now) -> None:
            if bias:
                out.values.copy_(bias.values)
            for states, weights in inputs:
                out.values.addmm_(states.reals, weights.values)

        self.record(field, out.values.numel() * sum(states.n_units for states, _ in inputs))

    def add_inner_field(self, out: States, states: States, inner: Inner) -> None:
        if inner.values and inner.is_sparse:
            couplings = inner.graph.starts[:-1], inner.graph.neighbours, inner.values.values
            self.record(lambda now: out.values.add_(sparse_product(*couplings, states.reals.T.contiguous()).T))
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
        base: Array | None = None,
        start: States | None = None,
        free: States | None = None,
        n_sweeps: int = 1,
        metropolis: bool = False,
    ) -> None:
        if inner and inner.values:
            self._in_turn(fields, inner, means, draws, betas, base, start, free, n_sweeps, metropolis)
        elif inner and inner.units.family is None:
            self._in_turn(fields, inner, means, draws, betas, base, None, None, 1, metropolis)
        else:
            self._at_once(fields, inner, means, draws, betas, base)

    def conditional(
        self, fields: States, inner: Inner | None, betas: np.ndarray | None, base: Array | None
    ) -> tuple[Any, Callable[[Now], list[torch.Tensor]]]:
        """The formulas of a layer of like units, and a function that gives their arguments."""
        family, beta = inner.units.family if inner else BINARY, self.factors(betas)

        def arguments(now: Now) -> list[torch.Tensor]:
            field = fields.values
            if betas is not None:
                field = tempered(field, base.values if base else 0.0, beta(now)[:, None])
            if inner and family == GAUSSIAN:
                return [field, tempered(inner.log_precision.values.exp(), 1.0, beta(now)[:, None])]
            return [field]

        return _FORMULAS[family], arguments

    def _at_once(
        self,
        fields: States,
        inner: Inner | None,
        means: bool,
        draws: States | None,
        betas: np.ndarray | None,
        base: Array | None,
    ) -> None:
        formulas, conditional = self.conditional(fields, inner, betas, base)
        chances = self.uniforms_for(fields) if draws else None

        def activate(now: Now) -> None:
            given = conditional(now)
            mean = formulas.mean(xp, *given)
            if draws and chances:
                draws.values.copy_(
                    chances(now) <= mean if formulas is Binary else formulas.draw(xp, *given, chances(now))
                )
            if means:
                fields.values.copy_(mean)

        self.record(activate, 300 * fields.values.numel())

    def _in_turn(
        self,
        fields: States,
        inner: Inner,
        means: bool,
        draws: States | None,
        betas: np.ndarray | None,
        base: Array | None,
        start: States | None,
        free: States | None,
        n_sweeps: int,
        metropolis: bool,
    ) -> None:
        parts, beta, bases = panels(inner), self.factors(betas), (base or Array(self.device, (fields.n_units,))).values
        key, own = self._next_key() if draws else 0, self.device.ranks.share(fields.n_rows)
        sites = np.arange(len(inner.units.widths))
        sweeps = [self.uniforms(key + k, sites, fields.n_rows) if draws else None for k in range(n_sweeps)]

        def sweep(now: Now) -> None:
            outside = fields.values.T.contiguous()
            states, found = torch.full_like(outside, 0.5), torch.empty_like(outside)
            if start:
                states.copy_(start.values.T)
            for chances in sweeps:
                drawn, movable = chances(now)[:, own] if chances else None, free.values.T if free else None
                for panel in parts:
                    panel.update(states, found, Conditions(outside, bases, beta(now), drawn, movable, metropolis))
            if draws:
                draws.values.copy_(states.T != 0 if draws.is_binary else states.T)
            if means:
                fields.values.copy_(found.T)

        self.needs_host |= inner.values is not None  # It is the host that sees when a panel has settled.
        self.record(sweep, n_sweeps * (3e7 * len(parts) + fields.values.numel() * (2000 + fields.n_units)))

    def clamp(self, states: States, free: States, given: States) -> None:
        self.record(lambda now: states.values.copy_(torch.where(free.values > 0, states.values, given.values)))

    def relax(self, means: States, targets: States, changes: States, free: States | None, tolerance: float) -> None:
        def relax(now: Now) -> None:
            distance = targets.values - means.values
            moves = distance.abs() >= tolerance
            if free:
                moves &= free.values > 0
            changes.values.copy_(torch.where(moves, distance, 0.0))
            means.values.copy_(torch.where(moves, targets.values, means.values))

        self.record(relax, 100 * means.values.numel())

    def copy(self, out: States, states: States, *, adds: bool = False) -> None:
        move = out.values.add_ if adds else out.values.copy_
        self.record(lambda now: move(states.values), 0, [states.padded], [out.padded])

    def drop(self, states: States, share: float) -> None:
        chances = self.uniforms_for(states)
        self.record(lambda now: states.values.copy_(dropout.thinned(xp, states.values, chances(now), 1 - share)))

    def subtract_from(self, targets: States, means: States) -> None:
        self.record(lambda now: torch.sub(targets.values, means.values, out=means.values))

    def multiply_by_slopes(self, errors: States, outputs: States, dropped_share: float) -> None:
        self.record(lambda now: errors.values.mul_(dropout.logistic_slope(xp, outputs.values, 1 - dropped_share)))

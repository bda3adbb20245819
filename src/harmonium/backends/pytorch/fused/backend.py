"""The PyTorch back end with its hot primitives replaced."""

from typing import Any

import numpy as np
import triton
from torch import Tensor

from harmonium.backends.pytorch.backend import TorchBackend
from harmonium.backends.pytorch.buffers import Array, Inner, States, Tally
from harmonium.backends.pytorch.fused import layer_kernels, sweep_kernel
from harmonium.backends.pytorch.fused.arguments import COMPILING, Product
from harmonium.backends.pytorch.fused.layers import is_by_row, padded_of
from harmonium.backends.pytorch.fused.updates import FusedUpdates
from harmonium.backends.pytorch.timetable import Now

_CHAINS_PER_PROGRAM, _SLOTS_PER_PANEL, _MOST_LEVELS = 16, 64, 64
_TALLIED_ROWS = 4


class FusedProgram(FusedUpdates):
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
        units, couplings, levels = inner.units, inner.values, triton.next_power_of_2(int(inner.units.widths.max()))
        if not units.is_discrete or levels > _MOST_LEVELS or (couplings and not couplings.values.numel()):
            return super()._in_turn(fields, inner, means, draws, betas, base, start, free, n_sweeps, metropolis)
        states = draws or States(self.device, fields.n_rows, fields.n_units, None, is_binary=False)
        if start and start.padded is not states.padded:
            self.record(lambda now: states.values.copy_(start.values), 0, [start.padded], [states.padded])
        elif couplings and not start:
            self.record(lambda now: states.values.fill_(0.5), 0, [], [states.padded])

        n_sites, n_rows, per_panel = len(units.widths), len(fields.values), _SLOTS_PER_PANEL // levels
        n_panels = triton.cdiv(n_sites, per_panel)
        kernel = sweep_kernel.sweep[triton.cdiv(n_rows, _CHAINS_PER_PROGRAM), 1 if couplings else n_panels]
        sites = *(self.device.upload(x, np.int32) for x in (units.starts, units.families)), n_sites
        layer = states.padded, fields.padded, fields.padded.shape[1], n_rows, *sites, n_panels if couplings else 1
        graph, beta = inner.graph if inner.is_sparse else None, None if betas is None else self.factors(betas)
        key, share = self._next_key() if draws else 0, self.share(fields)
        mode = "mean" if not draws else "metropolis" if metropolis else "draw"
        shape = {"ROWS": _CHAINS_PER_PROGRAM, "SITES": per_panel, "LEVELS": levels, **COMPILING}
        products: list[Product] = []

        def sweep(now: Now) -> None:
            if couplings and not graph and not products:
                # They are symmetric, and a unit's row is the quicker to read.
                products.append(Product.of(states.padded, couplings.transposed()))
            betas = beta(now) if beta else None
            given = (products or [Product()])[0], graph, couplings and couplings.padded, betas, base and base.padded
            for k in range(n_sweeps):
                course = free and free.padded, key + k, now.number, share(now), mode, means and k == n_sweeps - 1
                kernel(*layer, *given, *course, is_by_row(betas), **shape, num_stages=2 if not draws else 3)

        work = n_sweeps * (n_panels * 5e8 + fields.values.numel() * fields.n_units if couplings else 0)
        self.record(sweep, work, padded_of(couplings, base, free), [states.padded, fields.padded])

    def add_log_normalisers(
        self,
        tally: Tally,
        fields: States,
        inner: Inner | None = None,
        sign: float = 1.0,
        betas: np.ndarray | None = None,
        base: Array | None = None,
    ) -> None:
        if inner and not inner.units.is_binary:
            return super().add_log_normalisers(tally, fields, inner, sign, betas, base)
        self._add_terms(tally, fields, None, np.full(1, sign), betas, base)

    def add_linear_terms(
        self, tally: Tally, states: States, factors: Array | States, scales: np.ndarray | None = None
    ) -> None:
        self._add_terms(tally, states, factors.padded, scales, None, None)

    def _add_terms(
        self,
        tally: Tally,
        states: States,
        factors: Tensor | None,
        scales: np.ndarray | None,
        betas: np.ndarray | None,
        base: Array | None,
    ) -> None:
        scale, beta, share = self.factors(scales), None if betas is None else self.factors(betas), self.share(states)
        kernel, width = (
            layer_kernels.add_terms[(triton.cdiv(len(states.values), _TALLIED_ROWS),)],
            states.padded.shape[1],
        )
        layer = tally.sums, len(tally.sums), states.padded, width, *states.values.shape, states.n_rows
        stride = width if factors is not None and factors.ndim == 2 else 0

        def add(now: Now) -> None:
            betas = beta(now) if beta else None
            path = betas, base and base.padded, scale(now), now.number, share(now)
            kernel(*layer, factors, stride, *path, is_by_row(betas), is_by_row(scale(now)), _TALLIED_ROWS, **COMPILING)

        reads = padded_of(states, base) + ([] if factors is None else [factors])
        self.record(add, 100 * states.values.numel(), reads, [tally.sums])


class FusedBackend(TorchBackend):
    def program(self, seed: Any = 0, *, trains: bool = False, samples: bool = False) -> FusedProgram:
        return FusedProgram(self.device, seed)

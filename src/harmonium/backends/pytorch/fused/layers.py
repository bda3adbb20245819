"""Record the kernels that make a layer's states. Each launch stays open to take on the work that follows it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.cpu.rows import Rows
from harmonium.backends.pytorch import host
from harmonium.backends.pytorch.backend import Program
from harmonium.backends.pytorch.buffers import Array, Inner, States
from harmonium.backends.pytorch.fused import layer_kernels, tilings
from harmonium.backends.pytorch.fused.arguments import COMPILING, Product, Share, Summary, Tiling
from harmonium.backends.pytorch.fused.philox import fill_uniform
from harmonium.backends.pytorch.fused.residents import Resident
from harmonium.backends.pytorch.timetable import Entry, Now

_NO_PRODUCT = Product()


def padded_of(*buffers: Array | States | None) -> list[Tensor]:
    return [buffer.padded for buffer in buffers if buffer]


@dataclass(eq=False)
class Launch:
    """A kernel that makes `out`, and on the way a `summary` of it or of its `draws`, if an update asks."""

    out: States
    share: Callable[[Now], Share]
    tiling: Tiling
    draws: States | None = None
    summary: Summary | None = None
    of_draws: bool = False

    def start(self, kernel: Any, now: Now, *arguments: Any, **options: Any) -> None:
        shape, rest = self.out.values.shape, (now.number, self.share(now), self.summary)
        layout = self.out.padded, self.out.padded.shape[1], *shape
        kernel[self.tiling.grid(*shape)](*layout, *arguments, *rest, **options, **self.tiling.options())


@dataclass(eq=False)
class Computing(Launch):
    bias: Array | None = None
    source: tuple[States, Array] | None = None
    product: Product = _NO_PRODUCT
    activates: bool = False
    kept_every: tuple[int, ...] = (1,)  # `out` is stored at the steps that any of these divides.
    betas: Entry | None = None
    base: Array | None = None
    key: int = 0

    def __call__(self, now: Now) -> None:
        bias, base, draws = (x and x.padded for x in (self.bias, self.base, self.draws))
        betas = self.betas(now) if self.betas else None
        keeps = any(now.step % period == 0 for period in self.kept_every)
        options = {"ACTIVATES": self.activates, "KEEPS": keeps, "OF_DRAWS": self.of_draws}
        arguments = bias, self.product, betas, base, draws, self.key
        self.start(layer_kernels.compute_layer, now, *arguments, **options, BY_ROW=is_by_row(betas))


@dataclass(eq=False, kw_only=True)
class Reading(Launch):
    rows: Rows
    batches: np.ndarray
    batch: Entry
    key: int
    redraw: bool
    resident: Resident | None = None
    on_host: Callable[[Now], None] | None = None

    def __call__(self, now: Now) -> None:
        if self.on_host:
            self.on_host(now)
            if self.summary:
                summarise(self.out, self.share(now), now, self.summary, self.tiling)
            return
        assert self.resident
        scale = None if self.rows.source.scale == 1 else float(self.rows.source.scale)
        arguments = self.resident.matrix, scale, self.batch(now), self.resident.tags, self.key
        self.start(layer_kernels.read_rows, now, *arguments, REDRAWS=self.redraw)


def is_by_row(entry: Tensor | None) -> bool:
    return entry is not None and len(entry) > 1


def summarise(states: States, share: Share, now: Now, summary: Summary, tiling: Tiling) -> None:
    arguments = states.padded, states.padded.shape[1], share, now.number, summary
    layer_kernels.summarise[tiling.grid(*states.values.shape)](*arguments, **tiling.options())


class FusedLayers(Program):
    learns = False  # Only then are rows read often enough to be worth a copy on the GPU.

    def share(self, states: States) -> Callable[[Now], Share]:
        size, ranks = self.size(states), self.device.ranks
        return lambda now: Share(size(now), ranks.own, ranks.count)

    def uniforms(self, key: int, rows: np.ndarray, n_columns: int) -> Entry:
        device, shape = self.device, (self.device.padded(len(rows)), self.device.padded(n_columns))
        numbers = device.upload(np.resize(rows, shape[0]), np.int64)

        def fill(now: Now) -> Tensor:
            out = torch.empty(shape, dtype=torch.float32, device=device.place)
            fill_uniform[shape[0] // 32, shape[1] // 64](out, shape[1], key, now.number, numbers, ROWS=32, **COMPILING)
            return out[: len(rows), :n_columns]

        return fill

    def read(self, out: States, rows: Rows, batches: np.ndarray, *, redraw: bool = False) -> None:
        out.is_bounded = out.is_binary or 0 <= rows.low <= rows.high <= 1
        launch = Reading(
            out,
            self.share(out),
            tilings.for_elements(len(out.values), out.padded.shape[1]),
            rows=rows,
            batches=batches,
            batch=self.timetable.add(batches, np.int64),
            key=self._next_key(),
            redraw=redraw,
        )
        self.record(launch, 100 * out.values.numel(), [], [out.padded])

    def refresh_rows(self) -> None:
        with self.device.working():
            for resident in {x.run.resident for x in self.operations if isinstance(x.run, Reading)}:
                if resident:
                    resident.refresh()

    def field(
        self, out: States, bias: Array | None, inputs: Sequence[tuple[States, Array]], *, follow_flips: bool = False
    ) -> None:
        out.is_bounded = False
        self._compute(out, bias, inputs[0] if inputs else None)
        for source in inputs[1:]:
            self._compute(out, None, source)

    def _compute(self, out: States, bias: Array | None, source: tuple[States, Array] | None) -> Computing:
        shape = len(out.values), out.padded.shape[1]
        tiling = tilings.for_elements(*shape)
        if source:
            tiling = tilings.for_product(*shape, source[0].padded)
        launch = Computing(out, self.share(out), tiling, bias=bias, source=source)
        work = out.values.numel() * (100 + (source[0].n_units * (1 if source[0].is_binary else 6) if source else 0))
        self.record(launch, work, padded_of(bias, *source or ()), [out.padded])
        return launch

    def activate(self, fields: States, inner: Inner | None = None, **options: Any) -> None:
        fields.is_bounded = bool(options.get("means")) and (inner is None or inner.units.is_discrete)
        super().activate(fields, inner, **options)

    def _at_once(
        self,
        fields: States,
        inner: Inner | None,
        means: bool,
        draws: States | None,
        betas: np.ndarray | None,
        base: Array | None,
    ) -> None:
        if inner and not inner.units.is_binary:
            return super()._at_once(fields, inner, means, draws, betas, base)
        last = self.operations[-1] if self.operations else None
        launch = last.run if last and last.period == self._period else None
        is_open = isinstance(launch, Computing) and launch.out is fields and not launch.activates
        if not (isinstance(launch, Computing) and is_open) or (launch.source and launch.source[0] is draws):
            launch = self._compute(fields, None, None)
        launch.activates, launch.kept_every = True, (1,) if means else ()
        launch.draws, launch.key = draws, self._next_key() if draws else 0
        if betas is not None:
            launch.betas, launch.base = self.factors(betas), base
        operation = self.operations[-1]
        operation.reads, operation.writes = (operation.reads or []) + padded_of(base), padded_of(fields, draws)

    def relax(self, means: States, targets: States, changes: States, free: States | None, tolerance: float) -> None:
        means.is_bounded = targets.is_bounded
        super().relax(means, targets, changes, free, tolerance)

    def copy(self, out: States, states: States, *, adds: bool = False) -> None:
        out.is_bounded = states.is_bounded and not adds
        super().copy(out, states, adds=adds)

    def _finish_record(self) -> None:
        residents: dict[int, Resident] = {}
        for place, launch in enumerate(operation.run for operation in self.operations):
            if isinstance(launch, Computing) and launch.summary and not launch.of_draws:
                launch.kept_every = self._periods_of_use(launch.out, place)
            if isinstance(launch, Computing) and launch.source:
                launch.product = product = Product.of(launch.source[0].padded, launch.source[1])
                if product.weights.dtype == torch.float32 or product.lower_half is not None:
                    self._retile(launch, product)
            elif isinstance(launch, Reading) and not (launch.resident or launch.on_host):
                if id(launch.rows) not in residents and self.learns and Resident.fits(self.device, launch.rows):
                    residents[id(launch.rows)] = Resident(self.device, launch.rows)
                launch.resident = residents.get(id(launch.rows))
                if not launch.resident:
                    launch.on_host = host.reader(launch.out, launch.rows, launch.batches, launch.key, launch.redraw)
                    self.needs_host = True

    def _periods_of_use(self, means: States, place: int) -> tuple[int, ...]:
        """An update needs only their summary, so means are stored for other operations alone."""
        users = [(k, x.period) for k, x in enumerate(self.operations) if k != place and x.touches(means.padded)]
        return tuple({period if k > place else 1 for k, period in users})

    @staticmethod
    def _retile(launch: Computing, product: Product) -> None:
        """Wider weights need more shared memory. A summary has already counted on the tile's rows."""
        shape = len(launch.out.values), launch.out.padded.shape[1]
        tiling = tilings.for_product(*shape, product.weights, 1 if product.lower_half is None else 2)
        launch.tiling = tiling._replace(rows=launch.tiling.rows) if launch.summary else tiling

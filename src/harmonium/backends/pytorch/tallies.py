"""The primitives that sum over units: the terms of free energies, annealing weights, swaps and errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.pytorch import namespace as xp
from harmonium.backends.pytorch.buffers import Array, Inner, States, Tally
from harmonium.backends.pytorch.device import Device
from harmonium.backends.pytorch.layers import LayerRecorder
from harmonium.backends.pytorch.timetable import Entry, Now
from harmonium.formulas.units import CATEGORICAL, Binary


class TallyRecorder(LayerRecorder):
    def __init__(self, device: Device, seed: Any) -> None:
        super().__init__(device, seed)
        self._refusals: list[tuple[np.ndarray, Tensor]] = []

    def run(self, start: int, stop: int) -> None:
        super().run(start, stop)
        if self._refusals:
            arrays, shares = zip(*self._refusals, strict=True)
            for array, share in zip(arrays, torch.cat(shares).tolist(), strict=True):
                array[0] = share

    def add_log_normalisers(
        self,
        tally: Tally,
        fields: States,
        inner: Inner | None = None,
        sign: float = 1.0,
        betas: np.ndarray | None = None,
        base: Array | None = None,
    ) -> None:
        formulas, conditional = self.conditional(fields, inner, betas, base)
        self._add(tally, fields, lambda now: formulas.log_normaliser(xp, *conditional(now)), np.full(1, sign))

    def add_linear_terms(
        self, tally: Tally, states: States, factors: Array | States, scales: np.ndarray | None = None
    ) -> None:
        self._add(tally, states, lambda now: states.values * factors.values, scales)

    def add_square_terms(
        self, tally: Tally, states: States, log_precision: Array, scales: np.ndarray | None = None
    ) -> None:
        self._add(tally, states, lambda now: states.reals.square() * (-0.5 * log_precision.values.expm1()), scales)

    def _add(self, tally: Tally, states: States, terms: Entry, scales: np.ndarray | None) -> None:
        device, scale, numbers, in_use = (
            self.device,
            self.factors(scales),
            self.row_numbers(states),
            self.in_use(states),
        )

        def add(now: Now) -> None:
            slots = (now.number * states.n_rows + numbers) % len(tally.sums)
            sums = device.precise(in_use(now, terms(now))).sum(1) * device.precise(scale(now))
            tally.sums.index_add_(0, slots.to(device.precise_place), sums)

        self.record(add, 200 * states.values.numel())

    def record_squared_error(self, tally: Tally, states: States, others: States) -> None:
        device, in_use = self.device, self.in_use(states)

        def measure(now: Now) -> None:
            error = in_use(now, states.reals - others.values).square().sum()
            tally.sums.index_copy_(
                0, now.number.to(device.precise_place) % len(tally.sums), device.precise(error)[None]
            )

        self.record(measure, 0, [states.padded, others.padded], [tally.sums])

    def add_flip_gains(self, out: States, states: States, inner: Inner, fields: States, weights: Array) -> None:
        units, upload = inner.units, self.device.upload
        site, is_categorical = upload(units.spread(np.arange(len(units.widths)))), upload(units.by_unit == CATEGORICAL)
        numbers, pieces = upload(np.arange(out.n_units)), self.device.pieces(len(out.values), weights.values.numel())

        def add(now: Now) -> None:
            for rows in pieces:
                is_on, field = states.values[rows] > 0, fields.values[rows, None]
                signs = 1 - 2 * (is_on & ~is_categorical).float()
                changes = weights.values * signs[..., None]
                if CATEGORICAL in units.present:
                    present = numbers.new_zeros((len(is_on), len(units.widths)))
                    present.scatter_reduce_(1, site.expand_as(is_on), is_on * numbers, "amax")
                    changes -= weights.values[present[:, site]] * is_categorical[:, None]
                gains = Binary.log_normaliser(xp, field + changes) - Binary.log_normaliser(xp, field)
                out.values[rows] += signs * gains.sum(2)

        self.record(add, 300 * len(out.values) * weights.values.numel())

    def exchange(
        self,
        tally: Tally,
        these: Sequence[States],
        those: Sequence[States],
        distance: int,
        refusals: np.ndarray | None = None,
    ) -> None:
        device, n_rows = self.device, these[0].n_rows
        n_pairs, own = n_rows - distance, device.ranks.share(n_rows)
        chances = self.uniforms(self._next_key(), np.arange(0, n_rows, WIDTH), WIDTH)
        groups, refused = device.upload(np.arange(n_pairs) // max(1, distance)), device.zeros(1)
        if refusals is not None:
            self._refusals.append((refusals, refused))

        def exchange(now: Now) -> None:
            sums = tally.total()
            tally.sums.zero_()
            chance = (
                (sums[:n_pairs] + sums[distance:] if distance else sums).clamp(max=0).exp().float().to(device.place)
            )
            refused.copy_((1 - chance).sum() / n_rows)
            swaps = chances(now).flatten()[:n_pairs] <= chance
            if distance:
                swaps &= (groups + now.number) % 2 == 0
            for first, second in zip(these, those, strict=True):
                lower = first.whole()
                upper = lower if first is second else second.whole()
                rising = lower[:n_pairs].clone()
                lower[:n_pairs] = torch.where(swaps[:, None], upper[distance:], rising)
                upper[distance:] = torch.where(swaps[:, None], rising, upper[distance:])
                if device.ranks.count > 1:
                    first.values[:], second.values[:] = lower[own], upper[own]

        self.record(exchange)

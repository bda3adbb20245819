"""The primitives of learning. Each rank finds its rows' part of every moment, and all apply the same total."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.interface import LayerMoments
from harmonium.backends.pytorch import namespace as xp
from harmonium.backends.pytorch.buffers import Array, Ascent, Inner, States
from harmonium.backends.pytorch.recorder import Recorder
from harmonium.backends.pytorch.timetable import Entry, Now
from harmonium.formulas.optimizers import ascent_step

Layer = LayerMoments[Array, States, Inner, Ascent]
Coupling = tuple[int, int, Ascent, Array]


class Pace(NamedTuple):
    rate: Entry
    momentum: Entry
    l1: Entry


class GradientRecorder(Recorder):
    def pace(self, ascent: Ascent) -> Pace:
        l1 = self.factors(np.zeros(1)) if ascent.l1 is None else self.timetable.add(ascent.l1)
        return Pace(self.timetable.add(ascent.rates), self.timetable.add(ascent.momenta), l1)

    def ascender(self, ascent: Ascent) -> Callable[..., Tensor]:
        """A function that moves the parameter, or its `rows` alone, along a gradient, and returns the change."""
        pace, (parameter, mean, square) = self.pace(ascent), ascent[:3]

        def ascend(now: Now, gradient: Tensor, rows: Any = slice(None)) -> Tensor:
            values = parameter.values[rows]
            if ascent.decay:
                gradient = gradient - ascent.decay * values
            if ascent.mask:
                gradient = gradient * ascent.mask.values[rows]
            sums = [x.values[rows] if x else 0.0 for x in (mean, square)]
            settings = *(entry(now) for entry in pace), square is not None, ascent.l1 is not None
            change, *sums = ascent_step(xp, values, gradient, *sums, *settings)
            for kept, new in zip((parameter, mean, square), (values + change, *sums), strict=True):
                if kept:
                    kept.values[rows] = new
            parameter.renew_halves()
            return change

        return ascend

    def _means_of(self, states: States) -> Callable[[Now, Tensor], Tensor]:
        """Weighs the rows of a matrix so that their sum, over all ranks, is the mean of those in use."""
        in_use, size = self.in_use(states), self.size(states)
        return lambda now, rows: in_use(now, rows) / size(now)

    def update(
        self, layers: Sequence[Layer], couplings: Sequence[Coupling], slide: float, *, conditional: bool = False
    ) -> None:
        dense, ranks = dense_couplings(layers, couplings), self.device.ranks
        weighers = [(self._means_of(layer.data), self._means_of(layer.model)) for layer in layers]
        bias_steps = [self.ascender(layer.bias) for layer in layers]
        weight_steps = [self.ascender(weights) for _, _, weights in dense]

        def update(now: Now) -> None:
            data = [weigh(now, layer.data.reals) for layer, (weigh, _) in zip(layers, weighers, strict=True)]
            model = [weigh(now, layer.model.reals) for layer, (_, weigh) in zip(layers, weighers, strict=True)]
            moments = [torch.stack([d.sum(0), m.sum(0)]) for d, m in zip(data, model, strict=True)]
            for below, above, _ in dense:
                if conditional:
                    half = layers[below].data.reals.T @ (data[above] - model[above])
                    moments.append(half + half.T)
                else:
                    positive = layers[below].data.reals.T @ data[above]
                    moments.append(positive.addmm_(layers[below].model.reals.T, model[above], alpha=-1))
            totals = ranks.totals(moments)

            gaps = [mean - other for mean, other in totals[: len(layers)]]
            for layer, ascend, (mean, _), gap in zip(layers, bias_steps, totals, gaps, strict=False):
                ascend(now, gap)
                if layer.offset:
                    layer.offset.values.lerp_(mean, slide)
            for (below, above, _), ascend, gradient in zip(dense, weight_steps, totals[len(layers) :], strict=True):
                lower, upper = layers[below].offset, layers[above].offset
                if lower and upper:
                    gradient.addr_(lower.values, gaps[above], alpha=-1).addr_(gaps[below], upper.values, alpha=-1)
                if below == above:  # Rounding must not make the couplings asymmetric.
                    gradient = _mirrored(gradient)
                change = ascend(now, gradient)
                if lower and upper:
                    layers[above].bias.parameter.values.sub_(lower.values @ change)
                    if below != above:
                        layers[below].bias.parameter.values.sub_(change @ upper.values)

        n_rows = len(layers[0].data.values) + len(layers[0].model.values)
        self.record(update, sum(weights.parameter.values.numel() for _, _, weights in dense) * (n_rows + 300))
        self._update_the_rest(layers, conditional)

    def _update_the_rest(self, layers: Sequence[Layer], conditional: bool) -> None:
        """Precisions and sparse couplings, which are not centred."""
        for layer in layers:
            if layer.log_precision:
                self._update_precision(layer, *layer.log_precision)
            if layer.inner and layer.inner[1].is_sparse:
                self._update_edges(layer, *layer.inner, conditional)

    def _update_precision(self, layer: Layer, ascent: Ascent, limit: float) -> None:
        ascend, ranks, values = self.ascender(ascent), self.device.ranks, ascent.parameter.values
        of_data, of_model = self._means_of(layer.data), self._means_of(layer.model)

        def update(now: Now) -> None:
            gap = of_model(now, layer.model.reals.square()).sum(0) - of_data(now, layer.data.reals.square()).sum(0)
            ascend(now, 0.5 * ranks.add_up(gap) * values.exp())
            values.clamp_(-limit, limit)

        self.record(update)

    def _update_edges(self, layer: Layer, ascent: Ascent, inner: Inner, conditional: bool) -> None:
        ascend, ranks, graph = self.ascender(ascent), self.device.ranks, inner.graph
        of_data, of_model = self._means_of(layer.data), self._means_of(layer.model)
        assert inner.matrix is not None
        # Each edge is summed once, so that its two entries stay equal to the last bit.
        ends = np.sort([inner.device.download(x, torch.int64) for x in (graph.owners, graph.neighbours)], axis=0)
        (i, j), edge_of_entry = map(self.device.upload, np.unique(ends, axis=1, return_inverse=True))
        n_rows = max(len(layer.data.values), len(layer.model.values))
        pieces = self.device.pieces(max(1, len(i)), n_rows)

        def products(left: Tensor, right: Tensor) -> Tensor:
            left, right = left.T.contiguous(), right.T.contiguous()
            return torch.cat([(left[i[edges]] * right[j[edges]]).sum(1) for edges in pieces])

        def update(now: Now) -> None:
            data, model = layer.data.reals, layer.model.reals
            if conditional:
                errors = of_data(now, data - model)
                gradient = products(data, errors) + products(errors, data)
            else:
                gradient = products(data, of_data(now, data)) - products(model, of_model(now, model))
            ascend(now, ranks.add_up(gradient)[edge_of_entry.flatten()])

        self.record(update, 100 * n_rows * len(i))

    def follow_errors(
        self, weights: Ascent, bias: Ascent, inputs: States, errors: States, transposed: Array | None = None
    ) -> None:
        steps, weigh, ranks = (self.ascender(weights), self.ascender(bias)), self._means_of(errors), self.device.ranks

        def follow(now: Now) -> None:
            shares = weigh(now, errors.values)
            for ascend, gradient in zip(steps, ranks.totals([inputs.reals.T @ shares, shares.sum(0)]), strict=True):
                ascend(now, gradient)

        self.record(follow, weights.parameter.values.numel() * (len(inputs.values) + 300))

    def add_column_sums(self, sums: Array, states: States) -> None:
        in_use, ranks = self.in_use(states), self.device.ranks
        self.record(lambda now: sums.values.add_(ranks.add_up(in_use(now, states.reals).sum(0))))

    def blend(self, average: Array, values: Array, shares: np.ndarray) -> None:
        share = self.timetable.add(shares)

        def blend(now: Now) -> None:
            average.padded.lerp_(values.padded, share(now))
            average.renew_halves()

        self.record(blend, 0, [values.padded], [average.padded])

    def transpose(self, out: Array, matrix: Array) -> None:
        """It is a view."""


def _mirrored(square: Tensor) -> Tensor:
    return square.triu() + square.triu(1).T


def dense_couplings(layers: Sequence[Layer], couplings: Sequence[Coupling]) -> list[tuple[int, int, Ascent]]:
    """Those between layers and those within them."""
    within = [(k, k, x.inner[0]) for k, x in enumerate(layers) if x.inner and not x.inner[1].is_sparse]
    # Another back end may have left the optimiser's sums in the upper triangle alone.
    for sums in (x.values for _, _, ascent in within for x in (ascent.mean, ascent.square) if x):
        sums.copy_(_mirrored(sums))
    return [coupling[:3] for coupling in couplings] + within

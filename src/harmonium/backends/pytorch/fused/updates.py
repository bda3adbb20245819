"""Record the kernels of learning."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harmonium.backends.pytorch.buffers import Array, Ascent, States
from harmonium.backends.pytorch.fused import tilings, update_kernels
from harmonium.backends.pytorch.fused.arguments import COMPILING, Optimiser, Summary, round_for_training
from harmonium.backends.pytorch.fused.layers import FusedLayers, Launch, padded_of, summarise
from harmonium.backends.pytorch.gradients import Coupling, Layer, dense_couplings
from harmonium.backends.pytorch.timetable import Entry, Now

# Bytes multiply twice as fast as float16. With fewer rows that saves nothing, and with more their sums overflow.
_ROWS_IN_BYTES = range(1024, 2**16)
_MOST_FUSED_WORK = 2**33  # A larger product needs tiles that leave no registers for the optimiser.
_UNITS_PER_PROGRAM = 32


class Side(NamedTuple):
    """A layer as the kernels of an update see it. Sizes are entries until `at` looks them up."""

    data: Summary
    model: Summary | None
    n_data: Any
    n_model: Any
    offset: Tensor | None
    width: int

    def at(self, now: Now) -> Side:
        return self._replace(n_data=self.n_data(now), n_model=self.n_model and self.n_model(now))

    def tensors(self) -> list[Tensor]:
        summaries = [tensor for x in (self.data, self.model) if x for tensor in (x.turned, x.parts)]
        return summaries if self.offset is None else [*summaries, self.offset]


class FusedUpdates(FusedLayers):
    def update(
        self, layers: Sequence[Layer], couplings: Sequence[Coupling], slide: float, *, conditional: bool = False
    ) -> None:
        phases = [(layer.data, layer.model, layer.offset) for layer in layers]
        self._learn(phases, [x.bias for x in layers], dense_couplings(layers, couplings), slide, conditional)
        self._update_the_rest(layers, conditional)

    def follow_errors(
        self, weights: Ascent, bias: Ascent, inputs: States, errors: States, transposed: Array | None = None
    ) -> None:
        errors.is_bounded = False
        self._learn([(inputs, None, None), (errors, None, None)], [None, bias], [(0, 1, weights)], 0.0, False)

    def _learn(
        self,
        phases: Sequence[tuple[States, States | None, Array | None]],
        biases: Sequence[Ascent | None],
        couplings: list[tuple[int, int, Ascent]],
        slide: float,
        conditional: bool,
    ) -> None:
        self.learns = True
        dtype = _product_type([states for data, model, _ in phases for states in (data, model) if states])
        sides = [
            Side(
                self._summary(data, dtype),
                self._summary(model, dtype) if model else None,
                self.size(data),
                model and self.size(model),
                offset.padded if offset else None,
                data.padded.shape[1],
            )
            for data, model, offset in phases
        ]
        sides, moments = self._totals(sides, couplings, conditional)

        drifts: list[list[int]] = [[] for _ in sides]  # For each layer, how many rows each coupling adds.
        for below, above, weights in couplings:
            n_bands, n_blocks = self._update_grid(weights)
            drifts[above].append(n_bands)
            drifts[below].append(0 if below == above else n_blocks)
        buffers = [self.device.zeros(1 + sum(rows), side.width) for rows, side in zip(drifts, sides, strict=True)]
        pieces = [iter(buffer.split([*rows, 1])) for buffer, rows in zip(buffers, drifts, strict=True)]
        for (below, above, weights), given in zip(couplings, moments, strict=True):
            drift_above, drift_below = next(pieces[above]), next(pieces[below])
            arguments = given, sides[below], sides[above], drift_below, drift_above, slide
            self._update_weights(weights, *arguments, below == above, conditional, [buffers[below], buffers[above]])
        for bias, side, buffer in zip(biases, sides, buffers, strict=True):
            if bias:
                self._update_bias(bias, side, buffer, slide)

    def _summary(self, states: States, dtype: torch.dtype) -> Summary:
        """From the kernel that made the states, if that is known, and else from one of its own."""
        maker = next((x for x in reversed(self.operations) if x.changes([states.padded])), None)
        launch = maker.run if maker and maker.period == self._period else None
        if maker and isinstance(launch, Launch) and not launch.summary and states in (launch.out, launch.draws):
            launch.summary, launch.of_draws = Summary.of(states, dtype, launch.tiling.rows), states is launch.draws
            maker.writes += launch.summary.turned, launch.summary.parts
            return launch.summary
        tiling, share = tilings.for_elements(len(states.values), states.padded.shape[1]), self.share(states)
        summary = Summary.of(states, dtype, tiling.rows)
        written = [summary.turned, summary.parts]
        self.record(lambda now: summarise(states, share(now), now, summary, tiling), 0, [states.padded], written)
        return summary

    def _totals(
        self, sides: list[Side], couplings: list[tuple[int, int, Ascent]], conditional: bool
    ) -> tuple[list[Side], list[Tensor | None]]:
        """The sides with few parts to their means, and each coupling's moments if they are found apart.

        Between ranks, all of them travel in one message.
        """
        ranks, shapes = self.device.ranks, [weights.parameter.padded.shape for _, _, weights in couplings]
        depth = sum(x.depth for x in sides[0][:2] if x)
        sizes = [x.numel() * (ranks.count > 1 or x.numel() * depth > _MOST_FUSED_WORK) for x in shapes]
        sizes += [side.width for side in sides for _ in range(2)]
        message = self.device.zeros(sum(sizes))
        slots = iter(message.split(sizes))
        moments = [slot if len(slot) else None for _, slot in zip(shapes, slots, strict=False)]

        def added_up(summary: Any, total: Tensor) -> Any:
            if not summary or (ranks.count == 1 and summary.n_parts <= update_kernels.MOST_PARTS.value):
                return summary
            self.record(lambda now: torch.sum(summary.parts, 0, out=total), 0, [summary.parts], [total])
            return summary._replace(parts=total, n_parts=1)

        sides = [x._replace(data=added_up(x.data, next(slots)), model=added_up(x.model, next(slots))) for x in sides]
        for (below, above, _), out in zip(couplings, moments, strict=True):
            if out is not None:
                self._store_moments(out, sides[below], sides[above], conditional)
        if ranks.count > 1:
            self.record(lambda now: ranks.add_up(message))
        return sides, moments

    def _store_moments(self, out: Tensor, below: Side, above: Side, conditional: bool) -> None:
        tiling = tilings.for_product(below.width, above.width, above.data.turned)
        kernel, options = update_kernels.store_moments[tiling.grid(below.width, above.width)], tiling.options()
        reads = [x.turned for side in (below, above) for x in side[:2] if x]
        work = 2 * len(out) * above.data.depth
        self.record(lambda now: kernel(out, below.at(now), above.at(now), conditional, **options), work, reads, [out])

    @staticmethod
    def _update_grid(weights: Ascent) -> tuple[int, int]:
        return tilings.for_update(*weights.parameter.padded.shape).grid(*weights.parameter.shape)

    def _update_weights(
        self,
        weights: Ascent,
        moments: Tensor | None,
        below: Side,
        above: Side,
        drift_below: Tensor,
        drift_above: Tensor,
        slide: float,
        within: bool,
        conditional: bool,
        drifts: list[Tensor],
    ) -> None:
        matrix, optimiser = weights.parameter, self._optimiser(weights)
        round_for_training(matrix)
        kernel = update_kernels.update_weights[self._update_grid(weights)]
        options = tilings.for_update(*matrix.padded.shape).options()
        rest = None if within else drift_below, drift_above, slide, within, conditional

        def update(now: Now) -> None:
            kernel(optimiser(now), matrix.halves, moments, below.at(now), above.at(now), *rest, **options)

        reads = below.tensors() + above.tensors() + ([] if moments is None else [moments])
        work = matrix.padded.numel() * (1000 + (2 * above.data.depth if moments is None else 0))
        self.record(update, work, reads, [matrix.padded, *drifts])

    def _update_bias(self, bias: Ascent, side: Side, drifts: Tensor, slide: float) -> None:
        optimiser, kernel = self._optimiser(bias), update_kernels.update_bias[(side.width // _UNITS_PER_PROGRAM,)]

        def update(now: Now) -> None:
            kernel(
                optimiser(now),
                side.at(now),
                drifts,
                len(drifts),
                slide,
                UNITS=_UNITS_PER_PROGRAM,
                num_warps=2,
                **COMPILING,
            )

        offsets = [] if side.offset is None else [side.offset]
        self.record(update, 0, [*side.tensors(), drifts], padded_of(bias.parameter) + offsets)

    def _optimiser(self, ascent: Ascent) -> Callable[[Now], Optimiser]:
        mean, square, mask = (x.padded if x else None for x in (ascent.mean, ascent.square, ascent.mask))
        tensors = ascent.parameter.padded, mean, square, mask
        rate, momentum, penalty = self.pace(ascent)
        l1: Entry | None = None if ascent.l1 is None else penalty
        return lambda now: Optimiser(*tensors, rate(now), momentum(now), l1(now) if l1 else None, float(ascent.decay))


def _product_type(states: list[States]) -> torch.dtype:
    """Values between 0 and 1 can be rounded: the error is far below the noise of any sample of rows."""
    if not all(x.is_bounded for x in states):
        return torch.float32
    return torch.int8 if all(len(x.values) in _ROWS_IN_BYTES for x in states) else torch.float16

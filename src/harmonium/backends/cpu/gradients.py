"""The primitives of learning."""

from collections.abc import Sequence

import numpy as np

from harmonium.backends.cpu.buffers import BINARY, DENSE, NO_TILES, States, Tiled, aligned_zeros, n_groups
from harmonium.backends.cpu.graphs import Inner, Turned
from harmonium.backends.cpu.kernels import updates
from harmonium.backends.cpu.kernels.updates import Ascent, Side
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.recorder import Recorder
from harmonium.backends.interface import LayerMoments
lazy from harmonium.backends.cpu.kernels.edges import update_edges
lazy from harmonium.backends.cpu.kernels.real_units import update_precision


class GradientRecorder(Recorder):
    def update(
        self,
        layers: Sequence[LayerMoments[Tiled, States, Inner, Ascent]],
        couplings: Sequence[tuple[int, int, Ascent, Tiled]],
        slide: float,
        *,
        conditional: bool = False,
    ) -> None:
        self._shorts.clear()
        sides = []
        for layer in layers:
            gap, offset = Tiled((layer.data.n_units,)).tiles, layer.offset.tiles if layer.offset else NO_TILES
            self._by_blocks(updates.update_bias, layer.data, 8, layer.bias, layer.data, layer.model, gap, offset, slide)
            sides.append(Side(layer.data.n_units, gap, offset, NO_TILES))
            if layer.log_precision:
                ascent, limit = layer.log_precision
                self._by_blocks(update_precision, layer.data, 8, ascent, layer.data, layer.model, limit)
        real = {
            k: (self._as_reals(layers[k].data), self._as_reals(layers[k].model))
            for k in sorted({c[1] for c in couplings} | {k for k, layer in enumerate(layers) if layer.inner})
        }
        dense = [(below, above, weights, transposed.tiles) for below, above, weights, transposed in couplings]
        for k, layer in enumerate(layers):
            if layer.inner and layer.inner[1].is_sparse:
                self._update_edges(*layer.inner, *real[k], conditional)
            elif layer.inner:
                dense.append((k, k, layer.inner[0], layer.inner[0].values))

        for below, above, weights, transposed_tiles in dense:
            ends = {
                this: sides[this]._replace(
                    drift=aligned_zeros((len(sides[this].offset), len(sides[other].offset), WIDTH))
                )
                for this, other in ((below, above), (above, below))
            }
            lower = layers[below].data, layers[below].data if conditional else layers[below].model
            rounds = self._rounds(sides[below].n_units, sides[above].n_units)
            phases = [
                x
                for pair in zip(lower, real[above], strict=True)
                for x in (self._factor(pair[0], transposed=True, rounds=rounds), pair[1])
            ]
            per_weight_row = 60 + sum(states.n_rows * (2 if states.kind == DENSE else 0.7) for states in lower)
            cycles = lower[0].n_units * len(weights.values) * per_weight_row
            arguments = weights, transposed_tiles, *phases, ends[below], ends[above], below == above, conditional
            self.call(updates.update_weights, len(weights.values) * len(transposed_tiles), cycles, *arguments)
            for k, side in ends.items():
                if len(side.drift):
                    self.call(
                        updates.cancel_drift, len(side.drift), side.drift.size / 16, layers[k].bias.values, side.drift
                    )

    def blend(self, average: Tiled, values: Tiled, shares: np.ndarray) -> None:
        self._shorts.clear()
        self.call(updates.blend, len(values.tiles), values.tiles.size / 4, average.tiles, values.tiles, shares)

    def transpose(self, out: Tiled, matrix: Tiled) -> None:
        self._shorts.clear()
        self.call(updates.transpose, len(matrix.tiles) * len(out.tiles), matrix.tiles.size / 4, matrix.tiles, out.tiles)

    def add_column_sums(self, sums: Tiled, states: States) -> None:
        self._by_blocks(updates.add_column_sums, states, 8, sums.tiles, states)

    def copy(self, out: States, states: States, *, adds: bool = False) -> None:
        self._by_tiles(updates.copy_states, out, 6, states, adds)

    def _as_reals(self, states: States) -> States:
        if states.kind != BINARY:
            return states
        out = States.zeros(DENSE, states.n_rows, states.n_units, states.sizes)
        self.copy(out, states)
        return out

    def _update_edges(self, strengths: Ascent, inner: Inner, data: States, model: States, conditional: bool) -> None:
        phases: list[np.ndarray] = []
        for states in data, model:
            turned = Turned.like(states).states
            self.call(updates.transpose, len(states.values) * len(turned), turned.size / 4, states.values, turned)
            phases += turned, states.sizes
        cycles = inner.n_entries * (20 + (data.n_rows + model.n_rows) / 8)
        self.call(update_edges, n_groups(inner.n_entries, WIDTH), cycles, strengths, inner.ends(), *phases, conditional)

"""The primitives of directed networks. Their kernels are imported late, as undirected models never need them."""

from harmonium.backends.cpu.buffers import DENSE, NO_TILES, States, Tiled, n_groups
from harmonium.backends.cpu.kernels.updates import Ascent
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.recorder import Recorder
lazy from harmonium.backends.cpu.kernels.errors import drop, follow_errors, multiply_by_slopes, subtract_from


class ErrorRecorder(Recorder):
    def drop(self, states: States, share: float) -> None:
        self._by_tiles(drop, states, 60, 1.0 - share, self._next_key())

    def subtract_from(self, targets: States, means: States) -> None:
        self._by_tiles(subtract_from, means, 8, targets)

    def multiply_by_slopes(self, errors: States, outputs: States, dropped_share: float) -> None:
        self._by_tiles(multiply_by_slopes, errors, 10, outputs, 1.0 - dropped_share)

    def follow_errors(
        self, weights: Ascent, bias: Ascent, inputs: States, errors: States, transposed: Tiled | None = None
    ) -> None:
        self._shorts.clear()
        n_blocks, copy = len(weights.values), transposed.tiles if transposed else NO_TILES
        cycles = inputs.n_units * n_blocks * (60 + inputs.n_rows * (2 if inputs.kind == DENSE else 1))
        left = self._factor(inputs, transposed=True, rounds=self._rounds(inputs.n_units, errors.n_units))
        arguments = weights, bias, copy, left, inputs.n_units, errors
        self.call(follow_errors, n_blocks * n_groups(inputs.n_units, WIDTH), cycles, *arguments)

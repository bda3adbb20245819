"""Record kernel calls, cut into tasks, and repeat the record step after step."""

from typing import Any

import numpy as np

from harmonium.backends.cpu import scheduler
from harmonium.backends.cpu.buffers import BINARY, MOST_TILE_ROWS, ROW_GROUP, States, Tiled, n_groups, padded
from harmonium.backends.cpu.compiler import Kernel, address_of
from harmonium.backends.cpu.graphs import Inner
from harmonium.backends.cpu.kernels.factors import Factor, Shorts
from harmonium.backends.cpu.kernels.products import product
from harmonium.backends.cpu.kernels.tallies import Tally
from harmonium.backends.cpu.kernels.updates import Ascent
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.shorts import HAS_PAIRS
from harmonium.backends.cpu.threads import elapsed_cycles, threads_worth_starting
from harmonium.backends.interface import Program
lazy from harmonium.backends.cpu.kernels.rounded import rounded_product
lazy from harmonium.backends.cpu.kernels.short_lists import product_by_short_lists

# Kernels cannot be interrupted, so Python gets control back after this many cycles per thread.
_CYCLES_PER_SLICE = 200_000_000
# The largest weight times the root of a unit's number of inputs. Up to it, a field's deviation stays below 0.005.
_MOST_ROUNDED_IN_SAMPLING = 128


class Recorder(Program[Tiled, States, Tally, Inner, Ascent]):
    def __init__(self, n_threads: int, seed: Any, trains: bool = False, samples: bool = False) -> None:
        super().__init__(seed, _CYCLES_PER_SLICE)
        self._n_threads, self._most_tasks, self._elapsed = n_threads, 1, 1.0
        self._may_round, self._may_round_fixed = trains and HAS_PAIRS, samples and HAS_PAIRS
        self._shorts: dict[Tiled, Shorts] = {}  # By weights, until a kernel is recorded that may change them.
        self._calls: list[list[int]] = []
        self._kept_alive: list[Any] = []
        self._factors: list[Factor] = []
        self._first_factors: dict[Any, Factor] = {}
        self._fusing: tuple[States, list[int]] | None = None

    def run(self, start: int, stop: int) -> None:
        calls = np.array(self._calls, np.int64)
        for factor in self._factors:
            factor.forget()
        for first in range(start, stop, self.steps_per_slice):
            n_steps = min(self.steps_per_slice, stop - first)
            useful = threads_worth_starting(n_steps * self._cycles, n_steps * len(calls))
            scheduler.run(calls, first, first + n_steps, min(self._n_threads, self._most_tasks, useful))

    def call(self, kernel: Kernel, n_tasks: int, cycles: float, *arguments: Any) -> None:
        """Record a kernel. `cycles` is its rough cost, which sets thread counts but never results."""
        words = kernel.pack(*arguments)
        self._kept_alive += words, arguments
        self._calls.append([kernel.address, address_of(words), n_tasks, self._period, 1])
        self._fusing = None
        self._cycles += (cycles + 200) / self._period
        self._elapsed += (elapsed_cycles(cycles, n_tasks, self._n_threads) + 200) / self._period
        # More threads get longer slices, or starting them would soon cost more than they save.
        self._cycles_per_slice = _CYCLES_PER_SLICE * self._cycles / self._elapsed
        self._most_tasks = max(self._most_tasks, n_tasks)

    def _rounds(self, *layer_sizes: int) -> bool:
        """Whether products between such layers may be rounded. With a narrow one, that would save little."""
        return self._may_round and min(layer_sizes) > WIDTH

    def _new_factor(self, states: States, *, rounds: bool = False, **form: bool) -> Factor:
        products = [product.address]
        if rounds:  # Asking for an address compiles the kernel.
            products += rounded_product.address if self._may_round else 0, product_by_short_lists.address
        self._factors.append(factor := Factor.of(states, self._n_threads, products, **form))
        return factor

    def _factor(self, states: States, **form: bool) -> Factor:
        key = id(states.bits), states.n_rows, form.get("transposed"), form.get("rounds")
        if form.get("follow_flips") or key not in self._first_factors:
            factor = self._new_factor(states, **form)
        else:
            self._factors.append(factor := self._first_factors[key].for_another_product())
        if not form.get("follow_flips"):
            self._first_factors[key] = factor
        return factor

    def _factor_before(self, weights: Tiled, states: States, is_fixed: bool, follow_flips: bool) -> Factor:
        """For a field. Its weights are rounded once for all products that find them unchanged."""
        rounds = self._rounds(*weights.shape)
        if is_fixed and states.kind == BINARY and min(weights.shape) > WIDTH:
            rounds = bool(weights.scale) or (
                self._may_round_fixed and weights.largest_magnitude() * states.n_units**0.5 <= _MOST_ROUNDED_IN_SAMPLING
            )
        left = self._factor(states, follow_flips=follow_flips, rounds=rounds)
        if left.rounded.product_by_lists:
            # A thread keeps its own blocks, and some that it takes from others.
            n_blocks = min(len(weights.tiles), 2 * n_groups(len(weights.tiles), self._n_threads))
            is_read_again = is_fixed or weights in self._shorts
            if weights not in self._shorts:
                self._shorts[weights] = left.rounded.shorts.like(n_blocks, is_fixed)._replace(scale=weights.scale)
            self._shorts[weights].n_kept[0] = n_blocks if is_read_again else 1
            left = self._factors[-1] = left.with_shorts(self._shorts[weights])
        return left

    # In these three, `cycles` is the cost for one block of one row.

    def _by_blocks(self, kernel: Kernel, states: States, cycles: float, *arguments: Any) -> None:
        self.call(kernel, len(states.bits), cycles * len(states.bits) * states.n_rows, *arguments)

    def _by_rows(self, kernel: Kernel, states: States, cycles: float, *arguments: Any) -> None:
        self.call(kernel, n_groups(states.n_rows, ROW_GROUP), cycles * len(states.bits) * states.n_rows, *arguments)

    def _by_tiles(self, kernel: Kernel, states: States, cycles: float, *arguments: Any) -> None:
        # The cut depends on the shape alone, because the route through a product depends on the cut.
        n_blocks = len(states.bits)
        n_chunks = max(n_groups(states.n_rows, MOST_TILE_ROWS), 2 if n_blocks < 4 else 1)
        chunk = padded(n_groups(states.n_rows, n_chunks), 4)
        n_tasks = n_blocks * n_groups(states.n_rows, chunk)
        fusing = self._fusing
        self.call(kernel, n_tasks, cycles * n_blocks * states.n_rows, states, chunk, *arguments)
        # Kernels that work tile by tile on the same states run as one, while the tile is in the nearest cache.
        if fusing and fusing[0] is states and fusing[1][scheduler.PERIOD] == self._period:
            fusing[1][scheduler.N_FUSED] += 1
            self._calls[-1][scheduler.N_FUSED] = 0
            self._fusing = fusing
        else:
            self._fusing = states, self._calls[-1]

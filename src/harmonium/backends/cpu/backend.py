"""The CPU back end's front door: buffers, programs and the thread limit."""

import math
from typing import Any

import numpy as np

from harmonium.backends.cpu.buffers import (
    BINARY,
    DENSE,
    NO_STATES,
    NO_TILES,
    SPARSE,
    States,
    Tiled,
    n_groups,
    packed_bits,
)
from harmonium.backends.cpu.compiler import compile_kernels
from harmonium.backends.cpu.graphs import Inner
from harmonium.backends.cpu.kernels.factors import LARGEST_SHORT
from harmonium.backends.cpu.kernels.rows import SCAN_ROWS, Source, scan_rows
from harmonium.backends.cpu.kernels.tallies import Tally
from harmonium.backends.cpu.kernels.updates import Ascent
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.program import Program
from harmonium.backends.cpu.rows import Rows, directions
from harmonium.backends.cpu.shorts import HAS_PAIRS
from harmonium.backends.cpu.threads import thread_limit
from harmonium.backends.interface import Backend
from harmonium.formulas.units import Units
lazy from harmonium.backends.cpu.kernels.identity import count_similar_rows
lazy from harmonium.backends.cpu.rated_batches import RatedBatches

_LEAST_COARSENED = 1e-9  # The scale must fit a word.
# The largest weight times the root of their number. Up to it, the errors give an energy a deviation of at most
# half a nat, even with all units on.
_MOST_COARSENED = 2**12


class CpuBackend(Backend[Tiled, States, Tally, Inner, Ascent]):
    def __init__(self, n_threads: int | None) -> None:
        self.n_threads = thread_limit(n_threads)
        compile_kernels(self.n_threads)

    def program(self, seed: Any = 0, *, trains: bool = False, samples: bool = False) -> Program:
        return Program(self.n_threads, seed, trains, samples)

    def rows(self, matrix: Any, scale: float = 1.0) -> Rows:
        n_rows, n_columns = matrix.shape
        source, fingerprints = Source.of(matrix, scale), np.empty(n_rows)
        extremes = np.empty((n_groups(n_rows, SCAN_ROWS), 3), np.float32)
        program, bits = self.program(), source.room_for_bits(n_rows)
        arguments = source, directions(n_columns).tiles, fingerprints, extremes, bits
        program.call(scan_rows, len(extremes), n_rows * n_columns / 4, *arguments)
        program.run(0, 1)
        low, high, grey = extremes.T
        rows = Rows(source, fingerprints, float(low.min()), float(high.max()), bool(grey.max() > 0))
        if rows.is_binary and np.isfinite(fingerprints).all():
            return rows._replace(source=source._replace(bits=bits))
        return rows

    @staticmethod
    def parameter(values: np.ndarray) -> Tiled:
        return Tiled(values.shape, values)

    def transposed(self, matrix: Tiled) -> Tiled:
        out, program = Tiled(matrix.shape[::-1]), self.program()
        program.transpose(out, matrix)
        program.run(0, 1)
        out.scale = matrix.scale
        return out

    def coarsened(self, weights: Tiled) -> Tiled:
        if not HAS_PAIRS or min(weights.shape) <= WIDTH:
            return weights
        largest = weights.largest_magnitude()
        if not _LEAST_COARSENED < largest < min(LARGEST_SHORT, _MOST_COARSENED / math.sqrt(math.prod(weights.shape))):
            return weights
        out = Tiled(weights.shape)
        out.scale = 2 ** int(math.log2(LARGEST_SHORT / largest))
        # Equal weights would all round the same way, and their errors add up. So odd 256ths shift the thresholds.
        shifts = np.random.PCG64(0).random_raw(out.tiles.size // 8).view(np.int8).reshape(out.tiles.shape) | 1
        np.multiply(weights.tiles, 256 * out.scale, out=out.tiles)
        out.tiles += shifts
        out.tiles *= 1 / 256
        np.rint(out.tiles, out=out.tiles)
        out.tiles *= 1 / out.scale
        return out

    @staticmethod
    def zeros(shape: tuple[int, ...]) -> Tiled:
        return Tiled(shape)

    @staticmethod
    def binary_states(n_rows: int, n_units: int, sizes: np.ndarray | None = None) -> States:
        return States.zeros(BINARY, n_rows, n_units, sizes)

    @staticmethod
    def real_states(n_rows: int, n_units: int, sizes: np.ndarray | None = None, *, data: bool = False) -> States:
        return States.zeros(SPARSE if data else DENSE, n_rows, n_units, sizes)

    @staticmethod
    def tally(n_slots: int, n_units: int) -> Tally:
        return Tally(n_slots, n_units)

    @staticmethod
    def inner(units: Units, couplings: Any, log_precision: Tiled | None) -> Inner:
        return Inner(units, couplings, log_precision)

    @staticmethod
    def rated_batches(program: Program, rows: Rows, n_levels: int, batches: np.ndarray) -> Any:
        return RatedBatches(program, rows, n_levels, batches)

    def count_similar_rows(self, codes: np.ndarray, n_matches: int) -> np.ndarray:
        return count_similar_rows(self.program(), codes, n_matches)

    @staticmethod
    def ascent(
        values: Tiled,
        moments: dict[str, Tiled],
        rates: np.ndarray,
        momenta: np.ndarray,
        decay: float = 0.0,
        l1: np.ndarray | float = 0.0,
        mask: np.ndarray | None = None,
    ) -> Ascent:
        tiles = {name: moment.tiles for name, moment in moments.items()}
        means = tiles.get("mean", tiles.get("velocity", NO_TILES))
        return Ascent(
            values.tiles,
            means,
            tiles.get("square", NO_TILES),
            rates,
            momenta,
            decay,
            np.atleast_1d(np.asarray(l1, np.float32)),
            NO_STATES.bits if mask is None else packed_bits(mask),
        )

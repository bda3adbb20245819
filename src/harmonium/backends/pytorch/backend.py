"""The PyTorch back end's front door."""

from typing import Any

import numpy as np

from harmonium.backends.cpu.rows import Rows
from harmonium.backends.interface import Backend
from harmonium.backends.pytorch.buffers import Array, Ascent, Inner, States, Tally
from harmonium.backends.pytorch.device import Device
from harmonium.backends.pytorch.gradients import GradientRecorder
from harmonium.backends.pytorch.rated_batches import RatedBatches
from harmonium.backends.pytorch.tallies import TallyRecorder
from harmonium.formulas.units import Units


class Program(TallyRecorder, GradientRecorder):
    pass


class TorchBackend(Backend[Array, States, Tally, Inner, Ascent]):
    breadth = 32

    def __init__(self, device: Device) -> None:
        self.device, self.ranks = device, device.ranks

    def program(self, seed: Any = 0, *, trains: bool = False, samples: bool = False) -> Program:
        return Program(self.device, seed)

    def rows(self, matrix: Any, scale: float = 1.0) -> Rows:
        return self.device.host.rows(matrix, scale)

    def count_similar_rows(self, codes: np.ndarray, n_matches: int) -> np.ndarray:
        return self.device.host.count_similar_rows(codes, n_matches)

    def parameter(self, values: np.ndarray) -> Array:
        return Array(self.device, values.shape, values)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return Array(self.device, shape)

    def transposed(self, matrix: Array) -> Array:
        return matrix.transposed()

    def binary_states(self, n_rows: int, n_units: int, sizes: np.ndarray | None = None) -> States:
        return States(self.device, n_rows, n_units, sizes, is_binary=True)

    def real_states(self, n_rows: int, n_units: int, sizes: np.ndarray | None = None, *, data: bool = False) -> States:
        return States(self.device, n_rows, n_units, sizes, is_binary=False)

    def tally(self, n_slots: int, n_units: int) -> Tally:
        return Tally(self.device, n_slots)

    def inner(self, units: Units, couplings: Any, log_precision: Array | None) -> Inner:
        return Inner(self.device, units, couplings, log_precision)

    def rated_batches(self, program: Program, rows: Rows, n_levels: int, batches: np.ndarray) -> RatedBatches:
        return RatedBatches(program, rows, n_levels, batches)

    def ascent(
        self,
        values: Array,
        moments: dict[str, Array],
        rates: np.ndarray,
        momenta: np.ndarray,
        decay: float = 0.0,
        l1: np.ndarray | float = 0.0,
        mask: np.ndarray | None = None,
    ) -> Ascent:
        sums = moments.get("mean", moments.get("velocity")), moments.get("square")
        penalty = l1 if isinstance(l1, np.ndarray) else np.full(1, l1) if l1 else None
        allowed = None if mask is None else self.parameter(mask.reshape(values.shape))
        return Ascent(values, *sums, rates, momenta, decay, penalty, allowed)

"""Parameters, states and sums as tensors. Each has a `padded` tensor, of which `values` is the part in use."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harmonium.backends.pytorch.device import Device
from harmonium.formulas.units import Units


class Array:
    """A vector or matrix of parameters."""

    def __init__(self, device: Device, shape: tuple[int, ...], values: np.ndarray | None = None) -> None:
        self.device, self.shape = device, shape
        self.padded = device.zeros(*map(device.padded, shape))
        self.values = self.padded[tuple(map(slice, shape))]
        self.original: Array | None = None  # Of a transposed view.
        # For tensor cores: float16 matrices that add up to this one. Whatever changes it renews them.
        self.halves: Tensor | None = None
        self.has_changed = False
        if values is not None:
            with device.working():
                self.values.copy_(device.upload(values, np.float32))

    def transposed(self) -> Array:
        view = copy.copy(self)
        view.shape, view.values, view.original = self.shape[::-1], self.values.T, self
        return view

    def renew_halves(self) -> None:
        self.has_changed = True
        if self.halves is not None:
            self.halves[0] = self.padded
            self.halves[1:] = self.padded - self.halves[0] if len(self.halves) > 1 else 0

    def numpy(self) -> np.ndarray:
        return self.device.download(self.values, torch.float32)

    def largest_magnitude(self) -> float:
        with self.device.working():
            return float(self.padded.abs().max()) if self.padded.numel() else 0.0


class States:
    """This rank's rows of one layer."""

    def __init__(self, device: Device, n_rows: int, n_units: int, sizes: np.ndarray | None, *, is_binary: bool) -> None:
        self.device, self.n_units, self.is_binary = device, n_units, is_binary
        self.is_bounded = is_binary  # Whether, at this point of the record, all values are known to lie in [0, 1].
        shape = len(device.ranks.row_numbers(n_rows)), n_units
        self.padded = device.zeros(*map(device.padded, shape), dtype=device.binary if is_binary else torch.float32)
        self._use(n_rows, sizes)

    def _use(self, n_rows: int, sizes: np.ndarray | None) -> None:
        self.n_rows = n_rows
        # A read-only schedule is known never to be rewritten.
        self.sizes = np.broadcast_to(np.int64(n_rows), 1) if sizes is None else sizes
        self.values = self.padded[: len(self.device.ranks.row_numbers(n_rows)), : self.n_units]

    @property
    def reals(self) -> Tensor:
        return self.values.float()

    def whole(self) -> Tensor:
        return self.device.ranks.whole(self.values, self.n_rows)

    def numpy(self) -> np.ndarray:
        with self.device.working():
            return self.device.download(self.whole(), torch.uint8 if self.is_binary else torch.float32)

    def assign(self, rows: np.ndarray) -> None:
        with self.device.working():
            own = rows[self.device.ranks.share(self.n_rows)]
            self.values.copy_(self.device.upload(own, bool if self.is_binary else np.float32))

    def head(self, n_rows: int) -> States:
        view = copy.copy(self)
        view._use(n_rows, None)
        return view


class Tally:
    """Every rank has all slots, and adds its own rows' terms."""

    def __init__(self, device: Device, n_slots: int) -> None:
        self.device, self.sums = device, device.zeros(n_slots, dtype=torch.float64)

    def total(self) -> Tensor:
        return self.device.ranks.add_up(self.sums.clone())

    def numpy(self) -> np.ndarray:
        with self.device.working():
            return self.total().cpu().numpy()


class Graph(NamedTuple):
    """Sparse couplings in compressed rows."""

    starts: Tensor
    neighbours: Tensor
    owners: Tensor  # Each entry's row.


class Inner:
    def __init__(self, device: Device, units: Units, couplings: Any, log_precision: Array | None) -> None:
        self.device, self.units, self.is_sparse = device, units, sparse.issparse(couplings)
        self.log_precision = log_precision or Array(device, (int(units.starts[-1]),))
        self.matrix = couplings if self.is_sparse else None
        values = couplings.data if self.is_sparse else couplings
        self.values = None if values is None else Array(device, values.shape, values)

    @functools.cached_property
    def graph(self) -> Graph:
        assert self.matrix is not None
        starts = self.matrix.indptr
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return Graph(*(self.device.upload(part, np.int64) for part in (starts, self.matrix.indices, owners)))


class Ascent(NamedTuple):
    """A parameter and its optimiser: Adam if there is a `square`."""

    parameter: Array
    mean: Array | None
    square: Array | None
    rates: np.ndarray
    momenta: np.ndarray
    decay: float
    l1: np.ndarray | None  # A schedule.
    mask: Array | None  # 1 on the entries that may change.

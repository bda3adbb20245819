"""The structure within a layer, as the kernels see it."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harmonium.backends.cpu.buffers import (
    DENSE,
    NO_STATES,
    ROW_GROUP,
    States,
    Tiled,
    aligned_zeros,
    n_groups,
    padded,
    zero_vector,
)
from harmonium.backends.cpu.compiler import Floats1, Floats3, Ints1, Longs1, Words2
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.formulas.units import Units

# What a sweep does with a unit: draw it, set it to its mean, propose a flip, or only sum its field.
DRAW, MEAN, METROPOLIS, FIELD = range(4)


class Graph(NamedTuple):
    """Each part may be empty."""

    sites: Longs1  # Unless all units are binary: where each site starts, and where the last ends.
    families: Longs1
    starts: Longs1  # Sparse couplings, in compressed rows.
    neighbours: Ints1
    strengths: Floats1


class Turned(NamedTuple):
    """Scratch space with a vector of 64 rows for each unit."""

    states: Floats3
    fields: Floats3
    changes: Floats3
    words: Words2

    @classmethod
    def like(cls, states: States) -> Turned:
        shape = n_groups(states.n_rows, WIDTH), padded(states.n_units, ROW_GROUP), WIDTH
        words = aligned_zeros((shape[0], len(states.bits) * WIDTH), np.uint64)
        return cls(aligned_zeros(shape), aligned_zeros(shape), aligned_zeros(shape), words)


class Inner:
    """A layer's units, their precisions and their couplings, a dense or CSR matrix. The last two may be None."""

    def __init__(self, units: Units, couplings: Any, log_precision: Tiled | None) -> None:
        self.units, self.log_precision = units, log_precision or zero_vector(int(units.starts[-1]))
        self.is_sparse = couplings is not None and sparse.issparse(couplings)
        values = couplings.data if self.is_sparse else couplings
        self.values = None if values is None else Tiled(values.shape, values)
        self.graph = Graph(
            np.asarray(() if units.is_binary else units.starts, np.int64),
            units.families,
            np.asarray(couplings.indptr if self.is_sparse else (), np.int64),
            np.asarray(couplings.indices if self.is_sparse else (), np.int32),
            self.values.tiles.reshape(-1) if self.values and self.is_sparse else np.empty(0, np.float32),
        )

    @property
    def n_entries(self) -> int:
        return math.prod(self.values.shape) if self.values else 0

    def dense_rows(self) -> States:
        """Dense couplings have the layout of real states, and so can be the left factor of a product."""
        if self.values is None or self.is_sparse:
            return NO_STATES
        return NO_STATES._replace(kind=DENSE, n_rows=self.values.shape[0], values=self.values.tiles)

    def ends(self) -> np.ndarray:
        """The lower and the higher unit of each sparse entry."""
        owners = np.repeat(np.arange(len(self.graph.starts) - 1, dtype=np.int32), np.diff(self.graph.starts))
        return np.sort(np.stack([owners, self.graph.neighbours], axis=1), axis=1)

"""An undirected model, as plain arrays and as buffers on a device."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.backends import Backend, Inner, Tiled
from harmonium.formulas.units import Categorical, Units

VISIBLE, HIDDEN = 0, 1


@dataclass(frozen=True)
class Layer:
    """Units that are 0 or 1. Spins are such units after a change of variables; see `variables`."""

    units: Units
    bias: np.ndarray
    couplings: Any = None  # Symmetric, dense or CSR, and zero within a site.
    mask: np.ndarray | None = None  # The pairs of sites whose dense couplings may be learned.
    step: float = 1.0  # The distance between a unit's two values as the user sees them, which scales penalties.

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def n_states(self) -> np.ndarray:
        """For each site."""
        return self.units.n_states if isinstance(self.units, Categorical) else np.full(self.size, 2)

    @property
    def uniform_mean(self) -> np.ndarray:
        return self.units.mean(np, np.zeros(self.size))

    def by_unit(self, by_site: np.ndarray, axis: int) -> np.ndarray:
        return np.repeat(by_site, self.n_states, axis) if isinstance(self.units, Categorical) else by_site

    def learned_pairs(self) -> np.ndarray:
        """A boolean matrix over units."""
        allowed = ~np.eye(len(self.n_states), dtype=bool)
        return self.by_unit(self.by_unit(allowed if self.mask is None else allowed & self.mask, 0), 1)


@dataclass(frozen=True)
class Coupling:
    below: int
    above: int
    weights: np.ndarray  # (units below, units above)
    mask: np.ndarray | None = None  # The weights that may be learned.


@dataclass(frozen=True)
class Machine:
    """−E = constant + Σ (biasᵀx + ½ xᵀ couplings x) over layers + Σ x_belowᵀ weights x_above over couplings.

    Layer 0 is the visible one.
    """

    layers: tuple[Layer, ...]
    couplings: tuple[Coupling, ...]
    constant: float = 0.0

    @property
    def hidden(self) -> range:
        return range(VISIBLE + 1, len(self.layers))

    @property
    def parameters(self) -> list[np.ndarray]:
        """The biases, the weights, and then the couplings within layers; of a sparse matrix, its entries."""
        inner = [layer.couplings for layer in self.layers if layer.couplings is not None]
        return [
            *(layer.bias for layer in self.layers),
            *(coupling.weights for coupling in self.couplings),
            *(matrix.data if sparse.issparse(matrix) else matrix for matrix in inner),
        ]

    def with_parameters(self, parameters: Sequence[np.ndarray]) -> "Machine":
        given = iter(parameters)
        layers = [replace(layer, bias=next(given)) for layer in self.layers]
        couplings = tuple(replace(coupling, weights=next(given)) for coupling in self.couplings)
        for k, layer in enumerate(layers):
            if sparse.issparse(old := layer.couplings):
                layers[k] = replace(
                    layer, couplings=sparse.csr_array((next(given), old.indices, old.indptr), old.shape)
                )
            elif old is not None:
                layers[k] = replace(layer, couplings=next(given))
        return replace(self, layers=tuple(layers), couplings=couplings)

    def log_weight(self, states: Sequence[np.ndarray]) -> np.ndarray:
        """−E in float64, for rows of states of every layer."""
        x = [rows.astype(np.float64) for rows in states]
        total = self.constant + sum(((x[c.below] @ c.weights) * x[c.above]).sum(axis=1) for c in self.couplings)
        for rows, layer in zip(x, self.layers, strict=True):
            total = total + rows @ layer.bias
            if layer.couplings is not None:
                total = total + 0.5 * ((rows @ layer.couplings) * rows).sum(axis=1)
        return np.asarray(total)


class DeviceMachine:
    """A machine's parameters on a back end. Each direction of a coupling is copied there on first use."""

    def __init__(self, backend: Backend, machine: Machine) -> None:
        self.backend = backend
        self.layout = machine
        self.sizes = [layer.size for layer in machine.layers]
        self.biases = [backend.parameter(layer.bias) for layer in machine.layers]

    @functools.cached_property
    def upward(self) -> list[Tiled]:
        return [self.backend.parameter(coupling.weights) for coupling in self.layout.couplings]

    @functools.cached_property
    def downward(self) -> list[Tiled]:
        return [self.backend.transposed(weights) for weights in self.upward]

    @functools.cached_property
    def inner(self) -> list[Inner]:
        return [self.backend.inner(layer.units.sites, layer.couplings) for layer in self.layout.layers]

    @property
    def parameters(self) -> list[Tiled]:
        return self.biases + self.upward + [inner.values for inner in self.inner if inner.values]

    def is_coupled(self, layer: int) -> bool:
        """Whether the layer has couplings within it."""
        return self.layout.layers[layer].couplings is not None

    def fetch(self) -> list[np.ndarray]:
        return [parameter.numpy() for parameter in self.parameters]

    def inputs(self, layer: int) -> list[tuple[int, Tiled]]:
        """Each neighbour of `layer`, with the weights that lead from it."""
        couplings = list(enumerate(self.layout.couplings))
        from_below = [(c.below, self.upward[k]) for k, c in couplings if c.above == layer]
        return from_below + [(c.above, self.downward[k]) for k, c in couplings if c.below == layer]

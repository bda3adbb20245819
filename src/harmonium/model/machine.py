"""An undirected model, as plain arrays and as buffers on a device."""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from harmonium.backends import Backend, Inner, Parameter, Program
from harmonium.formulas.units import Units
from harmonium.model.matrices import dense

VISIBLE, HIDDEN = 0, 1


@dataclass(frozen=True)
class Layer:
    """Spins are 0/1 units, and Gaussian ones standardised, after a change of variables; see `variables`."""

    units: Units
    bias: np.ndarray
    couplings: Any = None  # Symmetric, dense or CSR, and zero within a site.
    mask: np.ndarray | None = None  # The pairs of sites whose dense couplings may be learned.
    step: float = 1.0  # The distance between a unit's two values as the user sees them, which scales penalties.
    log_precision: np.ndarray | None = None  # −log σ² of Gaussian units, and 0 for others. None fixes σ at 1.

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def precision(self) -> np.ndarray:
        return np.ones(self.size) if self.log_precision is None else np.exp(self.log_precision, dtype=np.float64)

    def learned_pairs(self) -> np.ndarray:
        """A boolean matrix over units."""
        allowed = ~np.eye(len(self.units.families), dtype=bool)
        return self.units.spread(self.units.spread(allowed if self.mask is None else allowed & self.mask, 0), 1)

    def log_weight(self, x: np.ndarray) -> np.ndarray:
        """The terms of −E that hold only this layer, for float64 rows of states."""
        total = x @ self.bias
        if self.couplings is not None:
            total += 0.5 * ((x @ self.couplings) * x).sum(axis=1)
        return total if self.units.is_discrete else total - 0.5 * (x * x) @ (self.precision * self.units.is_real)


@dataclass(frozen=True)
class Coupling:
    below: int
    above: int
    weights: np.ndarray  # (units below, units above)
    mask: np.ndarray | None = None  # The weights that may be learned.


@dataclass(frozen=True)
class Machine:
    """−E = constant + Σ (biasᵀx + ½ xᵀ couplings x) over layers + Σ x_belowᵀ weights x_above over couplings.

    Real units add −precision · x² / 2. Layer 0 is the visible one, and couplings join neighbouring layers.
    """

    layers: tuple[Layer, ...]
    couplings: tuple[Coupling, ...]
    constant: float = 0.0

    @property
    def hidden(self) -> range:
        return range(VISIBLE + 1, len(self.layers))

    @property
    def has_discrete_layer(self) -> bool:
        return any(layer.units.is_discrete for layer in self.layers)

    @property
    def has_independent_hidden(self) -> bool:
        """Whether the hidden units are independent given the visible ones, and so can be summed out one by one."""
        return len(self.hidden) <= 1 and all(self.layers[k].couplings is None for k in self.hidden)

    @property
    def parameters(self) -> list[np.ndarray]:
        """Biases, weights, couplings within layers (of a sparse matrix, its entries), and log-precisions."""
        inner = [layer.couplings for layer in self.layers if layer.couplings is not None]
        return [
            *(layer.bias for layer in self.layers),
            *(coupling.weights for coupling in self.couplings),
            *(matrix.data if sparse.issparse(matrix) else matrix for matrix in inner),
            *(layer.log_precision for layer in self.layers if layer.log_precision is not None),
        ]

    def with_parameters(self, parameters: Sequence[np.ndarray]) -> Self:
        if [*map(np.shape, parameters)] != [*map(np.shape, self.parameters)]:
            raise ValueError("The saved parameters have other shapes than the model's.")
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
        layers = [x if x.log_precision is None else replace(x, log_precision=next(given)) for x in layers]
        return replace(self, layers=tuple(layers), couplings=couplings)

    def without_weights_below(self, size: float) -> Self:
        """Between layers and within them."""
        n_layers, parameters = len(self.layers), self.parameters
        places = slice(n_layers, len(parameters) - sum(layer.log_precision is not None for layer in self.layers))
        parameters[places] = [np.where(np.abs(values) < size, 0, values) for values in parameters[places]]
        return self.with_parameters(parameters)

    def independent(self, biases: Sequence[np.ndarray]) -> Machine:
        """The same graph with these biases, no couplings and precisions of 1."""
        return self.with_parameters([*biases, *map(np.zeros_like, self.parameters[len(biases) :])])

    def free_energy(self, x: np.ndarray) -> np.ndarray:
        """In float64, for rows of visible states. The hidden units must be independent."""
        total = self.constant + self.layers[VISIBLE].log_weight(x)
        for c in self.couplings:
            hidden = self.layers[c.above]
            total += hidden.units.log_normaliser(x @ c.weights + hidden.bias, hidden.precision).sum(axis=1)
        return np.asarray(-total)

    def log_weight(self, states: Sequence[np.ndarray]) -> np.ndarray:
        """−E in float64, for rows of states of every layer."""
        x = [rows.astype(np.float64) for rows in states]
        total = self.constant + sum(((x[c.below] @ c.weights) * x[c.above]).sum(axis=1) for c in self.couplings)
        return np.asarray(total + sum(layer.log_weight(rows) for rows, layer in zip(x, self.layers, strict=True)))

    def fields(self, states: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each unit's total input in float64, for rows of states of every layer."""
        x = [rows.astype(np.float64) for rows in states]
        fields = [
            layer.bias + (0 * rows if layer.couplings is None else rows @ layer.couplings)
            for rows, layer in zip(x, self.layers, strict=True)
        ]
        for c in self.couplings:
            fields[c.above] += x[c.below] @ c.weights
            fields[c.below] += x[c.above] @ c.weights.T
        return fields

    def block(self, these: Sequence[int], those: Sequence[int]) -> np.ndarray:
        """The couplings between two lists of layers, as one float64 matrix."""
        known = {(k, k): dense(layer.couplings) for k, layer in enumerate(self.layers) if layer.couplings is not None}
        for c in self.couplings:
            known |= {(c.below, c.above): c.weights, (c.above, c.below): c.weights.T}
        rows, columns = (np.cumsum([0, *(self.layers[k].size for k in side)]) for side in (these, those))
        matrix = np.zeros((rows[-1], columns[-1]))
        for (i, this), (j, that) in itertools.product(enumerate(these), enumerate(those)):
            matrix[rows[i] : rows[i + 1], columns[j] : columns[j + 1]] = known.get((this, that), 0)
        return matrix


class DeviceMachine:
    """A machine's parameters on a back end. Each direction of a coupling is copied there on first use."""

    def __init__(self, backend: Backend, machine: Machine) -> None:
        self.backend = backend
        self.layout = machine
        self.sizes = [layer.size for layer in machine.layers]
        self.biases = [backend.parameter(layer.bias) for layer in machine.layers]

    @functools.cached_property
    def upward(self) -> list[Parameter]:
        return [self.backend.parameter(coupling.weights) for coupling in self.layout.couplings]

    @functools.cached_property
    def downward(self) -> list[Parameter]:
        return [self.backend.transposed(weights) for weights in self.upward]

    @functools.cached_property
    def inner(self) -> list[Inner]:
        return [
            self.backend.inner(
                x.units, x.couplings, None if x.log_precision is None else self.backend.parameter(x.log_precision)
            )
            for x in self.layout.layers
        ]

    @property
    def parameters(self) -> list[Parameter]:
        precisions = [
            self.inner[k].log_precision for k, x in enumerate(self.layout.layers) if x.log_precision is not None
        ]
        return self.biases + self.upward + [inner.values for inner in self.inner if inner.values] + precisions

    def coarsened(self) -> DeviceMachine:
        """With nearby weights on which chains run faster, or else this machine. `layout` keeps the true ones."""
        if not all(layer.units.is_discrete for layer in self.layout.layers[HIDDEN:]):
            return self
        upward = [self.backend.coarsened(weights) for weights in self.upward]
        if all(map(operator.is_, upward, self.upward, strict=True)):
            return self
        other = DeviceMachine(self.backend, self.layout)
        other.upward, other.inner = upward, self.inner
        return other

    def is_coupled(self, layer: int) -> bool:
        """Whether the layer has couplings within it."""
        return self.layout.layers[layer].couplings is not None

    def record_move(self, program: Program, target: DeviceMachine, shares: np.ndarray) -> None:
        """Move the parameters this share of the way to those of `target`."""
        for own, other in zip(self.parameters, target.parameters, strict=True):
            program.blend(own, other, shares)
        for upward, downward in zip(self.upward, self.downward, strict=True):
            program.transpose(downward, upward)

    def fetch(self) -> list[np.ndarray]:
        return [parameter.numpy() for parameter in self.parameters]

    def inputs(self, layer: int) -> list[tuple[int, Parameter]]:
        """Each neighbour of `layer`, with the weights that lead from it."""
        couplings = list(enumerate(self.layout.couplings))
        from_below = [(c.below, self.upward[k]) for k, c in couplings if c.above == layer]
        return from_below + [(c.above, self.downward[k]) for k, c in couplings if c.below == layer]

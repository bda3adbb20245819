"""An undirected model, as plain arrays and as buffers on a device."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harmonium.backends import Backend, Tiled
from harmonium.formulas.units import Binary, Units

VISIBLE = 0


@dataclass(frozen=True)
class Layer:
    units: Units
    bias: np.ndarray

    @property
    def size(self) -> int:
        return len(self.bias)


@dataclass(frozen=True)
class Coupling:
    below: int
    above: int
    weights: np.ndarray  # (units below, units above)


@dataclass(frozen=True)
class Machine:
    """E = −Σ biasᵀx − Σ x_belowᵀ weights x_above, over layers and couplings. Layer 0 is the visible one."""

    layers: tuple[Layer, ...]
    couplings: tuple[Coupling, ...]

    @classmethod
    def restricted(cls, weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> "Machine":
        return cls((Layer(Binary, visible_bias), Layer(Binary, hidden_bias)), (Coupling(0, 1, weights),))

    @property
    def hidden(self) -> range:
        return range(VISIBLE + 1, len(self.layers))

    @property
    def parameters(self) -> list[np.ndarray]:
        """The biases, then the weights."""
        return [layer.bias for layer in self.layers] + [coupling.weights for coupling in self.couplings]

    def with_parameters(self, parameters: Sequence[np.ndarray]) -> "Machine":
        biases, weights = parameters[: len(self.layers)], parameters[len(self.layers) :]
        return Machine(
            tuple(replace(layer, bias=bias) for layer, bias in zip(self.layers, biases, strict=True)),
            tuple(replace(coupling, weights=w) for coupling, w in zip(self.couplings, weights, strict=True)),
        )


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

    @property
    def parameters(self) -> list[Tiled]:
        return self.biases + self.upward

    def fetch(self) -> list[np.ndarray]:
        return [parameter.numpy() for parameter in self.parameters]

    def inputs(self, layer: int) -> list[tuple[int, Tiled]]:
        """Each neighbour of `layer`, with the weights that lead from it."""
        couplings = list(enumerate(self.layout.couplings))
        from_below = [(c.below, self.upward[k]) for k, c in couplings if c.above == layer]
        return from_below + [(c.above, self.downward[k]) for k, c in couplings if c.below == layer]

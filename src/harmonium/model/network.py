"""Directed networks, and how a stack of RBMs unrolls into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harmonium.backends import Parameter
from harmonium.formulas.units import Units
from harmonium.model.machine import HIDDEN, VISIBLE, Coupling, DeviceMachine, Layer, Machine


def chain(weights: Sequence[np.ndarray]) -> tuple[Coupling, ...]:
    """Couplings from each layer to the next."""
    return tuple(Coupling(k, k + 1, matrix) for k, matrix in enumerate(weights))


def side_by_side(left: Units, right: Units) -> Units:
    return Units(np.concatenate([left.families, right.families]), np.concatenate([left.widths, right.widths]))


@dataclass(frozen=True)
class Network(Machine):
    """Each layer's field comes from the layer before it alone. The first is the input, and its bias is not used."""

    @classmethod
    def of_inputs(cls, units: Units) -> Self:
        """No more than an input layer."""
        return cls((Layer(units, np.zeros(units.starts[-1])),), ())

    @classmethod
    def upward(cls, stack: Sequence[Machine]) -> Self:
        """From the lowest RBM's visible units to the highest one's hidden units."""
        layers = stack[0].layers[VISIBLE], *(rbm.layers[HIDDEN] for rbm in stack)
        return cls(layers, chain([rbm.couplings[0].weights for rbm in stack]))

    @classmethod
    def downward(cls, stack: Sequence[Machine]) -> Self:
        layers = stack[-1].layers[HIDDEN], *(rbm.layers[VISIBLE] for rbm in reversed(stack))
        return cls(layers, chain([rbm.couplings[0].weights.T for rbm in reversed(stack)]))

    @property
    def weights(self) -> list[np.ndarray]:
        return [coupling.weights for coupling in self.couplings]

    @property
    def biases(self) -> list[np.ndarray]:
        return [layer.bias for layer in self.layers[1:]]

    @property
    def last(self) -> int:
        return len(self.layers) - 1

    def part(self, first: int, last: int) -> Self:
        """From layer `first` to layer `last`."""
        return type(self)(self.layers[first : last + 1], chain(self.weights[first:last]))

    def followed_by(self, other: Network) -> Self:
        return type(self)(self.layers + other.layers[1:], chain(self.weights + other.weights))

    def with_layer(self, units: Units) -> Self:
        """A further layer, whose parameters are zero."""
        layer = Layer(units, np.zeros(units.starts[-1]))
        return type(self)((*self.layers, layer), chain([*self.weights, np.zeros((self.layers[-1].size, layer.size))]))

    def with_unit_variance(self) -> Self:
        """The same means from Gaussian outputs of variance 1, under which errors are the gradient of squared error."""
        *lower, output = self.layers
        layer = replace(output, bias=output.bias / output.precision, log_precision=None)
        return type(self)((*lower, layer), chain([*self.weights[:-1], self.weights[-1] / output.precision]))

    def with_feedback_input(self) -> Self:
        """Take the second hidden layer's means as further inputs, which reach the first as they do in a DBM."""
        inputs, second = self.layers[VISIBLE], self.layers[HIDDEN + 1]
        units = side_by_side(inputs.units, second.units)
        first_weights = np.vstack([self.weights[0], self.weights[1].T])
        layers = Layer(units, np.zeros(len(first_weights))), *self.layers[HIDDEN:]
        return type(self)(layers, chain([first_weights, *self.weights[1:]]))


class DeviceNetwork(DeviceMachine):
    """A sweep over its layers, in order, is a forward pass or an ancestral sample."""

    def inputs(self, layer: int) -> list[tuple[int, Parameter]]:
        return [(layer - 1, self.upward[layer - 1])]

"""Stacks of RBMs, lowest first: start one from the one below, and join them into one deep machine."""

from dataclasses import replace

import numpy as np

from harmonium.formulas.units import Binary
from harmonium.model.machine import HIDDEN, VISIBLE, Coupling, Machine

_UPPER_STRENGTH = 1 / 3


def mirrored(below: Machine, fresh: Machine) -> Machine:
    """`below` upside down, with the spare hidden units of `fresh`. It leaves a belief network's likelihood as it is."""
    (visible_bias, hidden_bias, weights), (_, own_bias, own_weights) = below.parameters, fresh.parameters
    spare_bias, spare_weights = own_bias[len(visible_bias) :], own_weights[:, len(visible_bias) :]
    return fresh.with_parameters(
        [
            hidden_bias - spare_weights @ Binary.mean(np, spare_bias),
            np.concatenate([visible_bias, spare_bias]),
            np.hstack([weights.T, spare_weights]),
        ]
    )


def joined_halves(stack: list[Machine]) -> Machine:
    """For RBMs that were trained with doubled input to each shared layer."""
    layers = [stack[0].layers[VISIBLE], *(rbm.layers[HIDDEN] for rbm in stack)]
    for k, above in enumerate(stack[1:], HIDDEN):
        layers[k] = replace(layers[k], bias=layers[k].bias + above.layers[VISIBLE].bias)
    return Machine(tuple(layers), tuple(Coupling(k, k + 1, rbm.couplings[0].weights) for k, rbm in enumerate(stack)))


def with_weak_upper_layers(stack: list[Machine], means: list[np.ndarray]) -> Machine:
    """The lowest RBM stays whole. The other couplings are weakened, and centred on each hidden layer's `means`.

    At full strength they would count twice what the lowest RBM already knows about its hidden units.
    """
    layers, couplings = list(stack[0].layers), list(stack[0].couplings)
    for k, rbm in enumerate(stack[1:], HIDDEN):
        weights, below, above = _UPPER_STRENGTH * rbm.couplings[0].weights, means[k - 1], means[k].clip(1e-3, 1 - 1e-3)
        layers[k] = replace(layers[k], bias=layers[k].bias - weights @ above)
        layers.append(replace(rbm.layers[HIDDEN], bias=Binary.field_for_mean(np, above) - below @ weights))
        couplings.append(Coupling(k, k + 1, weights))
    return Machine(tuple(layers), tuple(couplings))

"""Take a pretrained network out of saturation."""

from dataclasses import replace

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.model.network import Network, chain
from harmonium.sampling.forward import forward_means

_KEPT_SHARE = 0.25


def softened(backend: Backend, network: Network, rows: Rows, subset: np.ndarray) -> Network:
    """Shrink every field about its mean over the rows.

    Saturated units tell the training rows apart, but pass on little of a new row's detail.
    """
    layers = list(network.layers)
    for k, weights in enumerate(network.weights):
        means = forward_means(backend, network.part(0, k), rows, subset).mean(axis=0, dtype=np.float64)
        layers[k + 1] = replace(layers[k + 1], bias=layers[k + 1].bias + (1 - _KEPT_SHARE) * means @ weights)
    return Network(tuple(layers), chain([_KEPT_SHARE * weights for weights in network.weights]))

"""Give a network's idle units something to say, so that backpropagation has a signal to work on."""

from dataclasses import replace

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.formulas.units import GAUSSIAN, Units
from harmonium.model.machine import Layer
from harmonium.model.network import Network, chain
from harmonium.sampling.forward import forward_means

_SMALLEST_NOISE = 0.1  # Inputs that barely vary are not amplified without limit.
_LARGEST_MEAN = 2.0  # Of an idle unit's field. Further out it is saturated, and passes no gradient.
_DECISIVE_DEVIATION = 2.0


def livened(backend: Backend, network: Network, rows: Rows, subset: np.ndarray, seed: int) -> Network:
    """Add random weights to each hidden unit until its field has a variance of 1 over the rows.

    An RBM learns nothing from independent columns, and few columns leave most of its units idle. Units that
    pretraining has put to use vary more than that, and stay as they are.
    """
    generator, layers, weights = np.random.default_rng(seed), list(network.layers), network.weights
    inputs = backend.rows(forward_means(backend, network.part(0, 0), rows, subset))
    for k in range(1, network.last):
        noise = generator.standard_normal(weights[k - 1].shape, np.float32) / np.float32(np.sqrt(layers[k - 1].size))
        own, added = (_products(backend, layers[k - 1], inputs, matrix) for matrix in (weights[k - 1], noise))
        gains = np.sqrt((1 - own.var(axis=0)).clip(0)) / added.std(axis=0).clip(_SMALLEST_NOISE)
        weights[k - 1] = weights[k - 1] + gains * noise
        means = layers[k].bias + own.mean(axis=0)
        excess = (gains > 0) * ~layers[k].units.is_real * (means - means.clip(-_LARGEST_MEAN, _LARGEST_MEAN))
        layers[k] = replace(layers[k], bias=layers[k].bias - gains * added.mean(axis=0) - excess)
        inputs = backend.rows(forward_means(backend, Network(tuple(layers), chain(weights)).part(k - 1, k), inputs))
    return Network(tuple(layers), chain(weights))


def decisive(backend: Backend, network: Network, rows: Rows, subset: np.ndarray) -> Network:
    """Amplify faint fields about their means, so that draws of the units carry what their probabilities do."""
    layers, weights = list(network.layers), network.weights
    inputs = backend.rows(forward_means(backend, network.part(0, 0), rows, subset))
    for k in network.hidden:
        own = _products(backend, layers[k - 1], inputs, weights[k - 1])
        gains = (_DECISIVE_DEVIATION / own.std(axis=0).clip(_SMALLEST_NOISE)).clip(1)
        weights[k - 1] = gains * weights[k - 1]
        layers[k] = replace(layers[k], bias=layers[k].bias - (gains - 1) * own.mean(axis=0))
        inputs = backend.rows(forward_means(backend, Network(tuple(layers), chain(weights)).part(k - 1, k), inputs))
    return Network(tuple(layers), chain(weights))


def _products(backend: Backend, below: Layer, inputs: Rows, matrix: np.ndarray) -> np.ndarray:
    linear = Layer(Units.of(GAUSSIAN, matrix.shape[1]), np.zeros(matrix.shape[1]))
    return forward_means(backend, Network((below, linear), chain([matrix])), inputs)

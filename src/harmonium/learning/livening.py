"""Give idle units something to say, so that backpropagation has a signal and a deep machine has features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from harmonium.backends import Backend, Rows
from harmonium.formulas.units import GAUSSIAN, Units
from harmonium.model.machine import Layer, Machine
from harmonium.model.network import Network, chain
from harmonium.model.random_weights import normal_weights
from harmonium.sampling.forward import forward_means

_SMALLEST_NOISE = 0.1  # Inputs that barely vary are not amplified without limit.
_LARGEST_MEAN = 2.0  # Of an idle unit's field. Further out it is saturated, and passes no gradient.
_DECISIVE_DEVIATION = 2.0
_IDLE_VARIANCE = 0.05  # Of a layer's means in all. A unit with less than its share of that is idle.
_ECHO = 0.5  # The share of a layer's deviation that the layer above sends back. At 1 they would lock each other.
_PRICE_OF_FEATURES = 0.2  # The most likelihood that is given up for a layer.
_ROTATIONS = 32  # A separate stream of the seed.


def livened(backend: Backend, network: Network, rows: Rows, subset: np.ndarray, seed: int) -> Network:
    """Add random weights to each hidden unit until its field has a variance of 1 over the rows.

    An RBM learns nothing from independent columns, and few columns leave most of its units idle. Units that
    pretraining has put to use vary more than that, and stay as they are.
    """
    generator, layers, weights = np.random.default_rng(seed), list(network.layers), network.weights
    inputs = backend.rows(forward_means(backend, network.part(0, 0), rows, subset))
    for k in range(1, network.last):
        noise = normal_weights(weights[k - 1].shape, layers[k - 1].size ** -0.5, generator)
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


def revived(machine: Machine, infer: Callable[[Machine], dict[int, np.ndarray]], seed: int) -> Machine:
    """Let a deep machine's idle upper units report the principal components of the layer below.

    Mean field sees no covariance between hidden layers, while the chains do. So training shrinks every upper weight
    that the likelihood can do without. `infer` gives each hidden layer's means on training rows.
    """
    generator = np.random.default_rng([seed, _ROTATIONS])
    for k in machine.hidden[1:]:
        means, layers, couplings = infer(machine), list(machine.layers), list(machine.couplings)
        if not (is_idle := means[k].var(axis=0) < _IDLE_VARIANCE / layers[k].size).any():
            continue
        old, weights, bias = couplings[k - 1].weights, couplings[k - 1].weights.copy(), layers[k].bias.copy()
        weights[:, is_idle], tilt = _reporting(means[k - 1], means[k][:, ~is_idle], int(is_idle.sum()), generator)
        # These units are now on half the time, and their neighbours keep their mean inputs.
        bias[is_idle] = -means[k - 1].mean(axis=0) @ weights[:, is_idle]
        before = means[k].mean(axis=0)
        after = np.where(is_idle, 0.5, before)
        layers[k - 1] = replace(layers[k - 1], bias=layers[k - 1].bias + old @ before - weights @ after + tilt)
        layers[k], couplings[k - 1] = replace(layers[k], bias=bias), replace(couplings[k - 1], weights=weights)
        for c in couplings[k : k + 1]:
            layers[c.above] = replace(layers[c.above], bias=layers[c.above].bias + (before - after) @ c.weights)
        machine = replace(machine, layers=tuple(layers), couplings=tuple(couplings))
    return machine


def _reporting(
    below: np.ndarray, busy: np.ndarray, n_units: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Weights for units that add what `busy` ones leave unsaid about the means `below`; and a change of its biases."""
    centred, chance = below - below.mean(axis=0, dtype=np.float64), (below * (1 - below)).mean(axis=0)
    scores, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    # Along each axis, the states vary between rows, and by chance within a row.
    signal = lengths**2 / len(below)
    variance = signal + axes**2 @ chance + _SMALLEST_NOISE**2
    # A unit that is on half the time passes on a quarter of its field, hence the fours.
    said = 4 * ((scores.T @ (busy - busy.mean(axis=0))) ** 2).sum(axis=1) / len(below)
    echoes = (_ECHO * signal**2 / variance / max(signal[0], _SMALLEST_NOISE**2) - said).clip(0)
    kept = np.argsort(-echoes)[:n_units]
    rotation = np.linalg.qr(generator.standard_normal((n_units, len(kept)))).Q  # Gives every unit a part of each axis.
    weights = axes[kept].T * np.sqrt(4 * echoes / variance)[kept] @ rotation.T
    while True:
        # The units favour outlying rows. The biases below undo that as far as they can.
        fields = centred @ weights
        favour = np.logaddexp(fields / 2, -fields / 2).sum(axis=1)
        tilt = -(favour @ centred @ axes.T / len(below) / variance) @ axes
        favour += centred @ tilt
        distortion = logsumexp(favour - favour.mean()) - np.log(len(below))
        if distortion + (chance @ weights**2).sum() / 8 <= _PRICE_OF_FEATURES:  # The second is what mean field misses.
            return weights, tilt.astype(np.float32)
        weights *= 0.9


def _products(backend: Backend, below: Layer, inputs: Rows, matrix: np.ndarray) -> np.ndarray:
    linear = Layer(Units.of(GAUSSIAN, matrix.shape[1]), np.zeros(matrix.shape[1]))
    return forward_means(backend, Network((below, linear), chain([matrix])), inputs)

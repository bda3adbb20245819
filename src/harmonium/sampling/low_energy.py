"""Simulated annealing (Kirkpatrick, Gelatt & Vecchi 1983)."""

import numpy as np
from scipy import sparse

from harmonium.model.machine import VISIBLE, DeviceMachine, Machine
from harmonium.model.matrices import strips
from harmonium.sampling.population import Population, Tempering
from harmonium.sampling.samples import chain_groups


def cooling_schedule(machine: Machine, n_sweeps: int) -> np.ndarray:
    """β for each sweep, from the parameters' own scales.

    Most sweeps go to the range in which a typical unit freezes. The last tenth go on to where the smaller
    parameters decide, as in a problem with large penalty terms, and end at zero temperature.
    """
    spreads, sizes = _field_spreads(machine), np.concatenate([_some_sizes(p) for p in machine.parameters])
    if not sizes.size:
        return np.ones(n_sweeps)
    hot, frozen = 1.5 / np.quantile(spreads, 0.9), 12 / np.median(spreads)
    tenth = len(sizes) // 10
    cold = max(frozen, 8 / np.partition(sizes, tenth)[tenth])
    betas = np.exp(np.interp(np.linspace(0, 1, n_sweeps), [0, 0.9, 1], np.log([hot, frozen, cold])))
    betas[-max(1, min(5, n_sweeps // 20)) :] = 1e4 * cold
    return betas


def lowest_states(machine: DeviceMachine, betas: np.ndarray, n_runs: int, seed: int) -> list[np.ndarray]:
    """Each layer's states at the end of each run."""
    backend, (n_groups, n_chains) = machine.backend, chain_groups(machine.backend, n_runs)
    uniform = [backend.zeros((size,)) for size in machine.sizes]
    chains = Population(backend.program([seed, 0]), machine, n_chains, fixed_parameters=True)
    start = chains.starter([seed, 1], uniform)
    cooling = Tempering(np.minimum(betas, 1e30).astype(np.float32), uniform, metropolis=True)
    chains.sweep([*machine.layout.hidden, VISIBLE], tempering=cooling)
    found = []
    for group in range(n_groups):
        start.run(group, group + 1)
        chains.program.run(group * len(betas), (group + 1) * len(betas))
        found.append([draws.numpy() for draws in chains.draws])
    return [np.vstack(layer)[:n_runs] for layer in zip(*found, strict=True)]


def _field_spreads(machine: Machine) -> np.ndarray:
    """The root mean square of each unit's field over uniform states, leaving out units with none."""
    means = [layer.bias.astype(np.float64) for layer in machine.layers]
    variances = [np.zeros(layer.size) for layer in machine.layers]
    inputs = [(k, k, layer.couplings) for k, layer in enumerate(machine.layers) if layer.couplings is not None]
    for c in machine.couplings:
        inputs += (c.below, c.above, c.weights), (c.above, c.below, c.weights.T)
    for target, source, matrix in inputs:
        p = machine.layers[source].units.uniform_mean
        for rows in [slice(None)] if sparse.issparse(matrix) else strips(len(matrix)):
            strip = matrix[rows].astype(np.float64)
            means[target][rows] += strip @ p
            variances[target][rows] += (strip * strip) @ (p * (1 - p))
    spreads = np.sqrt(np.concatenate(variances) + np.concatenate(means) ** 2)
    return spreads[spreads > 0]


def _some_sizes(parameter: np.ndarray) -> np.ndarray:
    """Magnitudes that are not zero or rounding dust; of a large matrix, those of some rows."""
    sizes = np.abs(parameter[:: -(-parameter.size // 2**18) or 1]).ravel()
    return sizes[sizes > 1e-6 * sizes.max(initial=0)]

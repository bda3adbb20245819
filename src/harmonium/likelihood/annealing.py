"""Annealed importance sampling (Neal 2001; Salakhutdinov & Murray 2008).

The path multiplies the energy by β and adds (1 − β) times that of independent units:
log f_β(v) = ((1 − β) a₀ + β a)ᵀv + Σⱼ log-normaliser((1 − β) b₀ⱼ + β (b + Wᵀv)ⱼ) + ½ β vᵀLv.
Hidden units that are coupled to each other cannot be summed out like this, and stay part of the state.
"""

import numpy as np

from harmonium.likelihood.estimate import Estimate
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population, Tempering

_STANDARD_ERRORS = 3
_FEWEST_EFFECTIVE_RUNS = 10


def temperatures(count: int) -> np.ndarray:
    """`count` + 1 values of β from 0 to 1, closer near 1, where chains mix worst."""
    return 1 - np.linspace(1, 0, count + 1) ** 1.5


def annealed_log_partition(
    machine: DeviceMachine, base_biases: list[np.ndarray], n_temperatures: int, n_runs: int, seed: int
) -> Estimate:
    layers = machine.layout.layers
    base_biases = [bias.astype(np.float32).astype(np.float64) for bias in base_biases]
    log_z_base = sum(x.units.log_normaliser(np, bias).sum() for x, bias in zip(layers, base_biases, strict=True))
    betas = temperatures(n_temperatures).astype(np.float32)
    return _summarise(machine.layout.constant + log_z_base + _log_weights(machine, base_biases, betas, n_runs, seed))


def _log_weights(
    machine: DeviceMachine, base_biases: list[np.ndarray], betas: np.ndarray, n_runs: int, seed: int
) -> np.ndarray:
    backend = machine.backend
    path = Tempering(betas[1:], [backend.parameter(bias) for bias in base_biases])
    program, tally = backend.program([seed, 0]), backend.tally(n_runs, max(machine.sizes))
    runs = Population(program, machine, n_runs, fixed_parameters=True)

    # A step first weighs the present state under the new β against the old, and then moves at the new.
    changes = np.diff(betas)
    bias_change = backend.parameter(machine.layout.layers[VISIBLE].bias - base_biases[VISIBLE])
    program.add_linear_terms(tally, runs.draws[VISIBLE], bias_change, changes)
    runs.add_inner_energy(tally, VISIBLE, changes)
    for layer in machine.layout.hidden:
        fields = runs.compute_field(layer)
        if machine.is_coupled(layer):  # Its base biases are zero.
            program.add_linear_terms(tally, runs.draws[layer], fields, changes)
            runs.add_inner_energy(tally, layer, changes)
        else:
            program.add_log_normalisers(tally, fields, +1.0, betas[1:], path.bases[layer])
            program.add_log_normalisers(tally, fields, -1.0, betas[:-1], path.bases[layer])
        runs.activate(layer, tempering=path)
    runs.sweep([VISIBLE], tempering=path)

    runs.starter([seed, 1], path.bases).run(0, 1)
    program.run(0, len(betas) - 1)
    return tally.numpy()


def _summarise(log_weights: np.ndarray) -> Estimate:
    """Z is the mean weight. The interval is three standard errors of log Z, so it is always finite."""
    weights = np.exp(log_weights - log_weights.max())
    value = float(log_weights.max() + np.log(weights.mean()))
    margin = float(_STANDARD_ERRORS * weights.std(ddof=1) / weights.mean() / np.sqrt(len(weights)))
    margin += 1e-6 * abs(value)  # Float32 rounding.
    n_effective = weights.sum() ** 2 / np.sum(weights**2)
    reliable = bool(n_effective >= _FEWEST_EFFECTIVE_RUNS)
    note = f"{n_effective:.1f} of {len(weights)} runs carry the weight: raise n_temperatures or n_runs"
    return Estimate(value, value - margin, value + margin, "ais", reliable=reliable, note="" if reliable else note)

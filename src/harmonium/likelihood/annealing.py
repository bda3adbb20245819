"""Annealed importance sampling (Neal 2001; Salakhutdinov & Murray 2008)."""

import numpy as np

from harmonium.likelihood.estimate import Estimate
from harmonium.model.machine import DeviceMachine
from harmonium.sampling.paths import Path, base_log_partition
from harmonium.sampling.population import Population

_STANDARD_ERRORS = 3
_FEWEST_EFFECTIVE_RUNS = 10


def temperatures(count: int) -> np.ndarray:
    """`count` + 1 values of β from 0 to 1, closer near 1, where chains mix worst."""
    return 1 - np.linspace(1, 0, count + 1) ** 1.5


def annealed_log_partition(
    machine: DeviceMachine, base_biases: list[np.ndarray], n_temperatures: int, n_runs: int, seed: int
) -> Estimate:
    backend, betas = machine.backend, temperatures(n_temperatures).astype(np.float32)
    bases = [bias.astype(np.float32).astype(np.float64) for bias in base_biases]
    runs = Population(backend.program([seed, 0]), machine, n_runs, fixed_parameters=True)
    tally = backend.tally(n_runs, max(machine.sizes))
    path = Path(runs, [backend.parameter(base) for base in bases])
    path.weigh(tally, betas[:-1], betas[1:])
    path.sweep(betas[1:])
    runs.starter([seed, 1], path.bases).run(0, 1)
    runs.program.run(0, n_temperatures)
    return _summarise(base_log_partition(machine.layout, bases) + tally.numpy())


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

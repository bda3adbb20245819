"""The means of missing cells, by Gibbs sampling with the known ones clamped."""

import numpy as np

from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population

_WARM_UP_SHARE = 0.2


def sampled_means(
    machine: DeviceMachine, base: np.ndarray, states: np.ndarray, gaps: np.ndarray, n_sweeps: int
) -> np.ndarray:
    """Average each gap's conditional mean, which varies less than its draws. `gaps` is by unit."""
    backend, n_rows = machine.backend, len(states)
    chains, bases = Population(backend.program(0), machine, n_rows), [base, *(np.zeros(n) for n in machine.sizes[1:])]
    sums = chains.real_states(VISIBLE)
    chains.clamp_visible(np.where(gaps, np.nan, states), np.random.default_rng(0))
    chains.sweep(machine.layout.hidden)
    chains.sweep([VISIBLE], means=True)
    chains.program.copy(sums, chains.values[VISIBLE], adds=True)

    n_warming = int(_WARM_UP_SHARE * n_sweeps)
    chains.starter(1, [backend.parameter(bias) for bias in bases]).run(0, 1)
    chains.program.run(0, n_warming)
    sums.assign(np.zeros_like(states))
    chains.program.run(n_warming, n_sweeps)
    return np.where(gaps, sums.numpy() / (n_sweeps - n_warming), states)

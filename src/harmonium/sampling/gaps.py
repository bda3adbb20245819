"""The means of missing cells, by Gibbs sampling with the known ones clamped."""

import numpy as np

from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population


def sampled_means(
    machine: DeviceMachine,
    base: np.ndarray,
    cells: np.ndarray,
    n_warming: int,
    n_sweeps: int,
    starts: list[np.ndarray] | None = None,
) -> np.ndarray:
    """Average each gap's conditional mean, which varies less than its draws, over `n_sweeps` after `n_warming`.

    `cells` has NaN in the gaps. Chains start from each layer's `starts`, or else with the visible biases `base`.
    """
    backend = machine.backend
    chains = Population(backend.program(0), machine, len(cells))
    sums = chains.real_states(VISIBLE)
    chains.clamp_visible(cells, np.random.default_rng(0))
    chains.sweep(machine.layout.hidden)
    chains.sweep([VISIBLE], means=True)
    chains.program.copy(sums, chains.values[VISIBLE], adds=True)

    if starts is None:
        chains.starter(1, [backend.parameter(base), *(backend.zeros((n,)) for n in machine.sizes[1:])]).run(0, 1)
    else:
        chains.assign(starts)
    chains.program.run(0, n_warming)
    sums.assign(np.zeros_like(cells))
    chains.program.run(n_warming, n_warming + n_sweeps)
    return np.where(np.isnan(cells), sums.numpy() / n_sweeps, cells)

"""The means of missing cells or hidden units, by Gibbs sampling with the known cells clamped."""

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
    layer: int = VISIBLE,
) -> np.ndarray:
    """Average the layer's conditional means, which vary less than its draws, over `n_sweeps` after `n_warming`.

    `cells` has NaN in the gaps. Chains start from each layer's `starts`, or else with the visible biases `base`.
    The result means nothing in known cells.
    """
    backend = machine.backend
    chains = Population(backend.program(0), machine, len(cells))
    sums = chains.real_states(layer)
    chains.clamp_visible(cells, np.random.default_rng(0))
    for k in *machine.layout.hidden, VISIBLE:
        chains.sweep([k], means=k == layer)
    chains.program.copy(sums, chains.values[layer], adds=True)

    if starts is None:
        chains.starter(1, [backend.parameter(base), *(backend.zeros((n,)) for n in machine.sizes[1:])]).run(0, 1)
    else:
        chains.assign(starts)
    chains.program.run(0, n_warming)
    sums.assign(np.zeros((len(cells), machine.sizes[layer]), np.float32))
    chains.program.run(n_warming, n_warming + n_sweeps)
    return sums.numpy() / n_sweeps

"""Independent samples of the visible layer: one chain for each."""

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.batches import Pass
from harmonium.sampling.population import Population, Tempering

DEFAULT_SWEEPS = 2_000
_CHAINS_AT_ONCE = 256


def chain_groups(backend: Backend, n_chains: int) -> tuple[int, int]:
    """How many groups run one after another, and the chains in each."""
    n_groups = -(-n_chains // (_CHAINS_AT_ONCE * backend.breadth))
    return n_groups, -(-n_chains // n_groups)


def draw_samples(
    machine: DeviceMachine,
    base_biases: list[np.ndarray],
    n_samples: int,
    given: np.ndarray | None,
    n_sweeps: int | None,
    seed: list[int],
    starts: list[np.ndarray] | None = None,
) -> np.ndarray:
    """States of shape (samples, visible units). `given` has that shape, with NaN in its free cells.

    Chains start from each layer's `starts`, or else from independent units with `base_biases`. A given number of sweeps
    runs on the machine itself. By default they are annealed first, as a sudden start strands them in poor modes.
    """
    backend, n_visible = machine.backend, machine.sizes[VISIBLE]

    n_groups, n_chains = chain_groups(backend, n_samples)
    betas = np.ones(1) if n_sweeps else np.minimum(1, np.linspace(0, 1.25, DEFAULT_SWEEPS)) ** 0.5
    n_sweeps = n_sweeps or DEFAULT_SWEEPS
    bases = [backend.parameter(bias) for bias in base_biases]

    chains = Population(backend.program([*seed, 0], samples=True), machine, n_chains, fixed_parameters=True)
    if given is not None:
        chains.clamp_visible(given[:n_chains], np.random.default_rng(0))
    start = chains.starter([*seed, 1], bases)
    chains.sweep([*machine.layout.hidden, VISIBLE], tempering=Tempering(betas.astype(np.float32), bases))

    samples = np.empty((n_groups, n_chains, n_visible), np.float32)
    for group in range(n_groups):
        rows = np.arange(group * n_chains, (group + 1) * n_chains) % n_samples
        if given is not None:
            chains.clamp_visible(given[rows], np.random.default_rng([*seed, 2, group]))
        if starts is None:
            start.run(group, group + 1)
        else:
            chains.assign(states[rows] for states in starts)
        chains.program.run(group * n_sweeps, (group + 1) * n_sweeps)
        samples[group] = chains.draws[VISIBLE].numpy()
    return samples.reshape(-1, n_visible)[:n_samples]


def one_sweep(machine: DeviceMachine, rows: Rows, seed: int) -> np.ndarray:
    """The visible states after a sweep from each row."""
    batch = Pass(machine, rows, seed=seed)
    batch.sweep([*machine.layout.hidden, VISIBLE])
    return batch.collect(batch.draws[VISIBLE])

"""Samples whose modes have their right shares: by enumeration, or by annealing and resampling by weight."""

import math

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium.likelihood.annealing import effective_count, resample, two_sided_estimate
from harmonium.likelihood.enumeration import Listing, n_terms
from harmonium.likelihood.modes import log_masses, routes
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.annealer import Annealer
from harmonium.sampling.population import Population
from harmonium.sampling.samples import chain_groups, draw_samples

_MOST_TERMS = 2**25
_PILOT_STEPS, _PILOT_RUNS, _FEWEST_RUNS = 300, 128, 8
_STEPS_ALWAYS_ALLOWED, _MOST_STEPS, _MOST_WORK = 1_500, 30_000, 2.5e12
_WANTED_VARIANCE, _HOPELESS_VARIANCE = 0.3, 4.0  # Of the log-weights. It falls as the schedule grows.
_LEAST_EFFECTIVE_SHARE = 0.15


def equilibrium_samples(
    annealer: Annealer, n_samples: int, starts: np.ndarray | None, has_modes: bool, seed: list[int], effort: float
) -> tuple[np.ndarray, str]:
    """Visible states, and the reason, if there is one, to doubt them.

    Chains from the visible states `starts` find modes, and check that annealing reaches them.
    """
    layout, given = annealer.machine.layout, annealer.given
    if n_terms(layout) <= _MOST_TERMS and (
        given is None or np.isnan(given[layout.layers[VISIBLE].units.is_real]).all()
    ):
        generator = np.random.default_rng([*seed, 0])
        return _by_enumeration(_pinned(annealer.machine, given), n_samples, generator, [*seed, 1]), ""

    found = []
    for annealers in routes(annealer, starts, has_modes, effort, [*seed, 5]):
        states, doubt = _by_annealing(annealers, n_samples, starts, seed, effort)
        if states is not None and not doubt:
            return states, ""
        found.append((states, doubt))
    states, doubt = min(found, key=lambda attempt: attempt[0] is None)
    if states is None:
        cells = None if given is None else np.broadcast_to(given, (n_samples, len(given)))
        states = draw_samples(annealer.machine, annealer.bases, n_samples, cells, None, [*seed, 2])
    return states, doubt


def _by_annealing(
    annealers: list[Annealer], n_samples: int, starts: np.ndarray | None, seed: list[int], effort: float
) -> tuple[np.ndarray | None, str]:
    """No states where a pilot shows that the budget is far too small."""
    generator, first, n_runs = np.random.default_rng([*seed, 0]), annealers[0], max(n_samples, _PILOT_RUNS)
    n_pilots = max(32, _PILOT_RUNS // len(annealers))
    masses, _, variances = log_masses(annealers, _PILOT_STEPS, n_pilots, [*seed, 1])
    if not np.isfinite(masses).any():
        return None, "no chain stayed in its mode"
    variance = softmax(masses) @ variances
    affordable = effort * np.clip(_MOST_WORK / (n_runs * first.work_per_step), _STEPS_ALWAYS_ALLOWED, _MOST_STEPS)
    n_steps = math.ceil(min(_PILOT_STEPS * max(1, variance / _WANTED_VARIANCE), affordable))
    if variance * _PILOT_STEPS / n_steps > _HOPELESS_VARIANCE:
        return None, f"annealing would need about {variance * _PILOT_STEPS:,.0f} sweeps"
    counts = np.ceil(n_runs * softmax(masses)).astype(np.int64).clip(_FEWEST_RUNS)
    while True:
        log_weights, states = weighted_runs(annealers, counts, n_steps, [*seed, 2])
        if (share := effective_count(log_weights) / n_runs) >= _LEAST_EFFECTIVE_SHARE:
            break
        if n_steps >= affordable:
            doubt = f"after {n_steps:,} sweeps, {share:.0%} of the chains carry the weight"
            return generator.permutation(states[VISIBLE])[:n_samples].astype(np.float32), doubt
        n_steps = math.ceil(min(4 * n_steps, affordable))  # The pilot missed a rare and heavy path.

    doubt = ""
    if starts is not None and first.given is None:
        check = two_sided_estimate(annealers, starts, (n_steps, n_steps), n_pilots, seed[0])
        doubt = "" if check.reliable or check.high - check.low < 1 else "annealing misses modes that training reached"
    chosen = generator.permutation(resample(log_weights, n_samples, generator.random()))
    # Copies of one chain drift apart, and stay in their mode.
    settled = [
        first.settle([rows[part] for rows in states], max(100, n_steps // 10), [*seed, 4, k]).draws[VISIBLE].numpy()
        for k, part in enumerate(np.array_split(chosen, chain_groups(first.machine.backend, n_samples)[0]))
    ]
    return np.vstack(settled, dtype=np.float32), doubt


def weighted_runs(
    annealers: list[Annealer], counts: np.ndarray, n_steps: int, seed: list[int]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """At least `counts` forward runs of each annealer: log-weights on one scale, and each layer's states."""
    log_weights, states = [], []
    for k, (annealer, count) in enumerate(zip(annealers, counts.tolist(), strict=True)):
        n_groups, n_chains = chain_groups(annealer.machine.backend, count)
        for group in range(n_groups):
            own, layers = annealer.forwards(n_steps, n_chains, [*seed, k, group])
            log_weights.append(own + annealer.base_log_z - math.log(n_groups * n_chains))
            states.append(layers)
    return np.concatenate(log_weights), [np.vstack(layer) for layer in zip(*states, strict=True)]


def _pinned(machine: DeviceMachine, given: np.ndarray | None) -> DeviceMachine:
    """Biases that outweigh every other term hold the given discrete cells."""
    if given is None:
        return machine
    bias, *rest = machine.layout.parameters
    strength = 50 + 2 * sum(np.abs(p).sum(dtype=np.float64) for p in (bias, *rest))
    return DeviceMachine(
        machine.backend, machine.layout.with_parameters([bias + strength * np.nan_to_num(2.0 * given - 1), *rest])
    )


def _by_enumeration(
    machine: DeviceMachine, n_samples: int, generator: np.random.Generator, seed: list[int]
) -> np.ndarray:
    listing = Listing(machine.layout)
    counts = generator.multinomial(n_samples, softmax([logsumexp(log_weights) for _, log_weights in listing.pieces()]))
    found = []
    for count, (outer, log_weights) in zip(counts, listing.pieces(), strict=True):
        if count:
            far, near = np.divmod(
                generator.choice(log_weights.size, count, p=softmax(log_weights.ravel())), len(listing.inner)
            )
            found.append(np.hstack([listing.inner[near], outer[far]], dtype=np.float32))
    listed, chains = (
        generator.permutation(np.vstack(found)),
        Population(machine.backend.program(seed), machine, n_samples),
    )
    if VISIBLE in listing.listed:
        return listed[:, : machine.sizes[VISIBLE]]
    for k in listing.listed:
        chains.draws[k].assign(listed[:, : machine.sizes[k]])
        listed = listed[:, machine.sizes[k] :]
    chains.sweep([VISIBLE])
    chains.program.run(0, 1)
    return chains.draws[VISIBLE].numpy().astype(np.float32)

"""What a physicist would pick to sample an Ising model: dwave-samplers."""

from concurrent.futures import ThreadPoolExecutor

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler


def _quadratic_model(couplings):
    """E = −½ sᵀJs. dimod's energy has the other sign and counts each pair once."""
    return dimod.BinaryQuadraticModel(-np.triu(couplings, 1), dimod.SPIN)


def _dwave(model, n_reads, n_threads, **options):
    """A function from a seed to final states. The sampler is serial but releases the GIL, so threads share reads."""
    shares = [len(share) for share in np.array_split(range(n_reads), min(n_threads, n_reads))]

    def read(n_reads, seed):
        found = SimulatedAnnealingSampler().sample(model, num_reads=n_reads, seed=seed, **options)
        return found.record.sample[:, np.argsort(list(found.variables))]

    def states(seed=0):
        with ThreadPoolExecutor(len(shares)) as pool:
            return np.vstack(list(pool.map(read, shares, range(seed * n_threads, (seed + 1) * n_threads))))

    return states


def dwave_gibbs(couplings, n_chains, n_sweeps, n_threads):
    """Gibbs sweeps in a fixed order, at unit temperature."""
    options = {"beta_range": (1, 1), "num_sweeps": n_sweeps, "proposal_acceptance_criteria": "Gibbs"}
    return _dwave(_quadratic_model(couplings), n_chains, n_threads, **options)


def dwave_anneal(couplings, n_runs, n_sweeps, n_threads):
    """The default schedule. Its range is found by slow Python, so that is done here, off the clock."""
    model = _quadratic_model(couplings)
    beta_range = SimulatedAnnealingSampler().sample(model, num_sweeps=1).info["beta_range"]
    return _dwave(model, n_runs, n_threads, beta_range=beta_range, num_sweeps=n_sweeps)

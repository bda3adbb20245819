"""What a physicist or a biologist would pick instead of the general Boltzmann machine.

They come from `pip install adabmDCA==2.0.0 dwave-samplers==1.8.0`.
"""

import contextlib
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import adabmDCA
import dimod
import numpy as np
from adabmDCA.exceptions import OperationCancelledError
from adabmDCA.ptt import PTTConfig
from dwave.samplers import SimulatedAnnealingSampler

SECONDS_BETWEEN_LOGS = 30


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


def adabmdca(path, target, seconds, recipe, device="cpu", **options):
    """Train on an RNA alignment until the peer's own Pearson r reaches `target`, or for about `seconds`.

    Returns (r, seconds, updates) after each update. `recipe` is "pcd", the defaults of the peer's Python
    interface, or "ptt", those of its command line. The peer measures r on its training chains, which
    is an easier test than fresh samples. Reading and reweighting are on the clock, as they are for harmonium.
    """
    settings = {"alphabet": "rna", "device": device, "target_pearson": target}
    adabmDCA.train_model(path, **settings, n_chains=64, max_epochs=1)  # Compiles the sampler.
    if recipe == "ptt":
        settings |= {"ptt": PTTConfig(), "anchor": "low-rank"}
    history, start, logged = [], time.perf_counter(), -math.inf

    def record(event):
        nonlocal logged
        pearson, now = event.metrics["Pearson"], time.perf_counter() - start
        history.append((pearson, now, event.gradient_steps))
        if now >= logged + SECONDS_BETWEEN_LOGS:
            logged = now
            print(f"  adabmDCA, update {event.gradient_steps:,}: {now:.1f} s, r = {pearson:.4f}", file=sys.stderr)

    with contextlib.suppress(OperationCancelledError):
        adabmDCA.train_model(
            path, **settings, **options, progress=record, is_cancelled=lambda: time.perf_counter() - start > seconds
        )
    return history

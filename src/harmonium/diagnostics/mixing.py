"""How fast plain Gibbs chains forget where they were."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from harmonium.diagnostics.moments import unit_moments
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population

CHAINS_PER_START = 32
FORGOTTEN = 0.2  # An autocorrelation below this counts as none.
_N_DIRECTIONS = 3


@dataclass(frozen=True)
class Mixing:
    traces: np.ndarray  # (sweeps, chains) along the slowest direction. The first half of the chains start at data.
    data_range: np.ndarray  # Where the middle 90% of the data lie along it.
    autocorrelation: np.ndarray  # (lags, directions), over the second half of the run, slowest direction first.

    @property
    def memory(self) -> float:
        """The autocorrelation that is left at the longest lag."""
        return float(self.autocorrelation[-1].max())

    @property
    def sweeps_to_forget(self) -> int | None:
        lags = np.flatnonzero(self.autocorrelation.max(axis=1) < FORGOTTEN)
        return int(lags[0]) if len(lags) else None


def principal_directions(rows: np.ndarray, n_directions: int) -> tuple[np.ndarray, np.ndarray]:
    """The main directions as columns, and the rows' places along them. Gaps count as their unit's mean."""
    means = unit_moments(rows, np.ones(len(rows), np.float32))[0].astype(np.float32)
    centred = np.nan_to_num(rows - means)
    directions = randomized_svd(centred, min(n_directions, *rows.shape), random_state=0)[2].T
    return directions, (centred + means) @ directions


def measure_mixing(
    machine: DeviceMachine, base_biases: list[np.ndarray], data: list[np.ndarray], n_sweeps: int, seed: int
) -> Mixing:
    """`data` has states or means of the lowest layers. Half the chains start there, and half at independent units."""
    backend, generator = machine.backend, np.random.default_rng(seed)
    directions, places = principal_directions(data[VISIBLE], _N_DIRECTIONS)
    chains = Population(backend.program([seed, 0]), machine, 2 * CHAINS_PER_START, fixed_parameters=True)
    chains.starter([seed, 1], [backend.parameter(bias) for bias in base_biases]).run(0, 1)
    chains.sweep([*machine.layout.hidden, VISIBLE])
    rows = np.resize(generator.permutation(len(places)), CHAINS_PER_START)
    for draws, layer, values in zip(chains.draws, machine.layout.layers, data, strict=False):
        states, wanted = draws.numpy().astype(np.float32), values[rows]
        drawn = np.where(layer.units.is_real, wanted, generator.random(wanted.shape) < wanted)
        np.copyto(states[:CHAINS_PER_START], drawn, where=~np.isnan(wanted))
        draws.assign(states)

    traces = np.empty((n_sweeps, 2 * CHAINS_PER_START, directions.shape[1]))
    for sweep in range(n_sweeps):
        traces[sweep] = chains.draws[VISIBLE].numpy() @ directions
        chains.program.run(sweep, sweep + 1)
    curves = autocorrelation(traces[n_sweeps // 2 :])
    order = np.argsort(-curves.sum(axis=0))
    return Mixing(traces[..., order[0]], np.percentile(places[:, order[0]], [5, 95]), curves[:, order])


def autocorrelation(traces: np.ndarray) -> np.ndarray:
    """From (sweeps, chains, directions) to (lags, directions), for lags up to half the sweeps.

    It is about the mean of all chains: about its own mean, a chain stuck in one mode would seem to mix well.
    """
    n_sweeps, n_lags = len(traces), len(traces) // 2 + 1
    spectrum = np.fft.rfft(traces - traces.mean(axis=(0, 1)), 2 * n_sweeps, axis=0)
    sums = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=1), axis=0)[:n_lags]
    covariances = sums / (n_sweeps - np.arange(n_lags))[:, None]
    return np.asarray(covariances / covariances[0].clip(1e-9))

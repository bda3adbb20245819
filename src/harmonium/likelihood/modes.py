"""Find the modes between which Gibbs chains do not move, and give each an annealer that starts inside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp
lazy from scipy.cluster.vq import kmeans, vq
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial.distance import cdist

from harmonium.likelihood.annealing import effective_count
from harmonium.likelihood.posterior import Inference
from harmonium.model.machine import VISIBLE, DeviceMachine, Layer
from harmonium.sampling.annealer import Annealer, finite_variance
from harmonium.sampling.base_rates import smoothed_bias

_N_SPREAD, _N_HEAVIEST = 384, 128  # Chains. The former meet a mode that holds 1% of the rows.
_MOST_MODES = 32
_MOST_WORK = 400_000  # Of one chain's sweep. Every mode takes runs of its own.
_WINDOW = 60  # Sweeps over which a chain's states are averaged.
_N_SCOUTS, _SCOUT_STEPS = 32, 200
_MOST_LOST = 0.35
# Squared distances. Two chains in one mode differ by about half of what one chain's two windows do.
_DISTANCE_OVER_NOISE, _SMALLEST_DISTANCE = 2.0, 0.5


@dataclass(frozen=True)
class Modes:
    """Every visible state belongs to the mode whose independent units make it most probable."""

    means: list[np.ndarray]  # For each layer, of shape (modes, units).
    bases: list[np.ndarray]  # The biases of independent units with those means.
    log_normalisers: np.ndarray  # Of the visible ones.
    variances: list[np.ndarray]  # For each layer: of its units within a mode.
    anchors: np.ndarray  # A visible state in each mode.

    @classmethod
    def of_chains(
        cls, layers: Sequence[Layer], labels: np.ndarray, averages: list[np.ndarray], states: list[np.ndarray]
    ) -> Self:
        """From each chain's mode, and its average and last states in each layer."""
        members = labels == np.arange(labels.max() + 1)[:, None]
        means = [members @ rows / members.sum(axis=1, keepdims=True) for rows in averages]
        bases = [smoothed_bias(layer, mean) for layer, mean in zip(layers, means, strict=True)]
        return cls(
            means,
            bases,
            layers[VISIBLE].units.log_normaliser(bases[VISIBLE]).sum(axis=1),
            [np.square(rows - mean[labels]).mean(axis=0) for rows, mean in zip(states, means, strict=True)],
            states[VISIBLE][vq(means[VISIBLE], averages[VISIBLE])[0]],
        )

    def __len__(self) -> int:
        return len(self.anchors)

    def of(self, visible_states: np.ndarray) -> np.ndarray:
        return np.asarray((visible_states @ self.bases[VISIBLE].T - self.log_normalisers).argmax(axis=1))

    def holds(self, mode: int, visible_states: np.ndarray) -> np.ndarray:
        return np.asarray(self.of(visible_states) == mode)

    def annealers(self, machine: DeviceMachine, given: np.ndarray | None = None) -> list[Annealer]:
        """Their regions cover every state once, so their values of Z add up to the machine's."""
        return [
            Annealer(machine, [base[k] for base in self.bases], given=given, region=partial(self.holds, k))
            for k in range(len(self))
        ]


def can_find_modes(annealer: Annealer, effort: float) -> bool:
    return annealer.work_per_step <= effort * _MOST_WORK


def find_modes(annealer: Annealer, starts: np.ndarray, seed: list[int]) -> Modes | None:
    """Among chains from the visible states `starts`. None if they share one mode."""
    annealer, layers = replace(annealer, given=None), annealer.machine.layout.layers
    scouts = annealer.forwards(_SCOUT_STEPS, _N_SCOUTS, [*seed, 0])[1][VISIBLE]  # They find modes far from the data.
    settled = annealer.settle_from(np.vstack([*_telling(annealer.machine, starts), scouts]), _WINDOW, [*seed, 1])
    chains = settled.on(annealer.machine.backend.program([*seed, 2]))
    chains.sweep([*annealer.machine.layout.hidden, VISIBLE])
    sums = [chains.real_states(k) for k in range(len(layers))]
    for total, draws in zip(sums, chains.draws, strict=True):
        chains.program.copy(total, draws, adds=True)
    chains.program.run(0, _WINDOW)
    early = sums[VISIBLE].numpy() / _WINDOW
    chains.program.run(_WINDOW, 2 * _WINDOW)
    averages = [total.numpy().astype(np.float64) / (2 * _WINDOW) for total in sums]

    states = [draws.numpy().astype(np.float32) for draws in chains.draws]

    labels = _group(averages[VISIBLE], noise=4 * np.square(averages[VISIBLE] - early).sum(axis=1))
    while (labels := np.unique(labels, return_inverse=True)[1]).any():
        modes = Modes.of_chains(layers, labels, averages, states)
        joined = _joined(modes, annealer.machine, [*seed, 3])
        if joined.max() == len(modes) - 1:
            return modes
        labels = joined[labels]
    return None


def routes(
    annealer: Annealer, starts: np.ndarray | None, has_modes: bool, effort: float, seed: list[int]
) -> Iterator[list[Annealer]]:
    """Ways to cover all states, the more promising first: the one annealer, and one for each mode."""
    if not has_modes:
        yield [annealer]
    if starts is not None and can_find_modes(annealer, effort) and (modes := find_modes(annealer, starts, seed)):
        yield modes.annealers(annealer.machine, annealer.given)
    if has_modes:
        yield [annealer]


class Masses(NamedTuple):
    """For each annealer."""

    logs: np.ndarray  # log Z, or −∞ if no run stayed in the region.
    standard_errors: np.ndarray
    variances: np.ndarray  # Of the log-weights.


def log_masses(annealers: list[Annealer], n_steps: int, n_runs: int, seed: list[int]) -> Masses:
    """From forward runs alone."""
    runs = [annealer.forwards(n_steps, n_runs, [*seed, k])[0] for k, annealer in enumerate(annealers)]
    counts = np.array([effective_count(weights) if np.isfinite(weights).any() else 1.0 for weights in runs])
    return Masses(
        np.array([annealer.base_log_z for annealer in annealers]) + logsumexp(runs, axis=1) - np.log(n_runs),
        np.sqrt((1 / counts - 1 / n_runs).clip(0)),
        np.array([finite_variance(weights) for weights in runs]),
    )


def _telling(machine: DeviceMachine, states: np.ndarray) -> list[np.ndarray]:
    """Rows from all over, and the most probable ones: a mode too rare to have had chains in training grows heavy."""
    if len(states) <= _N_SPREAD + _N_HEAVIEST:
        return [states]
    log_weights = Inference(machine, np.zeros(0), (), weighs=True).of_rows(machine.backend.rows(states)).log_weights
    heaviest = np.unique(log_weights, return_index=True)[1][-_N_HEAVIEST:]
    return [states[np.linspace(0, len(states) - 1, _N_SPREAD).round().astype(int)], states[heaviest]]


def _group(points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A label for each point. The steadiest point that is far from all leaders becomes the next one."""
    leaders = [noise.argmin()]
    while True:
        distances = cdist(points, points[leaders], "sqeuclidean")
        far = np.flatnonzero(distances.min(axis=1) > _DISTANCE_OVER_NOISE * noise + _SMALLEST_DISTANCE)
        if not len(far):
            return np.asarray(distances.argmin(axis=1))
        if len(leaders) == _MOST_MODES:
            return _k_means(points)
        leaders.append(far[noise[far].argmin()])


def _joined(modes: Modes, machine: DeviceMachine, seed: list[int]) -> np.ndarray:
    """A new label for each mode. One that loses many of its annealed runs joins the one that receives the most."""
    links = np.eye(len(modes), dtype=bool)
    for k, annealer in enumerate(modes.annealers(machine)):
        ends = modes.of(annealer.forwards(_SCOUT_STEPS, _N_SCOUTS, [*seed, k])[1][VISIBLE])
        if np.mean(ends != k) > _MOST_LOST:
            links[k, np.bincount(ends[ends != k]).argmax()] = True
    return np.asarray(connected_components(links, directed=False)[1])


def _k_means(points: np.ndarray) -> np.ndarray:
    """Too many modes to list share regions, which start as far apart as can be."""
    centres = [0]
    while len(centres) < _MOST_MODES:
        centres.append(int(vq(points, points[centres])[1].argmax()))
    return np.asarray(vq(points, kmeans(points, points[centres])[0])[0])

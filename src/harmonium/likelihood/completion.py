"""Draw or average the gaps of many different rows, each in a mode that its known cells make probable.

Chains seldom leave their mode, and from independent units they fall into the widest. So free runs are annealed in each
mode, and a row's chain starts from one of those, chosen by its weight times the likelihood of the known cells.
Throughout, `cells` has NaN in the gaps, and there are no runs in a model that is too large for the search.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from harmonium.likelihood.equilibrium import weighted_runs
from harmonium.likelihood.modes import find_modes
from harmonium.model.machine import HIDDEN, VISIBLE, Layer
from harmonium.sampling.annealer import Annealer
from harmonium.sampling.batches import pieces
from harmonium.sampling.gaps import sampled_means
from harmonium.sampling.population import Population
from harmonium.sampling.samples import draw_samples

SWEEPS_FOR_GAPS = 200
_N_SCOUTS = 192  # From the base rates, and as many from uniform states.
_RUNS_IN_ALL, _STEPS = 2_000, 300
_SWEEPS_FOR_MEANS = 20  # To warm up, and again to average over. More chains help more than longer ones.
_FEWEST_CHAINS, _MOST_CHAINS = 8, 512  # For each row.
_CHAINS_FOR_FEATURES, _SWEEPS_FOR_FEATURES = 64, 6
_WORK_FOR_MEANS = 1e9  # Of one sweep of all chains.
_CELLS_AT_ONCE = 2**18
_FEWEST_CANDIDATES, _CANDIDATES_PER_CHAIN = 128, 16  # Runs that are weighed exactly for each row.


def scouts(annealer: Annealer, cells: np.ndarray, starts: np.ndarray | None, seed: list[int]) -> np.ndarray:
    """`starts` and further states to seek modes from. Known cells may point to one too rare to be found otherwise."""
    some = cells[np.linspace(0, len(cells) - 1, _N_SCOUTS).round().astype(int)]
    found = [
        draw_samples(annealer.machine, bases, _N_SCOUTS, some, SWEEPS_FOR_GAPS, [*seed, 0])
        for bases in (annealer.bases, [0 * base for base in annealer.bases])
    ]
    return np.vstack(found if starts is None else [*found, starts])


@dataclass(frozen=True)
class FreeRuns:
    log_weights: np.ndarray
    states: list[np.ndarray]  # Of each layer.
    fields: np.ndarray  # On the visible units.
    log_normalisers: np.ndarray  # Of the visible sites.
    visible: Layer

    @classmethod
    def from_starts(cls, annealer: Annealer, starts: np.ndarray, seed: list[int]) -> Self | None:
        machine, modes = annealer.machine, find_modes(annealer, starts, [*seed, 1])
        annealers = modes.annealers(machine) if modes else [annealer]
        counts = np.full(len(annealers), _RUNS_IN_ALL // len(annealers))
        log_weights, states = weighted_runs(annealers, counts, _STEPS, [*seed, 2])
        if not np.isfinite(log_weights).any():
            return None
        chains = Population(machine.backend.program(), machine, len(log_weights))
        chains.assign(states)
        whole = chains.compute_whole_field(VISIBLE)
        chains.program.run(0, 1)
        fields, visible = whole.numpy().astype(np.float64), machine.layout.layers[VISIBLE]
        normalisers = visible.units.log_normaliser(fields, visible.precision)
        return cls(log_weights, states, fields, normalisers, visible)

    def chosen(self, cells: np.ndarray, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        """The states of `count` runs for each row in turn, by systematic resampling."""
        n_runs, numbers = len(self.log_weights), []
        for piece in pieces(np.arange(len(cells)), 8 * n_runs):
            known, is_known = np.nan_to_num(cells[piece]), ~np.isnan(cells[piece][:, self.visible.units.starts[:-1]])
            logs = self.log_weights + known @ self.fields.T - is_known @ self.log_normalisers.T
            if self.visible.couplings is None:
                numbers.append(_resampled(logs, count, generator) % n_runs)
                continue
            # Through L, those fields hold the run's own values of the known cells. So they only make a wide shortlist.
            listed = _resampled(logs / 2, max(_FEWEST_CANDIDATES, _CANDIDATES_PER_CHAIN * count), generator)
            distinct, places = np.unique(listed, return_inverse=True)
            rows, runs = np.divmod(distinct, n_runs)
            exact = self.log_weights[runs] + self._log_sweep_chances(known, is_known, rows, runs)
            corrections = (exact - logs[rows, runs] / 2)[places].reshape(len(piece), -1)
            numbers.append(listed[_resampled(corrections, count, generator)] % n_runs)
        return [states[np.concatenate(numbers)] for states in self.states]

    def _log_sweep_chances(
        self, known: np.ndarray, is_known: np.ndarray, rows: np.ndarray, runs: np.ndarray
    ) -> np.ndarray:
        """For each pair: that a Gibbs sweep over the row's known sites alone gives the run their values.

        A sweep keeps the distribution, so over the runs this chance averages to the cells' likelihood (Chib 1995).
        """
        units, found = self.visible.units, []
        for pairs in pieces(np.arange(len(rows)), 128 * self.visible.size):
            values, is_swept = known[rows[pairs]], is_known[rows[pairs]]
            changes = (values - self.states[VISIBLE][runs[pairs]]) * units.spread(is_swept)
            fields = self.fields[runs[pairs]].astype(np.float32) + changes @ self._onward_couplings
            terms = units.sum(values * fields) - units.log_normaliser(fields, self.visible.precision)
            found.append(np.vecdot(terms, is_swept))
        return np.concatenate(found)

    @functools.cached_property
    def _onward_couplings(self) -> Any:
        """From each visible unit to the later ones."""
        couplings = self.visible.couplings.astype(np.float32)
        return sparse.triu(couplings, format="csr") if sparse.issparse(couplings) else np.triu(couplings)


def _resampled(logs: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """`count` flat indices in each row of log-weights."""
    # Each row's chances sum to one, so a single search through all of them serves.
    places = (np.arange(len(logs) * count).reshape(-1, count) + generator.random((len(logs), 1))) / count
    return np.searchsorted(softmax(logs, axis=1).cumsum(), places.ravel()) % logs.size


def drawn_gaps(
    annealer: Annealer, runs: FreeRuns | None, cells: np.ndarray, n_plain_sweeps: int | None, seed: list[int]
) -> np.ndarray:
    """Without runs, this is `draw_samples` with `n_plain_sweeps`."""
    chains = annealer.machine, annealer.bases, len(cells), cells
    if runs is None:
        return draw_samples(*chains, n_plain_sweeps, seed)
    return draw_samples(*chains, SWEEPS_FOR_GAPS, seed, runs.chosen(cells, 1, np.random.default_rng([*seed, 3])))


def averaged_gaps(annealer: Annealer, runs: FreeRuns | None, cells: np.ndarray, effort: float) -> np.ndarray:
    """Over several chains for each distinct row: the fewer those are, the more. The rows' order does not matter."""
    distinct, places = _distinct(cells)
    machine, generator, found = annealer.machine, np.random.default_rng(0), []
    affordable = _WORK_FOR_MEANS / (len(distinct) * annealer.work_per_step)
    n_chains = math.ceil(effort * min(max(affordable, _FEWEST_CHAINS), _MOST_CHAINS))
    n_rows = math.ceil(machine.backend.breadth * _CELLS_AT_ONCE / (n_chains * sum(machine.sizes)))
    for rows in np.split(distinct, range(n_rows, len(distinct), n_rows)):
        means = _means_of_chains(annealer, runs, rows, VISIBLE, n_chains, _SWEEPS_FOR_MEANS, generator)
        found.append(np.where(np.isnan(rows), means, rows))
    return np.asarray(np.vstack(found)[places])


def averaged_hidden(annealer: Annealer, runs: FreeRuns | None, cells: np.ndarray, effort: float) -> np.ndarray:
    """Each row runs alone on the same random numbers, as features must not depend on the rows beside them."""
    distinct, places = _distinct(cells)
    n_chains = math.ceil(effort * _CHAINS_FOR_FEATURES)
    found = [
        _means_of_chains(annealer, runs, row, HIDDEN, n_chains, _SWEEPS_FOR_FEATURES, np.random.default_rng(0))
        for row in distinct[:, None]
    ]
    return np.asarray(np.vstack(found)[places])


def _means_of_chains(
    annealer: Annealer,
    runs: FreeRuns | None,
    rows: np.ndarray,
    layer: int,
    n_chains: int,
    n_sweeps: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """For each row. Its chains warm up for `n_sweeps`, and are then averaged over as many."""
    copies, starts = np.repeat(rows, n_chains, axis=0), runs.chosen(rows, n_chains, generator) if runs else None
    means = sampled_means(annealer.machine, annealer.bases[VISIBLE], copies, n_sweeps, n_sweeps, starts, layer)
    return np.asarray(means.reshape(len(rows), n_chains, -1).mean(axis=1))


def _distinct(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's place among them."""
    _, firsts, places = np.unique(cells.view(f"V{cells[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return cells[firsts], places

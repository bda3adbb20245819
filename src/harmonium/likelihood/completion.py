"""Draw the gaps of many different rows, each in a mode that its known cells make probable."""

import numpy as np
from scipy.special import softmax

from harmonium.likelihood.equilibrium import weighted_runs
from harmonium.likelihood.modes import can_find_modes, find_modes
from harmonium.model.machine import VISIBLE
from harmonium.sampling.annealer import Annealer
from harmonium.sampling.batches import pieces
from harmonium.sampling.population import Population
from harmonium.sampling.samples import draw_samples

SWEEPS_FOR_GAPS = 200
_N_SCOUTS = 192  # From the base rates, and as many from uniform states.
_RUNS_IN_ALL, _STEPS = 2_000, 300


class Completion:
    """Chains seldom leave their mode, and from independent units they fall into the widest.

    So where there are several, free runs are annealed in each, and a row's chain starts from one of those, chosen by
    its weight times the likelihood of the known cells. `cells` has NaN in the gaps; `starts` help to find the modes.
    """

    def __init__(
        self, annealer: Annealer, cells: np.ndarray, starts: np.ndarray | None, seed: list[int], effort: float
    ) -> None:
        self._annealer, self._cells, machine = annealer, cells, annealer.machine
        self._runs: list[np.ndarray] = []
        if not can_find_modes(annealer, effort):
            return
        # The known cells may point to a mode that is too rare to be found otherwise.
        some = cells[np.linspace(0, len(cells) - 1, _N_SCOUTS).round().astype(int)]
        scouts = [
            draw_samples(machine, bases, _N_SCOUTS, some, SWEEPS_FOR_GAPS, [*seed, 0])
            for bases in (annealer.bases, [0 * base for base in annealer.bases])
        ]
        if not (modes := find_modes(annealer, np.vstack(scouts if starts is None else [*scouts, starts]), [*seed, 1])):
            return
        counts = np.full(len(modes), _RUNS_IN_ALL // len(modes))
        self._log_weights, runs = weighted_runs(modes.annealers(machine), counts, _STEPS, [*seed, 2])
        if np.isfinite(self._log_weights).any():
            self._runs, self._fields = runs, self._visible_fields(runs)
            visible = machine.layout.layers[VISIBLE]
            self._normalisers = visible.units.log_normaliser(self._fields, visible.precision)

    def draw(self, n_plain_sweeps: int | None, seed: list[int]) -> np.ndarray:
        """Without modes, this is `draw_samples` with `n_plain_sweeps`."""
        chains = self._annealer.machine, self._annealer.bases, len(self._cells), self._cells
        if not self._runs:
            return draw_samples(*chains, n_plain_sweeps, seed)
        chosen = self._choose_runs(np.random.default_rng([*seed, 3]))
        return draw_samples(*chains, SWEEPS_FOR_GAPS, seed, [states[chosen] for states in self._runs])

    def _visible_fields(self, runs: list[np.ndarray]) -> np.ndarray:
        machine = self._annealer.machine
        chains = Population(machine.backend.program(), machine, len(runs[VISIBLE]))
        chains.assign(runs)
        fields = chains.compute_whole_field(VISIBLE)
        chains.program.run(0, 1)
        return fields.numpy().astype(np.float64)

    def _choose_runs(self, generator: np.random.Generator) -> np.ndarray:
        visible, chosen = self._annealer.machine.layout.layers[VISIBLE], []
        for rows in pieces(np.arange(len(self._cells)), 8 * len(self._fields)):
            cells = self._cells[rows]
            is_known = ~np.isnan(cells[:, visible.units.starts[:-1]])
            log_chances = self._log_weights + np.nan_to_num(cells) @ self._fields.T - is_known @ self._normalisers.T
            ends = softmax(log_chances, axis=1).cumsum(axis=1)
            chosen.append((ends[:, :-1] < generator.random((len(rows), 1))).sum(axis=1))
        return np.concatenate(chosen)

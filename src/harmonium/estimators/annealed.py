"""Samples and log Z of an undirected model, with the help of what training has left: chains, modes and a path."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.backends import Rows, together
from harmonium.errors import UnreliableEstimateWarning, UnreliableSamplesWarning
from harmonium.estimators.checkpoint import digest_of
from harmonium.estimators.checks import check_choice, check_count, check_effort, check_seed
from harmonium.estimators.undirected import UndirectedModel
from harmonium.learning.state import TrainingState
from harmonium.likelihood.completion import SWEEPS_FOR_GAPS, FreeRuns, drawn_gaps, scouts
from harmonium.likelihood.equilibrium import equilibrium_samples
from harmonium.likelihood.estimate import Estimate
from harmonium.likelihood.modes import can_find_modes
from harmonium.likelihood.partition import METHODS, N_RUNS, anneals, log_partition
from harmonium.likelihood.posterior import Inference, unit_states
from harmonium.model.finiteness import check_finite, pull
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Machine
from harmonium.sampling.annealer import Annealer
from harmonium.sampling.samples import draw_samples

_FEWEST_STARTS, _MOST_STARTS = 30, 2_048
_SEARCH = 2**31  # A stream of the seed beyond those of the draws.
_MODELS_WITH_RUNS = 8
_latest_runs: dict[str, FreeRuns | None] = {}  # Not on the model, whose pickles they would swell.


class AnnealedModel(UndirectedModel):
    effort: float | str = "medium"
    _training: TrainingState | None
    _log_z: dict[str, Estimate]

    def _draw(
        self, machine: DeviceMachine, n_samples: int, cells: np.ndarray | None, n_steps: int | None, seed: list[int]
    ) -> np.ndarray:
        check_finite(machine.layout)
        if n_steps is not None:
            return draw_samples(machine, self._base_biases(machine), n_samples, cells, n_steps, seed)
        # Weights compare chains only if all are given the same binary cells.
        is_one_row = cells is not None and np.array_equal(cells, np.broadcast_to(cells[0], cells.shape), equal_nan=True)
        is_grey = (
            cells is not None
            and ((cells[0] > 0) & (cells[0] < 1) & ~machine.layout.layers[VISIBLE].units.is_real).any()
        )
        if cells is not None and (is_grey or not is_one_row):
            annealer = self._plain_annealer(machine)
            return drawn_gaps(annealer, self._free_runs(annealer, cells, *seed), cells, None, seed)
        annealer = replace(self._annealer(machine, None), given=None if cells is None else cells[0])
        starts, has_modes, effort = self._starts(machine, None), self._has_modes, check_effort(self.effort)
        if cells is not None and starts is None and can_find_modes(annealer, effort):
            # Given cells can favour a mode that annealing misses, and no training has left states in it.
            starts, has_modes = scouts(annealer, cells, None, [*seed, _SEARCH]), True
        return states_or_warning(*equilibrium_samples(annealer, n_samples, starts, has_modes, seed, effort))

    def _completions(self, machine: DeviceMachine, cells: np.ndarray, n_draws: int, seed: int) -> Iterable[np.ndarray]:
        """That many copies of the rows, with their gaps drawn."""
        if len(cells) < 2:
            rows = np.repeat(cells, n_draws, axis=0)
            return np.split(self._draw(machine, n_draws, rows, None, [seed]) if len(cells) else rows, n_draws)
        annealer = self._plain_annealer(machine)
        runs = self._free_runs(annealer, cells, seed)
        return (drawn_gaps(annealer, runs, cells, SWEEPS_FOR_GAPS, [seed, draw]) for draw in range(n_draws))

    def _needs_chains(self, machine: DeviceMachine, unit_gaps: np.ndarray | None, layer: int) -> np.ndarray:
        """For each row's means in this layer. They are worth their cost for a small model's gaps; and for its features
        or a large model's gaps if most is unknown. A deep machine's features are mean field's, as for whole rows.
        """
        if unit_gaps is None or not machine.layout.has_discrete_layer or layer > HIDDEN:
            return np.zeros(1, bool)
        gaps, annealer = unit_gaps.view(bool)[:, self.encoding_.starts], self._plain_annealer(machine)
        is_small = can_find_modes(annealer, check_effort(self.effort))
        # Chains would read grey cells as 0 or 1, unlike other rows' features; and they need a finite Z.
        if layer == HIDDEN and (not is_small or self.encoding_.is_grey.any() or pull(machine.layout) >= 1):
            return np.zeros(1, bool)
        is_open = np.count_nonzero(gaps, axis=1) > (0 if is_small and layer == VISIBLE else gaps.shape[1] / 2)
        return np.asarray(
            is_open & Inference(machine, annealer.bases[VISIBLE], (), weighs=False).needs_mean_field(gaps)
        )

    def _kept_runs(self, annealer: Annealer) -> FreeRuns | None:
        """The runs take seconds and serve any rows, so the latest are kept."""
        machine, starts = annealer.machine, self._starts(annealer.machine, None)
        key = _digest(
            machine.layout,
            [
                *annealer.bases,
                starts,
                np.array(repr((self.device, self.effort, machine.sizes))),
                self.encoding_.kinds,
                self.encoding_.widths,
                np.array(self.hidden_units_),
            ],
        )
        if (runs := _latest_runs.get(key)) is None:
            runs = _latest_runs[key] = self._free_runs(
                annealer, np.full((1, machine.sizes[VISIBLE]), np.nan, np.float32), 0
            )
            for oldest in list(_latest_runs)[:-_MODELS_WITH_RUNS]:
                _latest_runs.pop(oldest, None)
        return runs

    def _free_runs(self, annealer: Annealer, cells: np.ndarray, *seed: int) -> FreeRuns | None:
        check_finite(annealer.machine.layout)
        if not can_find_modes(annealer, check_effort(self.effort)):
            return None
        starts = scouts(annealer, cells, self._starts(annealer.machine, None), [*seed, _SEARCH])
        return FreeRuns.from_starts(annealer, starts, [*seed, _SEARCH])

    def _plain_annealer(self, machine: DeviceMachine, rows: Rows | None = None) -> Annealer:
        return Annealer(machine, self._base_biases(machine, rows))

    def _annealer(self, machine: DeviceMachine, rows: Rows | None) -> Annealer:
        """Along the path of training, where that was kept and still fits the parameters."""
        rungs = self._training.rungs if self._training else []
        layout = self._to_train(machine.layout) if rungs else machine.layout
        shapes = [p.shape for p in layout.parameters]
        if (
            not rungs
            or any([p.shape for p in rung] != shapes for rung in rungs)
            or not self._keeps_every_coupling(machine.layout, layout)
        ):
            return self._plain_annealer(machine, rows)
        first, *later = (layout.with_parameters(rung) for rung in reversed(rungs))
        return Annealer(DeviceMachine(machine.backend, layout), [layer.bias for layer in first.layers], later)

    def _to_train(self, machine: Machine) -> Machine:
        """With every coupling that may be learned, and no other."""
        return machine

    @staticmethod
    def _keeps_every_coupling(machine: Machine, masked: Machine) -> bool:
        return sum(map(np.count_nonzero, machine.parameters)) == sum(map(np.count_nonzero, masked.parameters))

    @property
    def _has_modes(self) -> bool:
        return self._training is not None and self._training.anchors is not None

    def _starts(self, machine: DeviceMachine, rows: Rows | None) -> np.ndarray | None:
        """Visible states that stand in for samples: some of the rows if there are enough, else training's chains."""
        state, found = self._training or TrainingState(0), []
        if rows is not None and (rows.n_rows >= _FEWEST_STARTS or not state.chains):
            # By content, so that the order of the rows does not matter.
            places = np.linspace(0, rows.n_rows - 1, min(_MOST_STARTS, rows.n_rows)).round().astype(int)
            found.append(self._complete_states(machine, rows, np.argsort(rows.fingerprints)[places]))
        elif state.chains:
            found.append(state.chains[VISIBLE][:100])  # Any further ones may be at higher temperatures.
        found += [] if state.anchors is None else [state.anchors]
        found = [states for states in found if states.shape[1:] == (machine.sizes[VISIBLE],)]
        return np.vstack(found, dtype=np.float32) if found else None

    def _complete_states(self, machine: DeviceMachine, rows: Rows, subset: np.ndarray) -> np.ndarray:
        """With grey values and gaps drawn."""
        states, gaps = unit_states(machine, rows, subset, binarise=True)
        if not gaps.any():
            return states
        cells = np.where(machine.layout.layers[VISIBLE].units.spread(gaps), np.nan, states)
        return draw_samples(machine, self._base_biases(machine), len(cells), cells, 20, [0])

    def _log_partition(
        self,
        machine: DeviceMachine,
        rows: Rows | None,
        method: str,
        n_temperatures: int | None,
        n_runs: int | None,
        random_state: Any,
    ) -> Estimate:
        check_choice("method", method, METHODS)
        n_temperatures = None if n_temperatures is None else check_count("n_temperatures", n_temperatures)
        n_runs = N_RUNS if n_runs is None else check_count("n_runs", n_runs, minimum=2)
        # One fixed seed by default: a model's score should not change from call to call.
        seed = 0 if random_state is None else check_seed(random_state)
        annealer, effort, is_annealed = (
            self._annealer(machine, rows),
            check_effort(self.effort),
            anneals(machine.layout, method),
        )
        starts = self._starts(machine, rows) if is_annealed and method != "ais" else None

        settings = np.array(repr((method == "ais", n_temperatures, n_runs, seed, effort)))
        key = _digest(machine.layout, [*annealer.bases, settings, starts] if is_annealed else [])
        estimate = self._log_z.get(key)
        with together(self.device if is_annealed else "cpu") as ranks:
            # Ranks that score other rows or models than each other go on alone.
            if ranks.count > 1 and set(ranks.gather("annealing", (key, estimate is None))) == {(key, True)}:
                annealer = replace(annealer, machine=DeviceMachine(self._backend(), annealer.machine.layout))
        if estimate is None:
            estimate = log_partition(annealer, starts, self._has_modes, method, n_temperatures, n_runs, seed, effort)
            self._log_z.clear()
            self._log_z[key] = estimate
        return estimate


def _digest(machine: Machine, others: list[np.ndarray | None]) -> str:
    graphs = [layer.couplings for layer in machine.layers if sparse.issparse(layer.couplings)]
    edges = [part for graph in graphs for part in (graph.indptr, graph.indices)]
    return digest_of([*machine.parameters, *edges, *(x for x in others if x is not None)])


def value_or_warning(log_z: Estimate) -> float:
    if not log_z.reliable:
        message = f"log Z is unreliable: {log_z.note}. Use log_likelihood, which takes these settings."
        warnings.warn(message, UnreliableEstimateWarning, stacklevel=4)
    return log_z.value


def states_or_warning(states: np.ndarray, doubt: str) -> np.ndarray:
    if doubt:
        message = f"The modes may have wrong shares among these samples: {doubt}. If the model has an effort, raise it."
        warnings.warn(message, UnreliableSamplesWarning, stacklevel=5)
    return states

"""One update of an undirected model: the data's moments minus the chains'."""

import functools
import math
from dataclasses import replace

import numpy as np

from harmonium.backends import Ascent, Backend, LayerMoments, Parameter, Rows, States
from harmonium.formulas.units import GAUSSIAN
from harmonium.learning.epochs import Epochs, Pool
from harmonium.learning.plan import Plan
from harmonium.learning.recorded import RecordedStep
from harmonium.learning.saturation import N_ROWS, Duplicates, Saturation, is_narrow
from harmonium.learning.state import TrainingState
from harmonium.likelihood.conditionals import has_quick_odds, validation_scores
from harmonium.likelihood.modes import log_masses
from harmonium.likelihood.posterior import Inference, unit_states
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Machine
from harmonium.sampling.annealer import Annealer
from harmonium.sampling.base_rates import base_biases
from harmonium.sampling.mean_field import MeanField
from harmonium.sampling.paths import Path, temperature_ladder
from harmonium.sampling.population import Population, Tempering

_OFFSET_SLIDE = 0.01
_GIBBS_SWEEPS, _GAP_SWEEPS, _MEAN_FIELD_SWEEPS = 5, 3, 10
_MEAN_FIELD_TOLERANCE = 0.001  # What it leaves out has the same sign in every batch, so more would bias training.
# Repeated values would otherwise drive a variance to zero.
_LOG_PRECISION_LIMIT = math.log(200)
_ERROR_PERIOD = 64
LOG_LIKELIHOOD, _QUICK_STEPS, _QUICK_RUNS = "validation_log_likelihood", 200, 128

_FIRST_CHAINS = 21  # A separate stream of the seed.


class Step(RecordedStep):
    def __init__(
        self,
        backend: Backend,
        layout: Machine,
        rows: Rows,
        base_rates: np.ndarray | None,
        epochs: Epochs,
        plan: Plan,
        state: TrainingState,
        *,
        needs_error: bool = True,
    ) -> None:
        self.machine, self.rows, self._base_rates = DeviceMachine(backend, layout), rows, base_rates
        super().__init__(backend, layout, self.machine.parameters, rows.n_columns, epochs, plan, state)
        self.score_name = "validation_pseudo_likelihood" if has_quick_odds(layout, rows) else "validation_imputation"
        # Restoring hidden cells gives no credit for the shape of a real column's own distribution.
        if plan.method == "pt" and [layer.units.is_discrete for layer in layout.layers[: HIDDEN + 1]] == [False, True]:
            self.score_name = LOG_LIKELIHOOD
        offsets = state.offsets if plan.centering else []
        if plan.centering and not self._fit_layers(offsets):
            offsets = [x.units.mean(x.bias, x.precision) for x in layout.layers]
        self._offsets = [backend.parameter(offset) for offset in offsets]
        self._chains: Population | None = None  # If they persist.

        if plan.method == "pseudo_likelihood":
            data = self._record_data_phase()
            model = self._record_error(data).current
        elif plan.method == "cd":
            data, chains = self._record_data_phase(), self._batch()
            chains.current = list(data.current)
            model = self._record_sweeps(chains, reconstructed=data)
        else:
            # The other methods reconstruct each batch anyway. These pay extra, so they sample.
            self.error_period = min(_ERROR_PERIOD, epochs.n_steps)
            # In this order the two upward passes and the update find the weights in the cache.
            self._chains = chains = self._restore_chains(epochs, state)

            model = self._record_tempering(chains) if plan.method == "pt" else self._record_sweeps(chains)
            data = self._record_data_phase()
            if needs_error:
                self._record_error(data)
        self._record_update(self._statistics(data), model)

    @functools.cached_property
    def _base_biases(self) -> list[np.ndarray]:
        return base_biases(self.machine.layout, self._base_rates)

    @functools.cached_property
    def _bases(self) -> list[Parameter]:
        return [self.backend.parameter(bias) for bias in self._base_biases]

    def scores(self, model: Machine, subset: np.ndarray) -> np.ndarray:
        machine = DeviceMachine(self.backend, model)
        if self.score_name != LOG_LIKELIHOOD:
            return validation_scores(machine, self._base_biases[VISIBLE], self.rows, subset)
        (log_z,) = log_masses([Annealer(machine, self._base_biases)], _QUICK_STEPS, _QUICK_RUNS, [0]).logs
        return np.asarray(self._log_weights(machine, subset) - log_z)

    def _log_weights(self, machine: DeviceMachine, subset: np.ndarray) -> np.ndarray:
        inference = Inference(machine, self._base_biases[VISIBLE], (), weighs=True)
        return inference.of_rows(self.rows, subset, binarise=True).log_weights

    def restart_chains(self, pool: Pool, seed: list[int]) -> None:
        if self._chains and self.plan.method == "pcd":
            fresh = self._chains_at(pool.spread(self.plan.n_chains, np.random.default_rng(seed).random()), seed)
            self._chains.assign(draws.numpy() for draws in fresh.draws)

    def relieve_saturation(self, pool: Pool, averages: list[Parameter], seed: list[int], *, frees: bool) -> None:
        # A trajectory's ladder needs a model that changes gradually.
        if self.plan.method == "ptt" or not is_narrow(self.machine.layout):
            return
        present = self.machine.layout.with_parameters(self.machine.fetch())
        saturation = Saturation(present, *unit_states(self.machine, self.rows, pool.spread(N_ROWS)))
        if frees and (duplicates := saturation.duplicates()):
            self._merge(duplicates, present, averages, [*seed, 1])
        if len(saturation.units):  # A cluster with too few or too many chains would push the weights on without end.
            self.restart_chains(pool, seed)

    def _merge(self, duplicates: Duplicates, present: Machine, averages: list[Parameter], seed: list[int]) -> None:
        machine, backend = self.machine, self.backend
        program, whole_way = backend.program(), np.ones(1, np.float32)
        machine.record_move(program, DeviceMachine(backend, duplicates.merged(present, seed)), whole_way)
        targets: list[tuple[Parameter, np.ndarray]] = []
        if averages:
            merged = duplicates.merged(present.with_parameters([values.numpy() for values in averages]), seed)
            targets += zip(averages, merged.parameters, strict=True)
        if self._offsets:
            offsets = self._offsets[HIDDEN].numpy()
            offsets[duplicates.freed] = 0.5
            targets.append((self._offsets[HIDDEN], offsets))
        for values, target in targets:
            program.blend(values, backend.parameter(target), whole_way)
        program.run(0, 1)

    def saved_in(self, state: TrainingState, *, with_moments: bool) -> TrainingState:
        return replace(
            super().saved_in(state, with_moments=with_moments),
            offsets=[offset.numpy() for offset in self._offsets],
            chains=[draws.numpy() for draws in self._chains.draws] if self._chains else [],
            rungs=[],
            rung_chains=[],
        )

    def _fit_layers(self, saved: list[np.ndarray], *n_rows: int) -> bool:
        """Users may replace the parameters by larger or smaller ones between two fits."""
        return [*map(np.shape, saved)] == [(*n_rows, size) for size in self.machine.sizes]

    def _batch(self) -> Population:
        return Population(self.program, self.machine, self.batches.shape[1], self.sizes)

    def _sweep(self, rows: Population, layer: int, *, draw: bool = True, means: bool = False, settle: int = 0) -> None:
        gain = None
        if self.plan.gains:
            gain = Tempering(np.full(1, self.plan.gains[layer]), [self.backend.zeros((n,)) for n in self.machine.sizes])
        rows.sweep([layer], draw=draw, means=means, settle=settle, tempering=gain)

    def _enters_by_means(self, layer: int) -> bool:
        """The top layer, if its units are independent, enters the moments by means, which vary less than draws."""
        return layer == len(self.machine.sizes) - 1 != VISIBLE and not self.machine.is_coupled(layer)

    def _statistics(self, rows: Population) -> list[States]:
        # Mean field leaves its means in `current`, where independent units that were also drawn leave their draws.
        was_drawn = [states is draws for states, draws in zip(rows.current, rows.draws, strict=True)]
        return [rows.values[k] if was_drawn[k] and self._enters_by_means(k) else x for k, x in enumerate(rows.current)]

    def _restore_chains(self, epochs: Epochs, state: TrainingState) -> Population:
        n_groups = self.plan.n_temperatures if self.plan.method == "pt" else 1
        n_rows = self.plan.n_chains * n_groups
        if not self._fit_layers(state.chains, n_rows):
            subset = np.tile(epochs.pool.spread(self.plan.n_chains), n_groups)
            return self._chains_at(subset, [state.seed, _FIRST_CHAINS]).on(self.program)
        chains = Population(self.program, self.machine, n_rows)
        chains.assign(state.chains)
        return chains

    def _chains_at(self, subset: np.ndarray, seed: list[int]) -> Population:
        start = Population(self.backend.program(seed), self.machine, len(subset))
        self._read(start, subset[None], redraw=False)
        start.sweep(self.machine.layout.hidden)
        start.program.run(0, 1)
        start.clamps.clear()  # Only their first states came from data.
        return start

    def _read(self, into: Population, batches: np.ndarray, *, redraw: bool) -> None:
        """Gaps are drawn at the base rates, and left free."""
        like, is_binary = into.draws[VISIBLE], into.machine.inner[VISIBLE].units.is_discrete
        keeps_grey = redraw and not (self.rows.is_binary or self.plan.samples_data) and self.rows.gaps is None
        if keeps_grey or not is_binary:
            known = into.real_states(VISIBLE, data=True)
        else:
            known = self.backend.binary_states(like.n_rows, like.n_units, like.sizes)
        into.program.read(known, self.rows, batches, redraw=redraw)
        if self.rows.gaps is not None:
            free = self.backend.binary_states(like.n_rows, like.n_units, like.sizes)
            into.program.read(free, self.rows.gaps, batches)
            into.clamps[VISIBLE] = free, known
            into.start_from(VISIBLE, self._bases[VISIBLE])
        elif is_binary or redraw:
            into.current[VISIBLE] = into.draws[VISIBLE] = known
        else:
            into.program.copy(like, known)

    def _record_data_phase(self) -> Population:
        data, hidden = self._batch(), self.machine.layout.hidden
        self._read(data, self.batches, redraw=True)
        by_mean_field = self.plan.inference == "mean_field" and not self.machine.layout.has_independent_hidden
        for layer in hidden[1:] if data.clamps else ():  # Else they would be the last batch's, which no checkpoint has.
            data.start_from(layer, self._bases[layer])
        # Gaps are always drawn: their means would understate the variance of real units and the couplings' moments.
        for sweep in range(_GAP_SWEEPS if data.clamps else 0):
            for layer in hidden:
                self._sweep(data, layer, settle=sweep == 0)
            self._sweep(data, VISIBLE)
        if by_mean_field and len(hidden) > 1:
            MeanField(data, hidden, _MEAN_FIELD_TOLERANCE).record_sweeps(self.program, _MEAN_FIELD_SWEEPS - 1)
        elif by_mean_field:
            self._sweep(data, HIDDEN, draw=False, means=True, settle=_MEAN_FIELD_SWEEPS)
        elif hidden and self.machine.is_coupled(HIDDEN):
            self._sweep(data, HIDDEN, settle=_GIBBS_SWEEPS)
        elif hidden:
            self._sweep(data, HIDDEN, draw=self.plan.method == "cd", means=True)
        return data

    def _record_error(self, data: Population) -> Population:
        echo = self._batch()
        echo.current = list(data.current)
        with self.program.every(self.error_period):
            echo.current[VISIBLE] = echo.compute_conditional_means(VISIBLE)
            self.program.record_squared_error(self.errors, data.current[VISIBLE], echo.current[VISIBLE])
        return echo

    def _record_sweeps(self, chains: Population, reconstructed: Population | None = None) -> list[States]:
        plan = self.plan
        for sweep in range(1, plan.n_gibbs_steps + 1):
            reconstructs, is_last = reconstructed is not None and sweep == 1, sweep == plan.n_gibbs_steps
            self._sweep(chains, VISIBLE, draw=plan.samples_visible, means=reconstructs or not plan.samples_visible)
            if reconstructed and reconstructs:
                self.program.record_squared_error(self.errors, reconstructed.current[VISIBLE], chains.values[VISIBLE])
            for layer in self.machine.layout.hidden:
                needs_means = is_last and self._enters_by_means(layer)
                self._sweep(chains, layer, draw=plan.method != "cd" or not needs_means, means=needs_means)
        return self._statistics(chains)

    def _record_tempering(self, chains: Population) -> list[States]:
        for _ in range(self.plan.n_gibbs_steps):
            Path(chains, self._bases).temper_in_parallel(temperature_ladder(self.plan.n_temperatures))
        coldest = Population(self.program, self.machine, self.plan.n_chains)
        coldest.current = [draws.head(self.plan.n_chains) for draws in chains.draws]
        if self._enters_by_means(top := len(chains.draws) - 1):
            self._sweep(coldest, top, draw=False, means=True)
        return coldest.current

    def _record_update(self, data: list[States], model: list[States]) -> None:
        machine, layout = self.machine, self.machine.layout

        def penalised(values: Parameter, step: float, mask: np.ndarray | None) -> Ascent:
            """Penalties are meant for the user's parameters, which are `step` times smaller."""
            return self.ascent(values, self.plan.weight_decay / step**2, self.plan.l1 / step, mask)

        couplings = [
            (
                c.below,
                c.above,
                penalised(upward, layout.layers[c.below].step * layout.layers[c.above].step, c.mask),
                downward,
            )
            for c, upward, downward in zip(layout.couplings, machine.upward, machine.downward, strict=True)
        ]
        layers = []
        for k, (layer, inner) in enumerate(zip(layout.layers, machine.inner, strict=True)):
            moments: LayerMoments = LayerMoments(
                self.ascent(machine.biases[k]), data[k], model[k], self._offsets[k] if self._offsets else None
            )
            if inner.values:
                mask = None if inner.is_sparse else layer.learned_pairs()
                moments = moments._replace(inner=(penalised(inner.values, layer.step**2, mask), inner))
            if layer.log_precision is not None and self.plan.samples_visible:
                precision = self.ascent(inner.log_precision, mask=(layer.units.by_unit == GAUSSIAN)[None])
                moments = moments._replace(log_precision=(precision, _LOG_PRECISION_LIMIT))
            layers.append(moments)
        self.program.update(layers, couplings, _OFFSET_SLIDE, conditional=self.plan.method == "pseudo_likelihood")

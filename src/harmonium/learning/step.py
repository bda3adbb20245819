"""One update: the data's moments minus the chains', recorded once and replayed for every batch."""

from dataclasses import replace

import numpy as np

from harmonium.backends import Ascent, LayerMoments, Rows
from harmonium.learning.epochs import Epochs
from harmonium.learning.plan import Plan
from harmonium.learning.state import TrainingState
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population

_OFFSET_SLIDE = 0.01
_SETTLING_SWEEPS = {"gibbs": 5, "mean_field": 10}
_ERROR_PERIOD = 64
_AVERAGING_PERIOD = 16
_MOST_SCHEDULED_ROWS = 2**18
_UPDATES, _FIRST_CHAINS = 20, 21  # Separate streams of one seed.


class Step:
    def __init__(self, machine: DeviceMachine, rows: Rows, epochs: Epochs, plan: Plan, state: TrainingState) -> None:
        self.machine, self.plan, backend = machine, plan, machine.backend
        self.program = backend.program([state.seed, _UPDATES])

        self.window = max(1, min(_MOST_SCHEDULED_ROWS // epochs.batch_size, epochs.n_steps * plan.n_epochs))
        self._batches = np.zeros((self.window, epochs.batch_size), np.int64)
        self._sizes = np.zeros(self.window, np.int64)
        self._rates, self._momenta, self._shares = np.zeros((3, self.window), np.float32)
        self._errors = backend.tally(self.window, machine.sizes[VISIBLE])
        # The other methods reconstruct each batch anyway. Persistent CD pays extra, so it samples.
        self._error_period = min(_ERROR_PERIOD, epochs.n_steps) if plan.method == "pcd" else 1

        self._restore_optimizer(state)
        if plan.method == "pseudo_likelihood":
            data = self._record_data_phase(rows, epochs.batch_size)
            self._chains = self._record_error(data, epochs.batch_size)
        elif plan.method == "cd":
            data = self._record_data_phase(rows, epochs.batch_size)
            self._chains = Population(self.program, machine, epochs.batch_size, self._sizes)
            self._chains.current = list(data.current)
            self._record_model_phase(reconstructed=data)
        else:
            # In this order the two upward passes and the update find the weights in the cache.
            self._chains = Population(self.program, machine, plan.n_chains)
            self._restore_chains(rows, epochs, state)
            self._record_model_phase()
            data = self._record_data_phase(rows, epochs.batch_size)
            self._record_error(data, epochs.batch_size)
        self._record_update(data)

    def record_averaging(self, average: DeviceMachine) -> None:
        with self.program.every(_AVERAGING_PERIOD):
            for averaged, values in zip(average.parameters, self.machine.parameters, strict=True):
                self.program.blend(averaged, values, self._shares)

    def run(
        self, first: int, n_done: int, batches: np.ndarray, sizes: np.ndarray, rates: np.ndarray, momenta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make up to `window` updates from number `first` on, `n_done` into the run.

        Return each one's error, and the rows that it was measured on.
        """
        steps = first + np.arange(len(sizes))
        slots = steps % self.window
        self._batches[slots], self._sizes[slots] = batches, sizes
        self._rates[slots], self._momenta[slots] = rates, momenta
        # These shares weigh an update by the cube of its place in the run, so that the start is forgotten.
        self._shares[slots] = 4 / (4 + (n_done + np.arange(len(sizes))) // _AVERAGING_PERIOD)
        self.program.run(first, first + len(sizes))
        measured = steps % self._error_period == 0
        return self._errors.numpy()[slots] * measured, sizes * measured

    def saved_in(self, state: TrainingState, *, with_moments: bool) -> TrainingState:
        return replace(
            state,
            moments=[{name: x.numpy() for name, x in moments.items()} for moments in self._moments if with_moments],
            offsets=[offset.numpy() for offset in self._offsets],
            chains=[draws.numpy() for draws in self._chains.draws] if self.plan.method == "pcd" else [],
        )

    def _restore_optimizer(self, state: TrainingState) -> None:
        backend, names = self.machine.backend, self.plan.moment_names
        saved = [{name: x.shape for name, x in moments.items()} for moments in state.moments]
        if saved == [dict.fromkeys(names, p.shape) for p in self.machine.parameters]:
            self._moments = [{name: backend.parameter(x) for name, x in moments.items()} for moments in state.moments]
        else:
            self._moments = [{name: backend.zeros(p.shape) for name in sorted(names)} for p in self.machine.parameters]
            state.moments_since = state.n_updates
        offsets = state.offsets or [x.units.mean(np, x.bias) for x in self.machine.layout.layers]
        self._offsets = [backend.parameter(offset) for offset in offsets if self.plan.centering]

    def _restore_chains(self, rows: Rows, epochs: Epochs, state: TrainingState) -> None:
        if state.chains and len(state.chains[0]) == self.plan.n_chains:
            for draws, saved in zip(self._chains.draws, state.chains, strict=True):
                draws.assign(saved)
            return
        start = Population(self.machine.backend.program([state.seed, _FIRST_CHAINS]), self.machine, self.plan.n_chains)
        start.program.read(start.draws[VISIBLE], rows, epochs.pool.spread(self.plan.n_chains)[None])
        start.sweep(self.machine.layout.hidden)
        start.program.run(0, 1)
        self._chains.draws, self._chains.current = start.draws, start.current

    def _record_data_phase(self, rows: Rows, batch_size: int) -> Population:
        data = Population(self.program, self.machine, batch_size, self._sizes)
        if rows.is_grey and not self.plan.samples_visible:
            n_visible = self.machine.sizes[VISIBLE]
            data.current[VISIBLE] = self.machine.backend.real_states(batch_size, n_visible, self._sizes, data=True)
        self.program.read(data.current[VISIBLE], rows, self._batches, redraw=True)
        for layer in self.machine.layout.hidden:
            if self.machine.is_coupled(layer):
                draws = self.plan.inference == "gibbs"
                data.sweep([layer], draw=draws, means=not draws, settle=_SETTLING_SWEEPS[self.plan.inference])
            else:
                data.sweep([layer], draw=self.plan.method == "cd", means=True)
        return data

    def _record_error(self, data: Population, batch_size: int) -> Population:
        echo = Population(self.program, self.machine, batch_size, self._sizes)
        echo.current = list(data.current)
        with self.program.every(self._error_period):
            echo.current[VISIBLE] = echo.compute_conditional_means(VISIBLE)
            self.program.record_squared_error(self._errors, data.current[VISIBLE], echo.current[VISIBLE])
        return echo

    def _record_model_phase(self, reconstructed: Population | None = None) -> None:
        plan, chains = self.plan, self._chains
        for sweep in range(1, plan.n_gibbs_steps + 1):
            reconstructs, is_last = reconstructed is not None and sweep == 1, sweep == plan.n_gibbs_steps
            chains.sweep([VISIBLE], draw=plan.samples_visible, means=reconstructs or not plan.samples_visible)
            if reconstructed and reconstructs:
                self.program.record_squared_error(self._errors, reconstructed.current[VISIBLE], chains.values[VISIBLE])
            for layer in self.machine.layout.hidden:
                needs_means = is_last and not self.machine.is_coupled(layer)
                chains.sweep([layer], draw=plan.method == "pcd" or not needs_means, means=needs_means)

    def _record_update(self, data: Population) -> None:
        machine, layout = self.machine, self.machine.layout
        pending = zip(machine.parameters, self._moments, strict=True)

        def ascent(step: float | None = None, mask: np.ndarray | None = None) -> Ascent:
            """For the next parameter. Penalties are meant for the user's parameters, which are `step` times smaller."""
            penalties = (self.plan.weight_decay / step**2, self.plan.l1 / step) if step else (0.0, 0.0)
            return machine.backend.ascent(*next(pending), self._rates, self._momenta, *penalties, mask)

        biases = [ascent() for _ in layout.layers]
        couplings = [
            (c.below, c.above, ascent(layout.layers[c.below].step * layout.layers[c.above].step, c.mask), downward)
            for c, downward in zip(layout.couplings, machine.downward, strict=True)
        ]
        layers = []
        for k, (layer, inner) in enumerate(zip(layout.layers, machine.inner, strict=True)):
            # Independent hidden units enter the moments by their means, which vary less than draws.
            by_means = k != VISIBLE and not inner.values
            positive, negative = (phase.values[k] if by_means else phase.current[k] for phase in (data, self._chains))
            within = None
            if inner.values:
                within = ascent(layer.step**2, None if inner.is_sparse else layer.learned_pairs()), inner
            layers.append(
                LayerMoments(biases[k], positive, negative, self._offsets[k] if self._offsets else None, within)
            )
        self.program.update(layers, couplings, _OFFSET_SLIDE, conditional=self.plan.method == "pseudo_likelihood")

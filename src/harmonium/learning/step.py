"""One update: the data's moments minus the chains', recorded once and replayed for every batch."""

from dataclasses import replace

import numpy as np

from harmonium.backends import LayerMoments, Rows
from harmonium.learning.epochs import Epochs
from harmonium.learning.plan import Plan
from harmonium.learning.state import TrainingState
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population

_OFFSET_SLIDE = 0.01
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
        # Contrastive divergence reconstructs each batch anyway. Persistent CD pays extra, so it samples.
        self._error_period = 1 if plan.method == "cd" else min(_ERROR_PERIOD, epochs.n_steps)

        self._restore_optimizer(state)
        if plan.method == "cd":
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

    def saved_in(self, state: TrainingState) -> TrainingState:
        return replace(
            state,
            moments=[{name: x.numpy() for name, x in moments.items()} for moments in self._moments],
            offsets=[offset.numpy() for offset in self._offsets],
            chains=[draws.numpy() for draws in self._chains.draws] if self.plan.method == "pcd" else [],
        )

    def _restore_optimizer(self, state: TrainingState) -> None:
        backend, names = self.machine.backend, self.plan.moment_names
        if state.moments and set(state.moments[0]) == names:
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
        data.sweep(self.machine.layout.hidden, means=True, draw=self.plan.method == "cd")
        return data

    def _record_error(self, data: Population, batch_size: int) -> None:
        echo = Population(self.program, self.machine, batch_size, self._sizes)
        echo.current = list(data.current)
        with self.program.every(self._error_period):
            echo.sweep([VISIBLE], draw=False, means=True)
            self.program.record_squared_error(self._errors, data.current[VISIBLE], echo.values[VISIBLE])

    def _record_model_phase(self, reconstructed: Population | None = None) -> None:
        plan, chains = self.plan, self._chains
        for sweep in range(1, plan.n_gibbs_steps + 1):
            reconstructs, is_last = reconstructed is not None and sweep == 1, sweep == plan.n_gibbs_steps
            chains.sweep([VISIBLE], draw=plan.samples_visible, means=reconstructs or not plan.samples_visible)
            if reconstructed and reconstructs:
                self.program.record_squared_error(self._errors, reconstructed.current[VISIBLE], chains.values[VISIBLE])
            chains.sweep(self.machine.layout.hidden, draw=plan.method == "pcd" or not is_last, means=is_last)

    def _record_update(self, data: Population) -> None:
        machine = self.machine
        ascents = [
            machine.backend.ascent(values, moments, self._rates, self._momenta)
            for values, moments in zip(machine.parameters, self._moments, strict=True)
        ]
        # Hidden units enter the moments by their means, which vary less than draws.
        positive, negative = ([phase.current[VISIBLE], *phase.values[VISIBLE + 1 :]] for phase in (data, self._chains))
        layers = [
            LayerMoments(ascents[k], positive[k], negative[k], self._offsets[k] if self._offsets else None)
            for k in range(len(machine.sizes))
        ]
        couplings = [
            (coupling.below, coupling.above, ascent, downward)
            for coupling, ascent, downward in zip(
                machine.layout.couplings, ascents[len(layers) :], machine.downward, strict=True
            )
        ]
        self.program.update(layers, couplings, self.plan.weight_decay, _OFFSET_SLIDE)

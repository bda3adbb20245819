"""The training loop: schedules, records, validation and the check for divergence."""

from dataclasses import replace

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.errors import DivergenceError
from harmonium.learning.epochs import Epochs, Pool
from harmonium.learning.plan import Plan
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.step import Step
from harmonium.likelihood.free_energy import pseudo_likelihood
from harmonium.model.machine import DeviceMachine, Machine

# A field of 20 already saturates a unit.
_LARGEST_PARAMETER = 1e4
_VALIDATIONS = 40
_PATIENCE = 10  # Validations without a new best.


class Trainer:
    """Call `advance` until `run.is_finished`. How the run is cut into calls has no effect on the result."""

    def __init__(
        self,
        backend: Backend,
        machine: Machine,
        rows: Rows,
        pool: Pool,
        held_out: np.ndarray,
        plan: Plan,
        state: TrainingState,
        run: RunState,
    ) -> None:
        self.machine, self.rows, self.held_out, self.plan = (
            DeviceMachine(backend, machine),
            rows,
            held_out,
            plan,
        )
        self.state, self.run = replace(state), run
        self.epochs = Epochs(pool, plan.batch_size, state.seed)
        self.n_steps = plan.n_epochs * self.epochs.n_steps
        self._step = Step(self.machine, rows, self.epochs, plan, self.state)
        self._steps_between_validations = -(-plan.n_epochs // _VALIDATIONS) * self.epochs.n_steps

    def advance(self) -> None:
        """Train for about a tenth of a second."""
        run, state, per_epoch = self.run, self.state, self.epochs.n_steps
        count = min(self._step.window, self._step.program.steps_per_slice, self.n_steps - run.n_steps)
        if len(self.held_out):
            count = min(
                count, self._steps_between_validations - run.n_steps % self._steps_between_validations
            )

        steps = run.n_steps + np.arange(count)
        epochs = state.n_epochs + steps // per_epoch - run.n_steps // per_epoch
        n_updates = state.n_updates - state.moments_since + 1 + np.arange(count)
        rates, momenta = self.plan.schedule(steps / self.n_steps, epochs, n_updates)
        errors, n_measured = self._step.run(
            state.n_updates, *self.epochs.batches(epochs, steps % per_epoch), rates, momenta
        )
        self.check_divergence()

        state.n_updates += count
        for error, n_rows in zip(errors.tolist(), n_measured.tolist(), strict=True):
            run.n_steps, run.error, run.n_measured = (
                run.n_steps + 1,
                run.error + error,
                run.n_measured + n_rows,
            )
            if run.n_steps % per_epoch == 0:
                self._close_epoch()
        run.is_finished = run.n_steps == self.n_steps
        if len(self.held_out) and (run.is_finished or run.n_steps % self._steps_between_validations == 0):
            self._validate()

    def snapshot(self) -> tuple[Machine, TrainingState]:
        parameters = [parameter.numpy() for parameter in self.machine.parameters]
        if self.run.is_finished and self.run.best_parameters:
            parameters = self.run.best_parameters
        return self.machine.layout.with_parameters(parameters), self._step.saved_in(self.state)

    def _close_epoch(self) -> None:
        run = self.run
        self.state.n_epochs += 1
        run.records.append(
            {"epoch": self.state.n_epochs, "error": run.error * (len(self.epochs.pool) / run.n_measured)}
        )
        run.error, run.n_measured = 0.0, 0

    def _validate(self) -> None:
        run, epoch = self.run, len(self.run.records)
        score = float(pseudo_likelihood(self.machine, self.rows, self.held_out).mean())
        run.records[-1]["validation_pseudo_likelihood"] = score
        if not self.plan.stops_early:
            return
        if run.best_score is None or score > run.best_score:
            run.best_score, run.best_epoch = score, epoch
            run.best_parameters = [parameter.numpy() for parameter in self.machine.parameters]
        elif (epoch - run.best_epoch) * self.epochs.n_steps >= _PATIENCE * self._steps_between_validations:
            run.is_finished = True

    def check_divergence(self) -> None:
        if not all(
            parameter.largest_magnitude() < _LARGEST_PARAMETER for parameter in self.machine.parameters
        ):
            raise DivergenceError(
                f"Training diverged: a parameter grew past {_LARGEST_PARAMETER:,.0f}. Lower learning_rate "
                f"(now {self.plan.learning_rate:g}), momentum ({self.plan.momentum:g}) "
                f"or weight_decay ({self.plan.weight_decay:g})."
            )

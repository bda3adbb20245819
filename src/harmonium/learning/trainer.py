"""The training loop: schedules, records, validation and the check for divergence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harmonium.backends import Parameter
from harmonium.errors import DivergenceError
from harmonium.learning.epochs import Epochs, Pool
from harmonium.learning.interrupts import unless_interrupted
from harmonium.learning.plan import LARGE_MODEL, Plan
from harmonium.learning.recorded import RecordedStep
from harmonium.learning.state import RunState, TrainingState

StepMaker = Callable[[Epochs, Plan, TrainingState], RecordedStep]

# A field of 20 already saturates a unit.
_LARGEST_PARAMETER = 1e4
_VALIDATIONS = 40
_PATIENCE = 10  # Validations in a row that are clearly worse than the best.
_RESTARTS, _SATURATION = 23, 24  # Separate streams of the seed.
_UPDATES_PER_RELIEF = 25  # At least, on average. More checks would slow a short run.
_L1_RISE = 0.5  # With each validation that shows overfitting.
_TRAINING_ROWS_SCORED, _SMALLEST_LEAD = 256, 0.05


class Trainer:
    """Call `advance` until `run.is_finished`. How the run is cut into calls has no effect on the result."""

    def __init__(
        self, make_step: StepMaker, pool: Pool, held_out: np.ndarray, plan: Plan, state: TrainingState, run: RunState
    ) -> None:
        self.held_out, self.plan, self.state, self.run = held_out, plan, replace(state), run
        self.epochs = pool.epochs(plan.batch_size, state.seed)
        self.n_steps = plan.n_epochs * self.epochs.n_steps
        self._step = step = make_step(self.epochs, plan, self.state)
        # Where chains mix slowly, the modes' shares swing from update to update. Their average is right.
        self._result = step.parameters
        if plan.averages:
            so_far = step.model.with_parameters(run.averages) if run.averages else step.model
            self._result = [step.backend.parameter(values) for values in so_far.parameters]
            step.record_averaging(self._result)
        self._stops, self._reliefs = np.array([self.n_steps]), []
        if len(held_out) or plan.relieves_saturation:
            self._stops = _validation_epochs(plan.n_epochs) * self.epochs.n_steps
        if plan.relieves_saturation:
            inner = self._stops[:-1]
            self._reliefs = inner[np.diff(inner // _UPDATES_PER_RELIEF, prepend=0) > 0].tolist()
        if step.starts_well and plan.stops_early and len(held_out) and state.n_updates == 0:
            run.best_scores, run.best_parameters = step.scores(step.model, held_out), self.start

    @property
    def title(self) -> str:
        return self._step.title

    @property
    def start(self) -> list[np.ndarray]:
        """The parameters that this trainer was given."""
        return self._step.model.parameters

    def advance(self) -> None:
        """Train for about a tenth of a second, and validate if that is due."""
        run = self.run
        if not (run.awaits_validation or self._is_trained):
            self._train()
        if run.awaits_validation and (validated := unless_interrupted(self._validated)):
            vars(run).update(vars(validated))
            if run.n_worse:  # Chains that are stuck in the wrong modes drive the weights of the others ever further.
                self._step.restart_chains(self.epochs.pool, [self.state.seed, _RESTARTS, run.n_steps])
        run.is_finished = self._is_trained and not run.awaits_validation

    @property
    def _is_trained(self) -> bool:
        return self.run.n_steps == self.n_steps or (self.run.n_worse >= _PATIENCE and not self._step.starts_well)

    def _train(self) -> None:
        run, state, per_epoch = self.run, self.state, self.epochs.n_steps
        stop = int(self._stops[np.searchsorted(self._stops, run.n_steps, side="right")])
        program = self._step.program
        at_hand = self.epochs.steps_at_hand(state.n_epochs, run.n_steps % per_epoch, program.refresh_rows)
        count = int(min(self._step.window, program.steps_per_slice, stop - run.n_steps, at_hand))

        steps = run.n_steps + np.arange(count)
        epochs = state.n_epochs + steps // per_epoch - run.n_steps // per_epoch
        n_updates = state.n_updates - state.moments_since + 1 + np.arange(count)
        rates, momenta = self.plan.schedule(steps / self.n_steps, epochs, n_updates)
        if self.plan.l1_on_demand:
            self._step.scale_l1(run.l1_share)
        self._step.run(state.n_updates, run.n_steps, *self.epochs.batches(epochs, steps % per_epoch), rates, momenta)
        self.epochs.prepare(epochs[-1], steps[-1] % per_epoch + min(count, self.n_steps - 1 - steps[-1]))
        errors, n_measured = self._step.errors_of(state.n_updates, count)
        self._check_divergence()

        state.n_updates += count
        for error, n_rows in zip(errors.tolist(), n_measured.tolist(), strict=True):
            run.n_steps, run.error, run.n_measured = (run.n_steps + 1, run.error + error, run.n_measured + n_rows)
            if run.n_steps % per_epoch == 0:
                self._close_epoch()
        run.awaits_validation = len(self.held_out) > 0 and run.n_steps == stop
        if run.n_steps in self._reliefs:
            averages, seed = self._result if self.plan.averages else [], [state.seed, _SATURATION, stop]
            # Units that were freed later could not catch up.
            self._step.relieve_saturation(self.epochs.pool, averages, seed, frees=stop <= self.n_steps / 2)

    def snapshot(self) -> tuple[Any, TrainingState]:
        """The model so far, or at the end the result. Also brings `run` up to date."""
        run = self.run
        if not run.is_finished:
            parameters = _fetch(self._step.parameters)
            run.averages = _fetch(self._result) if self.plan.averages else []
        else:
            parameters = run.best_parameters if run.n_worse else _fetch(self._result)
            run.averages = []
        # A finished schedule starts afresh anyway, so a large model is spared the copies.
        is_spent = run.is_finished and self.plan.rate_decays and sum(p.size for p in parameters) > LARGE_MODEL
        model: Any = self._step.model.with_parameters(parameters)
        if run.is_finished and self.plan.dust:
            model = model.without_weights_below(self.plan.dust)
        return model, self._step.saved_in(self.state, with_moments=not is_spent)

    def _close_epoch(self) -> None:
        run = self.run
        self.state.n_epochs += 1
        run.records.append(
            {"epoch": self.state.n_epochs, "error": run.error * (len(self.epochs.pool) / run.n_measured)}
        )
        run.error, run.n_measured = 0.0, 0

    def _validated(self) -> RunState:
        step, parameters = self._step, _fetch(self._result)
        model = step.model.with_parameters(parameters)
        scores = step.scores(model, self.held_out)
        found = {step.score_name: float(scores.mean()), **step.further_records(model, self.held_out)}
        records = [*self.run.records[:-1], self.run.records[-1] | found]
        run = replace(self.run, records=records, awaits_validation=False)
        if not self.plan.stops_early:
            return run
        if run.best_scores is None or scores.mean() > run.best_scores.mean():
            run.best_scores, run.best_parameters = scores, parameters
        # A small held-out set favours some epochs by chance, and later ones, at a lower rate, are less noisy.
        losses = run.best_scores - scores
        slack = self.plan.last_slack if run.n_steps == self.n_steps else 2
        is_worse = losses.mean() > slack * losses.std() / np.sqrt(len(losses))
        run.n_worse = run.n_worse + 1 if is_worse else 0
        if self.plan.l1_on_demand and run.l1_share < 1 and (is_worse or self._is_memorising(model, scores, records)):
            run.l1_share += _L1_RISE
        return run

    def _is_memorising(self, model: Any, scores: np.ndarray, records: list[dict[str, float]]) -> bool:
        """Whether the training rows lead the held-out ones clearly, and by more than those have gained."""
        name = self._step.score_name
        first = next(record[name] for record in records if name in record)
        lead = self._step.scores(model, self.epochs.pool.spread(_TRAINING_ROWS_SCORED)).mean() - scores.mean()
        return bool(lead > max(scores.mean() - first, _SMALLEST_LEAD * -first, 3 * scores.std() / np.sqrt(len(scores))))

    def _check_divergence(self) -> None:
        if not all(parameter.largest_magnitude() < _LARGEST_PARAMETER for parameter in self._step.parameters):
            raise DivergenceError(
                f"Training diverged: a parameter grew past {_LARGEST_PARAMETER:,.0f}. Lower learning_rate "
                f"(now {self.plan.learning_rate:g}), momentum ({self.plan.momentum:g}) "
                f"or weight_decay ({self.plan.weight_decay:g})."
            )


def _fetch(parameters: list[Parameter]) -> list[np.ndarray]:
    return [parameter.numpy() for parameter in parameters]


def _validation_epochs(n_epochs: int) -> np.ndarray:
    """Evenly spaced, with more at the start, where a small table can overfit within a few epochs."""
    even = np.ceil(np.linspace(0, n_epochs, _VALIDATIONS + 1)[1:])
    early = np.round(1.5 ** np.arange(np.log(even[0]) / np.log(1.5)))
    return np.union1d(early, even).astype(np.int64)

"""`fit` and `partial_fit` for undirected models: from the user's settings and rows to the trainer, and back."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from harmonium.backends import Rows
from harmonium.data.encoding import Encoded
from harmonium.data.large.staging import rows_for_others
from harmonium.data.large.stream import UnforeseenRows
from harmonium.data.reweighting import DEFAULT_IDENTITY, sequence_weights
from harmonium.estimators import defaults, patterns
from harmonium.estimators.checkpoint import Checkpoint
from harmonium.estimators.checks import check_effort, check_number, check_row_weights, check_seed, is_auto
from harmonium.estimators.generative import GenerativeModel
from harmonium.estimators.progress import is_wanted
from harmonium.estimators.resumable import ResumableModel
from harmonium.learning.calibration import calibrated
from harmonium.learning.epochs import Pool
from harmonium.learning.exact import fit_exactly
from harmonium.learning.interrupts import deferred_interrupt
from harmonium.learning.plan import Plan
from harmonium.learning.rating_start import with_offsets
from harmonium.learning.rating_step import RatingStep
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.step import Step
from harmonium.learning.trainer import Trainer
from harmonium.learning.trajectory_step import TrajectoryStep
from harmonium.likelihood import ratings
from harmonium.likelihood.modes import can_find_modes
from harmonium.model.machine import DeviceMachine, Machine
from harmonium.model.variables import to_zero_sum_gauge
from harmonium.sampling.base_rates import column_means, known_counts

_ROWS_FOR_BASE_RATES, _ROWS_FOR_SHARES = 5_000, 20_000


class TrainableModel(GenerativeModel, ResumableModel):
    _PRETRAINS: ClassVar[bool] = False
    # Options of the plan that a count of epochs turns off, and an outer model back on: the count is not the user's.
    _outer_options: Mapping[str, Any] = MappingProxyType({})
    recipe: str | None = None
    sequence_identity: float | str | None = "auto"

    def _check_structure(self, is_continued: bool) -> None:
        """Check the settings that shape the model, also against its parameters if training goes on."""
        raise NotImplementedError

    def _structure(self) -> tuple[Any, ...]:
        """The settings that shape a new model."""
        raise NotImplementedError

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        raise NotImplementedError

    def _pretrained(
        self, machine: Machine, X: Any, weights: Any, n_rows: int, checkpoint: Checkpoint | None, state: TrainingState
    ) -> Machine:
        return machine

    def _finished(self, machine: Machine) -> Machine:
        # A change of gauge moves terms of every item into the hidden biases, but a user has only some items.
        return machine if self._has_ratings else to_zero_sum_gauge(machine)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on the rows of `X`. `y` is ignored. A whole-number weight counts as that many copies of its row.

        `X` may be larger than memory: a memory-mapped array, or the path of a folder of .npy or Parquet shards.
        An error leaves the estimator as it was. Ctrl-C leaves it with what it has learned so far.
        """
        return self._fit_or_roll_back(X, sample_weight, streaming=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on, for one pass over the rows of `X`, at a constant rate."""
        return self._fit_or_roll_back(X, sample_weight, streaming=True)

    def _fit_or_roll_back(self, X: Any, sample_weight: Any, streaming: bool) -> Self:
        # Most tables on disk are like their sample throughout, and are spared a survey. A checkpoint needs its digest.
        surveys = self.checkpoint is not None or sample_weight is not None or self._PRETRAINS
        with suppress(UnforeseenRows), self._fitting():
            self._fit(X, sample_weight, streaming, surveys=surveys)
            return self
        with self._fitting():
            self._fit(X, sample_weight, streaming, surveys=True)
        return self

    def _job_in_memory(self, is_continued: bool) -> str | None:
        if not (self.sequence_identity is None or is_auto(self.sequence_identity)):
            return "sequence_identity"
        return "a model of ratings" if is_continued and self._has_ratings else super()._job_in_memory(is_continued)

    def _fit(self, X: Any, sample_weight: Any, streaming: bool, *, surveys: bool) -> None:
        fixed = defaults.check_settings(self.__dict__)
        is_continued = self._is_continued(streaming)
        self._check_structure(is_continued)
        table = self._training_table(X, sample_weight, fixed, is_continued, streaming=streaming, surveys=surveys)
        rows, seed = self._rows(table), check_seed(self.random_state)
        pool = self._pool(table, rows, weights := self._row_weights(table, sample_weight))
        if not (is_continued or (self.encoding_.is_plain and "ignored" not in self.visible_units_)) and is_wanted(
            self.verbose
        ):
            shares = "" if weights is None else f"; weights add up to {self.n_effective_rows_:,.1f} rows"
            print(f"harmonium: {self.encoding_.summary()}{shares}", file=sys.stderr)
        start = self._digest_of_start(is_continued)
        if not is_continued:
            self._forget_training()
        machine, state = self._starting_point(table, pool, seed, is_continued)
        is_plain_fit = not (streaming or self._PRETRAINS or self.recipe or self._has_ratings)
        if is_plain_fit and patterns.are_patterns(table, pool, machine, fixed):
            fixed = patterns.SETTINGS | fixed
            machine = machine if is_continued else self._to_train(patterns.with_large_weights(machine, state.seed))
        job = self._job(machine, rows, pool, weights, streaming)
        plan, n_held_out = self._plan(fixed, job)
        if (
            "validation_fraction" not in fixed
            and pool.weights is not None
            and pool.weights.sum() < defaults.FEWEST_ROWS_TO_SPLIT
        ):
            n_held_out = 0  # One row may carry much of the weight.
        if plan.method == "exact":
            with deferred_interrupt() as interrupt:
                machine, scores = fit_exactly(self._backend(), machine, rows, pool, plan, interrupt)
                records = [{"epoch": state.n_epochs + k, "log_likelihood": x} for k, x in enumerate(scores, 1)]
                self._set_machine(self._finished(machine))
                self.history_ = self.history_ + records
                self._training = replace(state, n_epochs=state.n_epochs + len(scores))
            return

        run, checkpoint = RunState(), None
        if self.checkpoint is not None and not streaming:
            settings = plan, n_held_out, self._structure(), None if self.random_state is None else seed
            checkpoint = Checkpoint(self.checkpoint, self._identity(rows, pool, settings, start))
        if checkpoint and (saved := checkpoint.read()) and "is_pretraining" not in saved:
            run = RunState(**saved["checkpoint"]["run"])
            self._restore(saved)
            if run.is_finished:
                del self._unfinished_start
                return
            del self.history_[len(self.history_) - len(run.records) :]
            assert self._training is not None
            machine, state = self._to_train(self._machine()), self._training
            machine = machine.with_parameters(run.parameters) if run.parameters else machine
        elif not is_continued:
            machine = self._pretrained(machine, rows_for_others(X, table), weights, len(pool), checkpoint, state)

        kind: Any
        kind, extra = (RatingStep, table.matrix) if job.is_ratings else (Step, self.base_rates_)
        kind = TrajectoryStep if plan.method == "ptt" else kind
        make_step = partial(kind, self._backend(), machine, rows, extra)
        self._train(Trainer(make_step, *pool.split(n_held_out, state.seed), plan, state, run), checkpoint, rows)

    def _job(self, machine: Machine, rows: Rows, pool: Pool, weights: Any, streaming: bool) -> defaults.Job:
        amount = self.n_effective_rows_ if weights is None else defaults.amount_of_data(weights, self.encoding_.units)
        has_gaps, effort = rows.gaps is not None, check_effort(self.effort)
        least_known, is_real = 1.0, self.encoding_.units.is_real
        if rows.gaps is not None and is_real.any():
            subset = _some_rows(pool)
            least_known = float(known_counts(self._backend(), rows.gaps, subset)[is_real].min()) / len(subset)
        return defaults.Job(machine, len(pool), amount, has_gaps, streaming, self._has_ratings, effort, least_known)

    def _plan(self, fixed: dict[str, Any], job: defaults.Job) -> tuple[Plan, int]:
        plan, n_held_out = defaults.choose_plan(self.recipe, fixed, job)
        if self._outer_options.get("stops_early"):
            n_held_out = defaults.held_out_count(None, {}, job.n_rows)
        return replace(plan, **self._outer_options), n_held_out

    def _forget_training(self) -> None:
        self.history_, self.base_rates_, self._training, self._log_z = [], None, None, {}
        self.n_effective_rows_ = vars(self).get("n_effective_rows_", 0.0)

    def _row_weights(self, table: Encoded, sample_weight: Any) -> np.ndarray | None:
        """By default the user's weights replace those of an alignment; asked for, the two multiply."""
        weights, identity = check_row_weights(sample_weight, table.n_rows), self.sequence_identity
        if is_auto(identity):
            identity = DEFAULT_IDENTITY if self.alphabet_ and weights is None else None
        if identity is not None:
            if not 0 < check_number("sequence_identity", identity) <= 1:
                raise ValueError(f"sequence_identity must be a share in (0, 1], or None, not {identity!r}.")
            shares = sequence_weights(self._backend(), self.encoding_.codes(table), float(identity))
            weights = shares if weights is None else shares * weights
        self.n_effective_rows_ = float(table.n_rows if weights is None else weights.sum())
        return weights

    def _starting_point(
        self, table: Encoded, pool: Pool, seed: int, is_continued: bool
    ) -> tuple[Machine, TrainingState]:
        state, units = self._training or TrainingState(seed), self.encoding_.units
        subset = _some_rows(pool)
        if self._has_ratings:
            rates = ratings.base_rates(table.matrix, units.widths[0])
        else:
            rates = column_means(self._backend(), units, self._rows(table), subset)
        share = len(pool) / (len(pool) + state.n_rows_seen)
        self.base_rates_ = rates if self.base_rates_ is None else (1 - share) * self.base_rates_ + share * rates
        state = replace(
            state, seed=state.seed if self.random_state is None else seed, n_rows_seen=state.n_rows_seen + len(pool)
        )
        if is_continued:
            return self._to_train(self._machine()), state
        smoothed = (rates * len(subset) + units.uniform_mean) / (len(subset) + 1)
        machine = self._first_machine(smoothed, generator := np.random.default_rng(state.seed))
        if self._has_ratings and self.recipe is None:
            counted = table.matrix[pool.members[np.diff(pool.members, prepend=-1) != 0]]  # In its order, once each.
            machine = with_offsets(machine, counted, self.encoding_.lists[0], generator)
        return self._to_train(machine), state

    def _parameters(self) -> list[np.ndarray]:
        return self._machine().parameters

    def _train(self, trainer: Trainer, checkpoint: Checkpoint | None, rows: Rows) -> None:
        earlier, is_done = self.history_, False

        def adopt() -> None:
            nonlocal is_done
            if is_done:
                return
            machine, state = self._snapshot(trainer, partial(self._calibrated, rows, trainer.epochs.pool))
            is_done = trainer.run.is_finished
            self._set_machine(self._finished(machine) if is_done else machine)
            is_exact = is_done or all(change.is_none for change in self._changes(machine))
            trainer.run.parameters = [] if is_exact else machine.parameters
            self.history_, self._training = earlier + trainer.run.records, state
            if is_done:
                self.__dict__.pop("_unfinished_start", None)

        self._drive(trainer, checkpoint, adopt, self._document)

    def _calibrated(self, rows: Rows, pool: Pool, machine: Machine, seed: int) -> tuple[Machine, np.ndarray | None]:
        """Also a visible state in each mode, if there are several."""
        # Between two layers of real units, Z may be infinite.
        if not machine.has_discrete_layer:
            return machine, None
        device = DeviceMachine(self._backend(), machine)
        annealer = self._plain_annealer(device)
        if not can_find_modes(annealer, check_effort(self.effort)):
            return machine, None
        n_rows = _ROWS_FOR_SHARES if pool.weights is not None else min(len(pool.members), _ROWS_FOR_SHARES)
        return calibrated(annealer, self._complete_states(device, rows, pool.spread(n_rows)), seed)

    def _document(self) -> dict[str, Any]:
        training = {"history": self.history_, "training": self._training and vars(self._training)}
        return {**super()._document(), **training, "n_effective_rows": self.n_effective_rows_}

    def _restore(self, document: dict[str, Any]) -> Self:
        self.history_, self.n_effective_rows_ = document["history"], document["n_effective_rows"]
        self._training = document["training"] and TrainingState(**document["training"])
        return super()._restore(document)


def _some_rows(pool: Pool) -> np.ndarray:
    return pool.spread(min(len(pool.members), _ROWS_FOR_BASE_RATES))

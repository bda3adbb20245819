"""`fit` and `partial_fit` for undirected models: from the user's settings and rows to the trainer, and back."""

import os
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

import numpy as np

from harmonium.backends import Rows
from harmonium.estimators import defaults
from harmonium.estimators.checkpoint import Checkpoint, digest_of
from harmonium.estimators.checks import check_row_weights, check_seed
from harmonium.estimators.generative import GenerativeModel
from harmonium.estimators.interrupts import deferred_interrupt
from harmonium.estimators.progress import ProgressBar
from harmonium.learning.epochs import Pool
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.trainer import Trainer
from harmonium.model.machine import Machine
from harmonium.sampling.base_rates import column_means

_ROWS_FOR_BASE_RATES = 5_000


class TrainableModel(GenerativeModel):
    recipe: str | None
    warm_start: bool
    checkpoint: str | os.PathLike[str] | None
    verbose: Any
    history_: list[dict[str, float]]
    _training: TrainingState | None

    def _check_structure(self, is_continued: bool) -> None:
        """Check the settings that shape the model, also against its parameters if training goes on."""
        raise NotImplementedError

    def _structure(self) -> tuple[Any, ...]:
        """The settings that shape a new model."""
        raise NotImplementedError

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        raise NotImplementedError

    def _set_machine(self, machine: Machine) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on the rows of `X`. `y` is ignored. A whole-number weight counts as that many copies of its row.

        An error leaves the estimator as it was. Ctrl-C leaves it with what it has learned so far.
        """
        return self._fit_or_roll_back(X, sample_weight, streaming=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on, for one pass over the rows of `X`, at a constant rate."""
        return self._fit_or_roll_back(X, sample_weight, streaming=True)

    def _fit_or_roll_back(self, X: Any, sample_weight: Any, streaming: bool) -> Self:
        before = dict(vars(self))
        try:
            self._fit(X, sample_weight, streaming)
        except BaseException as error:
            has_learned = getattr(self, "_training", None) not in (None, before.get("_training"))
            if not (isinstance(error, KeyboardInterrupt) and has_learned):
                self.__dict__.clear()
                self.__dict__.update(before)
            raise
        return self

    def _fit(self, X: Any, sample_weight: Any, streaming: bool) -> None:
        fixed = defaults.check_settings(self.__dict__)
        is_continued = (streaming or self.warm_start) and hasattr(self, "history_")
        self._check_structure(is_continued)
        rows, scale = self._rows(X, reset=not is_continued)
        pool = Pool.of(rows, check_row_weights(sample_weight, rows.n_rows))
        n_held_out = 0 if streaming else defaults.held_out_count(self.recipe, fixed, len(pool))
        plan = defaults.choose_plan(self.recipe, fixed, len(pool) - n_held_out, rows.n_columns, streaming=streaming)

        seed = check_seed(self.random_state)
        checkpoint = None
        if self.checkpoint is not None and not streaming:
            settings = plan, n_held_out, self._structure(), None if self.random_state is None else seed
            checkpoint = self._open_checkpoint(self.checkpoint, rows, scale, pool, settings, is_continued)
        if checkpoint and (saved := checkpoint.read()):
            run = RunState(**saved["checkpoint"]["run"])
            self._restore(saved)
            del self.history_[len(self.history_) - len(run.records) :]
            machine, state = self._machine(), self._training
            assert state is not None
        else:
            run = RunState()
            if not is_continued:
                self.pixel_scale_ = scale
                self._forget_training()
            machine, state = self._starting_point(rows, pool, seed, is_continued)

        trainer = Trainer(self._backend(), machine, rows, *pool.split(n_held_out, state.seed), plan, state, run)
        self._train(trainer, checkpoint)

    def _forget_training(self) -> None:
        self.history_, self.base_rates_, self._training, self._log_z = [], None, None, {}

    def _starting_point(self, rows: Rows, pool: Pool, seed: int, is_continued: bool) -> tuple[Machine, TrainingState]:
        state = self._training or TrainingState(seed)
        subset = pool.spread(min(len(pool), _ROWS_FOR_BASE_RATES))
        rates = column_means(self._backend(), rows, subset)
        share = len(pool) / (len(pool) + state.n_rows_seen)
        self.base_rates_ = rates if self.base_rates_ is None else (1 - share) * self.base_rates_ + share * rates
        state = replace(
            state, seed=state.seed if self.random_state is None else seed, n_rows_seen=state.n_rows_seen + len(pool)
        )
        if is_continued:
            return self._machine(), state
        smoothed = (rates * len(subset) + 0.5) / (len(subset) + 1)
        return self._first_machine(smoothed, np.random.default_rng(state.seed)), state

    def _open_checkpoint(
        self, path: str | os.PathLike[str], rows: Rows, scale: int, pool: Pool, settings: Any, is_continued: bool
    ) -> Checkpoint:
        data = [rows.fingerprints[pool.members], *([] if pool.weights is None else [pool.weights])]
        # After Ctrl-C the estimator holds later parameters than the run started from, yet it is the same call.
        if not (is_continued and hasattr(self, "_unfinished_start")):
            self._unfinished_start: str = digest_of(self._machine().parameters if is_continued else [])
        identity = {
            "data": digest_of([*data, np.array(repr((scale, self._labels)))]),
            "settings": repr(settings),
            "starting parameters": self._unfinished_start,
        }
        return Checkpoint(path, identity)

    def _train(self, trainer: Trainer, checkpoint: Checkpoint | None) -> None:
        earlier = self.history_

        def adopt() -> None:
            machine, self._training = trainer.snapshot()
            self._set_machine(machine)
            self.history_ = earlier + trainer.run.records

        def describe() -> dict[str, Any]:
            adopt()
            return self._document()

        with closing(ProgressBar(trainer, self.verbose)) as bar, deferred_interrupt() as interrupt:
            is_over = trainer.run.is_finished
            while not is_over:
                trainer.advance()
                bar.refresh()
                is_over = trainer.run.is_finished or interrupt.is_set()
                if checkpoint:
                    checkpoint.write_if_due(describe, vars(trainer.run), now=is_over)
            adopt()
            if trainer.run.is_finished:
                self.__dict__.pop("_unfinished_start", None)

    def _document(self) -> dict[str, Any]:
        return {**super()._document(), "history": self.history_, "training": self._training and vars(self._training)}

    def _restore(self, document: dict[str, Any]) -> Self:
        self.history_ = document["history"]
        self._training = document["training"] and TrainingState(**document["training"])
        return super()._restore(document)

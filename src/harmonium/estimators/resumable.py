"""What every `fit` shares: rolling back, telling one call from another, and driving the trainer."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harmonium.backends import Rows, current_ranks, together
from harmonium.data.encoding import Encoded, Encoding
from harmonium.data.large.opening import all_rows, open_large
from harmonium.data.large.staging import Staging
from harmonium.data.large.stream import Stream
from harmonium.data.later_batches import IgnoredColumns, check_scales
from harmonium.estimators.base import Model
from harmonium.estimators.checkpoint import Checkpoint, Stage, digest_of
from harmonium.estimators.checks import check_row_weights
from harmonium.estimators.progress import ProgressBar, is_wanted
from harmonium.learning.epochs import Pool
from harmonium.learning.interrupts import deferred_interrupt, unless_interrupted
from harmonium.learning.state import TrainingState
from harmonium.learning.trainer import Trainer
from harmonium.learning.windows import StreamedPool


class ResumableModel(Model):
    warm_start: bool
    checkpoint: str | os.PathLike[str] | Stage | None
    verbose: Any
    history_: list[dict[str, float]]
    _training: TrainingState | None
    _outer_encoding: Encoding | None = None  # That of the model which this one pretrains.

    def _parameters(self) -> list[np.ndarray]:
        raise NotImplementedError

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """With any other ranks. An error rolls the estimator back; Ctrl-C keeps what has been learned."""
        before = dict(vars(self))
        try:
            with together(self.device):
                yield
        except BaseException as error:
            is_further = has_learned(self) and self._training is not before.get("_training")
            if not (isinstance(error, KeyboardInterrupt) and is_further):
                self.__dict__.clear()
                self.__dict__.update(before)
            raise

    def _is_continued(self, streaming: bool) -> bool:
        """Whether to go on from the present parameters. A checkpoint resumes pretraining that Ctrl-C cut short."""
        if not hasattr(self, "history_") or not (streaming or self.warm_start):
            return False
        is_half_pretrained = not self.history_ and getattr(self, "_unfinished_start", None) == digest_of([])
        return streaming or not (is_half_pretrained and self.checkpoint is not None)

    def _job_in_memory(self, is_continued: bool) -> str | None:
        """The part of this fit that cannot be streamed, if there is one."""
        return "a model of alignments" if is_continued and self.alphabet_ else None

    def _faint_share(self) -> float:
        """Faint columns are stretched if they make up more than this share."""
        return 1.0

    def _learn_encoding(
        self, X: Any, weights_of: Callable[[int], np.ndarray | None], *, streaming: bool
    ) -> tuple[Encoding, Encoded]:
        """`weights_of` takes the number of rows, which is known only once they are read."""
        backend, absent = self._backend(), getattr(self, "absent", "zero")
        if self._outer_encoding:
            return self._outer_encoding, self._outer_encoding.encode(backend, X)
        # A first batch does not show the columns' ranges.
        stretches = not streaming and not (isinstance(self.visible, str) and self.visible == "binary")
        faint_share = self._faint_share() if stretches else 1.0
        return Encoding.learn(
            backend, X, self.visible, absent, is_first_batch=streaming, weights_of=weights_of, faint_share=faint_share
        )

    def _training_table(
        self, X: Any, sample_weight: Any, fixed: dict[str, Any], is_continued: bool, *, streaming: bool, surveys: bool
    ) -> Encoded:
        """The encoded rows, or for a large table on disk a `Staging`. `X` may be the stream of an outer model."""
        table, job = open_large(X), self._job_in_memory(is_continued)
        if not is_continued:
            self.__dict__.pop("_ignored_columns", None)
        if table is None or job:
            with all_rows(X, job or "this") as rows:
                if is_continued:
                    encoded = self._encode(rows)
                    self._check_later_batch(encoded, check_row_weights(sample_weight, encoded.n_rows))
                    return encoded
                learned, encoded = self._learn_encoding(
                    rows, partial(check_row_weights, sample_weight), streaming=streaming
                )
            self._set_encoding(learned)
            return encoded
        if not isinstance(X, Stream):
            if is_wanted(self.verbose):  # A survey may take minutes.
                print(f"harmonium: streaming {table.n_rows:,} rows from {table.name}", file=sys.stderr)
            weights = check_row_weights(sample_weight, table.n_rows)

            def learn(sample: Any, numbers: np.ndarray) -> tuple[Encoding, Encoded]:
                return self._learn_encoding(
                    sample, lambda _: None if weights is None else weights[numbers], streaming=streaming
                )

            def check(sample: Encoded, numbers: np.ndarray) -> None:
                self._check_later_batch(sample, None if weights is None else weights[numbers])

            encoding, name = self.encoding_ if is_continued else learn, type(self).__name__
            X = Stream(self._backend(), table, encoding, name, surveys=surveys, visible=self.visible, check=check)
        self._set_encoding(X.encoding)
        return Staging(X, self.n_threads, fixed.get("batch_size", 1), self._extra_width(fixed))

    def _check_later_batch(self, batch: Encoded, weights: np.ndarray | None) -> None:
        encoding = self.encoding_
        check_scales(encoding, batch, weights)
        if len(encoding.modelled) < encoding.n_columns:
            self.__dict__.setdefault("_ignored_columns", IgnoredColumns()).watch(encoding, batch, self.visible)

    def _extra_width(self, fixed: dict[str, Any]) -> int:
        """The most columns that training keeps beside a row's own."""
        return 0

    @staticmethod
    def _pool(table: Encoded, rows: Rows, weights: np.ndarray | None) -> Pool:
        pool = StreamedPool.on(table, weights) if isinstance(table, Staging) else Pool.of(rows, weights)
        _check_same_on_all_ranks("rows or weights", lambda: pool.content(rows))
        return pool

    def _digest_of_start(self, is_continued: bool) -> str:
        # After Ctrl-C the estimator holds later parameters than the run started from, yet it is the same call.
        if self.checkpoint is not None and not (is_continued and hasattr(self, "_unfinished_start")):
            self._unfinished_start: str = digest_of(self._parameters() if is_continued else [])
        return getattr(self, "_unfinished_start", "")

    def _identity(self, rows: Rows, pool: Pool, settings: Any, start: str) -> dict[str, str]:
        data = pool.content(rows)
        encoding = self.encoding_
        columns = encoding.pixel_scale, encoding.labels, encoding.column_units, [x.tolist() for x in encoding.lists]
        scales = encoding.scale.astype(np.float32), encoding.shift.astype(np.float32)
        ranges = [] if encoding.ranges is None else [encoding.ranges]
        return {
            "data": digest_of([*data, *scales, *ranges, np.array(repr(columns))]),
            "settings": repr(settings),
            "starting parameters": start,
        }

    @staticmethod
    def _snapshot(trainer: Trainer, calibrate: Callable[[Any, int], tuple[Any, Any]]) -> tuple[Any, TrainingState]:
        """A finished run may end with `calibrate`, from the model and a seed to a new model and its anchors."""
        (model, state), anchors = trainer.snapshot(), None
        if trainer.run.is_finished and trainer.plan.calibrates:
            if found := unless_interrupted(partial(calibrate, model, state.seed)):
                model, anchors = found
            else:
                trainer.run.is_finished = False
                model, state = trainer.snapshot()
        return model, replace(state, anchors=anchors)

    def _drive(
        self, trainer: Trainer, checkpoint: Checkpoint | None, adopt: Callable[[], None], describe: Callable[[], Any]
    ) -> None:
        """Train to the end, or to Ctrl-C. `adopt` takes the trainer's snapshot; then `describe` gives a document."""

        def up_to_date() -> Any:
            adopt()
            return describe()

        _check_same_on_all_ranks("settings or parameters", lambda: [np.array(repr(trainer.plan)), *trainer.start])
        with closing(ProgressBar(trainer, self.verbose)) as bar, deferred_interrupt() as interrupt:
            is_over = trainer.run.is_finished
            while not is_over:
                trainer.advance()
                bar.refresh()
                is_over = trainer.run.is_finished or interrupt.is_pressed
                if checkpoint:
                    checkpoint.write_if_due(up_to_date, vars(trainer.run), now=is_over)
            adopt()


def has_learned(model: ResumableModel) -> bool:
    return getattr(model, "_training", None) is not None


def _check_same_on_all_ranks(what: str, arrays: Callable[[], list[np.ndarray]]) -> None:
    if (ranks := current_ranks()).count > 1 and len(
        set(digests := ranks.gather(f"comparing {what}", digest_of(arrays())))
    ) > 1:
        other = next(rank for rank, digest in enumerate(digests) if digest != digests[0])
        raise ValueError(
            f"Rank {other} has other {what} than rank 0. Make the same call, with all the data, on every rank: "
            "each takes its own share."
        )

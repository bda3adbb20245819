"""A model file that also says how far an unfinished call of `fit` had come."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from harmonium.backends import current_ranks
from harmonium.storage.atomic import remove_drafts
from harmonium.storage.model_file import read_document, write_document

_SECONDS_BETWEEN_WRITES = 1.0
_LARGEST_SHARE_OF_TIME = 0.05


def digest_of(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Checkpoint:
    def __init__(self, place: str | os.PathLike[str] | Stage, identity: dict[str, str]) -> None:
        """`identity` describes each part of the call: its data, its settings, its starting parameters."""
        if not isinstance(place, str | os.PathLike | Stage):
            raise ValueError(f"checkpoint must be a file's path or None, not {place!r}.")
        self.place, self._identity, self._has_written = place, identity, False
        self._next_write = 0.0  # At once, so that a path that cannot be written fails early.

    def read(self) -> dict[str, Any] | None:
        """The saved document, if there is one. It must come from the same call."""
        if isinstance(self.place, Stage):
            return self.place.whole.documents.get(self.place.name)
        path = self.place
        document = current_ranks().by_first(lambda: read_document(path) if os.path.exists(path) else None)
        if document is None:
            return None
        saved = document.get("checkpoint")
        if saved is None:
            raise ValueError(f"{self.place} is a model, not a checkpoint. Give checkpoint another path.")
        for part, identity in self._identity.items():
            if saved[part] != identity:
                raise ValueError(
                    f"The checkpoint {self.place} was made with other {part}. "
                    "Repeat the original call to resume, or delete the file to start afresh."
                )
        return document

    def write_if_due(self, describe: Callable[[], dict[str, Any]], run: dict[str, Any], now: bool) -> None:
        began = time.monotonic()
        if now or current_ranks().by_first(lambda: began >= self._next_write):
            self.write(describe(), run)
            self._next_write = began + max(_SECONDS_BETWEEN_WRITES, (time.monotonic() - began) / _LARGEST_SHARE_OF_TIME)

    def write(self, document: dict[str, Any], run: dict[str, Any]) -> None:
        document = {**document, "checkpoint": {**self._identity, "run": run}}
        if isinstance(self.place, Stage):
            self.place.whole.write(self.place.name, document)
        else:
            if not self._has_written:
                current_ranks().by_first(partial(remove_drafts, self.place))
            current_ranks().by_first(partial(write_document, self.place, document))
            self._has_written = True


class Stages:
    """One checkpoint for a fit that trains several things in turn. On resumption, finished stages take no time."""

    def __init__(self, checkpoint: Checkpoint, seed: int, describe: Callable[[], dict[str, Any]]) -> None:
        """`describe` gives the whole model's document, as far as there is one. A resumed call takes the saved seed."""
        self._checkpoint, self._describe, saved = checkpoint, describe, checkpoint.read()
        run: Any = saved["checkpoint"]["run"] if saved else {"seed": seed, "stages": {}}
        self.seed: int = run["seed"]
        self.documents: dict[str, dict[str, Any]] = run["stages"]

    def write(self, name: str, document: dict[str, Any]) -> None:
        self.documents[name] = document
        self._checkpoint.write(self._describe(), {"seed": self.seed, "stages": self.documents})


class Stage(NamedTuple):
    """A part of `Stages`. An estimator takes it as its `checkpoint`, in place of a path."""

    whole: Stages
    name: str


def stage_of(stages: Stages | None, name: str) -> Stage | None:
    return None if stages is None else Stage(stages, name)

"""A model file that also says how far an unfinished call of `fit` had come."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from harmonium.storage.model_file import read_document, write_document

_SECONDS_BETWEEN_WRITES = 1.0
_LARGEST_SHARE_OF_TIME = 0.05


def digest_of(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], identity: dict[str, str]) -> None:
        """`identity` describes each part of the call: its data, its settings, its starting parameters."""
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be a file's path or None, not {path!r}.")
        self.path, self._identity = path, identity
        self._next_write = 0.0  # At once, so that a path that cannot be written fails early.

    def read(self) -> dict[str, Any] | None:
        """The saved document, if there is one. It must come from the same call."""
        if not os.path.exists(self.path):
            return None
        document = read_document(self.path)
        saved = document.get("checkpoint")
        if saved is None:
            raise ValueError(f"{self.path} is a model, not a checkpoint. Give checkpoint another path.")
        for part, identity in self._identity.items():
            if saved[part] != identity:
                raise ValueError(
                    f"The checkpoint {self.path} was made with other {part}. "
                    "Repeat the original call to resume, or delete the file to start afresh."
                )
        return document

    def write_if_due(self, describe: Callable[[], dict[str, Any]], run: dict[str, Any], now: bool) -> None:
        began = time.monotonic()
        if now or began >= self._next_write:
            write_document(self.path, {**describe(), "checkpoint": {**self._identity, "run": run}})
            self._next_write = began + max(_SECONDS_BETWEEN_WRITES, (time.monotonic() - began) / _LARGEST_SHARE_OF_TIME)

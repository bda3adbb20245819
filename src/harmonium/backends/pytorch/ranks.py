"""The processes that `torchrun` started, through `torch.distributed`."""

import atexit
import os
import sys
import threading
from collections.abc import Sequence
from multiprocessing import parent_process
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from harmonium.backends.interface import Ranks

_was_forked = False  # From a member of a group, whose connections do not work in a child.


class TorchRanks(Ranks):
    """Rank k holds rows k, k + count, k + 2 · count and so on, so that a short batch is still shared evenly."""

    @classmethod
    def joined(cls, place: torch.device) -> TorchRanks:
        """The program's own process group if it has one, else a new one of all that `torchrun` started."""
        ranks = cls()
        # A rank's workers, such as joblib's, inherit its number but are not that rank.
        if not distributed.is_available() or threading.current_thread() is not threading.main_thread() or _was_forked:
            return ranks
        if not (distributed.is_initialized() or parent_process()) and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            distributed.init_process_group("cpu:gloo,cuda:nccl" if place.type == "cuda" else "gloo")
            atexit.register(_leave)
        if distributed.is_initialized():
            ranks.own, ranks.count, ranks._place = distributed.get_rank(), distributed.get_world_size(), place
        return ranks

    _place = torch.device("cpu")

    def gather(self, purpose: str, value: Any) -> list[Any]:
        messages = [(purpose, value)] * self.count
        if self.count > 1:
            # A group with NCCL alone sends objects through the current GPU.
            with torch.cuda.device(self._place if self._place.type == "cuda" else -1):
                distributed.all_gather_object(messages, (purpose, value))
        for rank, (other, _) in enumerate(messages):
            if other != purpose:
                raise ValueError(
                    f"Rank {self.own} is {purpose} while rank {rank} is {other}. Make the same calls on every rank, "
                    "or set device='cpu' for a call on one alone."
                )
        return [value for _, value in messages]

    def row_numbers(self, n_rows: int) -> np.ndarray:
        """Equally many on every rank, so the last may be past the end."""
        return np.arange(-(-n_rows // self.count)) * self.count + self.own

    def share(self, n_rows: int) -> np.ndarray | slice:
        """An index for the own rows of a whole array."""
        return slice(None) if self.count == 1 else np.minimum(self.row_numbers(n_rows), n_rows - 1)

    def add_up(self, tensor: Tensor) -> Tensor:
        """In place. Every rank receives the same bits."""
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def totals(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """The sums over all ranks, in one message."""
        if self.count == 1:
            return tensors
        parts = self.add_up(torch.cat([x.reshape(-1) for x in tensors])).split([x.numel() for x in tensors])
        return [part.view(x.shape) for part, x in zip(parts, tensors, strict=True)]

    def whole(self, rows: Tensor, n_rows: int) -> Tensor:
        """All ranks' rows in order. A process on its own gets the same tensor back."""
        if self.count == 1:
            return rows
        spread = rows.new_zeros((len(rows), self.count, *rows.shape[1:]))
        spread[:, self.own] = rows
        return self.add_up(spread).flatten(0, 1)[:n_rows]


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _note_fork() -> None:
    global _was_forked
    _was_forked = distributed.is_available() and distributed.is_initialized()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)

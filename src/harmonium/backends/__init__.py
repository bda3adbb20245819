"""Back ends hold buffers on a device and run primitives on them. They know unit families, never models.

The layers above record one step's primitives in a `Program` and run it for many steps. Whatever changes
from step to step is a schedule: an array of which step t reads entry t mod its length.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from harmonium.backends.cpu.backend import CpuBackend
from harmonium.backends.cpu.rows import Rows
from harmonium.backends.interface import Ascent, Backend, Inner, LayerMoments, Parameter, Program, Ranks, States, Tally
lazy from harmonium.backends.pytorch import joined_ranks, torch_backend

__all__ = [
    "Ascent",
    "Backend",
    "Inner",
    "LayerMoments",
    "Parameter",
    "Program",
    "Ranks",
    "Rows",
    "States",
    "Tally",
    "current_ranks",
    "get_backend",
    "together",
]


_DEVICES = re.compile(r"cpu|torch:cpu|mps|cuda(:\d+)?")


_ALONE = Ranks()
_ranks = ContextVar("ranks", default=_ALONE)


def get_backend(device: Any, n_threads: int | None) -> Backend:
    if _name_of(device) == "cpu":
        return CpuBackend(n_threads)
    with _needing_pytorch(device):
        return torch_backend(str(device), n_threads, current_ranks())


@contextmanager
def together(device: Any) -> Iterator[Ranks]:
    """Back ends made in here share their work among a distributed job's processes, which must all do the same."""
    ranks = _ALONE
    if _name_of(device) != "cpu":
        with _needing_pytorch(device):
            ranks = joined_ranks(str(device))
    token = _ranks.set(ranks)
    try:
        yield ranks
    finally:
        _ranks.reset(token)


def current_ranks() -> Ranks:
    return _ranks.get()


def _name_of(device: Any) -> str:
    if not _DEVICES.fullmatch(str(device)):  # It may be a `torch.device`.
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N', 'mps' or 'torch:cpu', not {device!r}.")
    return str(device)


@contextmanager
def _needing_pytorch(device: Any) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton"):
            raise
        raise ValueError(
            f"device={str(device)!r} needs the package {error.name}. "
            "Install it with `pip install 'harmonium[torch]'`, or use device='cpu'."
        ) from error

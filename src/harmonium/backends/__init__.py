"""Back ends hold buffers on a device and run primitives on them. They know unit families, never models.

The layers above record one step's primitives in a `Program` and run it for many steps. Whatever changes
from step to step is a schedule: an array of which step t reads entry t mod its length.
"""

import re
from typing import Any

from harmonium.backends.cpu.backend import CpuBackend
from harmonium.backends.cpu.rows import Rows
from harmonium.backends.interface import Ascent, Backend, Inner, LayerMoments, Parameter, Program, Ranks, States, Tally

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
    "get_backend",
]


_DEVICES = re.compile(r"cpu|torch:cpu|mps|cuda(:\d+)?")


def get_backend(device: Any, n_threads: int | None, *, together: bool = False) -> Backend:
    """`together`, the processes of a distributed job share the work, and so must all make the same calls."""
    name = str(device)  # It may be a `torch.device`.
    if not _DEVICES.fullmatch(name):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N', 'mps' or 'torch:cpu', not {device!r}.")
    if name == "cpu":
        return CpuBackend(n_threads)
    try:
        from harmonium.backends.pytorch import torch_backend

        return torch_backend(name, n_threads, together)
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "triton"):
            raise
        raise ValueError(
            f"device={name!r} needs the package {error.name}. "
            "Install it with `pip install 'harmonium[torch]'`, or use device='cpu'."
        ) from error

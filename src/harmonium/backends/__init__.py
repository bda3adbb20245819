"""Back ends hold buffers on a device and run primitives on them. They know unit families, never models.

The layers above record one step's primitives in a `Program` and run it for many steps. Whatever changes
from step to step is a schedule: an array of which step t reads entry t mod its length.
"""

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


def get_backend(device: str, n_threads: int | None) -> Backend:
    if device != "cpu":
        raise ValueError(f"device={device!r} is not available. Use device='cpu'.")
    return CpuBackend(n_threads)

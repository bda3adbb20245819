"""Where tensors live, and the settings under which work on them runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.cpu.backend import CpuBackend
from harmonium.backends.pytorch.ranks import TorchRanks

_HOST = torch.device("cpu")


def find_place(name: str) -> torch.device:
    """Under `torchrun`, plain "cuda" is the rank's own GPU."""
    kind, _, number = name.partition(":")
    if kind == "torch":
        return _HOST
    count = torch.cuda.device_count() if kind == "cuda" else int(torch.backends.mps.is_available())
    if not count:
        needs = "an NVIDIA GPU, its driver and a CUDA build of PyTorch" if kind == "cuda" else "a Mac with Metal"
        raise ValueError(
            f"device={name!r} is not available: PyTorch {torch.__version__} finds no such GPU. "
            f"It needs {needs}. Otherwise use device='cpu'."
        )
    if kind == "mps":
        return torch.device(kind)
    index = int(number or os.environ.get("LOCAL_RANK") or torch.cuda.current_device())
    if index >= count:
        raise ValueError(
            f"GPU {index} is not available: PyTorch finds {count}, numbered from 0. "
            "Choose one of those, and start at most one process for each."
        )
    if torch.cuda.get_device_capability(index) < (8, 0):
        raise ValueError(
            f"GPU {index} ({torch.cuda.get_device_name(index)}) is too old for Triton, which needs compute "
            "capability 8.0: an A100, an RTX 30 or later. Use such a GPU, or device='cpu'."
        )
    return torch.device(kind, index)


class Device:
    """Rows and units are padded with zeros to multiples of `tile`. Binary states are of the type `binary`."""

    def __init__(self, place: torch.device, n_threads: int | None, ranks: TorchRanks, *, fused: bool) -> None:
        self.place, self.ranks, self.host = place, ranks, CpuBackend(n_threads)
        self.tile, self.binary = (128, torch.float16) if fused else (1, torch.float32)
        self.is_gpu = place.type != "cpu"
        self.precise_place = _HOST if place.type == "mps" else place  # Metal has no float64.
        self._n_threads = self.host.n_threads if n_threads and not self.is_gpu else None

    @contextmanager
    def working(self) -> Iterator[None]:
        """The host program's settings do not reach in here, and are as before afterwards."""
        with ExitStack() as stack:
            stack.enter_context(torch.autocast(self.place.type, enabled=False))
            if self.place.type == "cuda":
                stack.enter_context(torch.cuda.device(self.place))
                stack.enter_context(torch.cuda.stream(torch.cuda.default_stream()))
            if self._n_threads not in (None, before := torch.get_num_threads()):
                stack.callback(torch.set_num_threads, before)
                torch.set_num_threads(self.host.n_threads)
            try:
                yield
            except RuntimeError as error:
                if "out of memory" not in str(error):
                    raise
                raise MemoryError(
                    f"The GPU ({self.place}) has run out of memory. Lower batch_size, n_chains or the number of "
                    "units, free what other programs hold there, or use device='cpu'."
                ) from error

    def padded(self, count: int) -> int:
        return -(-count // self.tile) * self.tile

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        with self.working():
            return torch.zeros(shape, dtype=dtype, device=self.precise_place if dtype == torch.float64 else self.place)

    def upload(self, values: Any, dtype: Any = None) -> Tensor:
        """Always a copy. `dtype` is NumPy's."""
        with self.working():
            return torch.tensor(np.ascontiguousarray(values, dtype), device=self.place)

    def download(self, tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
        with self.working():
            return tensor.to(dtype).contiguous().to(_HOST, copy=True).numpy()

    def precise(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.precise_place).double()

    def pieces(self, count: int, cells_each: int) -> list[slice]:
        """Cut a range so that intermediate tensors stay small."""
        size = max(1, 2 ** (25 if self.is_gpu else 20) // max(1, cells_each))
        return [slice(first, first + size) for first in range(0, count, size)]

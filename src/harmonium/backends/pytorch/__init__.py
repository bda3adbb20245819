"""The primitives in PyTorch, for any of its devices. `fused` replaces the hot ones on NVIDIA GPUs."""

from harmonium.backends.interface import Ranks
from harmonium.backends.pytorch.backend import TorchBackend
from harmonium.backends.pytorch.device import Device, find_place
from harmonium.backends.pytorch.ranks import TorchRanks
lazy from harmonium.backends.pytorch.fused.backend import FusedBackend

_FUSED_ON = {"cuda"}


def joined_ranks(name: str) -> TorchRanks:
    return TorchRanks.joined(find_place(name))


def torch_backend(name: str, n_threads: int | None, ranks: Ranks) -> TorchBackend:
    place, ranks = find_place(name), ranks if isinstance(ranks, TorchRanks) else TorchRanks()
    if place.type not in _FUSED_ON:
        return TorchBackend(Device(place, n_threads, ranks, fused=False))
    return FusedBackend(Device(place, n_threads, ranks, fused=True))

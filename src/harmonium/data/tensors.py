"""PyTorch tensors in and out. PyTorch is never imported here: whoever has a tensor already has."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def without_tensor(value: Any) -> Any:
    """A tensor as an array or a sparse matrix, which on the CPU shares its memory. Anything else stays as it is."""
    if not _is_tensor(value):
        return value
    torch, tensor = sys.modules["torch"], value.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16.
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), entries.shape).tocsr()


def answering_in_kind(method: Callable[..., Any]) -> Callable[..., Any]:
    """Given a tensor, the method returns its arrays of numbers as tensors on that one's device."""

    @functools.wraps(method)
    def with_tensors(*arguments: Any, **options: Any) -> Any:
        given = next(filter(_is_tensor, (*arguments, *options.values())), None)
        if given is None:
            return method(*arguments, **options)
        result = method(*map(without_tensor, arguments), **{name: without_tensor(x) for name, x in options.items()})
        return _on_device(result, given.device)

    return with_tensors


def _on_device(result: Any, device: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(_on_device(part, device) for part in result)
    if not (isinstance(result, np.ndarray) and result.dtype.kind in "biuf"):
        return result
    if result.dtype == np.float64 and device.type == "mps":  # Metal has no float64.
        result = result.astype(np.float32)
    return sys.modules["torch"].from_numpy(np.require(result, requirements=["C", "W"])).to(device)

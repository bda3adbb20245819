"""PyTorch as the namespace `xp` of the formulas, whose bounds may be plain numbers."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, abs, clip, exp, log, log1p, rsqrt, sqrt, where

__all__ = ["abs", "clip", "exp", "log", "log1p", "maximum", "minimum", "rsqrt", "special", "sqrt", "where"]


def maximum(values: Tensor, bound: Any) -> Tensor:
    return torch.clamp(values, min=bound)


def minimum(values: Tensor, bound: Any) -> Tensor:
    return torch.clamp(values, max=bound)


def _ndtri(shares: Tensor) -> Tensor:
    """Metal lacks it."""
    return torch.special.ndtri(shares.cpu()).to(shares.device) if shares.is_mps else torch.special.ndtri(shares)


special = SimpleNamespace(erfcx=torch.special.erfcx, ndtri=_ndtri)

"""PyTorch as the namespace `xp` of the formulas, whose bounds may be plain numbers."""

from typing import Any

import torch
from torch import Tensor, abs, clip, exp, log, log1p, special, sqrt, where

__all__ = ["abs", "clip", "exp", "log", "log1p", "maximum", "minimum", "special", "sqrt", "where"]


def maximum(values: Tensor, bound: Any) -> Tensor:
    return torch.clamp(values, min=bound)


def minimum(values: Tensor, bound: Any) -> Tensor:
    return torch.clamp(values, max=bound)

"""Triton as the namespace `xp` of the formulas."""

from typing import Any

import triton
import triton.language as tl


def __getattr__(name: str) -> Any:
    return getattr(tl, name)


@triton.jit
def clip(values, low, high):
    return tl.minimum(tl.maximum(values, low), high)


@triton.jit
def log1p(values):
    # Dividing by what was really added to 1 undoes the rounding (Goldberg 1991).
    added = (1.0 + values) - 1.0
    return tl.where(added == 0.0, values, tl.log(1.0 + values) * (values / tl.maximum(added, 1e-30)))

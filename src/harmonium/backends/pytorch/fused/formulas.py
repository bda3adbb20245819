"""The library's formulas, compiled by Triton."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from harmonium.backends.pytorch.fused import namespace
from harmonium.formulas import optimizers, tempering
from harmonium.formulas.units import Binary


def _compiled(formula: Callable[..., Any]) -> Any:
    """A kernel may name only constants and other compiled functions, so the formula gets a scope of those."""
    scope = {"__name__": formula.__module__, "tl": tl, "Any": Any}
    for name in set(formula.__code__.co_names) & set(formula.__globals__):
        value = formula.__globals__[name]
        scope[name] = _compiled(value) if callable(value) else tl.constexpr(value)
    return triton.jit(FunctionType(formula.__code__, scope))


XP = tl.constexpr(namespace)
binary_mean, binary_log_normaliser = _compiled(Binary.mean), _compiled(Binary.log_normaliser)
metropolis_chance, tempered = _compiled(Binary.metropolis_chance), _compiled(tempering.tempered)
ascent_step = _compiled(optimizers.ascent_step)

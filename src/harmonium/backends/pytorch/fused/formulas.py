"""The library's formulas, compiled by Triton."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from harmonium.formulas import optimizers, tempering
from harmonium.formulas.units import Binary


def _compiled(formula: Callable[..., Any]) -> Any:
    """A kernel may name only constants and other compiled functions, so the formula gets a scope of those."""
    scope = {"__name__": formula.__module__, "tl": tl, "Any": tl.constexpr(None)}
    for name in set(formula.__code__.co_names) & set(formula.__globals__):
        value = formula.__globals__[name]
        scope[name] = _compiled(value) if callable(value) else tl.constexpr(value)
    return triton.jit(FunctionType(formula.__code__, scope))


@triton.jit
def _clip(values: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(values, low), high)


@triton.jit
def _log1p(values: tl.tensor) -> tl.tensor:
    # Dividing by what was really added to 1 undoes the rounding (Goldberg 1991).
    added = (1.0 + values) - 1.0
    return tl.where(added == 0.0, values, tl.log(1.0 + values) * (values / tl.maximum(added, 1e-30)))


def _function(_: Any, name: str) -> Any:
    if name not in ("abs", "clip", "exp", "log", "log1p", "maximum", "minimum", "rsqrt", "sqrt", "where"):
        raise AttributeError(name)
    return {"clip": _clip, "log1p": _log1p}.get(name) or getattr(tl, name)


@dataclass(frozen=True)
class _Namespace:
    __getattr__ = _function


class _Constant(tl.constexpr):
    __getattr__ = _function  # Triton's interpreter, unlike its compiler, does not unwrap constants.


XP = _Constant(_Namespace())
binary_mean, binary_log_normaliser = _compiled(Binary.mean), _compiled(Binary.log_normaliser)
metropolis_chance, tempered = _compiled(Binary.metropolis_chance), _compiled(tempering.tempered)
ascent_step = _compiled(optimizers.ascent_step)

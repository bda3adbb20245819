"""Lanes of 16-bit whole numbers, of which a processor adds or multiplies twice as many as floats.

They come two to a 32-bit word, and lie in float32 arrays.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from harmonium.backends.cpu.lanes import FEATURES, WIDTH, Lanes, lanewise, loader, zeros_of
from harmonium.backends.cpu.vector import F32, I16, I32, Vector

# Other processors have no instruction that multiplies pairs, and keep to floats.
HAS_PAIRS = "+avx2" in FEATURES
IS_WIDE = "+avx512bw" in FEATURES
HALF = WIDTH // 2
_MULTIPLY_PAIRS, _WORDS_AT_ONCE = ("avx512.pmaddw.d.512", 16) if IS_WIDE else ("avx2.pmadd.wd", 8)


def _rounded(x: Vector) -> Vector:
    """Adding 1.5 · 2²³ leaves the nearest whole number in the low bits."""
    return (x + 1.5 * 2**23).cast("bitcast", I32)


def _paired(low: Vector, high: Vector) -> Vector:
    count = 2 * len(low)
    low, high = _rounded(low).viewed_as(I16, count), (_rounded(high) << 16).viewed_as(I16, count)
    return low.take([k + k % 2 * count for k in range(count)], high).viewed_as(F32, count // 2)


def _unfolded(xp: Any, x: Vector) -> Vector:
    words = x.cast("bitcast", I32)
    return (words << 16).take(range(WIDTH), words & -(2**16)).cast("sitofp", F32)


def _added_unfolded(xp: Any, sums: Vector, x: Vector) -> Vector:
    """A pair times (1, 0) is its low number, and times (0, 1) its high one."""
    return _multiplied(xp, sums, x.take(range(WIDTH), x), sums.like([1] * HALF + [2**16] * HALF))


def _multiplied(xp: Any, sums: Vector, pairs: Vector, factor: Vector) -> Vector:
    builder, count = sums.builder, _WORDS_AT_ONCE
    kind = ir.FunctionType(ir.VectorType(I32, count), [ir.VectorType(I16, 2 * count)] * 2)
    instruction = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{_MULTIPLY_PAIRS}")
    parts = []
    for first in range(0, WIDTH, count):
        operands = [x.take(range(first, first + count)).viewed_as(I16, 2 * count).value for x in (pairs, factor)]
        parts.append(sums.wrap(builder.call(instruction, operands)))
    while len(parts) > 1:
        parts = [x.take(range(2 * len(x)), y) for x, y in zip(parts[::2], parts[1::2], strict=True)]
    return sums + parts[0]


# One row of 64 numbers in 32 words: lanes k and 32 + k share one. Unfolding multiplies them by 2¹⁶.
load_folded = loader(HALF)
folded = lanewise(lambda xp, x: _paired(x.take(range(HALF)), x.take(range(HALF, WIDTH))), Lanes(HALF))
unfolded = lanewise(_unfolded)
plus = lanewise(lambda xp, x, y: (x.viewed_as(I16, WIDTH) + y.viewed_as(I16, WIDTH)).viewed_as(F32, HALF), Lanes(HALF))
no_shorts = zeros_of(Lanes(HALF))

# 128 numbers in 64 words: lane k of two rows share one, or else neighbours in one long row.
paired = lanewise(lambda xp, low, high: _paired(low, high))
neighbours_paired = lanewise(lambda xp, x, y: _paired(*(x.take(range(k, 2 * WIDTH, 2), y) for k in (0, 1))))
words_in_use = lanewise(lambda xp, x: x.cast("bitcast", I32).has_bits(), types.uint64)

# Sums of products, in 32 bits.
no_sums = zeros_of(Lanes(WIDTH, I32))
add_products = lanewise(_multiplied, Lanes(WIDTH, I32))
add_folded = lanewise(_added_unfolded, Lanes(WIDTH, I32))
as_floats = lanewise(lambda xp, x: x.cast("sitofp", F32))

# What brings a magnitude close to a limit. It has eight bits, so that 0 and 1 stay exact.
scale_for = lanewise(lambda xp, x, limit: ((limit / (x + 1e-25)).cast("bitcast", I32) & -(2**16)).cast("bitcast", F32))

"""Run array-API formulas at compile time, so that they emit LLVM vector instructions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special
from llvmlite import ir
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

F32, F64, I16, I32, I64 = ir.FloatType(), ir.DoubleType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)

# Through Chebyshev's points, which saves a term on Taylor's series. The first makes exp(0) exactly 1.
_EXP_SERIES = [
    1.0,
    *Chebyshev.interpolate(scipy.special.exprel, 4, [-0.35, 0.35]).convert(kind=Polynomial).coef.tolist(),
]


def _instruction(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[..., Vector]:
    def emit(self: Vector, other: Any) -> Vector:
        operands = [self.value, self.like(other).value][:: -1 if reflected else 1]
        if self.value.type.element in (F32, F64):
            # Fused multiply-adds are the only liberty taken: NaN and infinity keep their meaning.
            return self.wrap(getattr(self.builder, on_floats)(*operands, flags=("contract",)))
        return self.wrap(getattr(self.builder, on_integers)(*operands))

    return emit


def _comparison(sign: str) -> Callable[..., Vector]:
    return lambda self, other: self.wrap(self.builder.fcmp_ordered(sign, self.value, self.like(other).value))


class Vector:
    """An LLVM vector with Python's operators. Numbers are broadcast."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    @classmethod
    def repeat(cls, builder: Any, scalar: Any, width: int) -> Vector:
        empty = ir.Constant(ir.VectorType(scalar.type, width), None)
        return cls(builder, builder.insert_element(empty, scalar, I32(0))).take([0] * width)

    def __len__(self) -> int:
        return int(self.value.type.count)

    def wrap(self, value: Any) -> Vector:
        return Vector(self.builder, value)

    def like(self, other: Any) -> Vector:
        """A number or a list of numbers as a vector of this type."""
        if isinstance(other, Vector):
            return other
        numbers = other if isinstance(other, list) else [other] * len(self)
        return self.wrap(ir.Constant(self.value.type, numbers))

    def take(self, lanes: Sequence[int], more: Vector | None = None) -> Vector:
        """The given lanes of this vector followed by `more`."""
        indices = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.wrap(self.builder.shuffle_vector(self.value, (more or self).value, indices))

    def cast(self, instruction: str, element: Any) -> Vector:
        return self.wrap(getattr(self.builder, instruction)(self.value, ir.VectorType(element, len(self))))

    def viewed_as(self, element: Any, width: int) -> Vector:
        return self.wrap(self.builder.bitcast(self.value, ir.VectorType(element, width)))

    def has_bits(self) -> Vector:
        return self.wrap(self.builder.icmp_unsigned("!=", self.value, self.like(0).value))

    def call(self, intrinsic: str) -> Vector:
        signature = ir.FunctionType(self.value.type, [self.value.type])
        name = f"llvm.{intrinsic}.v{len(self)}f32"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.wrap(self.builder.call(function, [self.value]))

    def fold(self, combine: Callable[[Vector, Vector], Vector]) -> Any:
        """Reduce to a scalar by halves: the same order, and so the same rounding, on any processor."""
        rest = self
        while (half := len(rest) // 2) > 0:
            rest = combine(rest.take(range(half)), rest.take(range(half, 2 * half)))
        return self.builder.extract_element(rest.value, I32(0))

    def __neg__(self) -> Vector:
        return self.wrap(self.builder.fneg(self.value))

    __add__ = __radd__ = _instruction("fadd", "add")
    __mul__ = __rmul__ = _instruction("fmul", "mul")
    __sub__, __rsub__ = _instruction("fsub", "sub"), _instruction("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _instruction("fdiv", ""), _instruction("fdiv", "", reflected=True)
    __and__, __xor__ = _instruction("", "and_"), _instruction("", "xor")
    __lshift__, __rshift__ = _instruction("", "shl"), _instruction("", "lshr")
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")


class VectorNamespace:
    """The part of the array API that the formulas use, for float32 vectors."""

    @staticmethod
    def where(condition: Vector, chosen: Any, otherwise: Any) -> Vector:
        floats = condition.cast("uitofp", F32)
        values = floats.like(chosen).value, floats.like(otherwise).value
        return condition.wrap(condition.builder.select(condition.value, *values))

    @staticmethod
    def abs(x: Vector) -> Vector:
        return x.call("fabs")

    @staticmethod
    def sqrt(x: Vector) -> Vector:
        return x.call("sqrt")

    @staticmethod
    def rsqrt(x: Vector) -> Vector:
        """1 / √x to 5 · 10⁻⁶, without a slow root or quotient. Halving the exponent gives the first guess."""
        guess = (0x5F375A86 - (x.cast("bitcast", I32) >> 1)).cast("bitcast", F32)
        for _ in range(2):  # Newton's steps.
            guess *= 1.5 - 0.5 * x * guess * guess
        return guess

    def maximum(self, x: Vector, other: Any) -> Vector:
        return self.where(x < other, other, x)

    def minimum(self, x: Vector, other: Any) -> Vector:
        return self.where(x > other, other, x)

    def clip(self, x: Vector, low: float, high: float) -> Vector:
        return self.minimum(self.maximum(x, low), high)

    def exp(self, x: Vector) -> Vector:
        """For x ≤ 80, as 2ⁿ · exp(r) with |r| ≤ ½ ln 2. Anything below −80 gives exp(−80)."""
        x = self.maximum(x, -80.0)
        # Adding 1.5 · 2²³ rounds to a whole number and leaves it in the low bits.
        shifted = x * (1 / math.log(2)) + 1.5 * 2**23
        rest = x - (shifted - 1.5 * 2**23) * math.log(2)
        power = ((shifted.cast("bitcast", I32) + 127) << 23).cast("bitcast", F32)
        return power * _polynomial(rest, _EXP_SERIES)

    @staticmethod
    def log1p(x: Vector) -> Vector:
        """For 0 ≤ x ≤ 1, as 2 artanh(x / (2 + x))."""
        ratio = x / (x + 2.0)
        return ratio * _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(7)])

    def log(self, x: Vector) -> Vector:
        """For positive normal numbers, from the exponent and the mantissa."""
        bits = x.cast("bitcast", I32)
        mantissa = ((bits & 0x7FFFFF) ^ 0x3F800000).cast("bitcast", F32)
        return ((bits >> 23) - 127).cast("sitofp", F32) * math.log(2) + self.log1p(mantissa - 1.0)

    @property
    def special(self) -> VectorNamespace:
        return self

    @staticmethod
    def erfcx(x: Vector) -> Vector:
        """For x ≥ 0. It falls as 1 / x, which leaves a smooth function of t = 2 / (2 + x)."""
        t = 2.0 / (x + 2.0)
        return t * _interpolate(lambda t: scipy.special.erfcx(2 / t - 2) / t, t, 0, 1, 10)

    def ndtri(self, p: Vector) -> Vector:
        """For 10⁻³⁵ < p < 1. It grows as r = √(−2 log tail), which leaves a smooth function of 1 / √r."""
        r = self.sqrt(self.log(self.minimum(p, 1.0 - p)) * -2.0)
        size = r * _interpolate(
            lambda t: scipy.special.ndtri_exp(-0.5 / t**4) * t**2, 1.0 / self.sqrt(r), 0.27, 0.93, 9
        )
        return self.where(p < 0.5, size, -size)


def _interpolate(function: Callable[[Any], Any], x: Vector, low: float, high: float, degree: int) -> Vector:
    """By the polynomial through Chebyshev's points."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    return _polynomial(
        x * (2 / (high - low)) - (high + low) / (high - low), np.polynomial.chebyshev.cheb2poly(series.coef).tolist()
    )


def _polynomial(x: Vector, coefficients: list[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total

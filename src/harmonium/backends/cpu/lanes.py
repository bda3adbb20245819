"""`Lanes`, a Numba type for 64 floats in registers. LLVM lowers it to AVX-512, AVX2, SSE or NEON.

A uint64 is the matching mask: bit i belongs to lane i.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from harmonium.backends.cpu.vector import F32, F64, I32, I64, Vector, VectorNamespace

WIDTH = 64
FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The dense product holds four strips of sums, which must fit the processor's registers.
STRIP = WIDTH if "+avx512f" in FEATURES else 16

_XP = VectorNamespace()
_BIT = ir.IntType(1)


class Lanes(types.Type):
    def __init__(self, width: int, element: Any = F32) -> None:
        self.width, self.element = width, element
        super().__init__(f"Lanes{width}x{element}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(lanes.element, lanes.width))


def _as_vector(context: Any, builder: Any, kind: Any, value: Any, width: int = WIDTH) -> Vector:
    if isinstance(kind, Lanes):
        return Vector(builder, value)
    if kind == types.uint64 and STRIP < WIDTH:  # Without mask registers, LLVM would move each bit on its own.
        halves = Vector(builder, value).viewed_as(I32, 2).take([k // 32 for k in range(WIDTH)])
        return (halves & [1 << k % 32 for k in range(WIDTH)]).has_bits()
    if kind == types.uint64:
        return Vector(builder, builder.bitcast(value, ir.VectorType(_BIT, WIDTH)))
    return Vector.repeat(builder, context.cast(builder, value, kind, types.float32), width)


def _define(apply: Callable[[Any, Any], Any], *spellings: Any) -> None:
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return args[0](*args) if isinstance(args[0], Lanes) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other = _as_vector(context, builder, signature.args[1], args[1], signature.args[0].width)
        return apply(Vector(builder, args[0]), other).value

    for spelling in spellings:
        infer_global(spelling)(Typing)
        lower_builtin(spelling, Lanes, types.Any)(emit)


_define(operator.add, operator.add, operator.iadd)
_define(operator.sub, operator.sub, operator.isub)
_define(operator.mul, operator.mul)
_define(operator.truediv, operator.truediv)


def lanewise(formula: Callable[..., Any], result: Any = None) -> Any:
    """Make `formula(xp, *arrays)` callable in kernels, on lanes, masks and numbers.

    `result` is its Numba type, lanes by default.
    """
    result = result or Lanes(WIDTH)

    def typing(_: Any, *kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = cgutils.unpack_tuple(builder, args[0])
            out = formula(_XP, *(_as_vector(context, builder, *p) for p in zip(kinds, values, strict=True)))
            if isinstance(out, tuple):
                return context.make_tuple(builder, result, [part.value for part in out])
            if result == types.uint64:
                return builder.bitcast(out.value, I64)
            return out.value if isinstance(out, Vector) else out

        return result(types.StarArgTuple.from_types(kinds)), emit

    return intrinsic(typing)


def zeros_of(kind: Lanes) -> Any:
    return intrinsic(lambda _: (kind(), lambda *_: ir.Constant(ir.VectorType(kind.element, kind.width), None)))


splat = lanewise(lambda xp, x: x)
zero_strip = zeros_of(Lanes(STRIP))
where = lanewise(lambda xp, mask, chosen, otherwise: xp.where(mask, chosen, otherwise))
exp = lanewise(lambda xp, x: xp.exp(x))
maximum = lanewise(lambda xp, x, y: xp.maximum(x, y))
minimum = lanewise(lambda xp, x, y: xp.minimum(x, y))
at_most = lanewise(lambda xp, x, y: x <= y, types.uint64)
absolute = lanewise(lambda xp, x: xp.abs(x))
nonzero = lanewise(lambda xp, x: xp.abs(x) > 0.0, types.uint64)
total = lanewise(lambda xp, x: x.fold(operator.add), types.float32)
largest = lanewise(lambda xp, x: x.fold(xp.maximum), types.float32)
precise_dot = lanewise(lambda xp, x, y: (x.cast("fpext", F64) * y.cast("fpext", F64)).fold(operator.add), types.float64)


def pointer_to(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], width: int) -> Any:
    """Point to `width` elements from `array[index]`. Indices left out are zero."""
    struct = context.make_array(kind)(context, builder, array)
    index = [*index, *[I64(0)] * (kind.ndim - len(index))]
    if config.BOUNDSCHECK:
        for end in 0, width - 1:
            reach = [*index[:-1], builder.add(index[-1], I64(end))]
            cgutils.get_item_pointer(context, builder, kind, struct, reach, boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, kind, struct, index)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), width).as_pointer())


def _indexed(index: tuple[Any, ...]) -> Any:
    return types.StarArgTuple.from_types([types.intp] * len(index))


def loader(width: int) -> Any:
    def typing(_: Any, array: Any, *index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            at = pointer_to(context, builder, array, args[0], cgutils.unpack_tuple(builder, args[1]), width)
            conversion = {types.uint8: "uitofp", types.float64: "fptrunc", types.float32: "bitcast"}
            return Vector(builder, builder.load(at, align=1)).cast(conversion[array.dtype], F32).value

        return Lanes(width)(array, _indexed(index)), emit

    return intrinsic(typing)


load, load_strip = loader(WIDTH), loader(STRIP)


@intrinsic
def store(_: Any, lanes: Any, array: Any, *index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = pointer_to(context, builder, array, args[1], cgutils.unpack_tuple(builder, args[2]), lanes.width)
        builder.store(args[0], at, align=4)

    return types.void(lanes, array, _indexed(index)), emit


@intrinsic
def transpose_square(_: Any, source: Any, row: Any, lane: Any, target: Any, to_row: Any, to_lane: Any) -> Any:
    """Transpose 16 × 16 floats in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def at(kind: Any, corner: Any, down: int, across: int, width: int) -> Any:
            index = [builder.add(corner[1], I64(down)), builder.add(corner[2], I64(across))]
            return pointer_to(context, builder, kind, corner[0], index, width)

        def piece(down: int, across: int, width: int) -> Vector:
            return Vector(builder, builder.load(at(source, args[:3], down, across, width), align=4))

        if STRIP == WIDTH:  # Four rounds of interleaving.
            halves = [[half + k // 2 + 16 * (k % 2) for k in range(16)] for half in (0, 8)]
            square = [piece(k, 0, 16) for k in range(16)]
            for _ in range(4):
                square = [square[k].take(half, square[k + 8]) for k in range(8) for half in halves]
            for k, vector in enumerate(square):
                builder.store(vector.value, at(target, args[3:], k, 0, 16), align=4)
            return
        # Narrower processors shuffle quickly only within fours, so the loads put each four in its place.
        for across, down in itertools.product(range(0, 16, 4), (0, 8)):
            a, b, c, d = (piece(down + k, across, 4).take(range(8), piece(down + k + 4, across, 4)) for k in range(4))
            for half in 0, 2:
                mixed = [half + lane for lane in (0, 8, 1, 9, 4, 12, 5, 13)]
                for k in 0, 1:
                    paired = [2 * k + lane for lane in (0, 1, 8, 9, 4, 5, 12, 13)]
                    column = a.take(mixed, b).take(paired, c.take(mixed, d))
                    builder.store(column.value, at(target, args[3:], across + half + k, down, 8), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


@intrinsic
def transpose_bits(_: Any, source: Any, row: Any, at: Any, target: Any, to_row: Any, to: Any, mask: Any) -> Any:
    """Transpose the 64 words from `source[row, at]` on as a square of bits, and keep the bits in `mask`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = Vector(builder, builder.load(pointer_to(context, builder, source, args[0], args[1:3], WIDTH), align=8))
        out = builder.bitcast(pointer_to(context, builder, target, args[3], args[4:6], WIDTH), I64.as_pointer())
        for shift in range(0, WIDTH, 8):
            octets = (words >> shift).cast("trunc", ir.IntType(8))
            for bit in range(8):
                word = builder.bitcast((octets >> bit).cast("trunc", _BIT).value, I64)
                builder.store(builder.and_(word, args[6]), builder.gep(out, [I64(shift + bit)]))

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp, types.uint64), emit


def _prefetcher(to_write: bool) -> Any:
    """Ask for a cache line ahead of its use. An index out of range does no harm."""

    def typing(_: Any, array: Any, *index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            struct = context.make_array(array)(context, builder, args[0])
            at = cgutils.get_item_pointer(context, builder, array, struct, cgutils.unpack_tuple(builder, args[1]))
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [builder.bitcast(at, cgutils.voidptr_t), I32(int(to_write)), I32(2), I32(1)])

        return types.void(array, _indexed(index)), emit

    return intrinsic(typing)


prefetch, prefetch_to_write = _prefetcher(False), _prefetcher(True)


@intrinsic
def count_set_bits(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def first_set_bit(_: Any, word: Any) -> Any:
    """64 if there is none."""
    return types.intp(types.uint64), lambda context, builder, signature, args: builder.cttz(args[0], _BIT(0))


def stack_array(dtype: Any, *shape: int) -> Any:
    """A kernel function that gives uninitialised scratch space, valid until its caller returns."""
    kind = types.Array(dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(dtype), math.prod(shape))
        memory.align = 64
        return array_at(context, builder, kind, memory, [I64(length) for length in shape])

    return intrinsic(lambda _: (kind(), emit))


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """Numba's own `reshape` calls a C function."""
    kind = types.Array(array.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        struct = context.make_array(array)(context, builder, args[0])
        return array_at(context, builder, kind, struct.data, [struct.nitems])

    return kind(array), emit


def array_at(context: Any, builder: Any, kind: Any, memory: Any, shape: list[Any]) -> Any:
    """A C-ordered Numba array over memory that something else owns."""
    itemsize = I64(kind.dtype.bitwidth // 8)
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    context.populate_array(array, data=memory, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()

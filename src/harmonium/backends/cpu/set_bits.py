"""List the bits that are set in a word."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from harmonium.backends.cpu.lanes import FEATURES, WIDTH, pointer_to
from harmonium.backends.cpu.vector import I32, I64, Vector

MOST_SCRIBBLED = WIDTH // 2
_BYTE = ir.IntType(8)


def _looked_up(context: Any, builder: Any, byte: Any) -> Vector:
    listed = b"".join(bytes(k for k in range(8) if bits >> k & 1).ljust(8, b"\0") for bits in range(256))
    table = context.insert_unique_const(builder.module, ".set_bits", cgutils.make_bytearray(listed))
    table = builder.bitcast(table, ir.VectorType(_BYTE, 8).as_pointer())
    return Vector(builder, builder.load(builder.gep(table, [byte]), align=1))


def _compressed(builder: Any, word: Any) -> Vector:
    lanes, mask = ir.VectorType(_BYTE, WIDTH), Vector(builder, word).viewed_as(ir.IntType(1), WIDTH).value
    kind = ir.FunctionType(lanes, [lanes, lanes, mask.type])
    compress = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.mask.compress.v64i8")
    # With zeros for the rest, Zen processors would wait for the register's last value.
    return Vector(builder, builder.call(compress, [lanes(list(range(WIDTH)))] * 2 + [mask]))


@intrinsic
def append_set_bits(_: Any, positions: Any, count: Any, word: Any, first: Any, spacing: Any) -> Any:
    """Write (`first` + the position) · `spacing` for each set bit, from `positions[count]` on; return the new count.

    That takes hardly a branch, at the price of scribbling on up to `MOST_SCRIBBLED` further entries.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, count, word, first, spacing = args

        def write(places: Vector, shift: int, at: Any) -> None:
            start, factor = (Vector.repeat(builder, builder.trunc(x, I32), len(places)) for x in (first, spacing))
            entries = places.cast("zext", I32) * factor + (start + shift) * factor
            builder.store(entries.value, pointer_to(context, builder, positions, array, [at], len(places)), align=4)

        if "+avx512vbmi2" in FEATURES:
            places, n_set, half = _compressed(builder, word), builder.ctpop(word), MOST_SCRIBBLED
            write(places.take(range(half)), 0, count)
            with builder.if_then(builder.icmp_signed(">", n_set, I64(half))):
                write(places.take(range(half, WIDTH)), 0, builder.add(count, I64(half)))
            return builder.add(count, n_set)
        for shift in range(0, WIDTH, 8):
            byte = builder.and_(builder.lshr(word, I64(shift)), I64(255))
            write(_looked_up(context, builder, byte), shift, count)
            count = builder.add(count, builder.ctpop(byte))
        return count

    return types.intp(positions, types.intp, types.uint64, types.intp, types.intp), emit

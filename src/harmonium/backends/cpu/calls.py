"""Call a compiled kernel by its address. Numba would instead compile a copy into each caller."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from harmonium.backends.cpu.vector import I64


def _emit_call(builder: Any, address: Any, words: Any, *step_task_thread: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64, I64, I64])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [words, *step_task_thread])


def _words_of(context: Any, builder: Any, kind: Any, value: Any) -> Iterator[Any]:
    """As `Kernel.pack` lays them out."""
    if isinstance(kind, types.BaseTuple):
        for part in zip(kind, cgutils.unpack_tuple(builder, value), strict=True):
            yield from _words_of(context, builder, *part)
    elif isinstance(kind, types.Array) and kind.layout == "C":
        array = context.make_array(kind)(context, builder, value)
        yield from (builder.ptrtoint(array.data, I64), *cgutils.unpack_tuple(builder, array.shape))
    elif isinstance(kind, types.Integer | types.Boolean):
        yield context.cast(builder, value, kind, types.int64)
    else:
        raise TypeError(f"One kernel cannot pass {kind} to another.")


@intrinsic
def call_packed(_: Any, address: Any, step: Any, task: Any, thread: Any, words: Any) -> Any:
    """`words` is the address of what `Kernel.pack` returned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_call(builder, args[0], builder.inttoptr(args[4], I64.as_pointer()), *args[1:4])

    return types.void(*[types.int64] * 5), emit


@intrinsic
def call(_: Any, address: Any, step: Any, task: Any, thread: Any, arguments: Any) -> Any:
    """`arguments` is a tuple, which must be of the kernel's types."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = list(_words_of(context, builder, arguments, args[4]))
        memory = cgutils.alloca_once(builder, I64, len(words))
        for k, word in enumerate(words):
            builder.store(word, builder.gep(memory, [I64(k)]))
        _emit_call(builder, args[0], memory, *args[1:4])

    return types.void(*[types.int64] * 4, arguments), emit

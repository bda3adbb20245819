"""The system's own threads, for kernels to start and wait for.

Python's threads sleep and wake twice before they run. Linux then often puts two on one core, for milliseconds.
"""

import ctypes
import sys
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from harmonium.backends.cpu.compiler import Longs1, inline
from harmonium.backends.cpu.vector import I64


class SystemCalls(NamedTuple):
    """Addresses of functions."""

    start: int
    wait: int
    give_way: int
    close: int = 0


@intrinsic
def _call(_: Any, address: Any, *words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(I64, [I64] * len(words))
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.StarArgTuple.from_types([types.int64] * len(words))), emit


def _addresses(library: Any, *names: str) -> SystemCalls:
    return SystemCalls(*(ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names))


# `start_thread` runs `function(argument)`, and leaves in `handle[0]` what `join_thread` needs: 0 if the system refused.
if sys.platform == "win32":
    SYSTEM = _addresses(ctypes.windll.kernel32, "CreateThread", "WaitForSingleObject", "SwitchToThread", "CloseHandle")

    @inline
    def start_thread(system: SystemCalls, handle: Longs1, function: int, argument: int) -> None:
        handle[0] = _call(system.start, 0, 0, function, argument, 0, 0)

    @inline
    def join_thread(system: SystemCalls, handle: int) -> None:
        _call(system.wait, handle, 0xFFFFFFFF)
        _call(system.close, handle)

else:
    SYSTEM = _addresses(ctypes.CDLL(None), "pthread_create", "pthread_join", "sched_yield")

    @inline
    def start_thread(system: SystemCalls, handle: Longs1, function: int, argument: int) -> None:
        if _call(system.start, handle.ctypes.data, 0, function, argument) & 0xFFFFFFFF:
            handle[0] = 0

    @inline
    def join_thread(system: SystemCalls, handle: int) -> None:
        _call(system.wait, handle, 0)


@inline
def give_way(system: SystemCalls) -> None:
    _call(system.give_way)

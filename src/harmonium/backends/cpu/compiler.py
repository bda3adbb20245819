"""Compile kernels to C functions of one signature, and cache them on disk. All Numba options are here.

A kernel is `body(step, task, *arguments)`. Its compiled form takes the arguments packed into 64-bit
words, so that the scheduler can run any sequence of kernels without returning to Python.
"""

import functools
import hashlib
import inspect
import os
import pickle
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import addressof, c_char
from itertools import takewhile
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, get_origin

import numpy as np
from numba import cfunc, njit, types
from numba.core import config
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from harmonium import formulas
from harmonium.backends.cpu.lanes import array_at
from harmonium.backends.cpu.linking import HelperCompiler, cached_code
from harmonium.backends.cpu.vector import F64, I64
lazy from harmonium.backends.cpu.job_queue import shared_out

type Floats1 = Annotated[np.ndarray, np.float32, 1]
type Floats2 = Annotated[np.ndarray, np.float32, 2]
type Floats3 = Annotated[np.ndarray, np.float32, 3]
type Doubles1 = Annotated[np.ndarray, np.float64, 1]
type Doubles2 = Annotated[np.ndarray, np.float64, 2]
type Bytes2 = Annotated[np.ndarray, np.uint8, 2]
type Ints1 = Annotated[np.ndarray, np.int32, 1]
type Ints2 = Annotated[np.ndarray, np.int32, 2]
type Ints3 = Annotated[np.ndarray, np.int32, 3]
type Longs1 = Annotated[np.ndarray, np.int64, 1]
type Longs2 = Annotated[np.ndarray, np.int64, 2]
type Longs3 = Annotated[np.ndarray, np.int64, 3]
type Words2 = Annotated[np.ndarray, np.uint64, 2]
type Words3 = Annotated[np.ndarray, np.uint64, 3]
type Thread = np.intp | int  # Whatever is passed, the kernel sees the number of the thread that runs it.

# Kernels allocate nothing, so they run without Numba's reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_HELPER_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": HelperCompiler, **_OPTIONS}
# A function that does not set `forceinline` inherits it from its first caller.
routine: Callable[[Any], Any] = njit(forceinline=False, **_HELPER_OPTIONS)
inline: Callable[[Any], Any] = njit(forceinline=True, **_HELPER_OPTIONS)

_SIGNATURE = types.void(types.CPointer(types.int64), types.int64, types.int64, types.int64)
_KERNELS_PER_WORKER = 6  # Fewer would not repay its start.

_KERNELS: list[Kernel] = []
# Held across a fork, so that no child inherits Numba's compiler halfway through a job.
_COMPILING = threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_COMPILING.acquire, after_in_parent=_COMPILING.release, after_in_child=_COMPILING.release
    )


class Kernel:
    """Decorates a kernel. Its annotations give the types: the aliases above, int, bool, float, named tuples."""

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = body
        self.layout = [_Slot(p.annotation) for p in inspect.signature(body).parameters.values()][2:]
        self.compiled: Any = None
        _KERNELS.append(self)

    @property
    def address(self) -> int:
        if self.compiled is None:  # Kernels that most programs never need are imported late.
            compile_kernels()
        return int(self.compiled.address)

    def pack(self, *arguments: Any) -> Longs1:
        """The arguments as words. They hold addresses, so the caller keeps the arrays alive."""
        words: list[int] = []
        _pack(self.layout, arguments, words)
        return np.array(words, np.int64)

    @functools.cached_property
    def _function(self) -> FunctionType:
        scope = {"__name__": __name__, "_body": inline(self.body), "_unpack": _unpacker(self.layout)}
        entry = FunctionType(_entry.__code__, scope)
        # Numba's cache notices neither other files nor options, but it is keyed by this name.
        entry.__qualname__ = f"{self.body.__name__}_{_source_digest()}"
        return entry

    def load(self) -> None:
        """From the cache, if it is there. Raises RuntimeError or OSError if there can be no cache."""
        try:
            self.compiled = cached_code(self._function, _SIGNATURE)
        except EOFError, pickle.UnpicklingError:
            FunctionCache(self._function).flush()  # A crash of the machine has cut its files short.

    def compile(self) -> None:
        try:
            self.load()
            self.compiled = self.compiled or cfunc(_SIGNATURE, cache=True, **_OPTIONS)(self._function)
        except RuntimeError, OSError:
            _say_once("compiled kernels cannot be kept; set NUMBA_CACHE_DIR to a writable folder with room")
            self.compiled = cfunc(_SIGNATURE, **_OPTIONS)(self._function)


def compile_kernels(n_cores: int = 1) -> None:
    """On a thread of their own: Ctrl-C would wait for LLVM, and then be lost in its callbacks."""
    if all(kernel.compiled for kernel in _KERNELS):
        return
    is_abandoned = False

    def missing() -> Iterator[Kernel]:
        return (kernel for kernel in _KERNELS if kernel.compiled is None and not is_abandoned)

    def compile_with_workers() -> None:
        for kernel in missing():
            kernel.load()
        if n_workers := min(n_cores - 1, len(kernels := [*missing()]) // _KERNELS_PER_WORKER):
            names = [f"{kernel.body.__module__}:{kernel.body.__name__}.compile" for kernel in kernels]
            with shared_out(names, n_workers) as own_share:
                for number in takewhile(lambda _: not is_abandoned, own_share):
                    kernels[number].compile()

    def compile_missing() -> None:
        with _COMPILING:
            with suppress(RuntimeError, OSError):  # Workers hand over their results through the cache.
                compile_with_workers()
            for kernel in missing():
                kernel.compile()

    def try_aside() -> None:
        with suppress(Exception):  # The caller meets the same error below.
            compile_missing()

    try:
        with suppress(RuntimeError):  # The system grants no thread.
            (thread := threading.Thread(target=try_aside)).start()
            thread.join()
        compile_missing()
    finally:
        is_abandoned = True


def address_of(array: np.ndarray) -> int:
    """For a C-ordered array. `array.ctypes` takes four times as long, which is a fifth of a small job."""
    if not array.size:
        return 0
    return addressof(c_char.from_buffer(array)) if array.flags.writeable else array.ctypes.data


class _Slot:
    """One argument: what it must be, and how compiled code unpacks it."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        meaning = getattr(annotation, "__value__", annotation)
        array: Any = meaning.__metadata__ if get_origin(meaning) is Annotated else (None, 0)
        self.dtype, self.ndim = array[0] and np.dtype(array[0]), array[1]
        self.fields = [_Slot(annotation.__annotations__[name]) for name in getattr(annotation, "_fields", ())]
        if self.ndim:
            self.kind = types.Array(getattr(types, self.dtype.name), self.ndim, "C")
        elif self.fields:
            self.kind = types.BaseTuple.from_types([field.kind for field in self.fields], annotation)
        else:
            self.kind = {int: types.int64, Thread: types.int64, bool: types.boolean, float: types.float64}[annotation]

    def unpack(self, context: Any, builder: Any, words: Iterator[Any], thread: Any) -> Any:
        if self.ndim:
            memory = builder.inttoptr(next(words), context.get_data_type(self.kind.dtype).as_pointer())
            return array_at(context, builder, self.kind, memory, [next(words) for _ in range(self.ndim)])
        if self.fields:
            parts = [field.unpack(context, builder, words, thread) for field in self.fields]
            return context.make_tuple(builder, self.kind, parts)
        word = next(words)
        if self.annotation is float:
            return builder.bitcast(word, F64)
        return thread if self.annotation is Thread else context.cast(builder, word, types.int64, self.kind)


def _pack(slots: list[_Slot], values: tuple[Any, ...], words: list[int]) -> None:
    for slot, value in zip(slots, values, strict=True):
        if slot.ndim:
            shape = value.shape
            if value.dtype != slot.dtype or len(shape) != slot.ndim or not value.flags.c_contiguous:
                raise TypeError(f"A kernel expected {slot.kind}, not {value.dtype} of shape {shape}.")
            words.append(address_of(value))
            words += shape
        elif slot.fields:
            _pack(slot.fields, value, words)
        elif slot.annotation is float:
            words += struct.unpack("q", struct.pack("d", value))
        else:
            words.append(value)


def _unpacker(layout: list[_Slot]) -> Any:
    kind = types.BaseTuple.from_types([slot.kind for slot in layout])

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = (builder.load(builder.gep(args[0], [I64(k)])) for k in range(sys.maxsize))
        return context.make_tuple(builder, kind, [slot.unpack(context, builder, words, args[1]) for slot in layout])

    def typing(_: Any, pointer: Any, thread: Any) -> Any:
        # Numba types a function only when the cache does not have it.
        _say_once("compiling kernels for this processor, once per installation")
        return kind(pointer, thread), emit

    return intrinsic(typing)


_body: Any
_unpack: Any


def _entry(words: Any, step: int, task: int, thread: int) -> None:
    _body(step, task, *_unpack(words, thread))  # noqa: F821 (each kernel supplies both names)


@functools.cache
def _say_once(message: str) -> None:
    print(f"harmonium: {message}", file=sys.stderr, flush=True)


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256(repr((config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES)).encode())
    for folder in Path(__file__).parent, Path(formulas.__file__).parent:
        for file in sorted(folder.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]

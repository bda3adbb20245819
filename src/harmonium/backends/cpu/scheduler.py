"""Run a table of kernel calls for many steps, on threads that live only as long as the call.

With no pool there is nothing for a fork to break, or for Python threads to share. Each thread takes
its own share of a kernel's tasks first, which keeps its weights in its own cache, and then what is left
of the others', so a thread that the system has put aside holds up nothing but the task in its hands.
"""

import ctypes
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from harmonium.backends.cpu.calls import call_packed
from harmonium.backends.cpu.compiler import Kernel, Longs1, Longs2, address_of, inline
from harmonium.backends.cpu.lanes import pointer_to
from harmonium.backends.cpu.system_threads import SYSTEM, SystemCalls, give_way, join_thread, start_thread
from harmonium.backends.cpu.vector import I64

# A call's row: the kernel, its packed arguments, its tasks, the steps between its runs, and how many
# calls, from this one on, each task runs in one go. That is zero for those that an earlier call runs.
ADDRESS, ARGUMENTS, N_TASKS, PERIOD, N_FUSED = range(5)

_SPINS_BEFORE_YIELDING = 20_000
_WORDS_APART = 16  # Counters on separate cache lines do not slow each other.
_TASK_BITS = 28
_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 3)


def run(calls: Longs2, start: int, stop: int, n_threads: int) -> None:
    """Each row of `calls` has the columns named above. The threads end within one call, which nothing interrupts."""
    counters = np.zeros((n_threads + 2, _WORDS_APART), np.int64)
    work, function = _work.pack(calls, counters, start, stop, SYSTEM), _work.address
    if n_threads > 1:
        handles = np.zeros(n_threads - 1, np.int64)
        words = _work_together.pack(function, address_of(work), handles, SYSTEM)
        _KERNEL(_work_together.address)(address_of(words), 0, 0, 0)
    else:
        _KERNEL(function)(address_of(work), 0, 0, 0)


def _counter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(pointer_to(context, builder, signature.args[0], args[0], args[1:2], 1), I64.as_pointer())


@intrinsic
def _read(_: Any, counters: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.intp), emit


@intrinsic
def _add(_: Any, counters: Any, row: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _counter(context, builder, signature, args), args[2], "acq_rel")

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def _swap(_: Any, counters: Any, row: Any, expected: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(_counter(context, builder, signature, args), *args[2:], "monotonic")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), emit


@inline
def _claim(counters: Longs2, owner: int, phase: int, share: int) -> int:
    """The next free task of `owner`'s share, or −1. A counter holds its phase above its count."""
    base = phase << _TASK_BITS
    while True:
        seen = _read(counters, owner)
        taken = max(seen - base, 0)
        if taken >= share:
            return -1
        if _swap(counters, owner, seen, base + taken + 1):
            return taken


@Kernel
def _work_together(_step: int, _task: int, function: int, words: int, handles: Longs1, system: SystemCalls) -> None:
    for k in range(len(handles)):
        start_thread(system, handles[k:], function, words)
    call_packed(function, 0, 0, 0, words)
    for handle in handles:
        if handle:
            join_thread(system, handle)


@Kernel
def _work(_step: int, _task: int, calls: Longs2, counters: Longs2, start: int, stop: int, system: SystemCalls) -> None:
    """A new thread gets only the packed arguments, so the first two mean nothing."""
    n_threads = len(counters) - 2  # The last two count the finished tasks, and the threads that have come.
    thread = _add(counters, n_threads + 1, 1)
    phase = due = 0
    for step in range(start, stop):
        for call in range(len(calls)):
            if calls[call, N_FUSED] == 0 or step % calls[call, PERIOD]:
                continue
            n_tasks, finished = calls[call, N_TASKS], 0
            for turn in range(n_threads):
                owner = (thread + turn) % n_threads
                first, last = owner * n_tasks // n_threads, (owner + 1) * n_tasks // n_threads
                for _ in range(first, last):
                    task = _claim(counters, owner, phase, last - first)
                    if task < 0:
                        break
                    for part in range(call, call + calls[call, N_FUSED]):
                        call_packed(calls[part, ADDRESS], step, first + task, thread, calls[part, ARGUMENTS])
                    finished += 1
            _add(counters, n_threads, finished)
            phase += 1
            due += n_tasks
            spins = 0
            while _read(counters, n_threads) < due:
                spins += 1
                if spins > _SPINS_BEFORE_YIELDING:
                    give_way(system)

"""How many threads to use."""

import functools
import math
import os

import joblib

# Rough costs in processor cycles.
_STARTING_A_THREAD = 300_000
_MEETING_AFTER_A_KERNEL = 1_500

_usable_cores = functools.cache(joblib.cpu_count)


def thread_limit(asked: int | None) -> int:
    """By default every usable core, within the limit that joblib and cluster schedulers set for their workers."""
    if asked is not None and asked > 0:
        return min(asked, 4 * int(_usable_cores()))  # Each thread has buffers, and more cannot help.
    limit = os.environ.get("NUMBA_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(limit), _usable_cores())) if limit.isdigit() else int(_usable_cores())


def threads_worth_starting(cycles: float, n_kernel_calls: int) -> int:
    """Time is about cycles / n + overhead · n, which is least at this n."""
    overhead = _STARTING_A_THREAD + _MEETING_AFTER_A_KERNEL * n_kernel_calls
    return max(1, round(math.sqrt(cycles / overhead)))


def elapsed_cycles(cycles: float, n_tasks: int, n_threads: int) -> float:
    """How long a kernel takes when it is shared."""
    n_sharers = max(1, min(n_tasks, n_threads, int(_usable_cores())))
    return min(cycles, cycles / n_sharers + _MEETING_AFTER_A_KERNEL * n_sharers)

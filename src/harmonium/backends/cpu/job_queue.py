"""Share jobs with other Python processes. Compilation holds the interpreter's lock, so threads would not help."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_WORKER = """
import pkgutil, sys
while number := sys.stdin.buffer.raw.read(1):
    pkgutil.resolve_name(sys.argv[1 + number[0]])()
"""


@contextmanager
def shared_out(names: Sequence[str], n_workers: int) -> Iterator[Iterator[int]]:
    """Workers call functions by their `names`. Yield the numbers of those that fall to this process, then wait.

    The queue is a pipe with a byte for each job. A worker may fail unseen, so the caller checks what is left to do.
    """
    # In a frozen or embedding program, the executable is that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    command, environment = (
        [sys.executable, "-P", "-c", _WORKER, *names],
        {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    reading, writing = os.pipe()
    with open(writing, "wb") as queue:
        queue.write(bytes(range(len(names))))
    with open(reading, "rb", buffering=0) as queue, ExitStack() as workers:
        with suppress(OSError):  # The system grants no process.
            for _ in range(n_workers * is_python):
                quiet = subprocess.DEVNULL
                worker = subprocess.Popen(
                    command, stdin=queue, stdout=quiet, stderr=quiet, env=os.environ | environment
                )
                workers.enter_context(worker)
        try:
            yield (number[0] for number in iter(lambda: queue.read(1), b""))
        finally:
            queue.read()  # Leaves the workers nothing more to begin.

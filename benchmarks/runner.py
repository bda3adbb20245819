"""What the benchmark scripts share: clocks, fresh processes and the command line."""

import argparse
import multiprocessing
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

_SHORTEST_LAP = 0.03


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def timed_fit(model, rows):
    return timed(model.set_params(verbose=False).fit, rows)[1]


def race(contenders, n_laps=5):
    """Each one's result from an untimed call, and its median seconds per call.

    They take turns, so that a slow spell of the machine hits them all.
    """
    results = {name: call() for name, call in contenders.items()}
    laps = [[_lap(call) for call in contenders.values()] for _ in range(n_laps)]
    return results, dict(zip(contenders, np.median(laps, axis=0).tolist(), strict=True))


def _lap(call):
    time.sleep(0.1)  # Lets the last contender's threads stop spinning.
    seconds = []
    while sum(seconds) < _SHORTEST_LAP:
        seconds.append(timed(call)[1])
    return np.median(seconds)


def in_fresh_process(function, *arguments, **options):
    """Started by a fork server, because a spawned process would inherit this one's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments, **options).result()


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def command_line(description, data, *, needs_data=True):
    """A parser with what every script takes. `data` says what the folder must hold."""
    sys.stdout.reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs=None if needs_data else "?", help=f"a folder with {data}")
    parser.add_argument(
        "--only", default="", type=re.compile, metavar="PATTERN", help="the names to run (default: all)"
    )
    parser.add_argument("--seed", type=int, default=0)
    return parser


def chosen(parser, names):
    """The arguments, and the names that `--only` finds."""
    parser.epilog = "names:\n" + "\n".join(f"  {name}" for name in names)
    arguments = parser.parse_args()
    if not (found := [name for name in names if arguments.only.search(name)]):
        parser.error(f"--only {arguments.only.pattern!r} matches no name; --help lists them")
    return arguments, found


def measure(parser, figures):
    """Run the chosen figures: functions of the arguments that print what their docstrings describe."""
    by_name = {figure.__name__: figure for figure in figures}
    arguments, names = chosen(parser, by_name)
    for name in names:
        print(f"\n{name}: {by_name[name].__doc__}")
        by_name[name](arguments)

"""The figures of `make bench` that have a limit and no peer. Each yields its title, the measurement and the limit."""

import os
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
from cases import N_HIDDEN, QUIET
from commands import FOLDER, harmonium, python
from mnist import sampled
from runner import race, timed

import harmonium as hm


def _fit(rows):
    return lambda: hm.RBM(N_HIDDEN, n_epochs=1, **QUIET).fit(rows)


def _allocated(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _small_files():
    rows = sampled(np.full((1_000, 20), 0.3))
    np.savetxt(FOLDER / "small.csv", rows, "%d", ",")
    hm.RBM(8, n_epochs=1, **QUIET).fit(rows).save(FOLDER / "small.safetensors")


def growth(grey):
    sizes = sampled(grey), sampled(np.tile(grey, (10, 1)))
    model = _fit(sizes[0])()
    for name, work in {"fit": _fit, "transform": lambda rows: lambda: model.transform(rows)}.items():
        calls = dict(enumerate(map(work, sizes)))
        seconds, peaks = race(calls)[1], [_allocated(call) for call in calls.values()]
        ratios = f"{seconds[1] / seconds[0]:.1f} and {peaks[1] / peaks[0]:.1f} times"
        yield f"Time and allocated memory of `{name}` at ten times the rows", ratios, "11 times"


def busy(grey):
    fit = {"fit": _fit(sampled(np.tile(grey, (5, 1))))}
    alone = race(fit)[1]["fit"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            beside = race(fit)[1]["fit"]
        finally:
            other.kill()
    yield "A training step while another process keeps a core busy", f"{beside / alone:.1f} times as long", "2.5 times"


def start_up(grey):
    _small_files()
    calls = {
        "help": harmonium("--help"),
        "score": harmonium("score small.safetensors small.csv"),
        "import": python("-c", "import sklearn"),
    }
    seconds = race(calls, 3)[1]
    yield "`harmonium --help`", f"{seconds['help']:.2f} s", "0.3 s"
    limit = f"{seconds['import'] + 1:.2f} s: `import sklearn`, plus 1 s"
    yield "`harmonium score` of a small model, warm", f"{seconds['score']:.2f} s", limit


def first_fit(grey):
    _small_files()
    with tempfile.TemporaryDirectory() as empty:
        fit = harmonium("fit small.csv -o first.safetensors", env=os.environ | {"NUMBA_CACHE_DIR": empty})
        yield "The first ever `harmonium fit`, compilation included", f"{timed(fit)[1]:.1f} s", "20 s"


COSTS = {cost.__name__: cost for cost in (growth, busy, start_up, first_fit)}

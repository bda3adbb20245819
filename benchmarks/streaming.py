"""Fit a data set on disk, and the same rows in memory: speed per row, peak private memory and likelihood.

The rows are noisy copies of 100 patterns of MNIST's size and density, sorted by pattern. They are written to a
temporary folder, or to --folder, which is kept for later runs. Each case runs in a process of its own. Linux only.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import harmonium as hm

N_COLUMNS, N_PATTERNS, N_SHARDS = 784, 100, 100
CASES = "memory", "npy", "npy-cold", "npy-checkpoint", "memmap", "parquet", "transform", "score"


def rows_of(patterns, seed, dtype):
    shapes = np.random.default_rng(0).random((N_PATTERNS, N_COLUMNS)) < 0.12
    flips = np.random.default_rng(seed).integers(0, 256, (len(patterns), N_COLUMNS), np.uint8) < 4
    return (shapes[patterns] ^ flips).astype(dtype)


def write_data(folder, kind, n_rows, dtype):
    """Shards of "npy" or "parquet", or one "memmap" file."""
    place = folder / kind
    if place.exists():
        return
    if kind != "parquet" and shutil.disk_usage(folder).free < 1.1 * n_rows * N_COLUMNS * np.dtype(dtype).itemsize:
        sys.exit(f"There is no room in {folder}. Lower --gigabytes, or give another --folder.")
    place.mkdir()
    if kind == "memmap":
        whole = np.lib.format.open_memmap(place / "rows.npy", "w+", dtype, (n_rows, N_COLUMNS))
    for k, numbers in enumerate(np.array_split(np.arange(n_rows), N_SHARDS)):
        rows = rows_of(numbers * N_PATTERNS // n_rows, [1, k], dtype)
        if kind == "memmap":
            whole[numbers] = rows
        elif kind == "npy":
            np.save(place / f"{k}.npy", rows)
        else:
            pd.DataFrame(rows).add_prefix("x").to_parquet(place / f"{k}.parquet")
    os.sync()


def set_cache(place, *, is_warm):
    for path in place.iterdir():
        with open(path, "rb") as file:
            if not is_warm:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while is_warm and file.read(2**24):
                pass


def format_of(case):
    return case if case in ("memmap", "parquet") else "npy"


def run_case(case, options, n_rows):
    place, test = options.folder / format_of(case), rows_of(np.arange(2000) % N_PATTERNS, 2, options.dtype)
    model = hm.RBM(options.hidden, n_epochs=options.epochs, random_state=0, verbose=False).fit(test)
    X = np.load(place / "rows.npy", mmap_mode="r") if case == "memmap" else place
    if case == "memory":
        X = np.empty((n_rows, N_COLUMNS), options.dtype)
        for k, part in enumerate(np.array_split(X, N_SHARDS)):
            part[:] = np.load(place / f"{k}.npy")
    else:
        set_cache(place, is_warm=case != "npy-cold")
    if case == "score":
        model.score(test)  # For the kernels' sake.
    with tempfile.TemporaryDirectory() as scratch:
        model.checkpoint = Path(scratch, "checkpoint") if case == "npy-checkpoint" else None
        began = time.perf_counter()
        getattr(model, case, model.fit)(X)
        seconds = time.perf_counter() - began
    if case in ("transform", "score"):
        return {"rate": n_rows / seconds, "quality": np.nan}
    return {"rate": options.epochs * n_rows / seconds, "quality": model.pseudo_likelihood(test).mean()}


def measure(case, folder):
    """The case's own report, and the peak of its resident memory that no file backs."""
    arguments = [sys.executable, __file__, *sys.argv[1:], "--folder", folder, "--run", case]
    with psutil.Popen(arguments, stdout=subprocess.PIPE) as child:
        peak = 0
        while child.poll() is None:
            memory = child.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
        return json.load(child.stdout) | {"peak": peak}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--dtype", choices=["float32", "uint8"], default="float32")
    parser.add_argument("--hidden", type=int, default=500)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES, help="Speeds are relative to the first.")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--run", help=argparse.SUPPRESS)
    options = parser.parse_args()
    n_rows = int(options.gigabytes * 1e9 / N_COLUMNS / np.dtype(options.dtype).itemsize)
    if options.run:
        print(json.dumps(run_case(options.run, options, n_rows)))
        return
    print(f"{n_rows:,} × {N_COLUMNS} {options.dtype}, {options.hidden} hidden units, {options.epochs} epoch(s)")
    print(f"{'case':16}{'rows/s':>10}{'relative':>10}{'private MB':>12}{'pseudo-likelihood':>19}")
    with nullcontext(options.folder) if options.folder else tempfile.TemporaryDirectory() as folder:
        first = None
        for case in options.cases:
            write_data(Path(folder), format_of(case), n_rows, options.dtype)
            rate, quality, peak = measure(case, folder).values()
            first = first or rate
            print(f"{case:16}{rate:10,.0f}{rate / first:10.0%}{peak / 1e6:12,.0f}{quality:19.2f}", flush=True)


if __name__ == "__main__":
    main()

"""Threads, forks, imports, and compiling for other processors."""

import ctypes
import errno
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.backends.cpu import scheduler
from harmonium.backends.cpu.job_queue import shared_out


def fitted_weights(seed):
    rows = np.random.default_rng(0).random((2_000, 200))
    return hm.RBM(150, n_epochs=5, random_state=seed, n_threads=2).fit(rows).weights_


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_python_threads_give_the_same_models():
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fitted_weights, range(8))), [*map(fitted_weights, range(8))])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes_work_while_the_parent_is_training(start):
    expected = [fitted_weights(seed) for seed in range(2)]
    with ThreadPoolExecutor(1) as busy:
        busy.map(fitted_weights, range(10))
        with multiprocessing.get_context(start).Pool(2) as pool:
            np.testing.assert_array_equal(pool.map_async(fitted_weights, range(2)).get(timeout=120), expected)


def test_the_host_programs_state_is_left_alone(tmp_path):
    assert python(Path(__file__).with_name("host_state.py"), tmp_path).stdout == "[]\n"


def test_a_system_that_grants_no_threads_gives_the_same_model(monkeypatch):
    expected = fitted_weights(0)
    refuse = mock.Mock(return_value=errno.EAGAIN)
    stand_in = ctypes.CFUNCTYPE(ctypes.c_int)(refuse)
    monkeypatch.setattr(
        scheduler, "SYSTEM", scheduler.SYSTEM._replace(start=ctypes.cast(stand_in, ctypes.c_void_p).value)
    )
    np.testing.assert_array_equal(fitted_weights(0), expected)
    assert refuse.called


@pytest.mark.parametrize(("size", "n_rows", "n_threads"), [(16, 10, 1), (2_048, 1_024, 64)])
def test_a_larger_machine_is_used_as_far_as_the_work_can_be_shared(size, n_rows, n_threads, monkeypatch):
    monkeypatch.setattr("harmonium.backends.cpu.threads._usable_cores", lambda: 64)
    monkeypatch.setattr("harmonium.backends.cpu.scheduler.run", run := mock.Mock())
    backend = get_backend("cpu", 64)
    program, inputs = backend.program(), [(backend.binary_states(n_rows, size), backend.zeros((size, size)))]
    program.field(backend.real_states(n_rows, size), backend.zeros((size,)), inputs)
    program.run(0, 10_000)
    assert run.call_args_list[0].args[3] == n_threads


def test_importing_is_lazy():
    code = "import sys, harmonium, harmonium.cli; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert python("-c", code).stdout.strip() == "set()"


def test_kernels_compile_once_with_a_message_and_again_if_the_cache_is_damaged(tmp_path):
    code = "import harmonium as hm; hm.RBM(2, n_epochs=1, n_threads=2).fit([[0, 1]])"
    assert python("-c", code, NUMBA_CACHE_DIR=str(tmp_path)).stderr.count("compiling") == 1
    assert python("-c", code + ".sample()", NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""

    (cut,) = tmp_path.rglob("*clamp*.nbc")
    cut.write_bytes(b"")
    assert "compiling" in python("-c", code, NUMBA_CACHE_DIR=str(tmp_path)).stderr
    assert cut.stat().st_size


def test_each_job_goes_to_one_process(tmp_path, monkeypatch):
    notes = tmp_path / "notes"
    (tmp_path / "jobs.py").write_text(f"def note(): open({str(notes)!r}, 'a').write('.')")
    monkeypatch.syspath_prepend(tmp_path)
    with shared_out(["jobs:note"] * 9, 2) as own_share:
        first, deadline = next(own_share), time.monotonic() + 60
        while not notes.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        own = [first, *own_share]
    assert len(own) + len(notes.read_text()) == 9


@pytest.mark.parametrize("executable", ["", "/missing/python", "/opt/frozen-app"])
def test_without_workers_all_jobs_stay_with_the_caller(executable, monkeypatch):
    monkeypatch.setattr(sys, "executable", executable)
    with shared_out(["jobs:note"] * 9, 2) as own_share:
        assert [*own_share] == [*range(9)]


BOUNDS_CHECKED, OLDEST_PROCESSOR = {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}


@pytest.mark.parametrize("environment", [BOUNDS_CHECKED, OLDEST_PROCESSOR], ids=["bounds checked", "oldest processor"])
def test_kernels_pass_when_compiled_otherwise(environment, tmp_path, is_thorough):
    names = ["kernels", *["general_mathematics", "tables", "bounds"] * (is_thorough or environment is BOUNDS_CHECKED)]
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in names]
    some = "test_kernels or test_bounds or mixed or relu or blocks or unrated or empty_rows"
    done = python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", some, *files, NUMBA_CACHE_DIR=str(tmp_path), **environment
    )
    assert " passed" in done.stdout

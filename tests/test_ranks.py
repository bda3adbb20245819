"""Two processes under torchrun. They draw the random numbers that one would, so results differ only by rounding."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenarios import BITS, FITS, fitted, largest_difference, learned
from torch_devices import HAS_GPU, torch

pytestmark = pytest.mark.xdist_group("ranks")
GPUS = "cuda" if torch.cuda.device_count() > 1 else "cuda:0"


def torchrun(*arguments):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", Path(__file__).with_name("on_ranks.py"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=400)


@pytest.fixture(scope="module", params=["torch:cpu", *[GPUS] * HAS_GPU])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def folder(device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    np.save(folder / "rows.npy", BITS)
    assert torchrun("die", folder, device).returncode != 0
    assert (folder / "run").exists()
    done = torchrun("fit_everything", folder, device)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(2)]


@pytest.mark.parametrize("name", [*FITS, "unseeded", "resumed"])
def test_both_ranks_return_the_same_model(results, name):
    assert largest_difference(results[0][name], results[1][name]) == 0


@pytest.mark.parametrize("name", FITS)
def test_two_ranks_learn_what_one_does(results, device, name):
    tolerance = 1e-4 if device == "torch:cpu" else 1e-2
    assert largest_difference(results[0][name], learned(fitted(name, "cpu"))) < tolerance


def test_annealing_runs_are_shared(results):
    alone = fitted("pcd", "cpu").log_partition("ais", n_temperatures=9, n_runs=7)
    assert results[0]["log Z"] == results[1]["log Z"]
    assert results[0]["log Z"].value == pytest.approx(alone.value, abs=1e-4)


def test_after_a_rank_has_died_a_restart_resumes(results):
    assert results[0]["slices after resuming"] == 5  # Of 8.
    assert largest_difference(results[0]["resumed"], results[0]["unbroken"]) == 0


def test_one_rank_writes(folder):
    assert [path.name for path in folder.glob("*.safetensors")] == ["0.safetensors"]

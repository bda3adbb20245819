"""What each process of `test_ranks.py` runs: a script that knows nothing of ranks but where to leave its results."""

import os
import pickle
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from scenarios import BITS, FITS, fitted, learned

import harmonium as hm
from harmonium.backends import Program
from harmonium.cli import main
from harmonium.estimators import checkpoint
from harmonium.learning.trainer import Trainer

RESUMED = {"n_hidden": 5, "n_epochs": 10, "batch_size": 9, "random_state": 0}


def fit_everything(folder, device, rank):
    found = {name: learned(fitted(name, device)) for name in FITS}
    unseeded = hm.RBM(5, n_epochs=3, validation_fraction=0.2, device=device).fit(BITS)
    found["unseeded"] = learned(unseeded)
    found["log Z"] = fitted("pcd", "cpu").set_params(device=device).log_partition("ais", n_temperatures=9, n_runs=7)
    with pytest.raises(ValueError, match="Rank 1 has other rows"):
        hm.RBM(5, device=device).fit(BITS[rank::2])
    if rank == 0:
        unseeded.score(BITS)  # An exact score needs no other rank.
    with pytest.raises(ValueError, match="Make the same calls"):
        unseeded.fit(BITS) if rank else unseeded.log_partition("ais")
    with ThreadPoolExecutor(1) as threads, ProcessPoolExecutor(1, get_context("spawn")) as processes:
        for workers in (threads, processes) if rank else ():
            assert workers.submit(fitted, "gaps", device).result().n_features_in_ == 9
    with pytest.raises(FileNotFoundError):
        hm.RBM(5, device=device, checkpoint=folder / "absent" / "run").fit(BITS)
    main(
        f"fit {folder}/rows.npy -o {folder}/{rank}.safetensors --epochs 1 --device {device}".split(),
        standalone_mode=False,
    )

    advance, calls = Trainer.advance, []
    Trainer.advance = lambda trainer: calls.append(advance(trainer))
    found["resumed"] = learned(hm.RBM(**RESUMED, device=device, checkpoint=folder / "run").fit(BITS))
    found["slices after resuming"] = len(calls)
    found["unbroken"] = learned(hm.RBM(**RESUMED, device=device).fit(BITS))
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(found))


def die(folder, device, rank):
    advance = Trainer.advance

    def advance_or_die(trainer):
        if rank == 1 and trainer.run.n_steps > 20:
            os.kill(os.getpid(), signal.SIGKILL)
        advance(trainer)

    Trainer.advance = advance_or_die
    hm.RBM(**RESUMED, device=device, checkpoint=folder / "run").fit(BITS)


if __name__ == "__main__":
    Program.steps_per_slice = 7
    checkpoint._SECONDS_BETWEEN_WRITES, checkpoint._LARGEST_SHARE_OF_TIME = 0, float("inf")
    if sys.argv[3] == "cuda:0":  # NCCL refuses two ranks on one GPU.
        import torch.distributed

        torch.distributed.init_process_group("gloo")
    globals()[sys.argv[1]](Path(sys.argv[2]), sys.argv[3], int(os.environ["RANK"]))

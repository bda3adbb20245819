"""Interrupt and kill runs of MNIST's size at random times."""

import multiprocessing
import os
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
from mnist import sampled, stand_in_images
from runner import command_line, measure, timed
from sklearn.base import clone

import harmonium as hm

FORK = multiprocessing.get_context("fork")
DEEP = {"hidden_layer_sizes": (500, 100), "pretraining_epochs": 2, "n_epochs": 3}
MODELS = [
    hm.RBM(500, effort=0.02),
    hm.RBM(500, method="ptt", n_epochs=8, validation_fraction=0.1),
    hm.BoltzmannMachine(100, n_epochs=4, validation_fraction=0.1),
    hm.DeepBoltzmannMachine(**DEEP),
    hm.DeepAutoencoder(**DEEP),
    hm.DeepClassifier(pretraining="dbn", **DEEP),
]


def _images(arguments):
    n_rows = 10_000
    return sampled(stand_in_images(n_rows)), np.arange(n_rows) % 10, np.random.default_rng(arguments.seed)


def _fit_until_ctrl_c(model, X, y, answered):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        while True:
            model.fit(X, y)
    except KeyboardInterrupt:
        answered.value = time.monotonic()


def ctrl_c(arguments):
    """The longest wait for `KeyboardInterrupt`, of five presses for each model."""
    (X, y, rng), answered = _images(arguments), FORK.Value("d")
    for model in MODELS:
        duration, delays = timed(clone(model).fit, X, y)[1], []
        for _ in range(5):
            (child := FORK.Process(target=_fit_until_ctrl_c, args=(model, X, y, answered))).start()
            time.sleep(0.1 + rng.random() * duration)
            pressed = time.monotonic()
            os.kill(child.pid, signal.SIGINT)
            child.join()
            assert answered.value > pressed
            delays.append(answered.value - pressed)
        print(f"{type(model).__name__} answers Ctrl-C within {max(delays):.2f} s")


def kills(arguments):
    """Each run is killed up to six times, resumed from its checkpoint, and compared with an unbroken one."""
    X, y, rng = _images(arguments)
    for model in MODELS:
        model, n_kills = clone(model).set_params(random_state=0), 0
        duration = timed(model.fit, X, y)[1]
        while n_kills < 17:
            with tempfile.TemporaryDirectory() as folder:
                resumed = clone(model).set_params(checkpoint=Path(folder, "run"))
                for _ in range(6):
                    (child := FORK.Process(target=resumed.fit, args=(X, y))).start()
                    child.join(rng.random() * duration / 2)
                    child.kill()
                    child.join()
                    assert child.exitcode in (0, -signal.SIGKILL)
                    n_kills += child.exitcode != 0
                np.testing.assert_equal(resumed.fit(X, y)._document(), model._document())
        print(f"{type(model).__name__} is the same, bit for bit, after {n_kills} kills")


if __name__ == "__main__":
    measure(command_line(__doc__, "nothing: the images are made up", needs_data=False), [ctrl_c, kills])

"""A program that uses much of harmonium, and prints which of its own settings that has changed."""

import gc
import locale
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import warnings

import matplotlib
import matplotlib.figure
import numba
import numpy as np
import pandas as pd
import psutil
import sklearn.neural_network
import threadpoolctl


def state():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "signals": [signal.getsignal(number) for number in sorted(signal.valid_signals())],
        "threads": (threading.active_count(), psutil.Process().children()),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), gc.get_threshold(), gc.isenabled()),
        "hooks": (sys.stdout, sys.stderr, sys.excepthook, sys.unraisablehook, list(sys.path)),
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "generators": (random.getstate(), str(np.random.get_state())),  # noqa: NPY002
        "numpy": (np.geterr(), np.get_printoptions()),
        "subnormal numbers": np.float32(1e-38) / np.float32(8) > 0,
        "thread pools": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "scikit-learn": sklearn.get_config(),
        "matplotlib": (str(dict.items(matplotlib.rcParams)), "matplotlib.pyplot" in sys.modules),
    }


def use_harmonium(folder):
    import harmonium as hm
    from harmonium import plots
    from harmonium.diagnostics import Diagnosis

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(["x", "y", None], 99), "b": rng.normal(size=99), "c": rng.random(99) < 0.5})
    model = hm.RBM(4, n_epochs=2, checkpoint=f"{folder}/run", verbose=True).fit(X)
    hm.load(f"{folder}/run").impute(X), model.sample(3), model.log_likelihood(X)
    hm.DeepClassifier((3,), n_epochs=1, pretraining_epochs=1).fit(X, np.arange(99) % 2).predict(X)
    hm.RBM(150, n_epochs=2, n_threads=2).fit(rng.random((2_000, 200)))
    plots.plot_learning(Diagnosis(model, X)).savefig(f"{folder}/learning.png")


if __name__ == "__main__":
    before = state()
    use_harmonium(sys.argv[1])
    print([name for name, value in state().items() if value != before[name]])

"""The inputs of the speed table. Each case differs from the usual one in one respect."""

import os
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from mnist import grey_images, sampled, stand_in_images
from scipy import sparse
from sklearn.datasets import load_digits

import harmonium as hm

N_ROWS, N_HIDDEN = 10_000, 500
DROPOUT = 0.2
QUIET = {"random_state": 0, "verbose": False}
_BRIEFLY = {"pretraining_epochs": 5, "n_epochs": 1, **QUIET}


@dataclass
class Case:
    """Rows, and models that are trained on them on first use: speed depends on how many units are on."""

    rows: np.ndarray
    n_hidden: int = N_HIDDEN
    is_sparse: bool = False
    n_steps: int = 100  # Of sampling and annealing.
    labels: np.ndarray = field(init=False)

    def __post_init__(self):
        self.rows = np.ascontiguousarray(self.rows, np.float32)
        self.labels = (self.rows @ np.random.default_rng(0).normal(size=(self.rows.shape[1], 10))).argmax(axis=1)

    @cached_property
    def given(self):
        """The rows as harmonium and scikit-learn get them. JAX and PyTorch get them dense."""
        return sparse.csr_array(self.rows) if self.is_sparse else self.rows

    @cached_property
    def some(self):
        """For the slower methods."""
        return self.rows[:2_000]

    @cached_property
    def with_gaps(self):
        return np.where(np.random.default_rng(0).random(self.some.shape) < 0.2, np.float32("nan"), self.some)[:500]

    @cached_property
    def letters(self):
        """Mutants of twenty random proteins of 60 sites."""
        rng = np.random.default_rng(0)
        codes = rng.integers(21, size=(20, 60))[rng.integers(20, size=2_000)]
        return np.where(rng.random(codes.shape) < 0.4, rng.integers(21, size=codes.shape), codes)

    @cached_property
    def rbm(self):
        return hm.RBM(self.n_hidden, n_epochs=20, **QUIET).fit(self.rows[:N_ROWS])

    @cached_property
    def dbm(self):
        return hm.DeepBoltzmannMachine((self.n_hidden, 2 * self.n_hidden), **_BRIEFLY).fit(self.rows)

    @cached_property
    def dbn(self):
        return hm.DeepBeliefNetwork((self.n_hidden, 2 * self.n_hidden), **_BRIEFLY).fit(self.rows)

    @cached_property
    def autoencoder(self):
        return hm.DeepAutoencoder((2 * self.n_hidden, self.n_hidden, self.n_hidden // 2, 30), **_BRIEFLY).fit(self.some)

    @cached_property
    def classifier(self):
        return self._predictor(hm.DeepClassifier, self.labels)

    @cached_property
    def regressor(self):
        return self._predictor(hm.DeepRegressor, self.labels.astype(np.float32))

    def _predictor(self, kind, targets):
        return kind((self.n_hidden,) * 2, dropout=DROPOUT, input_dropout=DROPOUT, **_BRIEFLY).fit(self.rows, targets)


def images(data, n_rows=N_ROWS):
    return stand_in_images(n_rows) if data is None else np.resize(grey_images(data), (n_rows, 784))


def _flips(share):
    return sampled(np.full((N_ROWS, 784), share, np.float32))


# From the grey images to a case.
CASES = {
    "usual": lambda grey: Case(sampled(grey)),
    "tiny": lambda grey: Case(sampled(load_digits().data[:1_000] / 16), 32),
    "small model": lambda grey: Case(sampled(np.resize(load_digits().data / 16, (N_ROWS, 64))), 32),
    "10x rows": lambda grey: Case(sampled(np.tile(grey, (10, 1)))),
    "10x weights": lambda grey: Case(sampled(np.tile(grey[:2_000], 3)[:, :2_000]), 2_000, n_steps=20),
    "odd sizes": lambda grey: Case(sampled(grey[:, :769]), 513),
    "grey": lambda grey: Case(grey),
    "sparse matrix": lambda grey: Case(sampled(grey), is_sparse=True),
    "2% ones": lambda grey: Case(_flips(0.02)),
    "50% ones": lambda grey: Case(_flips(0.5)),
    "87% ones": lambda grey: Case(1 - sampled(grey)),
}

# The usual case again, in a process that starts under these variables.
ENVIRONMENTS = {
    "one thread": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NPROC": "1"},
    "AVX2": {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa=AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
    },
}

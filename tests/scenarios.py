"""Short fits that together use every primitive. All back ends draw the same random numbers, so results nearly agree."""

from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.base import clone

import harmonium as hm

rng = np.random.default_rng(0)
GREY = rng.beta(0.3, 0.5, (45, 9))
BITS, LABELS = (GREY > 0.5).astype(np.uint8), np.arange(45) % 3
WIDE = rng.random((1100, 150)) < rng.random(150)
LETTERS = rng.integers(0, [3, 5, 4, 3, 9, 3, 3], (45, 7))
MIXED = np.column_stack([BITS[:, :3], LETTERS[:, :2], rng.normal(size=(45, 2))])
GAPPY = np.where(rng.random(BITS.shape) < 0.2, np.nan, BITS)
STARS = sparse.csr_array(rng.integers(1, 4, (45, 12)) * (rng.random((45, 12)) < 0.6))
RING = sparse.csr_array(np.roll(np.eye(150), 1, 0) + np.roll(np.eye(150), -1, 0))

SHORT = {"n_epochs": 1, "batch_size": 19, "learning_rate": 0.3, "validation_fraction": 0, "random_state": 0}
STACK = SHORT | {"pretraining_epochs": 1, "batch_size": 45}
KINDS = ["binary"] * 3 + ["categorical"] * 2 + ["gaussian"] * 2
FITS = {
    "pcd": (hm.RBM(6, n_chains=7, optimizer="adam", **SHORT), BITS),
    "cd on pixels": (hm.RBM(6, method="cd", weight_decay=0.1, centering=False, **SHORT), np.uint8(255 * GREY)),
    "large batches": (hm.RBM(70, **SHORT | {"batch_size": 1100}), sparse.csr_array(WIDE)),
    "tempering": (hm.RBM(4, method="pt", n_chains=5, **SHORT), BITS),
    "trajectory": (hm.RBM(4, method="ptt", n_chains=5, **SHORT), BITS),
    "gaps": (hm.RBM(4, **SHORT | {"batch_size": 45}), GAPPY),
    "mixed and relu": (hm.RBM(4, visible=KINDS, hidden="relu", method="pcd", **SHORT | {"learning_rate": 0.03}), MIXED),
    "gaussian": (hm.RBM(4, visible="gaussian", method="cd", **SHORT), GREY),
    "ratings": (hm.RBM(4, absent="unknown", **SHORT), STARS),
    "general": (hm.BoltzmannMachine(3, inference="mean_field", l1=0.01, **SHORT | {"batch_size": 45}), BITS),
    "coupled mixture": (hm.BoltzmannMachine(2, visible=KINDS, method="pcd", **SHORT | {"learning_rate": 0.05}), MIXED),
    "potts": (hm.BoltzmannMachine(0, visible="categorical", method="pcd", **SHORT), LETTERS),
    "pseudo-likelihood": (hm.BoltzmannMachine(0, method="pseudo_likelihood", **SHORT), WIDE[:45]),
    "ring": (hm.BoltzmannMachine(0, visible_mask=RING, method="pcd", n_chains=16, **SHORT), WIDE[:45]),
    "deep machine": (hm.DeepBoltzmannMachine((5, 4), **STACK), BITS),
    "belief network": (hm.DeepBeliefNetwork((5, 4), **STACK), BITS),
    "autoencoder": (hm.DeepAutoencoder((5, 2), **STACK | {"learning_rate": 0.03}), GREY),
    "classifier": (hm.DeepClassifier((5,), dropout=0.2, **STACK), GREY, LABELS),
}


@mock.patch("harmonium.backends.cpu.recorder.HAS_PAIRS", False)
def fitted(name, device, *, continues=False):
    """The CPU is the devices' reference, and so multiplies in float32 here."""
    model, *data = FITS[name]
    # Upper layers train on rounded means, whose last bits pick the random numbers. So stacks start alike.
    if continues or "pretraining_epochs" in model.get_params():
        return clone(model).fit(*data).set_params(device=device, warm_start=True).fit(*data)
    return clone(model).set_params(device=device).fit(*data)


def learned(model):
    """Every parameter, and the error that training recorded."""
    return [*map(np.asarray, model._parameters()), np.array([record["error"] for record in model.history_])]


def uses(name, device):
    """What a model that was fitted on the CPU computes on the device."""
    model, rows = fitted(name, "cpu").set_params(device=device), FITS[name][1][:20]
    log_z = model.log_partition("ais", n_temperatures=3, n_runs=9)
    return [model.transform(rows), model.pseudo_likelihood(rows), model.sample(9, n_steps=2), np.array(log_z.value)]


def largest_difference(found, expected):
    """Relative to each array's size, or for parameters that have hardly moved to a change of 0.03."""
    pairs = [(np.float64(x), np.float64(y)) for x, y in zip(found, expected, strict=True)]
    return max(np.linalg.norm(x - y) / max(np.linalg.norm(y), 0.03) for x, y in pairs)

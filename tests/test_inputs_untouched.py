"""No method writes to what it is given, not even to tidy it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import harmonium as hm

DEEP = {"hidden_layer_sizes": (3, 2), "pretraining_epochs": 1, "n_epochs": 1}
MODELS = [
    hm.RBM(3, n_epochs=1),
    hm.BoltzmannMachine(2, n_epochs=1),
    hm.DeepBoltzmannMachine(**DEEP),
    hm.DeepAutoencoder(**DEEP),
    hm.DeepClassifier(**DEEP),
    hm.DeepRegressor(**DEEP),
    hm.BernoulliRBM(3, n_iter=1),
]
METHODS = "transform", "reconstruct", "impute", "free_energy", "pseudo_likelihood", "score_samples", "predict", "gibbs"


def untidy(bits):
    """With unsorted indices, every entry in two halves, and stored zeros."""
    columns = np.tile(np.arange(bits.shape[1])[::-1], 2)
    entries = (bits[:, columns] / 2).ravel(), np.tile(columns, len(bits)), np.arange(len(bits) + 1) * len(columns)
    return sparse.csr_array(entries, bits.shape)


def with_gaps(values):
    return np.where(np.eye(*values.shape), np.nan, values).astype(values.dtype)


FORMS = {
    "bits": lambda bits: bits.copy(),
    "sparse": untidy,
    "gaps": with_gaps,
    "pixels": lambda bits: with_gaps(255 * bits),
    "reals": lambda bits: with_gaps(bits + np.arange(len(bits))[:, None] / 7),
    "frame": lambda bits: pd.DataFrame(with_gaps(bits)).assign(text=np.where(bits[:, 0], "a", "b")).rename(columns=str),
}


def content(X):
    return pickle.dumps((X.data, X.indices, X.indptr) if sparse.issparse(X) else X.copy())


@pytest.mark.parametrize("form", FORMS)
def test_rows_labels_and_weights_are_left_as_they_were(form, digits):
    given = X, y, weights = FORMS[form](digits[:12, 18:23]), np.arange(12.0) % 2, np.linspace(0.5, 2, 12)
    before = [*map(content, given)]
    for model in map(clone, MODELS):
        if not isinstance(model, hm.BernoulliRBM):
            model.fit(X, y, sample_weight=weights)
        elif form in ("bits", "sparse"):
            model.fit(X)
        else:
            continue
        for name in METHODS:
            if hasattr(model, name):
                getattr(model, name)(X)
        assert [*map(content, given)] == before, model


def test_training_on_leaves_given_parameters_as_they_were(digits):
    parameters = np.ones((64, 2), np.float32), np.ones(64, np.float32), np.ones(2, np.float32)
    model = hm.RBM.from_parameters(*parameters)
    model.weights_ = parameters[0]
    assert (model.partial_fit(digits).weights_ != 1).any()
    assert all((values == 1).all() for values in parameters)

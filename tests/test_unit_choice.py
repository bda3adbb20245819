"""Tables whose values alone would suggest the wrong units."""

import numpy as np
import pandas as pd
import pytest

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.data.encoding import Encoding


def units_of(X):
    return set(Encoding.learn(get_backend("cpu", 1), X)[0].column_units)


def test_measurements_that_reach_255_are_no_pixels():
    X = np.random.default_rng(0).integers([120, 90, 20], [256, 200, 80], (300, 3))
    X[0, 0] = 255
    frame = pd.DataFrame(X, columns=["chol", "sbp", "age"])
    for table in X, frame, frame.astype(np.uint8), frame[["chol", "sbp"]], frame.mask(frame == 130):
        assert units_of(table) == {"gaussian"}


def test_named_proportions_predict_each_other():
    rng = np.random.default_rng(0)
    a = rng.beta(5, 20, 300)
    frame = pd.DataFrame({"a": a, "b": (1.8 * a + rng.normal(0, 0.02, 300)).clip(0, 1)})
    model = hm.RBM(8, n_epochs=300, random_state=0).fit(frame)
    assert (model.impute(frame.assign(b=np.nan))["b"] - frame["b"]).std() < frame["b"].std() / 2
    assert units_of(frame.to_numpy()) == {"binary"}


@pytest.mark.parametrize("name", ["pixel{}".format, "{0}x{0}".format, int, lambda k: "p" * (k + 1)])
def test_images_in_frames_stay_binary(name, grey_digits):
    for images in grey_digits[:200], np.rint(255 * grey_digits[:200]):
        frame = pd.DataFrame(images, columns=[*map(name, range(64))])
        assert units_of(frame) == units_of(frame.assign(label=1)) == units_of(images[:, 16:40]) == {"binary"}


def test_stacked_rbms_stay_binary_under_pandas_output(digits):
    features = hm.RBM(3, n_epochs=1).set_output(transform="pandas").fit_transform(digits[:100])
    assert units_of(features) == {"binary"}


@pytest.mark.parametrize("kind", [hm.RBM, hm.DeepBoltzmannMachine, hm.DeepAutoencoder])
def test_a_small_first_batch_makes_no_categories_of_measurements(kind):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=50), rng.integers(20, 80, 50), np.arange(50) % 2]
    model = kind(4) if kind is hm.RBM else kind(4, pretraining_epochs=1)
    with pytest.raises(ValueError, match=r"column 0 has too few values.*larger batch"):
        model.partial_fit(X[:1])
    assert model.partial_fit(X[:10]).partial_fit(X[10:]).visible_units_ == ["gaussian", "gaussian", "binary"]


@pytest.mark.parametrize("offset", [0, 0.5])
def test_networks_learn_from_faint_columns(offset, tmp_path):
    X = np.random.default_rng(0).random((300, 3)) * 0.01
    X, y, settings = X + offset, X @ [100, 200, -100], {"n_epochs": 60, "pretraining_epochs": 2, "random_state": 0}
    hm.DeepRegressor(32, **settings).fit(X[:200], y[:200]).save(tmp_path / "model")
    model = hm.load(tmp_path / "model")
    assert model.visible_units_ == ["binary"] * 3
    assert model.score(X[200:], y[200:]) > 0.95
    beyond = offset + np.array([[0.005, 0.01, 0.005], [0.005, 0.013, 0.005]])
    assert np.diff(model.predict(beyond)) > 0.3  # The true gain is 0.6.

    autoencoder = hm.DeepAutoencoder((32, 3), **settings).fit(X)
    assert (autoencoder.reconstruct(X) - X).std() < X.std() / 3
    assert autoencoder.reconstruction_error(X[:1] + 0.1) > 100 * autoencoder.reconstruction_error(X).max()
    with pytest.warns(UserWarning, match=r"900 cells.*clipped"):
        autoencoder.set_params(warm_start=True, n_epochs=1).fit(X + 0.1)


def test_a_rare_value_outside_a_streams_sample_ends_the_stretching_of_its_column(monkeypatch, tmp_path):
    monkeypatch.setattr("harmonium.data.large.tables.LargeTable.sample_numbers", lambda _: np.arange(100))
    X = np.random.default_rng(0).random((300, 3)) * 0.01
    X[250, 0] = 0.9
    np.save(tmp_path / "shard.npy", X)
    model = hm.DeepAutoencoder(2, n_epochs=1, pretraining_epochs=1).fit(tmp_path)
    np.testing.assert_allclose(model.encoding_.ranges[1], [1, 0.01, 0.01], rtol=0.1)


def test_images_are_not_stretched(grey_digits):
    assert hm.DeepAutoencoder(2, n_epochs=1).fit(grey_digits).encoding_.is_plain


@pytest.mark.parametrize("name", ["StudentNo", "Student Number", "STUDENT_NO.", "matrikelnr", "zip code", "OrderKey"])
def test_distinct_whole_numbers_under_the_name_of_a_code_are_ignored(name):
    codes = np.random.default_rng(0).permutation(1000)[:40]
    frame = pd.DataFrame({name: codes, "bit": codes % 2})
    assert units_of(frame) == {"ignored", "binary"}
    for table in frame[:20], frame.iloc[[0, *range(40)]], frame / [3, 1], frame.rename(columns={name: "casino"}):
        assert units_of(table) == {"gaussian", "binary"}

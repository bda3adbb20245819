import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
from oracle import random_parameters

import harmonium as hm
from harmonium.storage import model_file


@pytest.fixture
def model(digits):
    frame = pd.DataFrame(digits[:, 20:26] * 255, columns=["tensor", "é", "=1", "d", "e", "f"])
    return hm.RBM(3, n_epochs=2, random_state=np.int64(1)).fit(frame)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_model_opens_whole(model, path):
    loaded = hm.load(path)
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)
    pd.testing.assert_frame_equal(loaded.sample(20, n_steps=5), model.sample(20, n_steps=5))
    np.testing.assert_array_equal(loaded.base_rates_, model.base_rates_)
    np.testing.assert_array_equal(safetensors.numpy.load_file(path)["weights"], model.weights_)


@pytest.mark.parametrize(
    ("name", "scores"),
    [("rbm", [-5.1722, -5.6864, -4.514]), ("bm", [-5.1235, -5.6284, -4.5159]), ("dbm", [-5.226, -5.5289, -4.6642])],
)
def test_a_file_of_format_version_1_still_opens_and_trains_on(name, scores):
    model = hm.load(Path(__file__).parent / "models" / f"{name}-v1.safetensors")
    rows = pd.DataFrame({"vote": ["y", "n", None], "colour": ["red", "blue", "green"], "size": [1.5, 20.25, 3.0]})
    np.testing.assert_allclose(model.score_samples(rows), scores, atol=1e-3)
    assert model.partial_fit(rows).history_[-1]["epoch"] == 4


def test_a_file_never_names_a_path_to_write_to(digits, tmp_path):
    hm.RBM(2, n_epochs=1, checkpoint=tmp_path / "run").fit(digits)
    assert hm.load(tmp_path / "run").checkpoint is None


def test_a_cut_or_altered_file_is_an_error_or_the_right_model(model, path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(hm.ModelFileError, match="truncated"):
            hm.load(path)
    for place in range(0, len(whole), 5):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = hm.load(path)
        except hm.ModelFileError:
            continue
        assert loaded.get_params() == model.get_params()
        np.testing.assert_array_equal(loaded.weights_, model.weights_)


def test_foreign_files_are_refused(model, path):
    path.write_bytes(pickle.dumps(model))
    with pytest.raises(hm.ModelFileError, match="not a harmonium model"):
        hm.load(path)
    safetensors.numpy.save_file({"weights": model.weights_}, path)
    with pytest.raises(hm.ModelFileError, match="not a harmonium model"):
        hm.load(path)


def test_a_newer_file_asks_for_an_upgrade(model, path, monkeypatch):
    model_file.write_document(path, {**model_file.read_document(path), "model": "Transformer"})
    with pytest.raises(hm.ModelFileError, match="Upgrade"):
        hm.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        model.save(path)
    with pytest.raises(hm.ModelFileError, match=r"version 99.*Upgrade"):
        hm.load(path)


@pytest.mark.parametrize("method", ["save", "to_mat"])
def test_a_failed_save_leaves_the_old_file_whole(model, path, monkeypatch, method):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    model.weights_ = model.weights_ + 1
    with pytest.raises(OSError, match=r"No space.*model\.safetensors"):
        getattr(model, method)(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        (1, "vishid visbiases hidrecbiases"),
        (1, "vishid visbiases hidbiases"),
        (3, "hidpen2 hidgenbiases2 penrecbiases2"),
    ],
)
def test_mat_files_carry_the_2006_names(tmp_path, layer, names):
    variables = dict(zip(names.split(), map(np.atleast_2d, random_parameters(5, 3)), strict=True))
    scipy.io.savemat(tmp_path / "in.mat", variables)
    hm.load(tmp_path / "in.mat").to_mat(tmp_path / "out.mat", layer)
    out = scipy.io.loadmat(tmp_path / "out.mat")
    for name, values in variables.items():
        np.testing.assert_array_equal(out[name], values, strict=True)


def test_bad_mat_files_name_their_cause(model, tmp_path):
    path = tmp_path / "weights.mat"
    with pytest.raises(ValueError, match="Gaussian"):
        model.to_mat(path, layer=4)
    hm.RBM.from_parameters([[1.0]], [0], [0], hidden="gaussian").to_mat(path)
    assert hm.load(path).hidden == "gaussian"
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(hm.ModelFileError, match="truncated"):
        hm.load(path)
    scipy.io.savemat(path, {"x": 1})
    with pytest.raises(hm.ModelFileError, match="vishid"):
        hm.load(path)

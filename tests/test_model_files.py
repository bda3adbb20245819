import os
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
from oracle import random_parameters

import harmonium as hm
from harmonium.data.writers import write_table
from harmonium.storage import model_file

FILES = Path(__file__).parent / "models"
ROWS = pd.DataFrame({"vote": ["y", "n", None], "colour": ["red", "blue", "green"], "size": [1.5, 20.25, 3.0]})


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
    model = hm.load(FILES / f"{name}-v1.safetensors")
    np.testing.assert_allclose(model.score_samples(ROWS), scores, atol=1e-3)
    assert model.partial_fit(ROWS).history_[-1]["epoch"] == 4


@pytest.mark.parametrize(
    ("name", "method", "outputs"),
    [
        ("dbn", "score_samples", [-5.25063, -5.91506, -4.29833]),
        ("autoencoder", "reconstruction_error", [1.55928, 3.18343, 1.276]),
        ("classifier-rbm", "predict_proba", [0.50786, 0.51611, 0.51207]),
        ("classifier-dbn", "predict_proba", [0.52985, 0.53046, 0.53022]),
        ("classifier-dbm", "predict_proba", [0.50614, 0.5286, 0.51815]),
        ("regressor", "predict", [85.07798, 87.67107, 86.62647]),
    ],
)
def test_a_directed_model_of_format_version_1_opens_whole_and_trains_on(name, method, outputs):
    model, y = hm.load(FILES / f"{name}-v1.safetensors"), [15, 202.5, None]
    np.testing.assert_allclose(getattr(model, method)(ROWS).reshape(3, -1)[:, 0], outputs, rtol=1e-4)
    assert (model.hidden_layer_sizes, model.hidden_layer_sizes_, len(model.history_)) == ((3, 2), (3, 2), 3)
    assert model.feature_names_in_.tolist() == model.input_model_.feature_names_in_.tolist() == list(ROWS)
    if name.startswith("classifier"):
        assert (model.pretraining_, model.classes_.tolist()) == (name[-3:], ["big", "small"])
        y = ["small", "big", None]
    assert model.set_params(warm_start=True).fit(ROWS, y).history_[-1]["epoch"] == 6


def test_stretched_columns_need_format_version_2_and_open_whole(tmp_path):
    model = hm.load(FILES / "regressor-v2.safetensors")
    np.testing.assert_allclose(
        model.predict(np.array([[0.001, 0.002, 0.9], [0.009, 0.018, 0.1]])), [0.1534, 3.9839], atol=1e-3
    )
    for version, saved in ("2", model), ("1", hm.load(FILES / "regressor-v1.safetensors")):
        saved.save(tmp_path / "again")
        with safetensors.safe_open(tmp_path / "again", "numpy") as file:
            assert file.metadata()["format_version"] == version


def test_a_file_never_names_a_path_to_write_to(digits, tmp_path):
    hm.RBM(2, n_epochs=1, checkpoint=tmp_path / "run").fit(digits)
    assert hm.load(tmp_path / "run").checkpoint is None
    document = model_file.read_document(tmp_path / "run")
    document["settings"]["checkpoint"] = str(tmp_path / "other")
    model_file.write_document(tmp_path / "run", document)
    with pytest.raises(hm.ModelFileError, match="no file may set checkpoint"):
        hm.load(tmp_path / "run")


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
        patch.setattr(model_file, "_lowest_version", lambda _: 99)
        model.save(path)
    with pytest.raises(hm.ModelFileError, match=r"version 99.*Upgrade"):
        hm.load(path)


@pytest.mark.parametrize("name", ["m.safetensors", "m.mat", "checkpoint", "t.csv.gz", "t.xlsx", "t.parquet", "t.npy"])
def test_a_full_disk_leaves_the_old_file_whole(name, model, digits, tmp_path, interrupt):
    resource, path = pytest.importorskip("resource"), tmp_path / name
    if name == "checkpoint":
        write = partial(interrupt(hm.RBM(3, n_epochs=9, checkpoint=path), digits, 2).fit, digits)
    else:
        writers = {"m.safetensors": model.save, "m.mat": model.to_mat}
        (write := partial(writers.get(name, partial(write_table, rows=digits[:99])), path))()
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 20, limits[1]))  # Writes beyond this size fail.
    try:
        with pytest.raises(OSError, match=name):
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_neither_replaced_nor_waited_for(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for job in model.save, hm.load:
        with pytest.raises(ValueError, match="device"):
            job(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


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

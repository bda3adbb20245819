import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_cli import run

import harmonium as hm

RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(60, 4)).round(3), columns=list("abcd"))
KINDS = pd.Series(np.where(FEATURES["a"] > 0, "cat", "dog")).mask(FEATURES.index < 5)
AMOUNTS = (100 + 10 * FEATURES["b"]).round(2)
BITS = (FEATURES > 0).to_numpy(np.uint8)
QUICK = "--hidden 4 3 --epochs 2 --seed 0"
SETTINGS = {"hidden_layer_sizes": (4, 3), "n_epochs": 2, "random_state": 0}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FEATURES.to_csv("features.csv", index=False)
    FEATURES.assign(kind=KINDS)[["a", "kind", "b", "c", "d"]].to_csv("pets.csv", index=False)
    np.save("bits.npy", BITS)


@pytest.mark.parametrize("pretraining", ["rbm", "dbn", "dbm", None])
def test_a_classifier_is_the_librarys_and_never_sees_its_target(pretraining):
    option = f"--pretraining {str(pretraining).lower()}"
    run(f"fit pets.csv -o m.safetensors --model classifier --target kind {option} {QUICK}")
    expected = hm.DeepClassifier(pretraining=pretraining, **SETTINGS).fit(FEATURES, KINDS)
    for data in "pets.csv", "features.csv":
        run(f"predict m.safetensors {data} -o p.csv")
        assert pd.read_csv("p.csv")["prediction"].tolist() == expected.predict(FEATURES).tolist()
    run("predict m.safetensors pets.csv -o p.csv --probabilities")
    assert list(pd.read_csv("p.csv")) == ["cat", "dog"]
    assert_allclose(pd.read_csv("p.csv"), expected.predict_proba(FEATURES), rtol=1e-5)
    result = json.loads(run("score m.safetensors pets.csv --json").stdout)
    assert result["n_labelled"] == 55
    assert result["accuracy"] == pytest.approx((expected.predict(FEATURES) == KINDS)[5:].mean())


def test_labels_come_from_a_file_of_their_own():
    digits = BITS[:, 0] * 7
    np.save("digits.npy", digits)
    run(f"fit bits.npy -o m.safetensors --model classifier --labels digits.npy {QUICK}")
    run("predict m.safetensors bits.npy -o p.npy")
    expected = hm.DeepClassifier(**SETTINGS).fit(BITS, digits).predict(BITS)
    assert_array_equal(np.load("p.npy"), expected, strict=True)
    result = json.loads(run("score m.safetensors bits.npy --labels digits.npy --json").stdout)
    assert result["error"] == pytest.approx((expected != digits).mean())


def test_scoring_names_the_labels_that_are_no_class():
    run(f"fit pets.csv -o m.safetensors --model classifier --target kind {QUICK}")
    FEATURES.assign(kind=KINDS.replace("dog", "hound")).to_csv("renamed.csv", index=False)
    assert "no class 'hound'" in run("score m.safetensors renamed.csv --target kind").stderr
    assert not run("score m.safetensors pets.csv --target kind").stderr


def test_a_belief_network_classifier_draws_rows_of_a_class():
    options = "--pretraining dbn --pretraining-epochs 1 --dropout 0.1 --input-dropout 0"
    run(f"fit bits.npy -o m.safetensors --model classifier --target 0 {options} {QUICK}")
    model = hm.load("m.safetensors")
    assert (model.pretraining_epochs, model.dropout, model.input_dropout) == (1, 0.1, 0)
    run("sample m.safetensors -n 20 --label 1 --steps 3 --seed 1 -o s.npy")
    assert_array_equal(np.load("s.npy"), model.sample(20, given=1, n_steps=3, random_state=1))
    assert "one of the classes 0, 1" in run("sample m.safetensors --label 2 -o s.npy", 1).stderr


def test_a_regressor_is_scored_in_the_targets_units():
    AMOUNTS.rename("price").to_csv("prices.csv", index=False)
    run(f"fit features.csv -o m.safetensors --model regressor --labels prices.csv {QUICK}")
    errors = hm.DeepRegressor(**SETTINGS).fit(FEATURES, AMOUNTS).predict(FEATURES) - AMOUNTS
    result = json.loads(run("score m.safetensors features.csv --labels prices.csv --json").stdout)
    assert result["rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-4)
    assert result["r2"] == pytest.approx(1 - (errors**2).mean() / AMOUNTS.var(ddof=0), abs=1e-4)
    assert "not classes" in run("predict m.safetensors features.csv -o p.csv --probabilities", 1).stderr


def test_an_autoencoder_gives_codes_and_a_squared_error():
    summary = json.loads(run(f"fit --model autoencoder {QUICK} bits.npy -o m.safetensors --json").stdout)
    assert summary["n_hidden"] == [4, 3]
    expected = hm.DeepAutoencoder(**SETTINGS).fit(BITS)
    run("transform m.safetensors bits.npy -o codes.npy")
    assert_array_equal(np.load("codes.npy"), expected.transform(BITS))
    result = json.loads(run("score m.safetensors bits.npy --json").stdout)
    assert result["squared_error"] == pytest.approx(((expected.reconstruct(BITS) - BITS) ** 2).sum(1).mean(), rel=1e-4)
    assert "Leave out --runs" in run("score m.safetensors bits.npy --runs 5", 2).stderr


@pytest.mark.parametrize(("kind", "name"), [("dbn", "DeepBeliefNetwork"), ("dbm", "DeepBoltzmannMachine")])
def test_deep_generative_models_score_sample_and_impute(kind, name):
    run(f"fit bits.npy -o m.safetensors --model {kind} {QUICK} --checkpoint run.checkpoint")
    expected = getattr(hm, name)(**SETTINGS).fit(BITS)
    result = json.loads(run("score m.safetensors bits.npy --json").stdout)
    assert result["value"] == pytest.approx(float(expected.log_likelihood(BITS)))
    run("sample m.safetensors -n 5 --steps 3 --seed 1 -o s.npy")
    assert_array_equal(np.load("s.npy"), expected.sample(5, n_steps=3, random_state=1))
    gaps = np.where(np.eye(60, 4), np.nan, BITS)
    np.save("gaps.npy", gaps)
    run("impute m.safetensors gaps.npy -o filled.npy")
    assert_array_equal(np.load("filled.npy"), expected.impute(gaps))


@pytest.mark.parametrize(
    ("options", "exit_code", "cause"),
    [
        ("--model classifier", 2, "needs labels"),
        ("--model classifier --target kind --labels short.csv", 2, "not both"),
        ("--model classifier --target knid", 1, "--target names 'knid'"),
        ("--model classifier --labels short.csv", 1, "2 labels for 60 rows"),
        ("--model classifier --labels same.csv", 1, "class"),
        ("--model regressor --target kind", 1, "number"),
        ("--model dbn --hidden 4 0", 2, "--hidden 0"),
        ("--model autoencoder --pretraining dbm", 2, "does not take --pretraining"),
    ],
)
def test_a_mistake_in_a_deep_fit_gives_one_line(options, exit_code, cause):
    Path("short.csv").write_text("1\n0\n")
    Path("same.csv").write_text("1\n" * 60)
    (line,) = run(f"fit pets.csv -o m.safetensors {options}", exit_code).output.splitlines()
    assert cause in line
    assert not Path("m.safetensors").exists()


def test_a_second_target_is_refused():
    assert "--target once" in run("fit pets.csv -o m.safetensors --model regressor --target a --target b", 2).stderr


@pytest.mark.parametrize("source", ["t.csv --target y", "t.parquet --target y", "features.csv --labels y.npy"])
def test_labels_are_cleaned_alike_in_every_format(source):
    table = FEATURES.assign(y=["a", "a ", "b", "NA", "?"] * 12)
    table.to_csv("t.csv", index=False), table.to_parquet("t.parquet"), np.save("y.npy", table["y"].to_numpy(str))
    run(f"fit {source} -o m.safetensors --model classifier {QUICK}")
    assert hm.load("m.safetensors").classes_.tolist() == ["a", "b"]


def test_a_word_for_a_flag_is_answered_with_the_allowed_values():
    FEATURES.assign(smoker=FEATURES["a"] > 0).to_csv("t.csv", index=False)
    run("fit t.csv -o m.safetensors --hidden 2 --epochs 1")
    assert "knows False, True" in run("sample m.safetensors --given smoker=yes -o s.csv", 1).stderr


@pytest.mark.parametrize(("name", "value"), [("pretraining", "doubled"), ("pretraining_epochs", 0)])
def test_a_boltzmann_machine_takes_its_own_ways_to_pretrain(name, value):
    run(f"fit bits.npy -o m.safetensors --model dbm --{name.replace('_', '-')} {value} {QUICK}")
    assert getattr(hm.load("m.safetensors"), name) == value

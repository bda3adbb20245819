import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.special import expit, logsumexp

import harmonium as hm
from harmonium.cli import main

RNG = np.random.default_rng(0)
BITS = (RNG.random((40, 6)) < 0.4).astype(np.uint8)
NAMES = list("abcdef")
WEIGHTS = RNG.normal(size=(6, 3)).astype(np.float32)
VISIBLE_BIAS = RNG.normal(size=6).astype(np.float32)
HIDDEN_BIAS = RNG.normal(size=3).astype(np.float32)
QUICK = "--hidden 3 --epochs 2 --seed 0"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("bits.npy", BITS)
    pd.DataFrame(BITS, columns=NAMES).to_csv("bits.csv", index=False)
    known = hm.RBM.from_parameters(WEIGHTS, VISIBLE_BIAS, HIDDEN_BIAS)
    known.save("known.safetensors")
    known.to_mat("known.mat")


def run(command, exit_code=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def exact_log_likelihood(rows):
    def log_weight(v):
        return v @ VISIBLE_BIAS + np.logaddexp(0, v @ WEIGHTS + HIDDEN_BIAS).sum(axis=1)

    all_states = np.indices((2,) * 6).reshape(6, -1).T
    return log_weight(rows).mean() - logsumexp(log_weight(all_states))


def test_fit_gives_the_model_that_the_library_gives():
    result = run(
        f"fit bits.csv -o m.safetensors {QUICK} --method pcd --gibbs-steps 2 --chains 7 --batch-size 8 "
        "--optimizer sgd --learning-rate 0.05 --momentum 0.3 --weight-decay 0.01 --no-centering "
        "--validation-fraction 0 --threads 1 --json"
    )
    expected = hm.RBM(
        3,
        n_epochs=2,
        random_state=0,
        method="pcd",
        n_gibbs_steps=2,
        n_chains=7,
        batch_size=8,
        optimizer="sgd",
        learning_rate=0.05,
        momentum=0.3,
        weight_decay=0.01,
        centering=False,
        validation_fraction=0,
    ).fit(BITS)
    model = hm.load("m.safetensors")
    assert_array_equal(model.weights_, expected.weights_)
    assert list(model.feature_names_in_) == NAMES
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("n_rows", "n_visible", "n_hidden", "n_epochs")] == [40, 6, 3, 2]


def test_the_2006_recipe_reports_each_epoch_and_exports_its_format():
    result = run(f"fit bits.npy -o m.mat --recipe hinton2006 {QUICK}")
    expected = hm.RBM.hinton2006(3, n_epochs=2, random_state=0).fit(BITS)
    errors = [float(line.split()[-1]) for line in result.stdout.splitlines() if line.startswith("epoch")]
    assert errors == pytest.approx([record["error"] for record in expected.history_], abs=0.06)
    assert_array_equal(hm.RBM.from_mat("m.mat").weights_, expected.weights_)


def test_resume_trains_on_with_the_saved_settings():
    run(f"fit bits.npy -o first.safetensors --recipe hinton2006 {QUICK}")
    run("fit bits.npy -o second.safetensors --resume first.safetensors --epochs 3")
    expected = hm.load("first.safetensors").set_params(warm_start=True, n_epochs=3).fit(BITS)
    model = hm.load("second.safetensors")
    assert (model.recipe, model.warm_start, model.history_[-1]["epoch"]) == ("hinton2006", False, 5)
    assert_array_equal(model.weights_, expected.weights_)


def test_a_checkpointed_command_can_be_repeated():
    for name in "first", "second":
        run(f"fit bits.npy -o {name}.safetensors --checkpoint run.checkpoint {QUICK}")
    assert_array_equal(hm.load("first.safetensors").weights_, hm.load("second.safetensors").weights_)


def test_ctrl_c_keeps_both_the_old_output_and_the_new_work(monkeypatch):
    fit = hm.RBM.fit

    def interrupted_fit(model, rows):
        fit(model, rows)
        raise KeyboardInterrupt

    monkeypatch.setattr(hm.RBM, "fit", interrupted_fit)
    for rescued in "known.interrupted.safetensors", "known.interrupted-2.safetensors":
        assert f"--resume {rescued}" in run(f"fit bits.npy -o known.safetensors {QUICK}", 130).stderr
        assert len(hm.load(rescued).history_) == 2
    assert_array_equal(hm.load("known.safetensors").weights_, WEIGHTS)


@pytest.mark.parametrize("model", ["known.safetensors", "known.mat"])
def test_score_matches_enumeration(model):
    result = run(f"score {model} bits.csv --json")
    estimate = json.loads(result.stdout)
    assert estimate["value"] == pytest.approx(exact_log_likelihood(BITS), abs=1e-4)
    assert (estimate["method"], estimate["reliable"], estimate["n_rows"]) == ("exact", True, 40)
    assert result.stderr == ""


def test_score_by_annealing_is_close_and_repeatable():
    command = "score known.mat bits.npy --method ais --temperatures 200 --runs 100 --seed 1 --json"
    estimate = json.loads(run(command).stdout)
    assert estimate["method"] == "ais"
    assert estimate["value"] == pytest.approx(exact_log_likelihood(BITS), abs=0.05)
    assert json.loads(run(command).stdout) == estimate


def test_transform_writes_hidden_probabilities():
    run("transform known.mat bits.csv -o h.tsv.gz")
    assert_allclose(np.loadtxt("h.tsv.gz"), expit(BITS @ WEIGHTS + HIDDEN_BIAS), atol=1e-5)


def test_pixels_are_scaled_for_a_model_of_bits_with_a_notice():
    pixels = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 2, 3)
    np.save("pixels.npy", pixels)
    result = run("transform known.mat pixels.npy -o h.npy")
    assert "by 255" in result.stderr
    assert_allclose(np.load("h.npy"), expit(pixels.reshape(4, 6) / 255 @ WEIGHTS + HIDDEN_BIAS), atol=1e-5)


def test_columns_are_matched_by_name_and_warnings_take_one_line():
    run(f"fit bits.csv -o m.safetensors {QUICK}")
    pd.read_csv("bits.csv")[NAMES[::-1]].assign(note="fine").to_csv("other.csv", sep=";")
    result = run("transform m.safetensors other.csv -o by_name.npy")
    assert result.stderr == "Warning: Ignored columns that the model does not have: 'note'.\n"
    assert run("transform m.safetensors bits.npy -o by_position.npy").stderr == ""
    assert_array_equal(np.load("by_name.npy"), np.load("by_position.npy"))


def test_samples_keep_the_column_names():
    run(f"fit bits.csv -o m.safetensors {QUICK}")
    run("sample m.safetensors -n 5 --steps 3 --seed 2 -o s.csv")
    expected = hm.load("m.safetensors").sample(5, n_steps=3, random_state=2)
    assert pd.read_csv("s.csv").to_dict("list") == expected.to_dict("list")


def test_the_picture_shows_the_samples():
    run("sample known.mat -n 1 --steps 3 --seed 2 --shape 2x3 -o s.PNG")
    expected = hm.RBM.from_mat("known.mat").sample(1, n_steps=3, random_state=2)
    with Image.open("s.PNG") as picture:
        assert_array_equal(np.asarray(picture)[1:-1:16, 1:-1:16], 255 * expected.reshape(2, 3))


@pytest.mark.parametrize(
    ("command", "exit_code", "cause"),
    [
        ("fit absent.csv -o m.mat", 2, "'absent.csv' does not exist"),
        ("fit bits.csv", 2, "Missing option '-o'"),
        ("fit bits.csv -o m.mat --hidden 0", 2, "--hidden"),
        ("--nonsense", 2, "No such option"),
        ("fit bits.csv -o m.pkl", 1, "one of .safetensors, .mat"),
        ("fit bits.csv -o absent/m.mat", 1, "there is no folder"),
        ("fit bits.csv -o m.mat --checkpoint bits.csv", 1, "also uses that file"),
        ("fit bits.csv -o m.mat --checkpoint ./m.mat", 1, "also uses that file"),
        ("fit gap.csv -o m.mat", 1, "line 3, column 2 ('b'): the cell is empty"),
        ("fit infinite.npy -o m.mat", 1, "inf"),
        ("fit ages.csv -o m.mat", 1, "200 at row 1, column 'age'"),
        ("score bits.csv known.mat", 1, "bits.csv"),
        ("score known.mat narrow.npy", 1, "has 5 columns, but the model has 6"),
        ("transform known.mat bits.csv -o ./bits.csv", 1, "also uses that file"),
        ("transform known.mat bits.csv -o h.png", 1, "format is unknown"),
        ("sample known.mat -o s.png --shape 4x4", 1, "product is 6"),
        ("sample known.mat -o s.png --shape big", 2, "such as 28x28"),
        ("sample known.mat -o s.csv --shape 2x3", 2, "--shape is for pictures"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(command, exit_code, cause):
    Path("gap.csv").write_text("a,b\n1,0\n1,\n")
    Path("ages.csv").write_text("a,age\n1,30\n0,200\n")
    np.save("narrow.npy", BITS[:, :5])
    np.save("infinite.npy", np.where(BITS, np.inf, 0))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, exit_code)
    (line,) = result.output.splitlines()
    assert cause in line
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (MemoryError(), "Error: Out of memory. Use fewer rows, samples, chains or hidden units."),
        (OSError(28, "No space left on device", "s.csv"), "Error: s.csv: No space left on device."),
    ],
)
def test_running_out_of_room_gives_one_line(monkeypatch, error, line):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(hm.RBM, "sample", fail)
    assert run("sample known.mat -o s.csv", 1).stderr == line + "\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "harmonium", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "transform" in result.stdout
    assert "numpy" not in result.stderr

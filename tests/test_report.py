import json
import re
import warnings
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from test_cli import run

import harmonium as hm
from harmonium.diagnostics import Diagnosis, advise
from harmonium.diagnostics.mixing import autocorrelation
from harmonium.plots import write_report
from harmonium.plots.sections import sections

RNG = np.random.default_rng(0)
SEEDED = {"random_state": 0, "n_threads": 1}
QUICK = {"quick": True, "n_samples": 300}
TRUTH = hm.RBM.from_parameters(RNG.normal(0, 0.5, (12, 3)), [0] * 12, [0] * 3, visible="spin", hidden="spin", **SEEDED)
SPINS = TRUTH.sample(600, n_steps=300, random_state=1).astype(float)
NOISE = RNG.random((300, 16)) < 0.5
TABLE = pd.DataFrame(
    {
        "<script>alert(1)</script>": RNG.choice(["$\\bad{$", "<img src=x>", "東京"], 60),
        "$\\worse{$ & co": RNG.normal(1000, 50, 60).round(),
        "flag": RNG.choice(["no", "yes"], 60),
    }
).mask(RNG.random((60, 3)) < 0.2)


def topics(diagnosis):
    return {advice.topic for advice in advise(diagnosis)}


def independent(bias, **settings):
    return hm.RBM.from_parameters(np.zeros((len(bias), 2)), bias, [0, 0], **settings, **SEEDED)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_a_well_trained_model_gets_no_advice(grey_digits):
    diagnosis = Diagnosis(hm.RBM(12, n_epochs=60, **SEEDED).fit(grey_digits), grey_digits, n_samples=300)
    assert advise(diagnosis) == []
    assert diagnosis.image_shape == (8, 8)
    pairs = diagnosis.moments.correlations[:, np.isfinite(diagnosis.moments.correlations[0])]
    assert diagnosis.moments.pearson == pytest.approx(np.corrcoef(pairs)[0, 1], abs=1e-4)


@pytest.mark.parametrize("n_rows", [20, 60, 600])
@pytest.mark.parametrize("share_missing", [0, 0.3])
def test_the_true_model_gets_no_advice(n_rows, share_missing):
    rows = np.where(np.random.default_rng(1).random(SPINS.shape) < share_missing, np.nan, SPINS)[:n_rows]
    assert advise(Diagnosis(TRUTH, rows, n_samples=300)) == []


def test_wrong_means_are_named_and_lose_to_independent_columns():
    diagnosis = Diagnosis(independent([0, 0, 0, 4, *[0] * 12]), NOISE, n_samples=300)
    found = {advice.topic: advice.finding for advice in advise(diagnosis)}
    assert "The worst is '3'" in found["moments"]
    assert "independent columns" in found["fit"]
    assert diagnosis.likelihood[1] == pytest.approx(-16 * np.log(2), abs=0.1)


def test_the_baseline_is_the_likelihood_of_independent_columns():
    values = np.c_[RNG.normal(50, 7, 200), RNG.normal(0, 0.1, 200)]
    means, variances = values.mean(axis=0), values.var(axis=0)
    estimate, baseline = Diagnosis(independent(means / variances, visible_variance=variances), values).likelihood
    assert baseline == pytest.approx(estimate.value, abs=1e-3)


def test_missing_and_invented_correlations_are_told_apart():
    flat = independent(np.arctanh(SPINS.mean(axis=0)), visible="spin")
    assert Diagnosis(flat, SPINS, quick=True).moments.captured == pytest.approx(0, abs=0.1)
    assert any("of the correlation" in advice.finding for advice in advise(Diagnosis(flat, SPINS, **QUICK)))
    (advice,) = advise(Diagnosis(TRUTH, np.random.default_rng(0).permuted(SPINS, axis=0), **QUICK))
    assert "correlate more in samples" in advice.finding


def test_a_wrong_spread_is_named():
    model = independent([0, 0], visible_variance=[1, 16])
    assert any("'1' spread" in str(advice) for advice in advise(Diagnosis(model, RNG.normal(size=(300, 2)), **QUICK)))


@pytest.mark.parametrize(("weight", "is_stuck"), [(0.1, False), (1, True)])
def test_chains_that_cannot_change_mode_are_noticed(weight, is_stuck):
    model = hm.RBM.from_parameters(np.full((30, 1), weight), np.zeros(30), [0], visible="spin", hidden="spin")
    rows = np.where(RNG.random((200, 30)) < 0.9, 1, -1) * RNG.choice([-1, 1], (200, 1))
    diagnosis = Diagnosis(model, rows, **QUICK)
    assert ("mixing" in topics(diagnosis)) == is_stuck
    assert diagnosis.mixing.traces[0, :32].std() > 1.5 > diagnosis.mixing.traces[0, 32:].std()


def test_the_autocorrelation_is_that_of_a_known_process():
    traces = RNG.normal(size=(2000, 50, 1))
    for step in range(1, len(traces)):
        traces[step] = 0.8 * traces[step - 1] + 0.6 * traces[step]
    assert_allclose(autocorrelation(traces + 5)[:10, 0], 0.8 ** np.arange(10), atol=0.02)


def test_dead_saturated_and_idle_units_are_counted():
    weights = np.c_[np.zeros((16, 4)), np.tile([1, -1], 8)]
    diagnosis = Diagnosis(hm.RBM.from_parameters(weights, np.zeros(16), [-9, -9, 9, 0, 0]), NOISE, **QUICK)
    (advice,) = [advice for advice in advise(diagnosis) if advice.topic == "units"]
    assert "2 are dead, 1 are saturated and 1 more" in advice.finding


def test_a_memorising_model_copies_its_training_rows_and_no_others():
    settings = {"optimizer": "adam", "learning_rate": 0.02, "weight_decay": 0, "n_gibbs_steps": 5, "method": "pcd"}
    model = hm.RBM(48, n_epochs=2000, validation_fraction=0, **settings, **SEEDED).fit(NOISE[:30])
    assert "copying" in topics(Diagnosis(model, NOISE[:30], **QUICK))
    assert "copying" not in topics(Diagnosis(model, NOISE[30:60], **QUICK))


def test_rows_that_repeat_anyway_are_no_copies():
    diagnosis = Diagnosis(independent([0, 0, 0]), NOISE[:, :3], **QUICK)
    assert not diagnosis.copying.sample_distances.any()
    assert "copying" not in topics(diagnosis)


def test_distances_count_differing_cells():
    letters = RNG.choice(list("ACGU"), (40, 9))
    model = hm.RBM(2, visible="categorical", n_epochs=1, **SEEDED).fit(letters)
    diagnosis = Diagnosis(model, letters, **QUICK)
    differences = (diagnosis.subject.cells(diagnosis.samples)[:, None] != letters).sum(axis=2)
    assert_array_equal(diagnosis.copying.sample_distances, differences.min(axis=1))


def test_an_alignment_is_weighed_as_in_training():
    letters = np.vstack([RNG.choice(list("ACGU"), (50, 20)), np.full((150, 20), "A")])
    model = hm.RBM(2, visible="categorical", n_epochs=1, **SEEDED).fit(letters)
    means = Diagnosis(model, letters[10:], **QUICK).moments.means[0].reshape(20, 5)
    assert_allclose(means[:, 1], (letters[10:51] == "A").mean(axis=0), atol=1e-5)
    assert model.n_effective_rows_ == pytest.approx(51)


@pytest.mark.parametrize(
    ("scores", "phrase"),
    [
        ([-9, -6, -5, -6, -7], "best at epoch 3"),
        ([-9, -8, -7, -6, -5], "still improved"),
        ([-9, -6, -5.2, -5, -5.01], ""),
    ],
)
def test_the_validation_curve_shows_too_many_or_too_few_epochs(scores, phrase):
    model = independent(np.zeros(16), n_epochs=5)
    model.history_ = [{"epoch": k, "validation_log_likelihood": score} for k, score in enumerate(scores, 1)]
    found = [advice for advice in advise(Diagnosis(model, NOISE, **QUICK)) if advice.topic == "learning"]
    assert [phrase in advice.finding for advice in found] == [True] * bool(phrase)


def test_a_predictor_is_compared_with_the_plainest_guess():
    labels = np.where(NOISE[:, 0], "a", "b").astype(object)
    labels[:10] = None
    model = hm.DeepClassifier((8,), pretraining=None, n_epochs=100, **SEEDED).fit(NOISE, labels)
    diagnosis = Diagnosis(model, NOISE, labels)
    assert (diagnosis.predictions.error, len(diagnosis.predictions.truth)) == (0, 290)
    assert "fit" not in topics(diagnosis)
    assert "fit" in topics(Diagnosis(model, NOISE, labels[::-1]))


def test_warnings_and_refusals_of_the_model_become_advice(monkeypatch):
    model = independent(np.zeros(16))
    monkeypatch.setattr(model, "sample", lambda *_, **__: warnings.warn("Doubtful.", stacklevel=1) or NOISE)
    assert str(advise(Diagnosis(model, NOISE))[0]) == "Doubtful."
    endless = hm.RBM.from_parameters(np.full((2, 2), 3), [0, 0], [0, 0], visible="gaussian", hidden="gaussian")
    diagnosis = Diagnosis(endless, RNG.normal(size=(30, 2)))
    assert "samples" in topics(diagnosis)
    assert diagnosis.samples is None


@pytest.mark.parametrize("container", [np.asarray, sparse.coo_array, pd.DataFrame, pl.DataFrame])
def test_large_tables_are_subsampled_at_random_and_say_so(container, monkeypatch):
    monkeypatch.setattr("harmonium.diagnostics.diagnosis._MOST_CELLS", 16 * 100)
    rows = np.repeat([np.zeros(16), np.ones(16)], 500, axis=0)
    diagnosis = Diagnosis(independent(np.zeros(16)), container(rows), quick=True).measured()
    assert diagnosis.data.shape == diagnosis.samples.shape == (100, 16)
    assert 0.3 < diagnosis.data[:50].mean() < 0.7
    assert "100 of the 1,000 rows" in diagnosis.notes[0]


def test_large_models_are_measured_the_quick_way(monkeypatch):
    monkeypatch.setattr("harmonium.diagnostics.diagnosis._MOST_WORK", 25)
    diagnosis = Diagnosis(independent(np.zeros(16)), NOISE).measured()
    assert (diagnosis.likelihood, len(diagnosis.mixing.traces)) == (None, 1000)
    assert "100 plain Gibbs sweeps" in diagnosis.notes[0]


def test_a_square_number_of_columns_makes_no_image(digits):
    assert Diagnosis(independent(np.zeros(64)), digits[:, np.random.default_rng(0).permutation(64)]).image_shape is None


GENERATIVE = "samples moments mixing units copying"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (hm.BoltzmannMachine(0), "learning couplings samples moments mixing copying"),
        (hm.BoltzmannMachine(2), f"learning filters couplings {GENERATIVE}"),
        (hm.DeepBoltzmannMachine((3, 2)), f"learning filters {GENERATIVE}"),
        (hm.DeepBeliefNetwork((3, 2)), f"learning filters {GENERATIVE}"),
        (hm.DeepAutoencoder((3, 2)), "fit learning filters samples units"),
        (hm.DeepClassifier((3, 2), pretraining="dbn"), f"fit learning filters {GENERATIVE}"),
        (hm.DeepRegressor((3, 2), pretraining="dbm"), "fit learning filters units"),
    ],
)
def test_each_model_gets_the_parts_that_apply(model, expected):
    y = np.arange(60) % 2 if hasattr(model, "predict") else None
    diagnosis = Diagnosis(model.set_params(n_epochs=2, **SEEDED).fit(TABLE, y), TABLE, y, **QUICK)
    parts = sections(diagnosis)
    assert [section.topic for section in parts] == expected.split()
    assert all(section.plot(diagnosis).axes for section in parts)


def test_ratings_are_hidden_and_predicted():
    tastes = 3 + 2 * RNG.choice([-1, 1], (200, 1)) * RNG.choice([-1, 1], 20)
    ratings = sparse.csr_array(tastes * (RNG.random(tastes.shape) < 0.6))
    diagnosis = Diagnosis(hm.RBM(4, absent="unknown", n_epochs=100, **SEEDED).fit(ratings), ratings)
    assert [section.topic for section in sections(diagnosis)] == ["fit", "learning", "filters", "units"]
    assert diagnosis.predictions.error < 1 < 1.8 < diagnosis.predictions.baseline_error


def test_the_page_stands_alone_and_names_stay_text(tmp_path):
    diagnosis = Diagnosis(hm.BoltzmannMachine(2, n_epochs=2, **SEEDED).fit(TABLE), TABLE, **QUICK)
    write_report(diagnosis, tmp_path / "r.html", title="</title><b>")
    page = Page(tmp_path / "r.html")
    assert not {"script", "link", "b"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert [source[:22] for source in sources] == ["data:image/png;base64,"] * 8
    anchors = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    assert {attributes["href"] for _, attributes in page.tags if "href" in attributes} <= anchors
    assert {*TABLE.columns, "<img src=x>", "東京", "</title><b>"} <= set(page.texts)
    shown = next(section for section in sections(diagnosis) if section.topic == "samples").listings[0].rows
    assert {*map(str, pd.DataFrame(shown).round().to_numpy())} <= {*map(str, TABLE.to_numpy())}


def test_the_command_writes_the_page_and_prints_its_advice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(NOISE * 1).add_prefix("x").assign(kind=["$a^$", "b"] * 150).to_csv("d.csv", index=False)
    run("fit d.csv -o m.safetensors --model classifier --target kind --hidden 2 --epochs 1 --seed 0")
    result = json.loads(run("report m.safetensors d.csv -o r.html --target kind --shape 4x4 --json").stdout)
    texts = Page("r.html").texts
    assert result["advice"]
    assert {"Predictions", *(advice["finding"] for advice in result["advice"])} <= set(texts)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (TRUTH, {"X": SPINS[:5]}, "at least 20 rows"),
        (TRUTH, {"X": SPINS[:, :5]}, "expecting 12 features"),
        (TRUTH, {"X": SPINS, "y": SPINS[:, 0]}, "Leave out y"),
        (TRUTH, {"X": SPINS, "image_shape": (5, 5)}, "5x5: it has 12 columns"),
        (hm.RBM(), {"X": SPINS}, "not fitted"),
        ("m.safetensors", {"X": SPINS}, "not a str"),
    ],
)
def test_bad_requests_are_explained(model, arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Diagnosis(model, **arguments)


def test_predictions_are_checked_or_said_not_to_be(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harmonium.plots.page.sections", lambda _: [])  # Figures take most of the time.
    features, kinds = pd.DataFrame(NOISE * 1).add_prefix("x"), ["a", "b"] * 150
    hm.DeepClassifier(2, pretraining=None, n_epochs=1, **SEEDED).fit(features, kinds).save("m.safetensors")
    for extra, phrase in ({"kind": kinds}, "error rate"), ({}, "not checked."), ({"note": "x"}, "not checked:"):
        features.assign(**extra).to_csv("d.csv", index=False)
        assert phrase in run("report m.safetensors d.csv -o r.html").stdout
        assert phrase in Path("r.html").read_text(encoding="utf-8")


def test_idle_units_that_only_match_independent_columns_are_named():
    xor = np.tile([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], (50, 1))
    assert any("XOR" in advice.remedy for advice in advise(Diagnosis(independent([0, 0, 0]), xor, n_samples=100)))


@pytest.mark.parametrize(("n_rows", "cause"), [(30, "too few rows"), (300, "too little correlation")])
def test_few_rows_are_told_from_little_correlation(n_rows, cause):
    parts = sections(Diagnosis(independent(np.zeros(16)), NOISE[:n_rows], **QUICK))
    assert cause in next(part.text for part in parts if part.topic == "moments")

"""The scikit-learn contract, the forms that tables come in, and bad input."""

import doctest

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import harmonium as hm
from harmonium.estimators import boltzmann_machine, rbm


@pytest.mark.filterwarnings("ignore::harmonium.GreyValuesWarning", "ignore:Binary units take values")
@pytest.mark.parametrize(
    "model",
    [
        hm.RBM(3, n_epochs=2),
        hm.BoltzmannMachine(2, n_epochs=2),
        hm.DeepBoltzmannMachine((3, 2), n_epochs=2),
        hm.BernoulliRBM(3, n_iter=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_estimator_checks(model):
    reason = "As in scikit-learn, score_samples flips a cell that is chosen by the row's place."
    noisy = dict.fromkeys(["check_methods_sample_order_invariance", "check_methods_subset_invariance"], reason)
    exempt = noisy if isinstance(model, hm.BernoulliRBM) else None
    results = check_estimator(model, expected_failed_checks=exempt, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.parametrize("module", [rbm, boltzmann_machine])
def test_the_docstring_example_holds(module):
    assert doctest.testmod(module, extraglobs={"np": np}) == (0, 3)


def test_pipeline_and_grid_search(digits):
    pipeline = make_pipeline(hm.RBM(50, n_epochs=30, random_state=0), LogisticRegression(max_iter=2000))
    labels = load_digits().target
    assert pipeline.fit(digits[::2], labels[::2]).score(digits[1::2], labels[1::2]) > 0.85
    search = GridSearchCV(hm.RBM.hinton2006(n_epochs=20, random_state=0), {"n_hidden": [1, 12]}, cv=2).fit(digits)
    assert search.best_params_ == {"n_hidden": 12}
    assert search.best_estimator_.recipe == "hinton2006"


@pytest.fixture(scope="module")
def model(digits):
    return hm.RBM(70, n_epochs=3, random_state=0).fit(digits)


def test_a_rows_features_do_not_depend_on_its_neighbours(model, grey_digits):
    rows = np.vstack([grey_digits[:5] * (np.arange(64) < 9), grey_digits[:300]])
    together = model.transform(rows)
    for row in 0, 4, 304:
        np.testing.assert_array_equal(model.transform(rows[[row]])[0], together[row])


def test_frames_come_back_as_frames(digits):
    frame = pd.DataFrame(digits[:50, 20:24], columns=list("abcd"), index=range(100, 150))
    model = hm.RBM(2, n_epochs=1).set_output(transform="pandas").fit(frame)
    for out in model.reconstruct(frame), model.inverse_transform(model.transform(frame)):
        assert (list(out.columns), list(out.index)) == (list("abcd"), list(frame.index))
    assert list(model.transform(frame).columns) == ["rbm0", "rbm1"]
    for given in [1, np.nan, np.nan, np.nan], pd.Series([1, np.nan, np.nan, np.nan], list("abcd")):
        assert model.sample(9, given, n_steps=2)["a"].tolist() == [1] * 9
    pd.testing.assert_frame_equal(model.transform(frame[list("badc")]), model.transform(frame))


def test_numbers_as_column_labels_are_kept_and_checked(digits):
    frame = pd.DataFrame(digits[:50, 20:23], columns=[7, 8, 9])
    model = hm.RBM(2, n_epochs=1).fit(frame)
    assert list(model.sample(1, n_steps=1).columns) == [7, 8, 9]
    np.testing.assert_array_equal(model.transform(frame[[9, 8, 7]]), model.transform(frame))


def test_masked_cells_of_given_are_free(model):
    samples = model.sample(20, np.ma.masked_array(np.ones(64), np.arange(64) > 0), n_steps=2)
    assert samples[:, 0].all()
    assert samples.mean() < 0.6


def test_pixels_are_scaled_and_come_back_as_pixels(grey_digits):
    pixels = np.uint8(grey_digits * 255)
    model, unit_model = (hm.RBM(9, n_epochs=2, random_state=0).fit(x) for x in (pixels, np.float32(pixels) / 255))
    np.testing.assert_array_equal(model.weights_, unit_model.weights_)
    assert set(model.sample(20, n_steps=2).ravel()) == {0, 255}
    np.testing.assert_allclose(model.reconstruct(pixels), 255 * model.reconstruct(pixels / 255), atol=1e-3)
    with pytest.raises(ValueError, match="Divide pixels by 255"):
        unit_model.transform(pixels)
    with pytest.raises(ValueError, match="Divide pixels by 255"):
        hm.RBM(visible="binary").fit(pixels)


def test_an_identifier_that_ends_at_255_does_not_make_a_table_pixels(digits):
    model = hm.RBM(2, n_epochs=1).fit(np.c_[np.arange(256), digits[:256]].astype(np.uint8))
    assert (model.pixel_scale_, model.visible_units_[0]) == (1, "gaussian")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.inf, "an infinity"), (16, "hold 16"), (-1, "hold -1"), (1e300, r"hold 1e\+300")],
)
def test_a_bad_value_is_named_with_its_place(model, digits, form, value, message):
    rows = digits.astype(np.float64)
    rows[700, 63] = value
    for call in hm.RBM(2, visible="binary").fit, model.transform, model.score_samples, model.free_energy:
        with pytest.raises(ValueError, match=f"{message} at row 700, column 63"):
            call(form(rows))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.transform(X[:, :5]), "5 features.*expecting 64"),
        (lambda model, X: model.partial_fit(X[:, :5]), "5 features.*expecting 64"),
        (lambda model, X: model.inverse_transform(X), "expecting 70"),
        (lambda model, X: model.transform(X[:0]), "empty"),
        (lambda model, X: hm.RBM().fit(X[:0]), "empty"),
        (lambda model, X: hm.RBM().fit(X, sample_weight=-X[:, 20]), "not negative"),
        (lambda model, X: hm.RBM().fit([]), "empty"),
        (lambda model, X: model.save("weights.mat"), "to_mat"),
        (lambda model, X: model.sample(0), "n_samples"),
        (lambda model, X: model.sample(3, given=X[:2]), "given has 2 rows"),
        (lambda model, X: model.sample(3, given=X[0, :9]), "9 features"),
        (lambda model, X: model.sample(3, given=X[0] * 3), "range"),
        (lambda model, X: model.log_partition("exact"), "method='ais'"),
        (
            lambda model, X: hm.RBM.from_parameters(X, X[0], X[0]),
            r"visible_bias must have the shape \(1797,\)",
        ),
        (lambda model, X: hm.RBM.from_parameters([[np.nan]], [0], [0]), "finite"),
    ],
)
def test_bad_calls_name_their_cause(model, digits, call, message):
    with pytest.raises(ValueError, match=message):
        call(model, digits)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_hidden": 0},
        {"n_hidden": 2.5},
        {"n_hidden": 10**23},
        {"n_epochs": -1},
        {"batch_size": "large"},
        {"learning_rate": np.nan},
        {"momentum": 1},
        {"effort": 0},
        {"method": "gibbs"},
        {"visible": "complex"},
        {"recipe": "hinton"},
        {"validation_fraction": 1},
        {"random_state": -1},
        {"n_threads": 0},
        {"checkpoint": True},
        {"device": "abacus"},
    ],
)
def test_a_bad_setting_is_named_and_leaves_the_model_unfitted(digits, setting):
    model = hm.RBM(**setting)
    with pytest.raises(ValueError, match=next(iter(setting))):
        model.fit(digits)
    with pytest.raises(NotFittedError):
        model.transform(digits)


def test_a_model_too_large_for_memory_is_refused_at_once(digits):
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB.*Lower n_hidden"):
        hm.RBM(10**9).fit(np.tile(digits[:10], 100))


def test_parameters_replaced_by_hand_are_checked(digits):
    model = hm.RBM(5, n_epochs=1).fit(digits)
    model.hidden_bias_ = np.zeros(200)
    with pytest.raises(ValueError, match="hidden_bias_"):
        model.transform(digits)


def test_real_units_in_both_layers_end_as_a_distribution():
    X = load_breast_cancer().data[:, :5]  # Radius, perimeter and area are all but collinear.
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = hm.RBM(8, hidden="relu", effort=0.05, random_state=0, n_threads=1).fit(X)
    assert float(model.log_likelihood(X)) > -2.5 * np.log(2 * np.pi * np.e) + 2  # Independent columns, and 2 nats.
    filled = model.impute(np.where(np.arange(5) == 2, np.nan, X[:50]))
    assert np.abs(filled - X[:50])[:, 2].mean() < 0.2

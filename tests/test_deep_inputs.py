"""The labels and the new rows that users give to deep models."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer, make_regression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold

import harmonium as hm

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), columns=list("abcde"))
IS_HIGH, IS_KNOWN = X["a"] > 0, X.index % 4 > 0
WORDS = IS_HIGH.map({True: "high", False: "low"}).rename("y")
AMOUNTS = (100 * X["b"]).rename("y")
QUICK = {"hidden_layer_sizes": (4, 3), "n_epochs": 2, "random_state": 0}
both_predictors = pytest.mark.parametrize(("kind", "y"), [(hm.DeepClassifier, WORDS), (hm.DeepRegressor, AMOUNTS)])


@both_predictors
def test_scores_and_searches_leave_out_rows_without_a_label(kind, y):
    some, weights = y.where(IS_KNOWN), np.arange(40.0)
    search = GridSearchCV(kind(**QUICK), {"pretraining": ["rbm", None]}, cv=KFold(2), error_score="raise").fit(X, some)
    truth, guesses = y[IS_KNOWN], search.predict(X)[IS_KNOWN]
    if kind is hm.DeepClassifier:
        expected = np.average(truth == guesses, weights=weights[IS_KNOWN])
    else:
        expected = r2_score(truth, guesses, sample_weight=weights[IS_KNOWN])
    assert search.best_estimator_.score(X, some, weights) == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "outlier"), [(X.to_numpy(), -9999), (X.to_numpy() / 100 + 0.1, 1)])
def test_an_outlier_of_weight_zero_changes_nothing(rows, outlier):
    without = hm.DeepRegressor(**QUICK).fit(rows, AMOUNTS)
    model = hm.DeepRegressor(**QUICK).fit([*rows, [outlier] * 5], [*AMOUNTS, 1e30], sample_weight=[1] * 40 + [0])
    np.testing.assert_allclose(model.predict(rows), without.predict(rows), atol=0.01)


def test_pretraining_on_noise_does_not_drown_a_plain_signal():
    rows, values = make_regression(650, 50, n_informative=5, noise=20, random_state=0)
    assert hm.DeepRegressor(random_state=0).fit(rows[:150], values[:150]).score(rows[150:], values[150:]) > 0.85


def test_a_table_of_frequencies_loses_no_row_to_validation():
    rows, rng = np.array([[f"shop {k}"] for k in range(60)]), np.random.default_rng(0)
    values, model = (
        rng.normal(size=60),
        hm.DeepRegressor((32,), visible="categorical", pretraining=None, random_state=0),
    )
    assert model.fit(rows, values, rng.integers(20, 30, 60)).score(rows, values) > 0.97


def test_whole_weights_put_no_held_out_row_into_training(monkeypatch):
    monkeypatch.setattr("harmonium.estimators.deep_stages.Trainer", trainer := mock.Mock(side_effect=InterruptedError))
    rng = np.random.default_rng(0)
    with pytest.raises(InterruptedError):
        hm.DeepRegressor(pretraining=None).fit(
            rng.normal(size=(200, 3)), rng.normal(size=200), rng.integers(1, 10, 200)
        )
    _, pool, held_out, *_ = trainer.call_args.args
    assert len(held_out) == 20
    assert set(held_out).isdisjoint(pool.members)


@both_predictors
def test_the_column_that_y_came_from_is_no_feature(kind, y):
    with pytest.warns(UserWarning, match="holds the target 'y'"):
        model = kind(**QUICK).fit(X.assign(y=y), y.where(IS_KNOWN))
    assert_array_equal(model.predict(X.assign(y=y)), kind(**QUICK).fit(X, y.where(IS_KNOWN)).predict(X))
    assert kind(**QUICK).fit(X.assign(y=np.roll(y, 1)), y).n_features_in_ == 6


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ((IS_HIGH + 2**60).astype("Int64").where(IS_KNOWN), [2**60, 2**60 + 1]),
        ((IS_HIGH + 0).astype("category").where(IS_KNOWN), [0, 1]),
        (WORDS.where(IS_KNOWN, ""), ["high", "low"]),
        (np.where(IS_KNOWN, WORDS, "").astype("U"), ["high", "low"]),
        (WORDS.to_numpy().astype("T"), ["high", "low"]),
        (IS_HIGH.to_numpy(np.float16), [0.0, 1.0]),
    ],
)
def test_classes_keep_their_values_and_types_beside_gaps(y, classes, tmp_path):
    hm.DeepClassifier(**QUICK).fit(X, y).save(tmp_path / "model")
    assert repr(hm.load(tmp_path / "model").classes_.tolist()) == repr(classes)


@pytest.mark.parametrize("kind", [hm.DeepClassifier, hm.DeepRegressor])
def test_dates_are_refused_as_targets(kind):
    with pytest.raises(ValueError, match="dates or durations"):
        kind(**QUICK).fit(X, pd.to_datetime(IS_HIGH + 0, unit="D"))


def test_rows_with_only_some_targets_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="10 rows lack some targets"):
        hm.DeepRegressor(**QUICK).fit(X, np.c_[AMOUNTS, AMOUNTS.where(IS_KNOWN)])
    with pytest.raises(ValueError, match="No row has a value for every target"):
        hm.DeepRegressor(**QUICK).fit(X, np.c_[AMOUNTS.mask(IS_KNOWN), AMOUNTS.where(IS_KNOWN)])


def test_a_deep_boltzmann_machine_cannot_pretrain_by_cd():
    with pytest.raises(ValueError, match="needs persistent chains"):
        hm.DeepClassifier(pretraining="dbm", method="cd").fit(X, WORDS)


@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(np.asarray(X)).add_prefix("x")])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (hm.DeepClassifier(**QUICK), "predict_proba"),
        (hm.DeepClassifier(pretraining="dbn", **QUICK), "predict_proba"),
        (hm.DeepRegressor(**QUICK), "predict"),
        (hm.DeepAutoencoder(**QUICK), "reconstruction_error"),
        (hm.DeepBeliefNetwork(**QUICK), "transform"),
        (hm.RBM(4, n_epochs=1), "transform"),
    ],
)
def test_rows_that_overshoot_a_scaler_are_clipped_but_other_scales_are_refused(model, method, form):
    scaled = form((X - X[:10].min()) / (X[:10].max() - X[:10].min()))
    apply = getattr(model.fit(scaled.clip(0, 1), IS_HIGH), method)
    with pytest.warns(UserWarning, match="clipped"):
        assert_array_equal(apply(scaled), apply(scaled.clip(0, 1)))
    for other in X, 255.0 * (X > 1), 1 - 2.0 * (X > 1):
        with pytest.raises(ValueError, match=r"range \[0, 1\]"):
            apply(form(other))


def test_with_few_rows_per_class_none_is_held_out():
    rows, labels = np.eye(50), np.arange(50)
    assert hm.DeepClassifier((32,), random_state=0).fit(rows, labels).score(rows, labels) == 1
    asked = hm.DeepClassifier(validation_fraction=0.1, **QUICK).fit(rows, labels)
    assert "validation_negative_squared_error" in asked.history_[-1]


def test_a_belief_network_learns_classes_of_one_row():
    model = hm.DeepClassifier(pretraining="dbn", random_state=0).fit(np.eye(20), np.arange(20))
    assert model.score(np.eye(20), np.arange(20)) == 1


def test_a_short_fit_from_a_boltzmann_machine_does_not_saturate():
    X, y = load_breast_cancer(return_X_y=True)
    assert hm.DeepClassifier(pretraining="dbm", n_epochs=5, random_state=0).fit(X, y).score(X, y) > 0.9


def test_layer_sizes_may_be_a_range(tmp_path):
    hm.DeepAutoencoder(range(4, 0, -2), n_epochs=1).fit(np.eye(5)).save(tmp_path / "model.safetensors")
    assert hm.load(tmp_path / "model.safetensors").hidden_layer_sizes == (4, 2)

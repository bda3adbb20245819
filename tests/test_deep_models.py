"""The autoencoder, belief network, classifier and regressor as their users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_breast_cancer, load_digits, make_friedman1
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import harmonium as hm
from harmonium.storage.model_file import read_document, write_document

KINDS = {
    "autoencoder": hm.DeepAutoencoder(),
    "belief-network": hm.DeepBeliefNetwork(),
    "regressor": hm.DeepRegressor(),
    "regressor-dbn": hm.DeepRegressor(pretraining="dbn"),
    **{f"classifier-{way}": hm.DeepClassifier(pretraining=way) for way in ("rbm", "dbn", "dbm", None)},
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def small(kind, **settings):
    return clone(KINDS[kind]).set_params(**{"hidden_layer_sizes": (6, 4), "n_epochs": 3, "random_state": 0} | settings)


def outputs(model, X):
    return (
        model.predict_proba(X)
        if is_classifier(model)
        else model.predict(X)
        if is_regressor(model)
        else model.transform(X)
    )


def survey(n_rows=240):
    """Mixed, unscaled columns with gaps, and a label that follows from them."""
    rng = np.random.default_rng(0)
    group = np.arange(n_rows) % 3
    frame = pd.DataFrame(
        {
            "income": rng.normal(30_000 + 20_000 * group, 3_000),
            "depth": rng.normal(0.001 * group, 0.0002),
            "town": np.array(["Ayr", "Bath", "Cork"])[group],
            "votes": rng.random(n_rows) < 0.5,
        }
    )
    frame.loc[::7, "income"], frame.loc[::11, "town"] = np.nan, None
    return frame, group


@parametrize_with_checks(
    [small(kind, hidden_layer_sizes=(12, 12), n_epochs=40) for kind in KINDS if kind != "regressor-dbn"]
)
@pytest.mark.filterwarnings("ignore::harmonium.GreyValuesWarning", "ignore::harmonium.UnseenValueWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scale", [pytest.param(1, marks=pytest.mark.thorough), 16])
def test_defaults_beat_pca_and_logistic_regression_on_digits(scale):
    X, y = load_digits(return_X_y=True)
    train, test, y_train, y_test = train_test_split(X / scale, y, random_state=1)
    with pytest.warns(hm.UnseenValueWarning) if scale == 1 else np.errstate():
        coder = hm.DeepAutoencoder(random_state=0).fit(train)
        error = np.square(coder.reconstruct(test) - test).mean()
        classifiers = [hm.DeepClassifier(random_state=seed).fit(train, y_train) for seed in range(3)]
        accuracy = np.mean([classifier.score(test, y_test) for classifier in classifiers])  # Seeds differ by 0.004.
    pca = PCA(coder.hidden_layer_sizes_[-1]).fit(train)
    assert error < 0.7 * np.square(pca.inverse_transform(pca.transform(test)) - test).mean()
    assert accuracy > LogisticRegression(max_iter=2000).fit(train, y_train).score(test, y_test)


@pytest.mark.parametrize("pretraining", ["rbm", None])
def test_the_default_regressor_learns_a_curve_from_independent_unscaled_columns(pretraining):
    X, y = make_friedman1(1500, noise=1, random_state=0)
    X, y = X * np.logspace(-4, 5, 10) + 100, np.column_stack([1e6 * y, -y])
    model = hm.DeepRegressor(pretraining=pretraining, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9


def test_a_default_belief_network_is_about_as_likely_as_an_rbm(digits):
    train, test = train_test_split(digits, random_state=0)
    assert (
        hm.DeepBeliefNetwork((20, 20), random_state=0).fit(train).score(test)
        > hm.RBM(20, random_state=0).fit(train).score(test) - 0.5
    )


@every_kind
def test_a_frame_of_mixed_columns_with_gaps_is_learned_and_survives_a_file(kind, tmp_path):
    frame, group = survey()
    model = small(kind, hidden_layer_sizes=(16, 16), n_epochs=150).fit(frame, group)
    if hasattr(model, "predict"):
        assert model.score(frame, group) > 0.9
    else:
        echo = model.reconstruct(frame)
        assert (echo.town == frame.town)[frame.town.notna()].mean() > 0.95
        assert np.abs(echo.income - 30_000 - 20_000 * group).mean() < 5_000
        pd.testing.assert_frame_equal(model.inverse_transform(model.transform(frame)), echo, check_dtype=False)
    model.save(tmp_path / "model")
    for copy in hm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(outputs(copy, frame), outputs(model, frame))
        assert (copy.get_params(), copy.history_) == (model.get_params(), model.history_)


def test_a_belief_network_fills_gaps_and_samples_in_the_form_of_its_table():
    frame, _ = survey()
    model = small("belief-network", hidden_layer_sizes=(16, 16), n_epochs=150).fit(frame)
    assert model.impute(frame).notna().all(axis=None)
    samples = model.sample(60, n_steps=200)
    assert list(samples) == list(frame)
    assert samples.groupby("town").income.mean().is_monotonic_increasing
    assert model.sample(30, given={"town": "Cork"}).income.median() > 60_000


def test_rows_without_a_label_join_only_the_pretraining(grey_digits):
    names = np.array([f"digit {k}" for k in load_digits().target], object)
    some = np.where(np.arange(len(names)) < 300, names, None)
    model = hm.DeepClassifier((64,), n_epochs=40, random_state=0).fit(grey_digits, some)
    assert model.classes_.tolist() == sorted(set(names))
    assert model.score(grey_digits, names) > 0.85
    on_all = clone(model).fit(grey_digits, names)
    np.testing.assert_array_equal(model.input_model_.weights_, on_all.input_model_.weights_)
    for same in pd.Series(some, dtype="string"), pd.Categorical(some), [np.nan if x is None else x for x in some]:
        np.testing.assert_array_equal(clone(model).fit(grey_digits, same).weights_[-1], model.weights_[-1])


@every_kind
def test_threads_row_order_and_sparsity_change_nothing(kind, grey_digits):
    X, y = grey_digits[:300], np.arange(300) % 3
    settings = {"hidden_layer_sizes": (130, 70), "n_epochs": 2}
    model, other = small(kind, **settings, n_threads=1).fit(X, y), small(kind, **settings, n_threads=2)
    np.testing.assert_array_equal(outputs(other.fit(sparse.csr_array(X[::-1]), y[::-1]), X), outputs(model, X))


@every_kind
def test_a_checkpoint_resumes_from_any_stage_to_the_same_model(kind, grey_digits, interrupt, tmp_path):
    X, y, path = grey_digits[:600], np.arange(600) % 3, tmp_path / "run"
    settings = {"pretraining_epochs": 2, "batch_size": 100, "n_epochs": 4, "validation_fraction": 0.1}
    unbroken, n_breaks = small(kind, **settings).fit(X, y), 0
    while n_breaks == 0 or len(read_document(path).get("history", ())) < 4:
        stopped, n_breaks = interrupt(small(kind, **settings, checkpoint=path), X, 1, y), n_breaks + 1
        if "is_pretraining" not in read_document(path):
            np.testing.assert_array_equal(outputs(hm.load(path), X), outputs(stopped, X))
        else:
            with pytest.raises(hm.ModelFileError, match="Repeat the original call"):
                hm.load(path)
    resumed = small(kind, **settings, checkpoint=path).fit(X, y)
    np.testing.assert_array_equal(outputs(resumed, X), outputs(unbroken, X))
    assert resumed.history_ == unbroken.history_
    assert n_breaks >= 4


def test_a_checkpoint_belongs_to_one_call_and_keeps_an_unseeded_one_on_course(digits, interrupt, tmp_path):
    X, y, model = (
        digits[:300],
        np.arange(300) % 3,
        small("classifier-rbm", random_state=None, checkpoint=tmp_path / "a"),
    )
    interrupt(clone(model), X, 1, y)
    (tmp_path / "b").write_bytes((tmp_path / "a").read_bytes())
    twin = clone(model).set_params(checkpoint=tmp_path / "b").fit(X, y)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), twin.predict_proba(X))
    with pytest.raises(ValueError, match="other data"):
        model.fit(X, y[::-1])
    with pytest.raises(ValueError, match="other settings"):
        model.set_params(dropout=0.1).fit(X, y)
    hm.DeepAutoencoder(checkpoint=tmp_path / "c", n_epochs=1).fit(X)
    with pytest.raises(ValueError, match="other settings"):
        hm.DeepBeliefNetwork(checkpoint=tmp_path / "c", n_epochs=1).fit(X)


def test_warm_starts_and_streams_go_on_fine_tuning(grey_digits):
    model = small("autoencoder", warm_start=True).fit(grey_digits)
    lowest, score = model.input_model_, model.score(grey_digits)
    assert model.fit(grey_digits).partial_fit(grey_digits).score(grey_digits) > score
    assert [record["epoch"] for record in model.history_] == list(range(1, 8))
    assert model.input_model_ is lowest
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(hidden_layer_sizes=(7, 4)).fit(grey_digits)
    with pytest.raises(ValueError, match="new classes 2"):
        small("classifier-rbm", warm_start=True).fit(np.eye(3), [0, 1, 1]).fit(np.eye(3), [0, 1, 2])


@every_kind
@pytest.mark.parametrize("sizes", [(1,), (1, 1, 1)])
def test_one_feature_one_unit_and_three_rows_work(kind, sizes):
    X = [[0.5], [200.25], [-3.5]]
    assert np.isfinite(outputs(small(kind, hidden_layer_sizes=sizes).fit(X, [0, 1, 0]), X)).all()


@pytest.mark.parametrize(
    ("kind", "settings", "y", "message"),
    [
        ("classifier-rbm", {}, ["a", "a", None], "only one class, 'a'"),
        ("classifier-rbm", {}, [0, 1], "X has 3 rows, but y has 2"),
        ("classifier-rbm", {}, [None] * 3, "some rows need a label"),
        ("classifier-rbm", {}, ["a", 1, "b"], "mixes text"),
        ("classifier-rbm", {}, [0.5, 1.5, 2.25], "continuous"),
        ("classifier-rbm", {"pretraining": "none"}, [0, 1, 0], "pretraining must be one of"),
        ("classifier-rbm", {"dropout": 1}, [0, 1, 0], "dropout must be"),
        ("regressor", {}, ["a", "b", "c"], "use a classifier"),
        ("regressor", {}, [0, 1, np.inf], "infinity"),
        ("regressor", {"optimizer": "sgd", "learning_rate": 1e6}, [0, 1, 2], "Lower learning_rate"),
        ("autoencoder", {"hidden_layer_sizes": ()}, None, "hidden_layer_sizes is empty"),
        ("autoencoder", {"hidden_layer_sizes": (4, 0)}, None, "at least 1, not 0"),
        ("belief-network", {"pretraining_epochs": 0}, None, "pretraining_epochs must be"),
        ("belief-network", {"method": "exact"}, None, "method must be one of"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(kind, settings, y, message):
    model = small(kind, **settings)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y)
    with pytest.raises(NotFittedError):
        outputs(model, np.eye(3))


def test_layers_that_cannot_fit_in_memory_are_refused_at_once():
    with pytest.raises(MemoryError, match="hidden_layer_sizes"):
        hm.DeepClassifier((10**6, 10**6), pretraining=None).fit(np.eye(3), [0, 1, 0])


def test_only_label_units_draw_rows_and_only_of_their_classes():
    assert not hasattr(hm.DeepClassifier(), "sample")
    with pytest.raises(ValueError, match="one of the classes 0, 1"):
        small("classifier-dbn").fit(np.eye(3), [0, 1, 0]).sample(given=2)


@pytest.mark.parametrize(("kind", "part"), [("autoencoder", "network"), ("belief-network", "belief_network")])
def test_a_file_whose_layers_do_not_fit_is_refused(kind, part, tmp_path):
    small(kind).fit(np.eye(3)).save(tmp_path / "model")
    document = read_document(tmp_path / "model")
    document[part].get("generative", document[part])["weights"][0] = np.zeros((2, 2))
    write_document(tmp_path / "model", document)
    with pytest.raises(hm.ModelFileError, match="do not fit together"):
        hm.load(tmp_path / "model")


@every_kind
def test_parameters_that_are_edited_by_hand_are_used_and_checked(kind, digits, tmp_path):
    X, y, path = digits[:40], np.arange(40) % 3, tmp_path / "model"
    model = small(kind, n_epochs=1).fit(X, y)
    before, edited = outputs(model, X), 3 * model.weights_[1]
    model.weights_[1] = edited
    model.save(path)
    assert (outputs(model, X) != before).any()
    np.testing.assert_array_equal(outputs(hm.load(path), X), outputs(model, X))
    model.set_params(warm_start=True, learning_rate=0.0).fit(X, y)
    np.testing.assert_allclose(model.weights_[1], edited, atol=1e-5)
    model.weights_[0][0, 0] = np.nan
    for call in (lambda: outputs(model, X)), (lambda: model.save(path)), (lambda: model.fit(X, y)):
        with pytest.raises(ValueError, match=r"weights_\[0\] must hold finite"):
            call()
    model.weights_[0] = np.zeros((2, 2))
    with pytest.raises(ValueError, match="shape"):
        outputs(model, X)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "None" not in kind])
@pytest.mark.parametrize("n_pieces", [1, 3])
def test_ctrl_c_in_pretraining_keeps_the_layers_so_far(kind, n_pieces, grey_digits, interrupt, tmp_path):
    X, y = grey_digits[:60].copy(), np.arange(60) % 3
    X[0, 20] = np.nan
    model = small(kind, n_epochs=2, warm_start=True, checkpoint=tmp_path / "run")
    unbroken = clone(model).set_params(checkpoint=None).fit(X, y)
    interrupt(model, X, n_pieces, y).save(tmp_path / "model")
    kept = hm.load(tmp_path / "model")
    np.testing.assert_array_equal(outputs(kept, X), outputs(model, X))
    assert np.isfinite(outputs(kept.fit(X, y), X)).all()
    np.testing.assert_array_equal(outputs(model.fit(X, y), X), outputs(unbroken, X))


def test_intervals_as_labels_are_refused_with_a_remedy():
    with pytest.raises(ValueError, match=r"Interval objects.*astype\(str\)"):
        hm.DeepClassifier().fit(np.eye(6), pd.cut(pd.Series(range(6)), 3))


def test_a_float32_setting_gives_no_warning():
    small("autoencoder", learning_rate=np.float32(0.01)).fit(np.eye(6))


def test_a_wide_code_comes_close_to_pca_on_a_small_table():
    train, test = train_test_split(load_breast_cancer().data, random_state=0)
    model = hm.DeepAutoencoder((64, 15), random_state=0, n_threads=1).fit(train)
    train_z, test_z = ((rows - train.mean(axis=0)) / train.std(axis=0) for rows in (train, test))
    pca = PCA(15).fit(train_z)
    assert -model.score(test) < 3 * np.square(pca.inverse_transform(pca.transform(test_z)) - test_z).sum(axis=1).mean()


def test_few_labels_do_not_make_a_classifier_overconfident():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = rng.normal(size=(600, 4)) + np.outer(y, [1.5, 1, 0, 0])
    model = hm.DeepClassifier((32, 32), pretraining=None, random_state=0, n_threads=1)
    model.fit(X, np.where(np.arange(600) < 30, y, np.nan))
    assert log_loss(y[30:], model.predict_proba(X[30:])) < np.log(2)

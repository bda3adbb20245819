"""Mixed columns, gaps and ratings, through the estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from general_oracle import GeneralOracle
from scipy import sparse, stats
from sklearn.base import clone

import harmonium as hm


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 3, 600)
    columns = {
        "id": [f"person {k}" for k in range(600)],
        "town": np.array(["Ely", "Rye", "Wells"])[kind],
        "owner": np.where(kind == 1, "yes", "no"),
        "income": 1e9 + 1e4 * kind + rng.normal(0, 1e3, 600),
        "children": 2 * kind,
    }
    frame = pd.DataFrame(columns, index=rng.permutation(600))
    return frame, frame.mask((rng.random(frame.shape) < 0.15) & (frame.columns != "id"))


@pytest.fixture(scope="module")
def model(survey):
    return hm.RBM(random_state=0, effort="low").fit(survey[1])


def test_gaps_are_filled_and_known_cells_stay(model, survey):
    (whole, gappy), filled = survey, model.impute(survey[1])
    assert model.visible_units_ == ["ignored", "categorical", "binary", "gaussian", "categorical"]
    pd.testing.assert_frame_equal(filled.where(gappy.notna()), gappy)
    assert (filled.town == whole.town)[gappy.town.isna()].mean() > 0.95
    assert (filled.income - whole.income)[gappy.income.isna()].abs().median() < 1.5e3


def test_a_rows_result_depends_on_nothing_else(model, survey):
    gappy = survey[1]
    pd.testing.assert_frame_equal(model.impute(gappy[::-7]), model.impute(gappy)[::-7])
    np.testing.assert_array_equal(model.transform(gappy[::-7]), model.transform(gappy)[::-7])


def test_draws_differ_only_in_the_gaps(model, survey):
    gappy, (first, second) = survey[1], model.impute(survey[1], n_draws=2)
    np.testing.assert_array_equal(first.income != second.income, gappy.income.isna())


def test_samples_given_named_columns(model):
    samples = model.sample(200, given={"town": "Rye"})
    assert (samples.town == "Rye").all()
    assert (samples.owner == "yes").mean() > 0.85
    assert samples.income.median() == pytest.approx(1e9 + 1e4, abs=1.5e3)


def test_polars_frames_give_the_same(model, survey):
    filled = model.impute(pl.from_pandas(survey[1]))
    assert filled["town"].to_list() == model.impute(survey[1]).town.tolist()


@pytest.mark.parametrize("kind", [hm.RBM, hm.BoltzmannMachine])
def test_training_with_gaps_recovers_the_distribution(kind):
    oracle = GeneralOracle.random(["binary", 3, "binary", "binary", 3], ["binary"] * 2, restricted=True, scale=1.5)
    rows = oracle.draw(20_000)
    rows[np.random.default_rng(0).random(rows.shape) < 0.4] = np.nan
    model = kind(3, random_state=0, effort="low").fit(rows)
    assert oracle.p @ (oracle.log_p - model.score_samples(oracle.rows)) < 0.01


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_densities_are_in_the_users_units(scale):
    rows = scale * np.random.default_rng(0).normal(-1e6, 1, (2_000, 2))
    model = hm.RBM(2, n_epochs=20, random_state=0).fit(rows)
    assert model.score(rows) == pytest.approx(stats.norm(-1e6 * scale, scale).logpdf(rows).sum(axis=1).mean(), abs=0.02)
    np.testing.assert_allclose(model.visible_variance_, scale**2, rtol=0.15)


@pytest.mark.parametrize(
    ("share", "shift"), [(0.3, [15, 0]), pytest.param(0.5, [15, 0], marks=pytest.mark.thorough), (0.5, [15])]
)
def test_distant_gaussian_clusters_keep_their_shares(share, shift):
    rng = np.random.default_rng(0)
    is_far = rng.random(2_000) < share
    rows = rng.normal(size=(2_000, len(shift))) + np.outer(is_far, shift)
    samples = np.array([hm.RBM(random_state=seed).fit(rows).sample(4_000)[:, 0] for seed in range(2)])
    np.testing.assert_allclose(np.mean(samples > 7.5, axis=1), is_far.mean(), atol=0.05)
    assert np.mean(abs(samples - 7.5) < 3) < 0.01


@pytest.mark.parametrize("hidden", ["gaussian", "relu"])
def test_real_hidden_units_learn_features(digits, hidden):
    for rows in digits, digits + np.random.default_rng(0).normal(0, 0.1, digits.shape):
        model = hm.RBM(20, hidden=hidden, n_epochs=40, random_state=0).fit(rows)
        assert np.mean((model.reconstruct(rows) - rows) ** 2) < 0.6 * rows.var(axis=0).mean()
        assert (model.transform(rows).min() >= 0) == (hidden == "relu")


def test_empty_rows_constant_columns_and_many_categories():
    rows = pd.DataFrame({"same": "x", "level": 2.5, "code": [f"c{k % 300}" for k in range(3_000)]}).astype(
        {"code": "category"}
    )
    rows.loc[:5] = None
    model = hm.RBM(4, n_epochs=2).fit(rows)
    assert model.impute(rows).notna().all(axis=None)
    assert model.score_samples(rows[:1])[0] == pytest.approx(0, abs=1e-3)


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    stars = np.clip(
        np.round(3 + 1.5 * rng.choice([-1, 1], (1_500, 1)) * rng.choice([-1, 1], 60) + rng.normal(0, 0.5, (1_500, 60))),
        1,
        5,
    )
    return stars, sparse.csr_array(stars * (rng.random(stars.shape) < 0.25))


def test_a_new_users_ratings_are_predicted_from_their_known_ones(ratings):
    stars, known = ratings
    model = hm.RBM(8, absent="unknown", random_state=0).fit(known[:1_400])
    filled, is_rated = model.impute(known[1_400:]), known[1_400:].toarray() > 0
    np.testing.assert_array_equal(filled[is_rated], stars[1_400:][is_rated])
    assert np.sqrt(np.mean((filled - stars[1_400:])[~is_rated] ** 2)) < 0.7 < stars.std(axis=0).min()
    np.testing.assert_allclose(
        model.predict_ratings(known[1_400:], *np.nonzero(~is_rated)), filled[~is_rated], atol=1e-4
    )
    for call in model.score, model.free_energy, model.log_likelihood:
        with pytest.raises(ValueError, match="ratings"):
            call(known)


def test_a_users_generosity_carries_over_to_seldom_rated_items():
    rng = np.random.default_rng(0)
    means = 3 + rng.normal(0, 0.5, (200, 1)) + rng.normal(0, 0.5, 400)
    stars = (2 * (means + rng.normal(0, 0.5, means.shape))).round().clip(1, 10) / 2
    is_rated = rng.random(stars.shape) < rng.uniform(0.02, 0.2, (200, 1))
    known = sparse.csr_array(stars * is_rated)
    model = hm.RBM(absent="unknown", n_epochs=5, random_state=0)
    filled = model.fit(known).impute(known)
    # Even the items' true means would be off by 0.5.
    assert np.sqrt(np.mean((filled - means)[~is_rated] ** 2)) < 0.3
    np.testing.assert_array_equal(model.weights_, clone(model).fit(known[::-1]).weights_)


def test_only_a_new_model_of_ratings_may_end_as_it_began():
    noise = sparse.csr_array(np.random.default_rng(0).integers(1, 6, (400, 200)) * np.tile(np.eye(10), (40, 20)))
    model = hm.RBM(
        16, absent="unknown", batch_size=20, optimizer="adam", learning_rate=0.5, random_state=0, warm_start=True
    )
    first = model.fit(noise).weights_
    np.testing.assert_array_equal(first, clone(model).set_params(n_epochs=1, learning_rate=0).fit(noise).weights_)
    assert not np.array_equal(first, model.fit(noise).weights_)


def test_the_returned_model_of_ratings_is_the_one_that_was_trained(ratings, monkeypatch):
    model = hm.RBM(8, absent="unknown", n_epochs=20, random_state=0)
    features = model.fit(ratings[1]).transform(ratings[1])
    monkeypatch.setattr(hm.RBM, "_finished", lambda self, machine: machine)
    np.testing.assert_allclose(model.fit(ratings[1]).transform(ratings[1]), features, atol=1e-5)


def test_unrated_items_take_no_part_in_training(ratings):
    known = sparse.hstack([ratings[1], sparse.csr_array((1_500, 1))], format="csr")
    plain = {"absent": "unknown", "n_epochs": 2, "random_state": 0}
    still, one, two = (
        hm.RBM(70, learning_rate=rate, n_threads=n, **plain).fit(known) for rate, n in [(0, 1), (0.1, 1), (0.1, 2)]
    )
    np.testing.assert_array_equal(one.weights_, two.weights_)
    np.testing.assert_array_equal(one.weights_[-5:], still.weights_[-5:])
    assert (one.weights_[:-5] != still.weights_[:-5]).all()


def test_a_nearly_empty_column_keeps_its_mean():
    rng = np.random.default_rng(2)
    table = np.column_stack([rng.random((20_000, 7)) < 0.3, np.full(20_000, np.nan)])
    table[:50, -1] = rng.normal(100, 5, 50)
    filled = hm.RBM(effort="low", random_state=0).fit(table).impute(table[50:60])
    np.testing.assert_allclose(filled[:, -1], table[:50, -1].mean(), atol=4)

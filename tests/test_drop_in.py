"""`BernoulliRBM` against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from oracle import Oracle, chance_of_fit
from scipy import sparse
from sklearn import neural_network

import harmonium as hm


@pytest.fixture(scope="module")
def theirs(grey_digits):
    return neural_network.BernoulliRBM(12, n_iter=10, learning_rate=0.05, random_state=0).fit(grey_digits)


def test_the_parameters_and_their_defaults_are_the_same():
    assert hm.BernoulliRBM().get_params() == neural_network.BernoulliRBM().get_params()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_converted_model_gives_the_same_numbers(theirs, grey_digits, form):
    ours, rows = hm.BernoulliRBM.from_sklearn(theirs), form(grey_digits)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-5)
    np.testing.assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), atol=5e-3)
    np.testing.assert_allclose(ours.to_rbm().transform(rows), theirs.transform(rows), atol=1e-5)


def test_the_same_settings_learn_as_well(theirs, grey_digits, digits):
    ours = hm.BernoulliRBM(**theirs.get_params()).fit(grey_digits)
    for name in "components_", "intercept_hidden_", "intercept_visible_", "h_samples_":
        assert (getattr(ours, name).shape, getattr(ours, name).dtype) == (getattr(theirs, name).shape, np.float64)
    assert ours.to_rbm().score(digits) > hm.BernoulliRBM.from_sklearn(theirs).to_rbm().score(digits) - 0.5


def test_gibbs_keeps_the_distribution():
    model = hm.BernoulliRBM(3, random_state=0).partial_fit(np.eye(5))
    model.components_ = np.random.default_rng(0).normal(size=(3, 5))
    oracle = Oracle(model.components_.T, model.intercept_visible_, model.intercept_hidden_)
    states = np.zeros((20_000, 5))
    for _ in range(20):
        states = model.gibbs(states)
    assert states.dtype == bool
    assert chance_of_fit(states, oracle.p) > 1e-3
    assert model.gibbs(states[0]).shape == (5,)


def test_values_out_of_range_are_not_taken_silently(capsys):
    with pytest.warns(UserWarning, match="reach 16"):
        hm.BernoulliRBM(2, n_iter=2, verbose=1).fit(16 * np.eye(4))
    assert capsys.readouterr().out.count("pseudo-likelihood") == 2


def test_to_rbm_keeps_the_column_names():
    frame = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    ours = hm.BernoulliRBM(2, n_iter=1, random_state=0).fit(frame)
    np.testing.assert_allclose(ours.to_rbm().transform(frame.iloc[:, ::-1]), ours.transform(frame), atol=1e-6)


def test_a_refused_table_leaves_the_model_as_it_was():
    model = hm.BernoulliRBM(2, n_iter=1, random_state=0).fit(np.eye(3))
    features = model.transform(np.eye(3))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((4, 2), np.nan))
    np.testing.assert_array_equal(model.transform(np.eye(3)), features)

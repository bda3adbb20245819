import numpy as np
import pytest
from oracle import Oracle, chance_of_fit, random_parameters
from scipy.special import expit

import harmonium as hm

PARAMETERS = random_parameters(6, 4)
ORACLE = Oracle(*PARAMETERS)
LEVEL = 1e-3


@pytest.fixture(scope="module")
def model():
    return hm.RBM.from_parameters(*PARAMETERS)


@pytest.mark.parametrize(("n_samples", "n_steps"), [(40_000, 50), (4_000, None)])
def test_samples_follow_the_enumerated_distribution(model, n_samples, n_steps):
    assert chance_of_fit(model.sample(n_samples, n_steps=n_steps, random_state=0), ORACLE.p) > LEVEL


@pytest.mark.parametrize("fault", [None, "hidden means", "shared random number", "5% too hot"])
def test_the_same_test_rejects_wrong_samplers(fault):
    (w, a, b), rng = PARAMETERS, np.random.default_rng(0)
    beta = 0.95 if fault == "5% too hot" else 1
    v = np.zeros((40_000, 6))
    for _ in range(50):
        h = expit(beta * (v @ w + b))
        h = h if fault == "hidden means" else rng.random(h.shape) < h
        v = rng.random((len(v), 1) if fault == "shared random number" else v.shape) < expit(beta * (h @ w.T + a))
    assert (chance_of_fit(v, ORACLE.p) > LEVEL) == (fault is None)


@pytest.mark.parametrize("other_biases", [0.0, -2.0])  # With few units on, the weights are rounded.
def test_units_in_different_blocks_are_drawn_independently(other_biases):
    # The small model's units are scattered over several blocks of an otherwise uncoupled large one.
    visible, hidden = [0, 63, 64, 65, 128, 149], [0, 1, 64, 129]
    w, a, b = np.zeros((150, 130)), np.full(150, other_biases), np.full(130, other_biases)
    w[np.ix_(visible, hidden)], a[visible], b[hidden] = PARAMETERS
    samples = hm.RBM.from_parameters(w, a, b).sample(20_000, n_steps=40, random_state=0)
    assert chance_of_fit(samples[:, visible], ORACLE.p) > LEVEL
    correlations = np.corrcoef(np.delete(samples, visible, axis=1).T) - np.eye(144)
    assert np.abs(correlations).max() < 5 / np.sqrt(20_000)


@pytest.mark.parametrize(("n_samples", "n_steps"), [(20_000, 50), (2_000, None)])
def test_given_cells_give_the_conditional_distribution(model, n_samples, n_steps):
    samples = model.sample(n_samples, [1, np.nan, np.nan, 0, np.nan, np.nan], n_steps, random_state=0)
    conditional = ORACLE.p * (ORACLE.v[:, 0] == 1) * (ORACLE.v[:, 3] == 0)
    assert chance_of_fit(samples, conditional / conditional.sum()) > LEVEL


def test_each_sample_can_have_its_own_given_row(model):
    given = np.random.default_rng(0).choice([0, 0.25, 1, np.nan], (601, 6))
    samples, known = model.sample(601, given, n_steps=3), ~np.isnan(given)
    np.testing.assert_array_equal(samples[known], given[known])
    assert set(samples[~known]) == {0, 1}


def test_seeds_fix_samples(model):
    first, again, other = (model.sample(50, n_steps=5, random_state=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert (model.sample(50, n_steps=5) != model.sample(50, n_steps=5)).any()

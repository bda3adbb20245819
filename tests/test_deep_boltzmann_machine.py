"""A deep machine is a general one whose hidden couplings join only neighbouring layers."""

from itertools import pairwise

import numpy as np
import pytest
from general_oracle import GeneralOracle
from scipy.special import entr, expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import harmonium as hm
from harmonium.learning.trainer import Trainer
from harmonium.likelihood import posterior


def tiny(sizes, scale=0.8):
    rng, ends = np.random.default_rng(0), np.cumsum([0, *sizes])
    whole, bias = np.zeros((ends[-1],) * 2), rng.normal(0, 0.5, ends[-1])
    layers = [slice(*ends[k : k + 2]) for k in range(len(sizes))]
    for below, above in pairwise(layers):
        whole[below, above] = rng.normal(0, scale, whole[below, above].shape)
    weights = [whole[below, above] for below, above in pairwise(layers)]
    model = hm.DeepBoltzmannMachine.from_parameters(weights, bias[layers[0]], [bias[k] for k in layers[1:]])
    whole, n = whole + whole.T, sizes[0]
    parameters = whole[:n, n:], whole[:n, :n], whole[n:, n:], bias[:n], bias[n:]
    return model, GeneralOracle(["binary"] * n, ["binary"] * (ends[-1] - n), *parameters, np.ones(n))


def mean_field(oracle):
    W, _, J, _, b = oracle.parameters
    means = np.full((len(oracle.v), len(b)), 0.5)
    for unit in list(range(len(b))) * 200:
        means[:, unit] = expit(oracle.v @ W[:, unit] + means @ J[:, unit] + b[unit])
    return means


DEPTHS = pytest.mark.parametrize("sizes", [(5, 4, 3), (4, 3, 3, 2)])


@DEPTHS
def test_samples_and_log_z(sizes):
    model, oracle = tiny(sizes)
    assert oracle.chance_of_fit(model.sample(30_000, n_steps=50, random_state=0)) > 1e-3
    given = [1, *[np.nan] * (sizes[0] - 1)]
    assert oracle.chance_of_fit(model.sample(20_000, given, 50, 0), oracle.p * oracle.matches(given)) > 1e-3
    assert model.log_partition("exact").value == pytest.approx(oracle.log_z)
    annealed = model.log_partition("ais", n_temperatures=500)
    assert annealed.low < oracle.log_z < annealed.high < annealed.low + 0.1


@DEPTHS
def test_the_bound_is_that_of_mean_field_and_lies_below_the_likelihood(sizes):
    model, oracle = tiny(sizes)
    (W, _, J, a, b), means, scores = oracle.parameters, mean_field(oracle), model.score_samples(oracle.rows)
    bound = ((oracle.v @ W + means @ J / 2 + b) * means + entr(means) + entr(1 - means)).sum(axis=1) + oracle.v @ a
    np.testing.assert_allclose(scores, bound - oracle.log_z, atol=1e-4)
    np.testing.assert_allclose(model.transform(oracle.rows), means[:, -sizes[-1] :], atol=1e-3)
    assert (scores < oracle.log_p).all()
    assert model.log_likelihood(oracle.rows).is_bound


@pytest.mark.parametrize("method", ["pcd", "pt"])
def test_the_gradient_is_mean_fields_moments_minus_the_models(method):
    (model, oracle), rate = tiny((5, 4, 3)), 0.01
    rows = np.repeat(oracle.rows, 500, axis=0)
    model.set_params(method=method, batch_size=len(rows), weight_decay=0, centering=False, random_state=0)
    before = model.set_params(learning_rate=0.0, n_gibbs_steps=10).partial_fit(rows).weights_
    after = model.set_params(learning_rate=rate, n_gibbs_steps=1).partial_fit(rows).weights_
    means, (W, _, J, _, _) = mean_field(oracle), oracle.moments(oracle.p)
    expected = (oracle.v.T @ means / 32 - W)[:, :4], (means.T @ means / 32 - J)[:4, 4:]
    for old, new, gradient in zip(before, after, expected, strict=True):
        np.testing.assert_allclose((new - old) / rate, gradient, atol=2.5 / np.sqrt(len(rows)) + 0.005)


def test_mean_field_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(posterior, "MEAN_FIELD_SWEEPS", 2)
    model, oracle = tiny((5, 4, 3), scale=2)
    with pytest.warns(ConvergenceWarning, match="of 32 rows"):
        model.transform(oracle.rows)


@pytest.fixture(scope="module")
def trained(digits):
    return hm.DeepBoltzmannMachine((14, 10), n_epochs=150, random_state=0).fit(digits[:1500])


def test_training_raises_the_bound_far_above_independent_pixels(trained, digits):
    rates = (digits[:1500].sum(axis=0) + 1) / 1502
    independent = np.log(np.where(digits[1500:], rates, 1 - rates)).sum(axis=1).mean()
    assert trained.score(digits[1500:]) > independent + 3
    assert trained.transform(digits).shape == (1797, 10)
    assert np.mean((trained.reconstruct(digits) > 0.5) == digits) > 0.85
    assert trained.inverse_transform(trained.transform(digits[:5])).shape == (5, 64)


@pytest.mark.parametrize("pretraining", ["scaled", "doubled"])
def test_pretraining_alone_gives_a_useful_model(digits, pretraining):
    frozen = {"pretraining": pretraining, "n_epochs": 1, "learning_rate": 0.0, "random_state": 0}
    scores = [
        hm.DeepBoltzmannMachine((14, 10), pretraining_epochs=n, **frozen).fit(digits).score(digits) for n in (0, 100)
    ]
    assert scores[1] > scores[0] + 2


def test_a_top_layer_that_the_likelihood_can_do_without_still_gives_features():
    rng = np.random.default_rng(0)
    party = rng.random(600) < 0.5
    votes = party[:, None] ^ (rng.random((600, 8)) < 0.25)
    model = hm.DeepBoltzmannMachine(effort=0.25, random_state=0).fit(votes[:300])
    features = model.transform(votes[300:])
    assert np.ptp(features, axis=0).max() > 0.2
    assert LogisticRegression().fit(features, party[300:]).score(features, party[300:]) > 0.88
    agreeing = votes[300:].sum(axis=1)
    truth = np.log((0.75**agreeing * 0.25 ** (8 - agreeing) + 0.25**agreeing * 0.75 ** (8 - agreeing)) / 2).mean()
    assert model.score(votes[300:]) > truth - 0.3


@pytest.mark.parametrize("n_calls", [1, 2, 3])
def test_a_broken_run_resumes_in_any_stage(digits, tmp_path, monkeypatch, n_calls):
    settings = {"hidden_layer_sizes": (8, 5), "n_epochs": 3, "random_state": 0}
    unbroken, advance, calls = hm.DeepBoltzmannMachine(**settings).fit(digits), Trainer.advance, []

    def failing(trainer):
        calls.append(trainer)
        if len(calls) == n_calls:
            raise OSError("power cut")
        advance(trainer)

    monkeypatch.setattr(Trainer, "advance", failing)
    model = hm.DeepBoltzmannMachine(**settings, checkpoint=tmp_path / "run.safetensors")
    with pytest.raises(OSError, match="power cut"):
        model.fit(digits)
    for ours, theirs in zip(model.fit(digits).weights_, unbroken.weights_, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("sizes", [(), (3, 0), "deep"])
def test_bad_sizes_are_refused(digits, sizes):
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        hm.DeepBoltzmannMachine(sizes).fit(digits)


def test_one_feature_one_unit_and_three_rows():
    assert np.isfinite(hm.DeepBoltzmannMachine((1, 1, 1), n_epochs=2).fit([[0], [1], [1]]).score([[1]]))


@pytest.mark.parametrize("pretraining", ["scaled", "doubled"])
def test_ctrl_c_in_pretraining_keeps_the_layers_so_far(pretraining, digits, interrupt, tmp_path):
    X, settings = digits[:100, 24:32], {"pretraining": pretraining, "n_epochs": 2, "random_state": 0}
    model = hm.DeepBoltzmannMachine((4, 3, 2), warm_start=True, checkpoint=tmp_path / "run", **settings)
    interrupt(model, X, 1).save(tmp_path / "model")
    assert hm.load(tmp_path / "model").score(X) > -8 * np.log(2)
    np.testing.assert_equal(model.fit(X).weights_, hm.DeepBoltzmannMachine((4, 3, 2), **settings).fit(X).weights_)

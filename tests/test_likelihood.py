import numpy as np
import pytest
from oracle import Oracle, random_parameters
from scipy.special import expit, logsumexp

import harmonium as hm
from harmonium.backends.cpu.backend import CpuBackend


@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (1, 1), (9, 9)])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_exact_quantities_match_enumeration(shape, scale):
    parameters = random_parameters(*shape, scale)
    oracle, model = Oracle(*parameters), hm.RBM.from_parameters(*parameters)
    close = {"rtol": 1e-6, "atol": 1e-5 * scale}
    assert model.log_partition().value == pytest.approx(oracle.log_z, rel=1e-12)
    np.testing.assert_allclose(model.score_samples(oracle.v), oracle.log_p, **close)
    np.testing.assert_allclose(model.free_energy(oracle.v), -oracle.log_p - oracle.log_z, **close)
    np.testing.assert_allclose(model.pseudo_likelihood(oracle.v), oracle.pseudo_likelihood(), **close)
    assert model.score(oracle.v) == pytest.approx(float(model.log_likelihood(oracle.v)))


@pytest.mark.parametrize("scale", [1e2, 1e8, 1e29])
@pytest.mark.parametrize("hidden", ["binary", "spin", "gaussian"])
@pytest.mark.parametrize("visible", ["binary", "spin", "gaussian"])
def test_huge_weights_give_correct_free_energies(visible, hidden, scale):
    rng = np.random.default_rng(0)
    w, a, b = (scale * rng.normal(size=shape) for shape in [(70, 5), 70, 5])
    real = rng.normal(size=(20, 70))
    X = {"binary": real > 0, "spin": np.sign(real), "gaussian": real}[visible]
    fields = X @ w + b
    sums = {
        "binary": np.logaddexp(0, fields),
        "spin": np.logaddexp(fields, -fields),
        "gaussian": (fields**2 + np.log(2 * np.pi)) / 2,
    }[hidden]
    expected = (visible == "gaussian") * (real**2).sum(axis=1) / 2 - X @ a - sums.sum(axis=1)
    found = hm.RBM.from_parameters(w, a, b, visible=visible, hidden=hidden).free_energy(X)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_conditional_means_match_enumeration():
    parameters = random_parameters(6, 4)
    oracle, model = Oracle(*parameters), hm.RBM.from_parameters(*parameters)
    np.testing.assert_allclose(model.transform(oracle.v), oracle.hidden_given_visible() @ oracle.h, atol=1e-6)
    np.testing.assert_allclose(model.inverse_transform(oracle.h), oracle.visible_given_hidden() @ oracle.v, atol=1e-6)
    np.testing.assert_array_equal(model.reconstruct(oracle.v), model.inverse_transform(model.transform(oracle.v)))


def test_models_of_several_blocks_match_the_formulas():
    w, a, b = random_parameters(150, 70, 0.3)
    model, v = hm.RBM.from_parameters(w, a, b), np.random.default_rng(0).integers(0, 2, (300, 150))

    def free_energy(v):
        return -v @ a - np.logaddexp(0, v @ w + b).sum(axis=1)

    by_flips = sum(np.log(expit(free_energy(v ^ flip) - free_energy(v))) for flip in np.eye(150, dtype=int))
    np.testing.assert_allclose(model.free_energy(v), free_energy(v), atol=1e-4)
    np.testing.assert_allclose(model.pseudo_likelihood(v), by_flips, atol=1e-3)


@pytest.mark.parametrize("scale", [0.3, 5, 15, 60])
def test_wide_layers_of_mixed_sites_are_summed_out(scale):
    rng, widths = np.random.default_rng(0), [1, 2, 1, 3, 7, 1, 3] * 9
    weights, a, b = (scale * rng.normal(size=shape) for shape in [(sum(widths), 9), sum(widths), 9])
    h = np.arange(2**9)[:, None] >> np.arange(9) & 1
    sites = np.split(a + h @ weights.T, np.cumsum(widths)[:-1], axis=1)
    sums = [np.logaddexp(0, site[:, 0]) if site.shape[1] == 1 else logsumexp(site, axis=1) for site in sites]
    visible = ["binary" if width == 1 else "categorical" for width in widths]
    categories = [list(range(width)) if width > 1 else None for width in widths]
    model = hm.RBM.from_parameters(weights, a, b, visible=visible, categories=categories)
    assert model.log_partition("exact").value == pytest.approx(logsumexp(h @ b + sum(sums)), rel=1e-12)


def test_annealing_on_coarse_weights_finds_the_true_log_z_from_both_sides(monkeypatch):
    monkeypatch.setattr(CpuBackend, "coarsened", lambda backend, weights: backend.parameter(weights.numpy() - 0.005))
    w, a, b = random_parameters(70, 8, 0.3)
    model = hm.RBM.from_parameters(w, a, b)
    truth = model.log_partition().value
    assert truth - hm.RBM.from_parameters(w - 0.005, a, b).log_partition().value > 0.3

    found = model.log_partition("two_sided", n_temperatures=200, n_runs=2000)
    assert found.reliable
    assert truth - 0.1 < found.low < truth < found.high < truth + 0.1


def test_enumeration_in_pieces_adds_up():
    # Two machines side by side: their log Z add.
    first, second = random_parameters(8, 9, seed=1), random_parameters(9, 9, seed=2)
    weights = np.block([[first[0], np.zeros((8, 9))], [np.zeros((9, 9)), second[0]]])
    model = hm.RBM.from_parameters(weights, np.r_[first[1], second[1]], np.r_[first[2], second[2]])
    assert model.log_partition("exact").value == pytest.approx(Oracle(*first).log_z + Oracle(*second).log_z)


@pytest.mark.parametrize("n_temperatures", [1, 2, 10])
def test_annealing_is_unbiased_even_with_few_temperatures(n_temperatures):
    parameters = random_parameters(5, 4, 0.7)
    estimate = hm.RBM.from_parameters(*parameters).log_partition("ais", n_temperatures=n_temperatures, n_runs=100_000)
    assert estimate.low < Oracle(*parameters).log_z < estimate.high < estimate.low + 0.1


def test_annealing_intervals_hold_the_truth():
    held = 0
    for seed in range(40):
        model = hm.RBM.from_parameters(*random_parameters(90, 10, 0.4, seed))
        estimate = model.log_partition("ais", n_temperatures=500, random_state=seed)
        held += estimate.low < model.log_partition("exact").value < estimate.high
        assert estimate.high - estimate.low < 0.5
    assert held >= 38


def test_annealing_a_trained_model_agrees_with_enumeration(digits):
    model = hm.RBM(12, n_epochs=100, random_state=0).fit(digits)
    exact, annealed = model.log_likelihood(digits), model.log_likelihood(digits, "ais")
    assert (exact.method, annealed.method, annealed.reliable) == ("exact", "ais", True)
    assert annealed.low < exact.value < annealed.high < annealed.low + 0.2


def test_too_short_a_schedule_is_marked_unreliable():
    estimate = hm.RBM.from_parameters(*random_parameters(60, 60)).log_partition(n_temperatures=3)
    assert not estimate.reliable
    assert "raise n_temperatures" in str(estimate)
    assert np.isfinite([estimate.low, estimate.high]).all()


def test_grey_values_are_sampled_not_thresholded():
    parameters = random_parameters(4, 3)
    oracle, model = Oracle(*parameters), hm.RBM.from_parameters(*parameters)
    grey = np.random.default_rng(0).uniform(0.1, 0.4, (50_000, 4))
    chances = np.prod(np.where(oracle.v, 0.25, 0.75), axis=1)
    estimate = model.log_likelihood(grey)
    assert estimate.value == pytest.approx(chances @ oracle.log_p, abs=0.02)
    assert "sampled" in str(estimate)
    with pytest.warns(hm.GreyValuesWarning):
        forwards, backwards = model.score_samples(grey), model.score_samples(grey[::-1])
    np.testing.assert_array_equal(forwards, backwards[::-1])


def test_scores_follow_parameters_changed_in_place():
    model = hm.RBM.from_parameters(*random_parameters(4, 3))
    model.log_partition()
    model.weights_[0, 0] += 1
    assert model.log_partition().value == pytest.approx(Oracle.of(model).log_z)


def test_an_estimate_prints_as_one_line():
    estimate = hm.Estimate(-86.25, -86.5, -86.0, "ais")
    assert str(estimate) == "-86.2500 [-86.5000, -86.0000] nats (ais)"
    assert (float(estimate), f"{estimate:.0f}") == (-86.25, "-86")


def test_base_rates_of_the_scored_rows_lead_annealing_to_a_hidden_mode():
    model = hm.RBM.from_parameters(np.full((100, 1), 4), np.zeros(100), [100 * (np.log(2) - np.logaddexp(0, 4)) + 5])
    assert model.log_partition().value == pytest.approx(74.32, abs=0.005)
    assert model.log_partition("ais").value == pytest.approx(69.32, abs=0.05)  # The limit that the docs state.
    rows = np.random.default_rng(0).random((200, 100)) < expit(4)
    assert model.log_likelihood(rows, "ais").value == pytest.approx(model.log_likelihood(rows).value, abs=0.1)

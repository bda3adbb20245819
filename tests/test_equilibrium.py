"""Two-sided likelihoods, default samples and trajectory tempering."""

import numpy as np
import pytest
from general_oracle import GeneralOracle
from oracle import random_parameters
from scipy.special import expit

import harmonium as hm
from harmonium.likelihood import equilibrium

TRAP = np.full((100, 1), 4), np.zeros(100), [100 * (np.log(2) - np.logaddexp(0, 4)) + 5]


@pytest.fixture
def no_enumeration(monkeypatch):
    monkeypatch.setattr(equilibrium, "_MOST_TERMS", 0)


@pytest.fixture
def no_modes(monkeypatch):
    """As in a model too large for the search."""
    monkeypatch.setattr("harmonium.likelihood.modes._MOST_WORK", 0)


def score_the_trap(base_rates):
    model, rows = hm.RBM.from_parameters(*TRAP, effort="low"), np.random.default_rng(0).random((200, 100)) < expit(4)
    model.base_rates_ = base_rates
    return model.log_likelihood(rows).value, model.log_likelihood(rows, "two_sided")


@pytest.mark.parametrize("base_rates", [None, np.full(100, 0.5)])
def test_the_trap_is_scored_right(base_rates):
    exact, estimate = score_the_trap(base_rates)
    assert estimate.reliable
    assert estimate.value == pytest.approx(exact, abs=0.1)


@pytest.mark.usefixtures("no_modes")
def test_without_a_search_for_modes_the_trap_is_marked():
    exact, estimate = score_the_trap(np.full(100, 0.5))
    assert not estimate.reliable
    assert estimate.low < exact < estimate.high


def test_reliable_intervals_hold_the_truth():
    held = []
    for seed in range(30):
        model = hm.RBM.from_parameters(*random_parameters(20, 8, [0.3, 1, 3][seed % 3], seed))
        rows = model.sample(200, random_state=seed)
        if (estimate := model.log_likelihood(rows, "two_sided", n_temperatures=1_000)).reliable:
            held.append(estimate.low <= model.score(rows) <= estimate.high)
    assert len(held) >= 23
    assert np.mean(held) >= 0.95


UNITS = [(["binary"] * 6, ["binary"] * 3), (["spin", 3, "gaussian"], ["binary"] * 2), ([3, 4], [])]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("restricted", [True, False])
@pytest.mark.parametrize("route", ["enumeration", "annealing", "given"])
def test_default_samples_follow_the_distribution(units, restricted, route, request):
    oracle = GeneralOracle.random(*units, restricted=restricted)
    if route != "enumeration":
        request.getfixturevalue("no_enumeration")
    given = np.where(np.arange(len(units[0])) == 0, oracle.draw(1)[0] if route == "given" else np.nan, np.nan)
    samples = oracle.model().sample(4_000, given if route == "given" else None, random_state=0)
    assert oracle.chance_of_fit(samples, oracle.p * oracle.matches(given)) > 1e-3


def test_a_small_model_given_a_cell_is_sampled_exactly():
    samples = hm.RBM.from_parameters(*TRAP).sample(2_000, [0, *[np.nan] * 99], random_state=0)
    odds = np.exp(5) * expit(-4) / 0.5
    assert np.mean(samples.mean(axis=1) > 0.8) == pytest.approx(odds / (1 + odds), abs=0.03)


@pytest.mark.usefixtures("no_enumeration")
def test_weights_restore_the_shares_of_modes_that_freeze():
    model = hm.RBM.from_parameters(np.full((60, 1), 4.0), np.full(60, -2.0), [-120 + np.log(3)], random_state=0)
    model.base_rates_ = np.full(60, 0.5)
    assert np.mean(model.sample(4_000).mean(axis=1) > 0.5) == pytest.approx(0.75, abs=0.03)
    assert np.mean(model.sample(4_000, n_steps=200).mean(axis=1) > 0.5) < 0.65


@pytest.mark.usefixtures("no_enumeration", "no_modes")
def test_sampling_says_when_it_misses_a_mode_that_training_reached():
    model = hm.RBM.from_parameters(*TRAP, learning_rate=0.0, effort="low").partial_fit(np.ones((100, 100)))
    model.base_rates_ = np.full(100, 0.5)
    with pytest.warns(hm.UnreliableSamplesWarning, match="misses modes"):
        model.sample(10)


@pytest.mark.parametrize("kind", [hm.RBM, hm.BoltzmannMachine])
def test_trajectory_tempering_carries_log_z(kind, digits, tmp_path):
    settings = {"method": "ptt", "n_epochs": 100, "validation_fraction": 0.5, "random_state": 0}
    kind(5, **settings).fit(rows := digits[:, 16:30]).save(tmp_path / "model.safetensors")
    model = hm.load(tmp_path / "model.safetensors")
    exact, annealed = model.score(rows), model.log_likelihood(rows, "two_sided")
    assert model.history_[-1]["validation_log_likelihood"] == pytest.approx(exact, abs=0.4)
    assert annealed.low < exact < annealed.high < annealed.low + 0.1


@pytest.mark.parametrize("method", ["pt", "ptt"])
def test_tempered_training_goes_on_where_it_stopped(method, digits):
    settings = {"method": method, "learning_rate": 0.5, "random_state": 0}
    parts = hm.RBM(9, n_epochs=11, warm_start=True, **settings).fit(digits).fit(digits)
    np.testing.assert_array_equal(parts.weights_, hm.RBM(9, n_epochs=22, **settings).fit(digits).weights_)

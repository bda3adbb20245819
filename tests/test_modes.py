"""Modes that chains cannot leave: their masses, their samples, and their shares after training."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import comb, expit, logsumexp, softmax

import harmonium as hm
from harmonium.learning import saturation
from harmonium.likelihood import annealing, equilibrium
from harmonium.likelihood.modes import find_modes, log_masses

SHARES = np.array([0.6, 0.3, 0.1])
PROTOTYPES = np.random.default_rng(0).random((3, 120)) < 0.5
ROWS = np.repeat(PROTOTYPES, [360, 180, 60], axis=0) ^ (np.random.default_rng(1).random((600, 120)) < 0.05)


def shares_of(rows):
    return np.bincount(((2.0 * rows - 1) @ (2.0 * PROTOTYPES - 1).T).argmax(axis=1), minlength=3) / len(rows)


def listed_states(model, given):
    """Each hidden state's probability and visible means, in float64. `given` holds the first cells."""
    hidden = (np.arange(2 ** len(model.hidden_bias_))[:, None] >> np.arange(len(model.hidden_bias_))) & 1
    fields = model.visible_bias_ + hidden @ model.weights_.T.astype(np.float64)
    known, free = fields[:, : len(given)], fields[:, len(given) :]
    chances = softmax(hidden @ model.hidden_bias_ + known @ np.array(given) + np.logaddexp(0, free).sum(axis=1))
    return chances, expit(fields)


def exact_shares(model, given=()):
    chances, means = listed_states(model, given)
    return np.bincount(((2 * means - 1) @ (2.0 * PROTOTYPES - 1).T).argmax(axis=1), chances)


@pytest.fixture(scope="module")
def model():
    return hm.RBM(10, random_state=0).fit(ROWS)


def test_training_ends_with_the_shares_of_the_rows(model, monkeypatch):
    np.testing.assert_allclose(exact_shares(model), SHARES, atol=0.025)
    monkeypatch.setattr("harmonium.estimators.trainable.can_find_modes", lambda *_: False)
    assert abs(exact_shares(hm.RBM(10, random_state=0).fit(ROWS)) - SHARES).max() > 0.1


@pytest.mark.parametrize("gap_share", [0, pytest.param(0.2, marks=pytest.mark.thorough)])
def test_a_narrow_layer_tells_all_clusters_apart(gap_share, monkeypatch):
    rows = np.where(np.random.default_rng(2).random(ROWS.shape) < gap_share, np.nan, ROWS)
    best = SHARES @ np.log(SHARES) + 120 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95))
    assert hm.RBM(4, random_state=0).fit(rows).score(ROWS) > best - 1
    monkeypatch.setattr(saturation, "_MOST_HIDDEN", 0)
    assert hm.RBM(4, effort=0.3, random_state=0).fit(rows).score(ROWS) < best - 4


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(4))
def test_frozen_chains_do_not_wreck_a_small_deep_machine(seed):
    assert hm.DeepBoltzmannMachine((6, 4), random_state=seed).fit(ROWS).score(ROWS) > -26


def test_merging_saturated_duplicates_keeps_the_free_energies():
    contrast = 0.3 * (1.0 * PROTOTYPES[0] - PROTOTYPES[1:].mean(axis=0))
    weights = np.outer(contrast, [8, -5, 6, 0.01])
    model = hm.RBM.from_parameters(weights, np.zeros(120), -np.array([0.5, 0.25, 0.25]) @ PROTOTYPES @ weights)
    rows, machine = ROWS.astype(np.float32), model._machine()
    duplicates = saturation.Saturation(machine, rows, np.zeros(rows.shape, bool)).duplicates()
    assert [part.tolist() for part in duplicates] == [[1, 2], [0, 0], [True, False]]
    assert np.std(duplicates.merged(machine, [0]).free_energy(rows) - machine.free_energy(rows)) < 0.2


def test_the_modes_masses_add_up_to_z(model):
    machine = model._on_device()
    modes = find_modes(model._annealer(machine, None), ROWS.astype(np.float32), [0])
    masses = log_masses(modes.annealers(machine), 500, 256, [0])[0][modes.of(PROTOTYPES)]
    assert len(modes) == 3
    assert logsumexp(masses) == pytest.approx(model.log_partition("exact").value, abs=0.05)
    np.testing.assert_allclose(softmax(masses), exact_shares(model), atol=0.02)


def test_imported_parameters_are_scored_mode_by_mode(model):
    imported = hm.RBM.from_parameters(model.weights_, model.visible_bias_, model.hidden_bias_, effort=0.1)
    estimate = imported.log_likelihood(ROWS, "two_sided")
    assert estimate.reliable
    assert estimate.low < model.score(ROWS) < estimate.high < estimate.low + 0.2


@pytest.mark.parametrize("n_given", [0, 1])
def test_a_saved_model_samples_its_modes_in_their_shares(model, n_given, monkeypatch, tmp_path):
    monkeypatch.setattr(equilibrium, "_MOST_TERMS", 0)
    model.save(tmp_path / "model.safetensors")
    cells = [float(PROTOTYPES[1, 0])] * n_given
    samples = hm.load(tmp_path / "model.safetensors").sample(4_000, [*cells, *[np.nan] * 119] if cells else None)
    np.testing.assert_allclose(shares_of(samples), exact_shares(model, cells), atol=0.025)
    assert abs(shares_of(model.sample(1_000, n_steps=200)) - exact_shares(model)).max() > 0.05


def test_runs_that_stray_from_their_modes_get_a_shorter_schedule():
    rng = np.random.default_rng(0)
    prototypes = rng.random((5, 50)) < 0.5
    rows = prototypes[rng.choice(5, 1_000, p=[0.5, 0.25, 0.15, 0.07, 0.03])] ^ (rng.random((1_000, 50)) < 0.05)
    model = hm.RBM(16, random_state=0).fit(rows)
    estimate = model.log_likelihood(rows, "two_sided")
    assert estimate.reliable
    assert estimate.low < model.score(rows) < estimate.high < estimate.low + 0.1


def test_the_backward_interval_covers_chance_in_the_share_of_runs_that_stay(monkeypatch):
    model = hm.RBM.from_parameters(np.zeros((4, 1)), np.zeros(4), np.zeros(1))
    half = replace(model._annealer(model._on_device(), None), region=lambda states: states[:, 0] > 0)
    monkeypatch.setattr(half, "backwards", lambda *_: np.full(128, -0.2))  # Higher than the forward side, and exact.
    estimate = annealing.two_sided_estimate([half], np.ones((1, 4)), (10, 10), 128, 0)
    assert estimate.high - estimate.value == pytest.approx(3 / np.sqrt(128), rel=0.2)


def test_chains_that_mix_have_no_modes():
    model = hm.RBM.from_parameters(np.full((30, 4), 0.1), np.zeros(30), np.zeros(4))
    assert find_modes(model._annealer(model._on_device(), None), model.sample(200, random_state=0), [0]) is None


def test_l1_comes_in_where_few_couplings_matter():
    rng = np.random.default_rng(0)
    causes = rng.random((1_300, 60)) < 0.5
    rows = np.hstack([causes, causes ^ (rng.random(causes.shape) < 0.1)])
    scores = [
        hm.RBM(weight_decay=decay, effort=0.5, random_state=0).fit(rows[:300]).pseudo_likelihood(rows[300:]).mean()
        for decay in ("auto", 1e-4)
    ]
    assert scores[0] > scores[1] + 2


def test_rows_with_gaps_of_their_own_are_completed_in_the_right_modes(model):
    rows = np.full((600, 120), np.nan)
    rows[:, :3], rows[-1, 0] = PROTOTYPES[2, :3], np.nan
    for completed in model.sample(600, given=rows), model.impute(rows, n_draws=1)[0]:
        np.testing.assert_allclose(shares_of(completed), exact_shares(model, PROTOTYPES[2, :3]), atol=0.07)


def test_known_cells_lead_to_a_mode_that_free_samples_would_miss():
    on_shift = 40 * (np.logaddexp(0, 3) - np.logaddexp(0, -3))
    rare = hm.RBM.from_parameters(np.full((40, 1), 6), np.full(40, -3), [np.log(1e-4) - on_shift], random_state=0)
    rows = np.full((200, 40), np.nan)
    rows[:, :12] = 1
    assert rare.impute(rows, n_draws=1)[0][:, 12:].mean() == pytest.approx(expit(3), abs=0.02)


def test_a_belief_network_samples_the_shares_of_the_rows():
    network = hm.DeepBeliefNetwork((12, 8), pretraining_epochs=200, random_state=0).fit(ROWS)
    np.testing.assert_allclose(shares_of(network.sample(2_000)), SHARES, atol=0.06)


def test_a_classifier_samples_the_class_asked_for_and_the_classes_shares():
    labels = np.repeat([0, 1, 2], [360, 180, 60])
    network = hm.DeepClassifier((12, 20), pretraining="dbn", n_epochs=100, random_state=0).fit(ROWS, labels)
    assert all(shares_of(network.sample(40, given=label))[label] > 0.85 for label in range(3))
    np.testing.assert_allclose(shares_of(network.sample(600)), SHARES, atol=0.06)


def test_imputed_means_weigh_the_modes_where_mean_field_picks_one(model, monkeypatch):
    monkeypatch.setattr("harmonium.likelihood.posterior._MOST_WORK", 1)  # Or else the hidden states are listed.
    rows = np.full((3, 120), np.nan)
    rows[1, :3], rows[2, :3] = PROTOTYPES[2, :3], PROTOTYPES[1, :3]
    exact = np.array([np.matmul(*listed_states(model, row[~np.isnan(row)])) for row in rows])
    means = model.impute(rows, probabilities=True)
    assert np.abs(means - exact)[:, 3:].max() < 0.03
    np.testing.assert_array_equal(model.impute(rows[::-1], probabilities=True), means[::-1])
    monkeypatch.setattr(hm.RBM, "_needs_chains", lambda *_: np.zeros(1, bool))
    assert np.abs(model.impute(rows, probabilities=True) - exact)[:, 3:].max() > 0.1


def test_features_of_mostly_unknown_rows_weigh_the_modes_and_ignore_other_rows(model, monkeypatch):
    rows = np.where(np.arange(120) < np.array([[0], [3], [80]]), PROTOTYPES[2], np.nan)
    exact = model.transform(rows)
    monkeypatch.setattr("harmonium.likelihood.posterior._MOST_WORK", 1)  # Or else the hidden states are listed.
    features = model.transform(rows)
    np.testing.assert_allclose(features, exact, atol=0.06)
    np.testing.assert_array_equal(features, [model.transform(row[None])[0] for row in rows])


def test_one_given_spin_tips_an_imported_magnet():
    coupling, field, n_up = 0.1, 0.08, np.arange(60)
    magnet = hm.BoltzmannMachine.from_parameters(
        None, np.full(60, field), None, visible_couplings=coupling * (1 - np.eye(60)), visible="spin"
    )
    totals = 2 * n_up - 60
    exact = softmax(np.log(comb(59, n_up)) + coupling * totals**2 / 2 + field * totals) @ n_up / 59
    samples = magnet.sample(200, given=[-1] + [np.nan] * 59, random_state=0)
    assert np.mean(samples[:, 1:] > 0) == pytest.approx(exact, abs=0.08)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_known_cells_that_are_coupled_to_each_other_count_once(form):
    coupling, field, n_up = 0.045, 0.08, np.arange(41)
    magnet = hm.BoltzmannMachine.from_parameters(
        None, np.full(60, field), None, visible_couplings=form(coupling * (1 - np.eye(60))), visible="spin"
    )
    totals = 2 * n_up - 40 - 2
    exact = softmax(np.log(comb(40, n_up)) + coupling * totals**2 / 2 + field * totals) @ n_up / 40
    rows = np.full((400, 60), np.nan)
    rows[1:, :9], rows[1:, 9:20] = 1, -1  # They lean against the field.
    assert np.mean(magnet.sample(400, given=rows, random_state=0)[1:, 20:] > 0) == pytest.approx(exact, abs=0.08)
    assert magnet.impute(rows, probabilities=True)[1, 20:].mean() == pytest.approx(exact, abs=0.06)

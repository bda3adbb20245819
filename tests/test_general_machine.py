"""`BoltzmannMachine`: its ways of fitting, graphs, conversions, annealing and bad input."""

import itertools

import numpy as np
import pytest
from general_oracle import GeneralOracle
from scipy import optimize, sparse
from scipy.special import log_expit

import harmonium as hm

ISING, POTTS = GeneralOracle.random(["spin"] * 6, [], scale=0.4), GeneralOracle.random([3, 3, 4], [])


def divergence(oracle, model):
    return oracle.p @ (oracle.log_p - oracle.of(model).log_p)


@pytest.mark.parametrize("inference", ["gibbs", "mean_field"])
def test_a_machine_with_every_coupling_is_recovered(inference):
    oracle = GeneralOracle.random(["binary"] * 7, ["binary"] * 3, scale=1.0)
    model = hm.BoltzmannMachine(3, inference=inference, random_state=0, effort="low").fit(oracle.draw(20_000))
    assert divergence(oracle, model) < 0.01
    for couplings in model.visible_couplings_, model.hidden_couplings_:
        np.testing.assert_array_equal(couplings, couplings.T)
        assert couplings.any()
        assert not couplings.diagonal().any()


@pytest.mark.parametrize("oracle", [ISING, POTTS], ids=["ising", "potts"])
@pytest.mark.parametrize("method", ["exact", "pseudo_likelihood", "pcd", "cd"])
def test_every_method_recovers_a_model_without_hidden_units(oracle, method):
    model = hm.BoltzmannMachine(0, visible=oracle.kinds, method=method, random_state=0, effort="low")
    assert divergence(oracle, model.fit(oracle.draw(30_000))) < 0.003


def test_the_exact_fit_matches_the_weighted_moments():
    model = hm.BoltzmannMachine(0, visible="spin", weight_decay=0).fit(ISING.rows, sample_weight=ISING.p)
    np.testing.assert_allclose(model.visible_couplings_, ISING.parameters[1], atol=1e-3)
    np.testing.assert_allclose(model.visible_bias_, ISING.parameters[3], atol=1e-3)


@pytest.mark.parametrize("mask", [None, sparse.csr_array(np.ones((6, 6)))], ids=["dense", "by edges"])
def test_pseudo_likelihood_reaches_its_penalised_optimum(mask):
    rows, pairs, decay = ISING.draw(256), np.triu_indices(6, 1), 0.1

    def loss(x):
        couplings = np.zeros((6, 6))
        couplings[pairs] = x[6:]
        return (
            decay * x[6:] @ x[6:] / 2 - log_expit(2 * rows * (rows @ (couplings + couplings.T) + x[:6])).sum(1).mean()
        )

    model = hm.BoltzmannMachine(visible="spin", visible_mask=mask, method="pseudo_likelihood", weight_decay=decay)
    found = sparse.csr_array(model.set_params(random_state=0).fit(rows).visible_couplings_).toarray()
    np.testing.assert_allclose(found[pairs], optimize.minimize(loss, np.zeros(21)).x[6:], atol=0.01)


@pytest.mark.parametrize("method", ["exact", "pseudo_likelihood"])
def test_l1_finds_the_edges_of_a_ring(method):
    ring = np.roll(np.eye(8), 1, axis=1) + np.roll(np.eye(8), -1, axis=1)
    truth = hm.BoltzmannMachine.from_parameters(None, np.zeros(8), None, visible_couplings=0.3 * ring, visible="spin")
    model = hm.BoltzmannMachine(0, visible="spin", method=method, l1=0.1, random_state=0)
    np.testing.assert_array_equal(
        np.abs(model.fit(truth.sample(20_000, random_state=0)).visible_couplings_) > 0.03, ring
    )
    assert np.mean(model.visible_couplings_[ring == 0] == 0) > 0.5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_masks_hold_their_entries_at_zero_and_are_saved(form, tmp_path):
    rows = np.random.default_rng(0).integers(0, 2, (500, 64))
    lattice, weights = (
        np.isin(abs(np.subtract.outer(range(64), range(64))), (1, 8)),
        np.arange(64)[:, None] % 3 == range(3),
    )
    masks = {"visible_mask": form(lattice), "weight_mask": form(weights), "hidden_mask": False}
    hm.BoltzmannMachine(3, n_epochs=3, **masks).fit(rows).save(tmp_path / "model.safetensors")
    model = hm.load(tmp_path / "model.safetensors").partial_fit(rows)
    assert sparse.issparse(model.visible_couplings_) == (form is sparse.csr_array)
    np.testing.assert_array_equal(sparse.csr_array(model.visible_couplings_).toarray() != 0, lattice)
    np.testing.assert_array_equal(model.weights_ != 0, weights)
    assert not model.hidden_couplings_.any()


def test_a_ring_too_large_for_a_dense_matrix_is_sampled_and_fitted():
    size = 100_000
    ring = sparse.diags_array([np.ones(size - 1)] * 2, offsets=[1, -1], format="csr")
    truth = hm.BoltzmannMachine.from_parameters(
        None, np.zeros(size), None, visible_couplings=0.5 * ring, visible="spin"
    )
    spins = truth.sample(32, n_steps=15, random_state=0)
    assert np.mean(spins[:, 1:] * spins[:, :-1]) == pytest.approx(np.tanh(0.5), abs=0.005)
    model = hm.BoltzmannMachine(0, visible="spin", visible_mask=ring, n_epochs=5).fit(spins)
    assert (model.visible_couplings_.nnz, model.visible_couplings_.mean() > 0) == (ring.nnz, True)


def test_correlated_real_columns_are_learned():
    covariance = np.array([[1, 0.8, 0.1], [0.8, 1, 0.3], [0.1, 0.3, 1]])
    rows = 50 + 10 * np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 5_000)
    samples = hm.BoltzmannMachine(0, random_state=0, effort="low").fit(rows).sample(10_000)
    np.testing.assert_allclose(np.cov(samples.T) / 100, covariance, atol=0.08)


def test_spins_and_bits_describe_one_distribution():
    oracle = GeneralOracle.random(["spin"] * 4, ["spin"] * 2)
    bits = oracle.model().as_binary()
    np.testing.assert_allclose(bits.score_samples((oracle.rows + 1) / 2), oracle.log_p, atol=1e-4)
    np.testing.assert_allclose(bits.visible_couplings_, 4 * oracle.parameters[1])
    np.testing.assert_allclose(bits.as_spin().hidden_bias_, oracle.parameters[4])


def test_potts_parameters_are_in_the_zero_sum_gauge():
    model = hm.BoltzmannMachine(2, n_epochs=5).fit(POTTS.draw(2_000))
    for parameter in model.visible_couplings_, model.weights_, model.visible_bias_:
        assert parameter.any()
        np.testing.assert_allclose(np.add.reduceat(parameter, [0, 3, 6]), 0, atol=1e-5)


@pytest.mark.parametrize("n_hidden", [0, 2])
def test_mutation_scores_are_differences_of_log_probability(n_hidden):
    oracle = GeneralOracle.random([3, 3, 3], ["binary"] * n_hidden)
    log_p = oracle.log_p.reshape(3, 3, 3)
    expected = np.array([log_p[:, 0, 1], log_p[2, :, 1], log_p[2, 0]]) - log_p[2, 0, 1]
    np.testing.assert_allclose(oracle.model().score_mutations([2, 0, 1]), expected, atol=1e-4)


def test_coupling_scores_follow_their_definition():
    oracle = GeneralOracle.random([3] * 4, [])
    blocks = oracle.parameters[1].reshape(4, 3, 4, 3)
    blocks = blocks - blocks.mean(1, keepdims=True)
    norms = np.sqrt(((blocks - blocks.mean(3, keepdims=True)) ** 2).sum((1, 3)))
    expected = (norms - np.outer(norms.sum(0), norms.sum(0)) / norms.sum() * 4 / 3) * (1 - np.eye(4))
    np.testing.assert_allclose(oracle.model().coupling_scores(), expected, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, np.triu, sparse.csr_array])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_annealing_minimises_a_qubo(form, scale):
    Q = form(scale * np.random.default_rng(0).normal(size=(14, 14)))
    states, energies = hm.BoltzmannMachine.from_qubo(Q).anneal(20, 200, random_state=0)
    everything = np.array(list(itertools.product([0.0, 1.0], repeat=14)))
    np.testing.assert_allclose(energies, ((states @ Q) * states).sum(axis=1))
    assert energies[0] == pytest.approx(((everything @ Q) * everything).sum(axis=1).min())
    assert (np.diff(energies) >= 0).all()


def ring(size):
    neighbours = np.roll(np.eye(size), 1, axis=1)
    return hm.BoltzmannMachine.from_parameters(
        None, np.zeros(size), None, visible_couplings=neighbours + neighbours.T, visible="spin"
    )


def test_annealing_orders_a_ring_whose_walls_move_at_no_cost():
    assert np.median(ring(60).anneal(random_state=0)[1]) == -60


def test_shares_as_weights_are_not_taken_for_a_few_rows():
    truth, states = ring(6), np.array(list(itertools.product([-1, 1], repeat=6)))
    chances = np.exp(truth.score_samples(states))
    for weights in chances, np.random.default_rng(0).multinomial(20_000, chances / chances.sum()) / 20_000:
        model = hm.BoltzmannMachine(0, visible="spin").fit(states, sample_weight=weights)
        assert np.abs(model.score_samples(states) - np.log(chances)) @ chances < 0.05


@pytest.mark.parametrize("method", ["exact", "pseudo_likelihood", "pcd"])
def test_constant_columns_and_unseen_letters_give_finite_parameters(method):
    model = hm.BoltzmannMachine(visible="categorical", n_hidden=0, method=method, effort="low")
    model.fit(["ACGU", "ACGA", "ACCU", "AUGU"])
    assert np.isfinite(model.visible_couplings_).all()
    assert np.isfinite(model.score_samples(["G-AC"])).all()


def test_log_z_follows_a_replaced_graph():
    model = hm.BoltzmannMachine.from_parameters(None, np.zeros(12), None, visible="spin")
    for shift, cycles in (1, 1), (4, 4):  # One ring, then four triangles.
        edges = np.roll(np.eye(12), shift, axis=1)
        model.visible_couplings_ = -(edges + edges.T)
        expected = cycles * np.log((2 * np.cosh(1)) ** (12 / cycles) + (-2 * np.sinh(1)) ** (12 // cycles))
        assert model.log_partition().value == pytest.approx(expected)


def test_few_rows_do_not_overfit():
    train, test = np.split(np.random.default_rng(0).random((1_050, 14)) < 0.2, [50])
    assert hm.BoltzmannMachine(0).fit(train).score(test) > 14 * (0.2 * np.log(0.2) + 0.8 * np.log(0.8)) - 0.7


def from_couplings(couplings, **settings):
    return hm.BoltzmannMachine.from_parameters(None, np.zeros(4), None, visible_couplings=couplings, **settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_couplings(np.eye(4, k=2)), r"symmetric, but entry \(0, 2\)"),
        (lambda: from_couplings(sparse.csr_array(np.eye(4, k=2))), r"symmetric, but entry \(0, 2\)"),
        (lambda: from_couplings(np.diag([0, 0, 3, 0])), r"diagonal, but entry \(2, 2\) is 3"),
        (lambda: from_couplings(1 - np.eye(4), categories=2), r"states of one column, but entry \(0, 1\)"),
        (lambda: from_couplings(np.zeros((3, 3))), r"shape \(4, 4\)"),
        (lambda: from_couplings(1 - np.eye(4), visible="gaussian").sample(), "outweigh their variances"),
        (lambda: hm.BoltzmannMachine(visible_mask=np.ones((3, 3))).fit(np.eye(4)), r"visible_mask .* \(4, 4\)"),
        (lambda: hm.BoltzmannMachine(visible_mask=np.eye(4, k=1)).fit(np.eye(4)), r"\(0, 1\) and \(1, 0\) differ"),
        (lambda: hm.BoltzmannMachine(2, method="exact").fit(np.eye(4)), "n_hidden=0"),
        (lambda: hm.BoltzmannMachine(0, method="exact").fit(np.eye(40)), "at most"),
        (lambda: hm.BoltzmannMachine.from_qubo(np.ones((2, 3))), "square"),
    ],
)
def test_bad_input_names_the_place(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_model_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"1,000,000 couplings needs [\d,.]+ GB"):
        hm.BoltzmannMachine(0).fit(sparse.eye_array(3, 1_000_000, format="csr"))


def test_l1_leaves_nothing_off_the_graph():
    ring = np.roll(np.eye(30), 1, axis=1) + np.roll(np.eye(30), -1, axis=1)
    truth = hm.BoltzmannMachine.from_parameters(None, np.zeros(30), None, visible_couplings=0.3 * ring, visible="spin")
    model = hm.BoltzmannMachine(0, visible="spin", method="pseudo_likelihood", l1=0.15, effort="low", random_state=0)
    model.fit(truth.sample(5_000, n_steps=50, random_state=0))
    np.testing.assert_array_equal(model.visible_couplings_ != 0, ring)


def test_momentum_does_not_move_what_a_new_mask_forbids():
    ring, rows = np.roll(np.eye(6), 1, axis=1) + np.roll(np.eye(6), -1, axis=1), ISING.draw(500)
    model = hm.BoltzmannMachine(0, visible="spin", method="pseudo_likelihood", n_epochs=3, warm_start=True).fit(rows)
    np.testing.assert_array_equal(model.set_params(visible_mask=ring).fit(rows).visible_couplings_ != 0, ring)

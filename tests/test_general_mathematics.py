"""Every kind of unit, with and without couplings, against enumeration."""

import functools

import numpy as np
import pytest
from general_oracle import STEP, GeneralOracle
from scipy import sparse
from scipy.special import expit, logsumexp

import harmonium as hm
from harmonium.estimators import defaults
from harmonium.estimators.trainable import TrainableModel
from harmonium.likelihood import posterior

LEVEL = 1e-3
UNITS = {
    "binary": (["binary"] * 5, ["binary"] * 3),
    "spin": (["spin"] * 5, ["spin"] * 3),
    "categorical": ([3, 2, 1, 4], ["binary"] * 3),
    "mixed": (["binary", 3, "gaussian", "spin"], ["spin"] * 2),
    "gaussian": (["gaussian"], ["binary"] * 3),
    "gaussian hidden": (["binary"] * 4, ["gaussian"]),
    "relu hidden": (["binary", 3, "binary"], ["relu"]),
}
CASES = [(name, restricted) for name in UNITS for restricted in (False, True)] + [("ising", False), ("potts", False)]
UNITS |= {"ising": (["spin"] * 6, []), "potts": ([3, 3, 4], [])}
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case[0] + " restricted" * case[1])


@functools.cache
def oracle_of(case):
    return GeneralOracle.random(*UNITS[case[0]], restricted=case[1], scale=0.4 if case[0] in ("spin", "mixed") else 0.7)


@every_case
def test_samples_follow_the_enumerated_distribution(case):
    oracle = oracle_of(case)
    assert oracle.chance_of_fit(oracle.model().sample(30_000, n_steps=60, random_state=0)) > LEVEL


@every_case
def test_given_cells_give_the_conditional_distribution(case):
    oracle = oracle_of(case)
    given = np.where(np.arange(len(oracle.visible)) == 1, oracle.draw(1)[0], np.nan)
    samples = oracle.model().sample(20_000, given, n_steps=60, random_state=0)
    assert oracle.chance_of_fit(samples, oracle.p * oracle.matches(given)) > LEVEL


@pytest.mark.parametrize("in_turn", [True, False])
def test_the_same_test_rejects_updating_coupled_units_together(in_turn):
    oracle, rng = oracle_of(("binary", False)), np.random.default_rng(0)
    W, L, J, a, b = oracle.parameters
    couplings, bias, x = np.block([[L, W], [W.T, J]]), np.concatenate([a, b]), np.zeros((30_000, 8))
    for _ in range(40):
        for units in [[k] for k in range(8)] if in_turn else [range(5), range(5, 8)]:
            x[:, units] = rng.random((len(x), len(units))) < expit(x @ couplings[:, units] + bias[units])
    assert (oracle.chance_of_fit(x[:, :5]) > LEVEL) == in_turn


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_coupled_units_in_different_blocks(form):
    oracle, places = oracle_of(("ising", False)), [0, 15, 16, 63, 64, 140]
    couplings, bias, others = np.zeros((150, 150)), np.zeros(150), np.setdiff1d(range(150), places)
    couplings[np.ix_(places, places)], bias[places] = oracle.parameters[1], oracle.parameters[3]
    if form is np.asarray:  # Otherwise the matrix would be sparse enough to go by its edges.
        couplings[np.ix_(others, others)] = 0.001 * (1 - np.eye(144))
    model = hm.BoltzmannMachine.from_parameters(None, bias, None, visible_couplings=form(couplings), visible="spin")
    assert oracle.chance_of_fit(model.sample(10_000, n_steps=60, random_state=0)[:, places]) > LEVEL


@every_case
def test_likelihoods_and_features(case):
    oracle = oracle_of(case)
    model, rows = oracle.model(), oracle.draw(40)
    numbers, annealed = oracle.numbers(rows), model.log_partition("ais", n_temperatures=500, n_runs=200)
    assert annealed.low - 1e-3 <= oracle.log_z <= annealed.high + 1e-3
    assert annealed.high - annealed.low < 0.1
    np.testing.assert_allclose(-model.free_energy(rows), oracle.log_p[numbers] + oracle.log_z, atol=1e-3)
    if (estimate := model.log_likelihood(rows, n_temperatures=500)).method == "exact":
        np.testing.assert_allclose(model.score_samples(rows), oracle.log_p[numbers], atol=1e-3)
    assert not estimate.is_bound
    np.testing.assert_allclose(
        model.transform(rows), oracle.joint[numbers] @ oracle.h / oracle.p[numbers, None], atol=1e-3
    )


def hidden_cells(oracle, n_rows=30):
    rows = oracle.draw(n_rows)
    rows[np.random.default_rng(1).random(rows.shape) < 0.4] = np.nan
    rows[0] = np.nan
    return rows, np.array([oracle.p * oracle.matches(row) for row in rows])


@pytest.mark.parametrize("case", [case for case in CASES if case != ("mixed", False)], ids=str)
@pytest.mark.parametrize("route", ["any", "over hidden"])
def test_gaps_are_summed_out_exactly(case, route, monkeypatch):
    oracle = oracle_of(case)
    if route == "over hidden" and case[1] and "hidden" not in case[0]:
        monkeypatch.setattr(posterior, "_WORK_PER_COMPLETION", 2**40)
    model, (rows, p) = oracle.model(), hidden_cells(oracle)
    real_known = (~np.isnan(rows[:, np.equal(oracle.kinds, "gaussian")])).sum(axis=1)
    expected = np.log(p.sum(axis=1)) - real_known * np.log(STEP) + oracle.log_z
    np.testing.assert_allclose(-model.free_energy(rows), expected, atol=1e-3)
    p /= p.sum(axis=1, keepdims=True)
    is_spin = np.repeat(np.equal(oracle.kinds, "spin"), model.encoding_.widths)
    np.testing.assert_allclose(
        model.impute(rows, probabilities=True), p @ np.where(is_spin, oracle.v > 0, oracle.v), atol=1e-3
    )
    np.testing.assert_allclose(model.transform(rows), p @ (oracle.joint @ oracle.h / oracle.p[:, None]), atol=1e-3)


@every_case
def test_mean_field_gives_a_close_lower_bound(case, monkeypatch):
    oracle = oracle_of(case)
    model, (rows, p) = oracle.model(), hidden_cells(oracle)
    monkeypatch.setattr(posterior, "_MOST_WORK", 0)
    monkeypatch.setattr(posterior, "_MOST_HIDDEN_STATES", 0)
    real_known = (~np.isnan(rows[:, np.equal(oracle.kinds, "gaussian")])).sum(axis=1)
    losses = np.log(p.sum(axis=1)) - real_known * np.log(STEP) + oracle.log_z + model.free_energy(rows)
    assert losses.min() > -1e-3
    assert 1e-4 < losses.mean() < 0.3
    assert model.log_likelihood(rows, n_temperatures=100).is_bound


@pytest.mark.parametrize("case", [case for case in CASES if case != ("mixed", False)], ids=str)
def test_pseudo_likelihood(case):
    oracle = oracle_of(case)
    rows, expected = oracle.draw(10), np.zeros(10)
    for k, row in enumerate(rows):
        for site, kind in enumerate(oracle.kinds):
            rivals = oracle.matches(np.where(np.arange(len(row)) == site, np.nan, row))
            expected[k] += (
                oracle.log_p[oracle.matches(row)][0]
                - logsumexp(oracle.log_p[rivals])
                - np.log(STEP) * (kind == "gaussian")
            )
    np.testing.assert_allclose(oracle.model().pseudo_likelihood(rows), expected, atol=1e-3)


@every_case
@pytest.mark.parametrize("method", ["pcd", "pt"])
def test_the_gradient_is_the_datas_moments_minus_the_models(case, method, monkeypatch):
    """One plain step on many rows and chains. The error is at most five standard errors of 1 / √30,000."""
    monkeypatch.setattr(TrainableModel, "_finished", lambda self, machine: machine)  # Keep the gauge.
    monkeypatch.setattr(defaults, "_N_TEMPERATURES", 3)
    oracle, rate = oracle_of(case), 0.01
    rows = GeneralOracle.random(*UNITS[case[0]], scale=0.3, seed=1).draw(30_000)
    plain = {"batch_size": len(rows), "weight_decay": 0, "centering": False, "random_state": 0, "method": method}
    model = oracle.model(learning_rate=0.0, n_gibbs_steps=20, **plain)
    before = model.partial_fit(rows)._machine()
    after = model.set_params(learning_rate=rate, n_gibbs_steps=1).partial_fit(rows)._machine()

    # Steps are taken in the variables in which spins are 0 and 1, and real units standardised.
    inside = oracle_of(case).of(model)
    inside.minus_energy, inside.h = oracle.minus_energy, (oracle.h + 1) / 2 if "spin" in oracle.hidden else oracle.h
    inside.v = (oracle.v - model.encoding_.shift) / model.encoding_.scale
    data = np.bincount(oracle.numbers(rows), minlength=len(oracle.p)) / len(rows)
    W, L, J, a, b = (x - y for x, y in zip(inside.moments(data), inside.moments(oracle.p), strict=True))
    expected = {"W": W, "L": L, "J": J, "a": a, "b": b}
    size = max(1, np.sqrt(oracle.p @ inside.v**4).max(), np.sqrt(oracle.joint.sum(axis=0) @ inside.h**2).max(initial=0))
    for name, (old, new) in parameter_pairs(before, after).items():
        np.testing.assert_allclose((new - old) / rate, expected[name], atol=5 * size / np.sqrt(len(rows)), err_msg=name)


def parameter_pairs(before, after):
    def named(machine):
        found = {"a": machine.layers[0].bias, "L": machine.layers[0].couplings}
        if machine.hidden:
            found |= {"W": machine.couplings[0].weights, "b": machine.layers[1].bias, "J": machine.layers[1].couplings}
        return {name: value for name, value in found.items() if value is not None}

    return {name: (old, named(after)[name]) for name, old in named(before).items()}

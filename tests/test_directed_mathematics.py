"""Backpropagation, up-down, the belief network's bound and its samples, against float64 and enumeration."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from oracle import chance_of_fit, state_numbers
from scipy.integrate import trapezoid
from scipy.special import expit, log_softmax, logsumexp, softmax

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.formulas.units import BINARY, CATEGORICAL, GAUSSIAN, Units
from harmonium.learning.backpropagation import Backpropagation
from harmonium.learning.epochs import Pool
from harmonium.learning.plan import Plan
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.trainer import Trainer
from harmonium.learning.up_down import UpDown
from harmonium.model.belief_network import BeliefNetwork
from harmonium.model.network import Network
from harmonium.model.stacks import mirrored

ONE_STEP = Plan("cd", 1, 1, 1, 10**6, "sgd", learning_rate=1.0, momentum=0.0, weight_decay=0.0, centering=False)
MIXED = Units([BINARY, CATEGORICAL, GAUSSIAN], [1, 3, 1])


@pytest.fixture(scope="module")
def backend():
    return get_backend("cpu", 2)


def randomised(model, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    return model.with_parameters([rng.normal(0, scale, p.shape).astype(np.float32) for p in model.parameters])


def network_of(*units, scale=1.0):
    network = Network.of_inputs(units[0])
    for layer in units[1:]:
        network = network.with_layer(layer)
    return randomised(network, scale=scale)


def stepped(step, model, n_rows, plan=ONE_STEP):
    """The changes that one step of plain ascent at rate 1 makes, which are the gradient."""
    trainer = Trainer(partial(step, model), Pool(np.arange(n_rows)), np.arange(0), plan, TrainingState(0), RunState())
    trainer.advance()
    after = trainer.snapshot()[0].parameters
    return model.with_parameters([new - old for new, old in zip(after, model.parameters, strict=True)])


def mean_log_likelihood(network, x, targets, masks):
    for k, (weights, layer) in enumerate(zip(network.weights, network.layers[1:], strict=True), 1):
        fields = (x * masks[k - 1]) @ weights + layer.bias
        x = expit(fields) if layer.units.is_binary else fields
    binary = targets[:, 0] * fields[:, 0] - np.logaddexp(0, fields[:, 0])
    categorical = (targets[:, 1:4] * log_softmax(fields[:, 1:4], axis=1)).sum(axis=1)
    return np.mean(binary + categorical - 0.5 * (targets[:, 4] - fields[:, 4]) ** 2)


def assert_matches_finite_differences(gradient, network, objective):
    """Along a random direction in each parameter but the input's bias, which is not used."""
    rng, start = np.random.default_rng(1), [p.astype(np.float64) for p in network.parameters]
    for k, _ in itertools.product(range(1, len(start)), range(3)):
        direction = rng.normal(size=start[k].shape) / np.sqrt(start[k].size)
        ahead, behind = (
            objective(network.with_parameters([*start[:k], start[k] + nudge * direction, *start[k + 1 :]]))
            for nudge in (1e-6, -1e-6)
        )
        assert np.sum(gradient.parameters[k] * direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-4, abs=1e-6)


def mixed_targets(rng, n_rows):
    return np.column_stack([rng.random(n_rows), np.eye(3)[rng.integers(3, size=n_rows)], rng.normal(size=n_rows)])


@pytest.mark.parametrize(("n_rows", "n_inputs", "width", "density"), [(1, 1, 1, 1), (7, 5, 3, 1), (150, 130, 70, 0.1)])
def test_backpropagation_matches_finite_differences(backend, n_rows, n_inputs, width, density):
    rng, hidden = np.random.default_rng(0), Units.of(BINARY, width)
    network = network_of(Units.of(GAUSSIAN, n_inputs), hidden, Units.of(GAUSSIAN, 2), hidden, MIXED, scale=0.4)
    x = rng.normal(size=(n_rows, n_inputs)) * (rng.random((n_rows, n_inputs)) < density)
    targets, step = mixed_targets(rng, n_rows), partial(Backpropagation, backend, backend.rows(x))
    gradient = stepped(
        partial(step, backend.rows(targets), [0] * 4), network, n_rows, replace(ONE_STEP, weight_decay=0.1)
    )

    def objective(trial):
        return mean_log_likelihood(trial, x, targets, [1] * 4) - 0.05 * sum(np.sum(w**2) for w in trial.weights)

    assert_matches_finite_differences(gradient, network, objective)


def test_dropout_drops_its_share_and_follows_the_gradient_of_what_is_left(backend):
    rng, shares = np.random.default_rng(0), [0.2, 0.5, 0.7]
    network = network_of(Units.of(GAUSSIAN, 400), *[Units.of(BINARY, 400)] * 2, MIXED, scale=0.05)
    x, targets = rng.normal(size=(1, 400)), mixed_targets(rng, 1)
    gradient = stepped(partial(Backpropagation, backend, backend.rows(x), backend.rows(targets), shares), network, 1)
    is_kept = [weights.any(axis=1) for weights in gradient.weights]
    np.testing.assert_allclose([1 - kept.mean() for kept in is_kept], shares, atol=0.07)
    masks = [kept / (1 - share) for kept, share in zip(is_kept, shares, strict=True)]
    assert_matches_finite_differences(gradient, network, lambda trial: mean_log_likelihood(trial, x, targets, masks))


def states(n_units):
    listed = np.array(list(itertools.product([0.0, 1.0], repeat=n_units)))
    return listed[np.argsort(state_numbers(listed))]


def log_conditionals(weights, bias):
    """[state of the inputs, state of the outputs], for binary units."""
    fields = states(len(weights)) @ weights.astype(np.float64) + bias
    return fields @ states(len(bias)).T - np.logaddexp(0, fields).sum(axis=1, keepdims=True)


def log_top(top):
    """log p of each state of the top RBM's visible layer, for each label, or for no label."""
    below, labelled = states(top.layers[0].size), len(top.layers) > 2
    pulls, biases = (top.couplings[1].weights.T, top.layers[2].bias) if labelled else (0, np.zeros(1))
    fields = (below @ top.couplings[0].weights + top.layers[1].bias)[:, None] + pulls
    log_weights = (below @ top.layers[0].bias)[:, None] + biases + np.logaddexp(0, fields).sum(axis=2)
    return log_weights - logsumexp(log_weights)


def enumerated(model):
    """From the public parameters: log p of every visible state, and its variational bound."""
    biases = [model.visible_bias_, *model.hidden_biases_]
    below = states(len(biases[-2]))
    log_weights = below @ biases[-2] + np.logaddexp(0, below @ model.weights_[-1] + biases[-1]).sum(axis=1)
    log_p = bound = log_weights - logsumexp(log_weights)
    for k in reversed(range(len(biases) - 2)):
        down = log_conditionals(model.weights_[k].T, biases[k]).T
        up = log_conditionals(model.recognition_weights_[k], model.recognition_biases_[k])
        log_p, bound = logsumexp(down + log_p, axis=1), (np.exp(up) * (down + bound - up)).sum(axis=1)
    return log_p, bound


def random_model(model, rows, labels=None, scale=1.0):
    model.set_params(n_epochs=1, random_state=0).fit(rows, labels)
    model._model = randomised(model._model, scale=scale)
    return model


@pytest.mark.parametrize(("sizes", "tolerance"), [((3,), 1e-4), ((1, 1), 1e-4), ((4, 3, 5), 1e-4), ((11, 4), 0.35)])
def test_the_bound_is_the_variational_one_and_lies_below_the_likelihood(sizes, tolerance):
    rows = states(5)
    model = random_model(hm.DeepBeliefNetwork(sizes), rows, scale=0.7)
    (log_p, bound), scores, estimate = enumerated(model), model.score_samples(rows), model.log_likelihood(rows)
    np.testing.assert_allclose(scores, bound, atol=tolerance)
    assert (scores < log_p + 1e-5).all()
    assert estimate.value == pytest.approx(bound.mean(), abs=tolerance / 4)
    assert estimate.is_bound == (len(sizes) > 1)
    np.testing.assert_allclose(-model.free_energy(rows) - model.log_partition().value, scores, atol=1e-6)
    np.testing.assert_allclose(model.score_samples(rows[::-3]), scores[::-3], atol=1e-6)
    assert model.log_likelihood(rows, "ais", n_temperatures=500).value == pytest.approx(estimate.value, abs=0.05)


def test_the_bound_sums_out_gaps():
    rows = np.repeat(states(4), np.arange(1, 17) * 3, axis=0)
    model = hm.DeepBeliefNetwork((4, 3), n_epochs=100, random_state=0).fit(rows)
    exact = logsumexp(enumerated(model)[0][(states(4)[:, :2] == [1, 0]).all(axis=1)])
    assert exact - 0.1 < model.score([[1, 0, np.nan, np.nan]]) < exact + 1e-5


def test_the_bound_of_a_real_column_is_nearly_a_density_in_its_own_units():
    rng = np.random.default_rng(0)
    rows = rng.normal(rng.choice([300, 900], 400), 100)[:, None]
    model, grid = hm.DeepBeliefNetwork((3, 3), n_epochs=200, random_state=0).fit(rows), np.linspace(-1500, 2700, 900)
    assert 0.7 < trapezoid(np.exp(model.score_samples(grid[:, None])), grid) < 1.0001


@pytest.mark.parametrize("sizes", [(3,), (4, 3, 3)])
def test_samples_come_from_the_network(sizes):
    model = random_model(hm.DeepBeliefNetwork(sizes), states(4))
    samples = model.sample(20_000, n_steps=30)
    assert chance_of_fit(samples, np.exp(enumerated(model)[0])) > 1e-3
    assert not np.array_equal(samples[:50], model.sample(20_000, n_steps=30, random_state=1)[:50])


def test_label_units_classify_by_free_energy_and_draw_rows_of_a_class():
    rows, labels = states(4), np.array(list("abc"))[np.arange(16) % 3]
    shallow = random_model(hm.DeepClassifier((5,), pretraining="dbn"), rows, labels)
    np.testing.assert_allclose(shallow.predict_proba(rows), softmax(log_top(shallow._model.top), axis=1), atol=1e-5)

    model = random_model(hm.DeepClassifier((3, 5), pretraining="dbn"), rows, labels)
    down = model._model.generative
    joint = np.exp(log_conditionals(down.weights[0], down.biases[0])).T @ np.exp(log_top(model._model.top))
    assert chance_of_fit(model.sample(20_000, n_steps=30), joint.sum(axis=1)) > 1e-3
    assert chance_of_fit(model.sample(20_000, given="b", n_steps=30), joint[:, 1] / joint[:, 1].sum()) > 1e-3


@pytest.mark.parametrize("method", ["cd", "pcd"])
@pytest.mark.parametrize("has_labels", [False, True])
def test_up_down_follows_the_gradients_of_waking_and_dreaming(backend, method, has_labels):
    n_rows, rng = 40_000, np.random.default_rng(0)
    numbers = rng.choice(8, n_rows, p=rng.dirichlet(np.ones(8)))
    rows, labels = states(3)[numbers], numbers % 2 * has_labels
    belief = hm.DeepBeliefNetwork((2, 3), n_epochs=1).fit(states(3))._model
    belief = randomised(belief.with_labels(np.ones(2) / 2) if has_labels else belief)
    step = partial(UpDown, backend, backend.rows(rows), backend.rows(np.eye(2)[labels]) if has_labels else None, True)
    gradient = stepped(step, belief, n_rows, replace(ONE_STEP, method=method, n_gibbs_steps=20, n_chains=n_rows))

    def tables(model):
        up, down = (log_conditionals(x.weights[0], x.biases[0]) for x in (model.recognition, model.generative))
        return up, down.T, log_top(model.top)

    up, down, top = map(np.exp, tables(belief))
    seen = np.zeros((8, top.shape[1]))
    np.add.at(seen, (numbers, labels), 1 / n_rows)
    awake, dreaming = seen.sum(axis=1, keepdims=True) * up, down * top.sum(axis=1)

    def objective(parameters):
        log_up, log_down, log_prior = tables(belief.with_parameters(parameters))
        return np.sum(dreaming * log_up) + np.sum(awake * log_down) + np.sum(up.T @ seen * log_prior)

    for k, found in enumerate(gradient.parameters):
        for place in np.ndindex(found.shape):
            nudged = [p.astype(np.float64) for p in belief.parameters]
            before = objective(nudged)
            nudged[k][place] += 1e-6
            assert found[place] == pytest.approx((objective(nudged) - before) / 1e-6, abs=0.012)


def test_a_mirrored_top_starts_a_belief_network_at_the_likelihood_of_its_lowest_rbm(digits):
    rows = digits[:, 24:32]
    model = hm.DeepBeliefNetwork((5, 12), random_state=0).fit(rows)
    lowest, fresh = model.input_model_, hm.RBM.from_parameters(np.zeros((5, 12)), np.zeros(5), np.zeros(12))
    stack = [lowest._machine(), mirrored(lowest._machine(), fresh._machine())]
    assert model.score(rows) > lowest.score(rows) - 0.02
    model._model = BeliefNetwork(
        stack[1], Network.upward(stack).part(0, 1), Network.downward(stack).part(1, 2), np.full(5, 0.5)
    )
    np.testing.assert_allclose(model.score_samples(rows), lowest.score_samples(rows), atol=1e-3)

import itertools

import numpy as np
import pytest
from oracle import Oracle, frequencies, random_parameters
from scenarios import FITS, fitted, largest_difference, learned
from scipy import sparse
from sklearn.base import clone

import harmonium as hm

PLAIN = {
    "learning_rate": 1.0,
    "weight_decay": 0,
    "centering": False,
    "n_epochs": 1,
    "warm_start": True,
    "random_state": 0,
}


def parameters_of(model):
    return model.weights_, model.visible_bias_, model.hidden_bias_


def assert_same_model(first, second):
    for ours, theirs in zip(parameters_of(first), parameters_of(second), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert first.history_ == second.history_


@pytest.mark.parametrize(("method", "k"), [("cd", 1), ("cd", 3), ("pcd", 60)])
def test_one_update_is_the_enumerated_gradient(method, k):
    start = random_parameters(5, 3, 1.5)
    oracle, rows = Oracle(*start), Oracle(*random_parameters(5, 3, seed=1)).draw(200_000)
    model = hm.RBM.from_parameters(*start, method=method, n_gibbs_steps=k, batch_size=len(rows), **PLAIN).fit(rows)
    sweep = oracle.hidden_given_visible() @ oracle.visible_given_hidden()
    chains = oracle.p if method == "pcd" else frequencies(rows) @ np.linalg.matrix_power(sweep, k)
    phases = zip(oracle.moments(frequencies(rows)), oracle.moments(chains), strict=True)
    for after, before, (positive, negative) in zip(parameters_of(model), start, phases, strict=True):
        np.testing.assert_allclose(after - before, positive - negative, atol=4 * 0.5 / np.sqrt(len(rows)))


def test_the_2006_recipe_follows_rbm_m_across_the_change_of_momentum():
    patterns = np.random.default_rng(0).random((10, 6)) ** 3
    rows, expected = np.tile(patterns, (20_000, 1)), list(random_parameters(6, 3))
    model = hm.RBM.from_parameters(*expected, recipe="hinton2006", n_epochs=8, batch_size=len(rows), warm_start=True)
    model.set_params(random_state=0).fit(rows)
    velocity = [0, 0, 0]
    for epoch in range(8):
        gradient, error = Oracle(*expected).mean_2006_gradient(patterns)
        assert model.history_[epoch]["error"] == pytest.approx(error * len(rows), rel=0.005)
        for k, cost in enumerate([0.0002, 0, 0]):
            velocity[k] = (0.5 if epoch < 5 else 0.9) * velocity[k] + 0.1 * (gradient[k] - cost * expected[k])
            expected[k] = expected[k] + velocity[k]
    for ours, theirs in zip(parameters_of(model), expected, strict=True):
        # Four standard errors: a gradient's is under 0.5 / √rows, and the rate and momentum pass on about half.
        np.testing.assert_allclose(ours, theirs, atol=4 * 0.25 / np.sqrt(len(rows)))


def test_the_2006_recipe_starts_as_the_paper_does(digits):
    model = hm.RBM.hinton2006(200, 1, learning_rate=0, random_state=0).fit(digits)
    assert model.weights_.std() == pytest.approx(0.1, rel=0.02)
    assert not model.visible_bias_.any()
    assert not model.hidden_bias_.any()


def test_a_short_last_batch_divides_by_its_own_size():
    # The reconstruction is all zeros, so each batch adds exactly the rate to every visible bias.
    model = hm.RBM.from_parameters(np.zeros((3, 2)), np.full(3, -60.0), np.full(2, -60.0), method="cd", **PLAIN)
    np.testing.assert_allclose(model.fit(np.ones((205, 3))).visible_bias_, -57)
    assert model.history_[0]["error"] == pytest.approx(205 * 3)


def test_defaults_recover_a_known_distribution():
    truth = Oracle(*random_parameters(8, 4, 1.5))
    model = hm.RBM(random_state=0).fit(truth.draw(20_000))
    assert truth.p @ (truth.log_p - model.score_samples(truth.v)) < 0.01


@pytest.mark.parametrize(("stride", "gain"), [(2, 6), (36, 0)])
def test_defaults_generalise_on_digits(digits, stride, gain):
    train, test = digits[::stride], digits[1::2]
    rates = (train.sum(axis=0) + 1) / (len(train) + 2)
    independent = np.mean(test @ np.log(rates) + (1 - test) @ np.log1p(-rates))
    assert hm.RBM(random_state=0).fit(train).score(test) > independent + gain


def test_defaults_do_not_learn_noise_by_heart():
    train, test = np.random.default_rng(0).integers(0, 2, (2, 300, 60))
    assert hm.RBM(random_state=0).fit(train).score(test) > -60 * np.log(2) - 1


@pytest.mark.parametrize("recipe", [None, "hinton2006"])
def test_one_seed_gives_one_model_for_any_thread_count(grey_digits, recipe):
    rows = np.tile(grey_digits, 3)
    first, *others = (hm.RBM(150, recipe=recipe, n_epochs=4, random_state=0, n_threads=n).fit(rows) for n in (1, 2, 5))
    for other in others:
        assert_same_model(first, other)
        np.testing.assert_array_equal(first.sample(300, n_steps=70), other.sample(300, n_steps=70))
        assert first.log_partition(n_temperatures=200) == other.log_partition(n_temperatures=200)


@pytest.mark.parametrize(
    "form",
    [np.float64, np.uint8, bool, int, np.asfortranarray, sparse.csc_matrix, sparse.coo_array, np.flipud],
)
def test_neither_the_form_nor_the_order_of_rows_matters(digits, form):
    rows = digits.astype(form) if form in (bool, int) else form(digits)
    assert_same_model(*(hm.RBM(20, n_epochs=2, random_state=0).fit(x) for x in (digits, rows)))


def test_weights_set_the_share_of_each_row():
    rows, weights = np.array([[0, 0], [1, 1], [0, 1]]), np.array([0.6, 0.4, 0])
    model = hm.RBM(4, validation_fraction=0, random_state=0).fit(
        np.tile(rows, (100, 1)), sample_weight=np.tile(weights, 100)
    )
    np.testing.assert_allclose(np.exp(model.score_samples(rows)), weights, atol=0.03)


@pytest.mark.parametrize("settings", [{"recipe": "hinton2006"}, {"learning_rate": 0.01, "optimizer": "adam"}])
def test_training_resumes_where_it_stopped_even_through_a_file(grey_digits, settings, tmp_path):
    hm.RBM(20, n_epochs=3, random_state=0, **settings).fit(grey_digits).save(tmp_path / "model")
    resumed = hm.load(tmp_path / "model").set_params(warm_start=True, n_epochs=4).fit(grey_digits)
    assert_same_model(resumed, hm.RBM(20, n_epochs=7, random_state=0, **settings).fit(grey_digits))
    assert [record["epoch"] for record in resumed.history_] == [1, 2, 3, 4, 5, 6, 7]


def test_partial_fit_learns_from_a_stream_of_any_batch_sizes(digits):
    model = hm.RBM(12, random_state=0).partial_fit(digits[:1])
    for _ in range(100):
        for batch in np.array_split(digits, 7):
            model.partial_fit(batch)
    assert model.score(digits) > -21
    np.testing.assert_allclose(model.base_rates_, digits.mean(axis=0), atol=1e-3)


def test_given_epochs_are_obeyed_and_validation_is_recorded(digits):
    history = hm.RBM(8, n_epochs=5, validation_fraction=0.2, random_state=0).fit(digits).history_
    assert [set(record) for record in history] == [{"epoch", "error", "validation_pseudo_likelihood"}] * 5
    assert history[-1]["error"] < history[0]["error"]


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (3, 2), (101, 1)])
def test_tiny_and_constant_tables_give_finite_models(shape):
    model = hm.RBM(1, random_state=0).fit(np.ones(shape))
    assert -0.5 < model.score(np.ones(shape)) <= 1e-5


@pytest.mark.parametrize(
    "settings", [{"learning_rate": 1e38}, {"learning_rate": 1e300}, {"learning_rate": 1, "weight_decay": 5}]
)
def test_divergence_is_an_error_that_leaves_the_model_as_it_was(digits, settings):
    model = hm.RBM(8, n_epochs=3, random_state=0).fit(digits)
    before = model.weights_.copy()
    with pytest.raises(hm.DivergenceError, match="Lower learning_rate"):
        model.set_params(**settings).fit(digits[:, :30])
    np.testing.assert_array_equal(model.weights_, before)
    assert model.transform(digits).shape == (len(digits), 8)


@pytest.mark.parametrize("settings", [{}, {"recipe": "hinton2006", "n_epochs": 30}])
def test_a_checkpoint_resumes_to_the_same_model(grey_digits, settings, interrupt, tmp_path):
    def model(**more):
        return hm.RBM(10, random_state=0, **settings, **more)

    for n_pieces in 3, 55:
        stopped = interrupt(model(checkpoint=tmp_path / "run"), grey_digits, n_pieces)
        np.testing.assert_array_equal(stopped.weights_, hm.load(tmp_path / "run").weights_)
    unbroken = model().fit(grey_digits)
    for _ in range(2):  # The second call finds the run finished.
        assert_same_model(model(checkpoint=tmp_path / "run").fit(grey_digits), unbroken)


@pytest.mark.parametrize("name", ["large batches", "pseudo-likelihood"])
def test_rounded_products_learn_what_float32_does(name):
    model, rows = FITS[name]
    assert largest_difference(learned(clone(model).fit(rows)), learned(fitted(name, "cpu"))) < 1e-3


def test_the_order_of_skewed_real_rows_does_not_matter():
    rows = np.random.default_rng(0).lognormal(0, 1.5, (50_000, 10))
    first, second = (hm.RBM(4, n_epochs=1, method="pcd", random_state=0).fit(X) for X in (rows, rows[::-1]))
    np.testing.assert_allclose(first.weights_, second.weights_, rtol=1e-12)


def test_ctrl_c_keeps_a_whole_state_and_a_warm_start_resumes_its_checkpoint(digits, interrupt, tmp_path):
    settings = {"n_hidden": 4, "n_epochs": 5, "random_state": 0}
    model = interrupt(hm.RBM(**settings, warm_start=True, checkpoint=tmp_path / "run"), digits[:700], 2)
    assert len(model.history_) == 2
    assert_same_model(model.fit(digits[:700]), hm.RBM(**settings).fit(digits[:700]))
    with pytest.raises(ValueError, match="other starting parameters"):
        model.fit(digits[:700])


def test_a_checkpoint_of_another_run_is_refused_and_kept(digits, tmp_path):
    path = tmp_path / "run"
    model = hm.RBM(4, n_epochs=1, checkpoint=path).fit(digits)
    saved = path.read_bytes()
    for other in 1 - digits, 255 * digits:
        with pytest.raises(ValueError, match="other data"):
            model.fit(other)
    with pytest.raises(ValueError, match="other settings"):
        model.set_params(n_hidden=5).fit(digits)
    assert path.read_bytes() == saved
    model.save(path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        model.fit(digits)


def test_the_progress_bar_shows_only_when_wanted(digits, capsys):
    hm.RBM(4, n_epochs=2).fit(digits)
    assert "updates" not in capsys.readouterr().err
    hm.RBM(4, n_epochs=2, verbose=True).fit(digits)
    shown = capsys.readouterr()
    assert "100%" in shown.err
    assert "epoch 2" in shown.err
    assert not shown.out


def test_the_defaults_learn_parity():
    even = np.array([row for row in itertools.product([0, 1], repeat=5) if sum(row) % 2 == 0])
    assert hm.RBM(random_state=0).fit(even).score(even) > -np.log(16) - 0.2  # Uniform rows would lose 0.69.

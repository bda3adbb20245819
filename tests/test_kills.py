"""A fit that is killed or interrupted, again and again, ends with the model of an unbroken one."""

import multiprocessing
import signal

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import harmonium as hm
from harmonium.estimators import trainable
from harmonium.learning import exact, step
from harmonium.storage.model_file import read_document

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

DEEP = {"hidden_layer_sizes": (24, 12), "pretraining_epochs": 3}
CASES = {
    "default": (hm.RBM(12, effort=0.02), "grey"),
    "2006": (hm.RBM.hinton2006(70), "grey"),
    "tempering": (hm.RBM(12, method="pt", hidden="spin"), "mixed"),
    "trajectory": (hm.RBM(12, method="ptt", learning_rate=1.0), "binary"),
    "shards": (hm.RBM(12, batch_size=20), "shards"),
    "ratings": (hm.RBM(12, absent="unknown"), "ratings"),
    "general": (hm.BoltzmannMachine(6), "mixed"),
    "ising": (hm.BoltzmannMachine(0, method="pseudo_likelihood", l1=0.001), "binary"),
    "dbm": (hm.DeepBoltzmannMachine(**DEEP), "binary"),
    "dbn": (hm.DeepBeliefNetwork(**DEEP), "grey"),
    "autoencoder": (hm.DeepAutoencoder(**DEEP), "mixed"),
    "classifier": (hm.DeepClassifier(pretraining="dbn", **DEEP), "grey"),
    "regressor": (hm.DeepRegressor(pretraining="dbm", **DEEP), "mixed"),
}


def table_of(form, grey, folder):
    if form == "shards":
        (folder / "shards").mkdir()
        for k, part in enumerate(np.array_split(grey, 5)):
            np.save(folder / "shards" / f"{k}.npy", part)
        return folder / "shards"
    if form == "mixed":
        columns = np.c_[grey[:, 18:22] * 16 + 0.5, grey[:, 26:30] > 0.5, np.round(grey[:, 34:38] * 3)]
        return np.where(np.random.default_rng(0).random(columns.shape) < 0.1, np.nan, columns)
    return {"grey": grey, "binary": grey > 0.5, "ratings": sparse.csr_array(np.ceil(grey * 4))}[form]


def fit_and_save(model, X, y, path):
    model.fit(X, y).save(path)


def test_a_deep_machine_with_gaps_resumes_bit_for_bit(grey_digits, interrupt, tmp_path):
    X, y = table_of("mixed", grey_digits[:500], tmp_path), np.arange(500) % 3
    model = clone(CASES["regressor"][0]).set_params(n_epochs=8, random_state=0)
    resumed = interrupt(clone(model).set_params(checkpoint=tmp_path / "run"), X, 7, y)
    np.testing.assert_equal(clone(resumed).fit(X, y)._document(), model.fit(X, y)._document())


@pytest.mark.parametrize("n_pieces", [2, 3])
def test_real_columns_far_from_zero_resume_bit_for_bit(grey_digits, interrupt, n_pieces, tmp_path):
    X, model = grey_digits[:500, 18:22] + 1e12, hm.RBM(6, visible="gaussian", n_epochs=8, random_state=0)
    resumed = interrupt(clone(model).set_params(checkpoint=tmp_path / "run"), X, n_pieces)
    np.testing.assert_equal(clone(resumed).fit(X)._document(), model.fit(X)._document())


@pytest.mark.parametrize("case", CASES)
def test_killed_runs_resume_bit_for_bit(case, grey_digits, tmp_path, monkeypatch, is_thorough):
    monkeypatch.setattr("harmonium.data.large.tables._MOST_CELLS_IN_MEMORY", 4_000)
    monkeypatch.setattr("harmonium.data.large.staging._CELLS_PER_WINDOW", 128 * 200)
    model, form = CASES[case]
    model = clone(model).set_params(random_state=0, **{} if case == "default" else {"n_epochs": 8})
    X, y = table_of(form, grey_digits[:500], tmp_path), np.arange(500) % 3
    model.fit(X, y).save(tmp_path / "unbroken")
    unbroken = read_document(tmp_path / "unbroken")

    # With a checkpoint every few updates, many kills fall inside a write.
    monkeypatch.setattr("harmonium.backends.Program.steps_per_slice", 37 if case == "default" else 7)
    monkeypatch.setattr("harmonium.estimators.checkpoint._SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr("harmonium.estimators.checkpoint._LARGEST_SHARE_OF_TIME", np.inf)
    rng, n_kills = np.random.default_rng(0), 0
    while n_kills < (25 if is_thorough else 1):  # Those before the first checkpoint do not count.
        folder = tmp_path / str(rng.integers(2**63))
        folder.mkdir()
        arguments = clone(model).set_params(checkpoint=folder / "run"), X, y, tmp_path / "result"
        # Each life may last longer than the one before, so that a slow machine also gets to the end.
        for life in range(100):
            child = multiprocessing.get_context("fork").Process(target=fit_and_save, args=arguments)
            child.start()
            child.join(rng.random() * 0.05 * 1.5**life)
            child.kill()
            child.join()
            if child.exitcode != -signal.SIGKILL:
                break
            n_kills += (folder / "run").exists()
        assert child.exitcode == 0
        np.testing.assert_equal(read_document(tmp_path / "result"), unbroken)
        assert [file.name for file in folder.iterdir()] == ["run"]


@pytest.mark.parametrize(("module", "job"), [(step, "validation_scores"), (trainable, "calibrated")])
def test_ctrl_c_drops_a_long_job_which_is_redone_on_resuming(module, job, digits, ctrl_c, tmp_path, monkeypatch):
    model, X = hm.RBM(12, effort=0.25, random_state=0), digits[:500, 20:40]
    unbroken = clone(model).fit(X)
    with monkeypatch.context() as patch:
        patch.setattr(module, job, lambda *_: ctrl_c() or pytest.fail("Ctrl-C waited."))
        with pytest.raises(KeyboardInterrupt):
            model.set_params(checkpoint=tmp_path / "run").fit(X)
    np.testing.assert_array_equal(model.weights_, hm.load(tmp_path / "run").weights_)
    np.testing.assert_equal(model.fit(X)._document(), unbroken._document())


def test_ctrl_c_keeps_what_the_exact_method_has_learned(digits, ctrl_c, monkeypatch):
    moments, calls = exact._model_moments, iter(range(100))
    monkeypatch.setattr(exact, "_model_moments", lambda machine: (next(calls) == 5 and ctrl_c()) or moments(machine))
    model = hm.BoltzmannMachine(0, method="exact")
    with pytest.raises(KeyboardInterrupt):
        model.fit(digits[:, 18:24])
    assert 0 < len(model.history_) <= 5
    assert model.visible_couplings_.any()


def test_ctrl_c_keeps_what_the_drop_in_has_learned(digits, interrupt):
    assert interrupt(hm.BernoulliRBM(4), digits, 3).intercept_visible_.any()

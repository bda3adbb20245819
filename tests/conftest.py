import signal

import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from harmonium.learning.trainer import Trainer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=1_000)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Try many more kills, damaged files and random cases.")


def pytest_configure(config):
    settings.load_profile("thorough" if config.getoption("thorough") else "seeded")
    config.addinivalue_line("markers", "thorough: a costly variant of another test, which runs only with --thorough")


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("runs with --thorough")


def pytest_generate_tests(metafunc):
    """A test that takes `case_seed` runs for a few seeds, or for many."""
    if "case_seed" in metafunc.fixturenames:
        metafunc.parametrize(
            "case_seed",
            range(300 if metafunc.config.getoption("thorough") else 8),
        )


@pytest.fixture(scope="session")
def is_thorough(request):
    return request.config.getoption("thorough")


@pytest.fixture(scope="session")
def grey_digits():
    images = load_digits().data / 16
    images.flags.writeable = False
    return images


@pytest.fixture(scope="session")
def digits(grey_digits):
    images = (grey_digits > 0.5).astype(np.float32)
    images.flags.writeable = False
    return images


@pytest.fixture
def ctrl_c():
    """Presses it. A shell's background job starts with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture
def interrupt(monkeypatch, ctrl_c):
    """Runs a fit in small pieces, with a checkpoint after each, until Ctrl-C after the given number."""

    def fit(model, rows, n_pieces, labels=None):
        advance, calls = Trainer.advance, iter(range(n_pieces - 1))

        def advance_or_stop(trainer):
            advance(trainer)
            if next(calls, None) is None:
                ctrl_c()

        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "advance", advance_or_stop)
            patch.setattr("harmonium.backends.Program.steps_per_slice", 7)
            patch.setattr("harmonium.estimators.checkpoint._SECONDS_BETWEEN_WRITES", 0)
            patch.setattr("harmonium.estimators.checkpoint._LARGEST_SHARE_OF_TIME", np.inf)
            with pytest.raises(KeyboardInterrupt):
                model.fit(rows, labels)
        return model

    return fit

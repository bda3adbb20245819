import signal

import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from harmonium.learning.trainer import Trainer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
def interrupt(monkeypatch):
    """Runs a fit in small pieces, with a checkpoint after each, until Ctrl-C after the given number."""

    def fit(model, rows, n_pieces, labels=None):
        advance, calls = Trainer.advance, iter(range(n_pieces - 1))

        def advance_or_stop(trainer):
            if next(calls, None) is None:
                signal.raise_signal(signal.SIGINT)
            advance(trainer)

        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "advance", advance_or_stop)
            patch.setattr("harmonium.backends.Program.steps_per_slice", 7)
            patch.setattr("harmonium.estimators.checkpoint._SECONDS_BETWEEN_WRITES", 0)
            patch.setattr("harmonium.estimators.checkpoint._LARGEST_SHARE_OF_TIME", np.inf)
            with pytest.raises(KeyboardInterrupt):
                model.fit(rows, labels)
        return model

    # A shell's background job starts with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield fit
    signal.signal(signal.SIGINT, inherited)

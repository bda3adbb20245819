import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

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

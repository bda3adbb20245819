"""The tests against enumeration, once more on each PyTorch device."""

import pytest
import test_deep_boltzmann_machine as deep
import test_directed_mathematics as directed
import test_general_mathematics as general
import test_likelihood as likelihood
import test_sampling as sampling
import test_training as training
from torch_devices import DEVICES

from harmonium.backends import get_backend
from harmonium.estimators.base import Model

model = sampling.model
for module in sampling, likelihood, general, directed:
    prefix = module.__name__
    globals().update({f"{prefix}{name[4:]}": x for name, x in vars(module).items() if name.startswith("test_")})
for test in (
    training.test_one_update_is_the_enumerated_gradient,
    training.test_the_2006_recipe_follows_rbm_m_across_the_change_of_momentum,
    training.test_a_short_last_batch_divides_by_its_own_size,
    deep.test_samples_and_log_z,
    deep.test_the_bound_is_that_of_mean_field_and_lies_below_the_likelihood,
    deep.test_the_gradient_is_mean_fields_moments_minus_the_models,
):
    globals()[test.__name__] = test


@pytest.fixture(params=DEVICES, autouse=True)
def backend(request, monkeypatch):
    monkeypatch.setattr(Model, "_backend", lambda self: get_backend(request.param, 1))
    return get_backend(request.param, 1)

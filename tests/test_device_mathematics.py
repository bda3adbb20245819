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

# These train with the default settings, which takes minutes in plain PyTorch and checks no further primitive.
LONG = "a_mirrored_top", "base_rates_of_the_scored_rows", "annealing_a_trained_model", "annealing_intervals"
# Between them, these have each family of units and each kind of coupling.
EVERY_UNIT = ("mixed", False), ("relu hidden", True), ("gaussian hidden", True), ("potts", False)
model = sampling.model
for module in sampling, likelihood, general, directed:
    for name, check in vars(module).items():
        if name.startswith("test_") and not name.removeprefix("test_").startswith(LONG):
            globals()[module.__name__ + name.removeprefix("test")] = check
for check in (
    training.test_one_update_is_the_enumerated_gradient,
    training.test_the_2006_recipe_follows_rbm_m_across_the_change_of_momentum,
    training.test_a_short_last_batch_divides_by_its_own_size,
    deep.test_samples_and_log_z,
    deep.test_the_bound_is_that_of_mean_field_and_lies_below_the_likelihood,
    deep.test_the_gradient_is_mean_fields_moments_minus_the_models,
):
    globals()[check.__name__] = check


@pytest.fixture(params=DEVICES, autouse=True)
def backend(request, monkeypatch, is_thorough):
    case = request.node.callspec.params.get("case")
    if request.param == "torch:cpu" and case in general.CASES and case not in EVERY_UNIT and not is_thorough:
        pytest.skip("runs with --thorough, and on GPUs")
    monkeypatch.setattr(Model, "_backend", lambda self: get_backend(request.param, 1))
    return get_backend(request.param, 1)

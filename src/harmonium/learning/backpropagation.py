"""One update of a directed network, along the gradient of its targets' log-likelihood."""

from collections.abc import Sequence

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.formulas.units import Units
from harmonium.learning.epochs import Epochs
from harmonium.learning.plan import Plan
from harmonium.learning.recorded import RecordedStep
from harmonium.learning.state import TrainingState
from harmonium.model.network import DeviceNetwork, Network
from harmonium.sampling.forward import forward_means
from harmonium.sampling.population import Population

NEGATIVE_SQUARED_ERROR = "validation_negative_squared_error"


class Backpropagation(RecordedStep):
    """Hidden layers are logistic or linear. `dropout` is the share dropped from each layer but the last.

    Whatever the output units' family, the gradient at their fields is the target minus the mean.
    """

    title, score_name = "Backpropagation", NEGATIVE_SQUARED_ERROR

    def __init__(
        self,
        backend: Backend,
        inputs: Rows,
        targets: Rows,
        dropout: Sequence[float],
        network: Network,
        epochs: Epochs,
        plan: Plan,
        state: TrainingState,
    ) -> None:
        device, last = DeviceNetwork(backend, network), network.last
        super().__init__(backend, network, device.parameters, device.sizes[last], epochs, plan, state)
        self._inputs, self._targets, program = inputs, targets, self.program

        batch = Population(program, device, epochs.batch_size, self.sizes)
        batch.current[0], wanted = batch.real_states(0, data=True), batch.real_states(last, data=True)
        program.read(batch.current[0], inputs, self.batches)
        program.read(wanted, targets, self.batches)
        for k in range(last):
            if dropout[k]:
                program.drop(batch.current[k], dropout[k])
            batch.sweep([k + 1], draw=False, means=True)
        errors = batch.current[last]
        program.record_squared_error(self.errors, wanted, errors)
        program.subtract_from(wanted, errors)

        for k in reversed(range(last)):
            ascents = self.ascent(device.upward[k], plan.weight_decay), self.ascent(device.biases[k + 1])
            if k == 0:
                program.follow_errors(*ascents, batch.current[k], errors)
                break
            lower, transposed = batch.real_states(k), backend.transposed(device.upward[k])
            program.field(lower, backend.zeros((device.sizes[k],)), [(errors, transposed)])
            if network.layers[k].units.is_binary:
                program.multiply_by_slopes(lower, batch.current[k], dropout[k])
            program.follow_errors(*ascents, batch.current[k], errors, transposed)
            errors = lower

    def scores(self, model: Network, subset: np.ndarray) -> np.ndarray:
        means = forward_means(self.backend, model, self._inputs, subset)
        return negative_squared_error(self.backend, model.layers[-1].units, means, self._targets, subset)


def negative_squared_error(
    backend: Backend, output: Units, means: np.ndarray, targets: Rows, subset: np.ndarray
) -> np.ndarray:
    """Also for labels, whose log-loss turns for the worse long before their accuracy does."""
    wanted = forward_means(backend, Network.of_inputs(output), targets, subset)
    return -np.square(means - wanted).sum(axis=1, dtype=np.float64)

"""What can be computed exactly for each row, with the hidden layers summed out."""

import numpy as np

from harmonium.backends import Rows
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.batches import Pass


def free_energy(
    machine: DeviceMachine, rows: Rows, *, binarise: bool = False, subset: np.ndarray | None = None
) -> np.ndarray:
    """F(v) = −aᵀv − Σⱼ log-normaliser(bⱼ + (Wᵀv)ⱼ), so that p(v) = exp(−F(v)) / Z."""
    batch = Pass(machine, rows, binarise=binarise, subset=subset)
    tally = machine.backend.tally(batch.n_slots, max(machine.sizes))
    batch.program.add_linear_terms(tally, batch.current[VISIBLE], machine.biases[VISIBLE])
    for layer in machine.layout.hidden:
        batch.program.add_log_normalisers(tally, batch.compute_field(layer))
    batch.run()
    return -tally.numpy()[: batch.n_rows]


def pseudo_likelihood(machine: DeviceMachine, rows: Rows, subset: np.ndarray | None = None) -> np.ndarray:
    """Σᵢ log p(vᵢ | the other visible units), over every unit. Grey values are sampled."""
    batch = Pass(machine, rows, binarise=True, subset=subset)
    (hidden,) = machine.layout.hidden
    tally = machine.backend.tally(batch.n_slots, machine.sizes[VISIBLE])
    fields = batch.compute_field(hidden)
    batch.program.add_pseudo_likelihood(
        tally, batch.current[VISIBLE], machine.biases[VISIBLE], fields, machine.upward[0]
    )
    batch.run()
    return tally.numpy()[: batch.n_rows]

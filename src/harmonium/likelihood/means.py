"""Each layer's means given the other."""

import numpy as np

from harmonium.backends import Rows
from harmonium.likelihood.coupled_hidden import MEAN_FIELD_SWEEPS, CoupledHidden
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine
from harmonium.sampling.batches import Pass


def hidden_means(machine: DeviceMachine, rows: Rows) -> np.ndarray:
    if not machine.layout.hidden:
        return np.empty((rows.n_rows, 0), np.float32)
    batch = Pass(machine, rows)
    fields = batch.compute_field(HIDDEN)
    if machine.is_coupled(HIDDEN):
        return CoupledHidden(machine).sum_out(batch.collect(fields))[1]
    batch.activate(HIDDEN, draw=False, means=True)
    return batch.collect(fields)


def visible_means(machine: DeviceMachine, hidden_rows: Rows) -> np.ndarray:
    """By mean field where the visible units are coupled."""
    batch = Pass(machine, hidden_rows, HIDDEN)
    batch.sweep([VISIBLE], draw=False, means=True, settle=MEAN_FIELD_SWEEPS)
    return batch.collect(batch.values[VISIBLE])


def reconstruction(machine: DeviceMachine, rows: Rows) -> np.ndarray:
    """Each visible site's mean, given the hidden means and the row's other sites."""
    batch = Pass(machine, rows)
    for layer in machine.layout.hidden:
        if machine.is_coupled(layer):
            batch.read(layer, machine.backend.rows(hidden_means(machine, rows)))
        else:
            batch.sweep([layer], draw=False, means=True)
    return batch.collect(batch.compute_conditional_means(VISIBLE))

"""What can be computed for each row without Z, with the hidden layers summed out."""

import numpy as np

from harmonium.backends import Rows
from harmonium.formulas.units import Categorical
from harmonium.likelihood.coupled_hidden import CoupledHidden, has_coupled_hidden
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine
from harmonium.sampling.batches import Pass, pieces


def free_energy(machine: DeviceMachine, rows: Rows, *, binarise: bool = False) -> np.ndarray:
    """F(v) = −log Σₕ exp(−E(v, h)), so that p(v) = exp(−F(v)) / Z."""
    batch = Pass(machine, rows, binarise=binarise)
    tally, fields = machine.backend.tally(batch.n_slots, max(machine.sizes)), None
    batch.program.add_linear_terms(tally, batch.current[VISIBLE], machine.biases[VISIBLE])
    batch.add_inner_energy(tally, VISIBLE, np.ones(1, np.float32))
    for layer in machine.layout.hidden:
        if machine.is_coupled(layer):
            fields = batch.output(batch.compute_field(layer))
        else:
            batch.program.add_log_normalisers(tally, batch.compute_field(layer))
    batch.run()
    coupled = 0 if fields is None else CoupledHidden(machine).sum_out(fields)[0]
    return -(tally.numpy()[: batch.n_rows] + coupled + machine.layout.constant)


def log_odds(machine: DeviceMachine, rows: Rows, subset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' binary states, and the field that each visible unit has given the row's other sites alone."""
    batch, units = Pass(machine, rows, binarise=True, subset=subset), machine.layout.layers[VISIBLE].units
    program, visible, own = batch.program, batch.current[VISIBLE], batch.values[VISIBLE]
    program.field(own, machine.biases[VISIBLE], [])
    program.add_inner_field(own, visible, machine.inner[VISIBLE])
    is_coupled = has_coupled_hidden(machine.layout)
    if is_coupled:
        hidden_fields = batch.output(batch.compute_field(HIDDEN))
    elif machine.layout.hidden:
        program.add_flip_gains(own, visible, units.sites, batch.compute_field(HIDDEN), machine.upward[0])
    states, odds = batch.output(visible), batch.collect(own).astype(np.float64)
    if is_coupled:
        odds += _coupled_gains(machine, states, hidden_fields)
    return states, odds


def pseudo_likelihood(machine: DeviceMachine, rows: Rows, subset: np.ndarray | None = None) -> np.ndarray:
    """Σᵢ log p(vᵢ | the other visible sites), over every site. Grey values are sampled."""
    units, scores = machine.layout.layers[VISIBLE].units, []
    for piece in pieces(np.arange(rows.n_rows) if subset is None else subset, 4 * max(machine.sizes)):
        states, odds = log_odds(machine, rows, piece)
        scores.append((states * odds).sum(axis=1) - units.log_normaliser(np, odds).sum(axis=1))
    return np.concatenate(scores)


def _coupled_gains(machine: DeviceMachine, states: np.ndarray, fields: np.ndarray) -> np.ndarray:
    hidden, weights, units = CoupledHidden(machine), machine.upward[0].numpy(), machine.layout.layers[VISIBLE].units
    gains = np.empty(states.shape)
    for rows in pieces(np.arange(len(states)), 4 * weights.size):
        if isinstance(units, Categorical):
            present = np.nonzero(states[rows])[1].reshape(len(rows), -1)
            signs, changes = 1, weights - weights[units.spread(present)]
        else:
            signs = 1 - 2 * states[rows]
            changes = weights * np.expand_dims(signs, -1)
        flipped = hidden.sum_out((fields[rows, None] + changes).reshape(-1, weights.shape[1]))[0]
        gains[rows] = signs * (flipped.reshape(len(rows), -1) - hidden.sum_out(fields[rows])[0][:, None])
    return gains

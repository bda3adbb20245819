"""Each visible site given the rest of its row. None of this needs Z."""

import numpy as np

from harmonium.backends import Rows
from harmonium.formulas.units import BINARY
from harmonium.likelihood.posterior import Inference, unit_states
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Machine
from harmonium.sampling.batches import Pass, pieces
from harmonium.sampling.gaps import sampled_means
from harmonium.sampling.mean_field import MeanField

_HIDDEN_SHARE = 0.15
_FEWEST_HIDDEN_CELLS = 5_000
_QUICK_SWEEPS = 40
_SWEEPS_TO_RESTORE = 8, 32  # To warm up, and to average over.


def has_quick_odds(machine: Machine, rows: Rows) -> bool:
    visible, *hidden = (layer.units for layer in machine.layers)
    is_discrete = visible.is_discrete and all(units.is_binary for units in hidden)
    return is_discrete and machine.has_independent_hidden and rows.gaps is None


def pseudo_likelihood(
    machine: DeviceMachine, base: np.ndarray, rows: Rows, subset: np.ndarray | None = None
) -> np.ndarray:
    """Σᵢ log p(vᵢ | the other known sites), over every known site. Grey values are sampled."""
    units, scores = machine.layout.layers[VISIBLE].units, []
    for piece in pieces(np.arange(rows.n_rows) if subset is None else subset, 4 * max(machine.sizes)):
        if has_quick_odds(machine.layout, rows):
            states, odds = _log_odds(machine, rows, piece)
            scores.append((states * odds).sum(axis=1) - units.log_normaliser(odds).sum(axis=1))
            continue
        inference, (states, gaps) = (
            Inference(machine, base, (), weighs=True),
            unit_states(machine, rows, piece, binarise=True),
        )
        whole = inference.of_states(states, gaps).log_weights
        scores.append(np.zeros(len(piece)))
        for site in range(gaps.shape[1]):
            hidden = gaps | (np.arange(gaps.shape[1]) == site)
            terms = whole - inference.of_states(states * ~units.spread(hidden), hidden).log_weights
            scores[-1] += np.minimum(terms, 0) if units.n_states[site] else terms  # Two bounds may differ either way.
    return np.concatenate(scores)


def substitution_gains(machine: DeviceMachine, base: np.ndarray, row: Rows) -> np.ndarray:
    """For each unit of a categorical layer: how much log p grows if its site takes that state."""
    units, first = machine.layout.layers[VISIBLE].units, np.arange(1)
    if has_quick_odds(machine.layout, row):
        (state,), (odds,) = _log_odds(machine, row, first)
    else:
        (state,), _ = unit_states(machine, row, first)
        mutants = np.where(
            units.spread(units.spread(np.eye(len(units.widths), dtype=bool), 0)),
            np.eye(len(state), dtype=np.float32),
            state,
        )
        odds = Inference(machine, base, (), weighs=True).of_rows(machine.backend.rows(mutants)).log_weights
    return odds - units.spread(units.sum(state * odds))


def validation_scores(machine: DeviceMachine, base: np.ndarray, rows: Rows, subset: np.ndarray) -> np.ndarray:
    """The pseudo-likelihood where that is quick; else how well sampling restores a fixed share of hidden cells."""
    if has_quick_odds(machine.layout, rows):
        return pseudo_likelihood(machine, base, rows, subset)
    units, (states, gaps) = machine.layout.layers[VISIBLE].units, unit_states(machine, rows, subset, binarise=True)
    n_rounds = min(10, int(_FEWEST_HIDDEN_CELLS / (_HIDDEN_SHARE * gaps.size)) + 1)
    states, gaps = np.tile(states, (n_rounds, 1)), np.tile(gaps, (n_rounds, 1))
    hidden = gaps | (np.random.default_rng(0).random(gaps.shape) < _HIDDEN_SHARE)
    means = sampled_means(machine, base, np.where(units.spread(hidden), np.nan, states), *_SWEEPS_TO_RESTORE)
    chances = np.where(states > 0, means, np.where(units.by_unit == BINARY, 1 - means, 1))
    terms = np.where(units.is_real, -0.5 * (means - states) ** 2, np.log(chances.clip(1e-7, 1)))
    scores = (units.sum(terms) * (hidden & ~gaps)).sum(axis=1, dtype=np.float64) / _HIDDEN_SHARE
    return scores.reshape(n_rounds, -1).mean(axis=0)


def visible_means(machine: DeviceMachine, top_rows: Rows) -> np.ndarray:
    """Given the top layer; by mean field where that is not exact."""
    top = len(machine.sizes) - 1
    batch = Pass(machine, top_rows, top)
    if top == HIDDEN:
        batch.sweep([VISIBLE], draw=False, means=True, settle=_QUICK_SWEEPS)
    else:
        MeanField(batch, range(top - 1, -1, -1)).record_sweeps(batch.program, _QUICK_SWEEPS - 1)
    return batch.collect(batch.current[VISIBLE])


def reconstruction(machine: DeviceMachine, rows: Rows, hidden_means: np.ndarray | None) -> np.ndarray:
    """Each visible site's mean, given the first hidden layer's means and the row's other sites."""
    batch = Pass(machine, rows)
    if hidden_means is None:
        batch.sweep(machine.layout.hidden, draw=False, means=True)
    else:
        batch.read(HIDDEN, machine.backend.rows(hidden_means))
    return batch.collect(batch.compute_conditional_means(VISIBLE))


def _log_odds(machine: DeviceMachine, rows: Rows, subset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' binary states, and the field that each visible unit has given the row's other sites alone."""
    batch, inner = Pass(machine, rows, binarise=True, subset=subset), machine.inner[VISIBLE]
    program, visible, own = batch.program, batch.current[VISIBLE], batch.values[VISIBLE]
    program.field(own, machine.biases[VISIBLE], [])
    program.add_inner_field(own, visible, inner)
    if machine.layout.hidden:
        program.add_flip_gains(own, visible, inner, batch.compute_field(HIDDEN), machine.upward[0])
    return batch.output(visible), batch.collect(own).astype(np.float64)

"""Give the modes the shares that they have in the data.

Chains that cannot move between modes leave those shares out of the gradient. Annealing measures each mode's mass, and
the biases make the Newton step on the likelihood that corrects the masses with the least change within the modes.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium.formulas.units import BINARY
from harmonium.likelihood.modes import Modes, find_modes, log_masses
from harmonium.likelihood.posterior import Inference
from harmonium.model.machine import DeviceMachine, Machine
from harmonium.sampling.annealer import Annealer

_MOST_PASSES, _LARGE_GAIN = 3, 0.5  # A large correction can bring up modes that were too light to be found.
_ROUNDS = 3
_STEPS, _RUNS_IN_ALL, _FEWEST_RUNS = 300, 1_024, 64
_SMALLEST_VARIANCE = 0.003  # Even a saturated unit's bias cannot move without limit.
_SATURATED = 5.0  # A field.
_RIDGE = 0.01  # Keeps a rare mode from distorting the others.
_PRICE_OF_SHARES = 0.2  # The most likelihood that is given up for them.
_SEARCH, _WEIGHING = 30, 31  # Separate streams of the seed.


class _Round(NamedTuple):
    machine: Machine
    score: float
    mismatch: float


def calibrated(annealer: Annealer, states: np.ndarray, seed: int) -> tuple[Machine, np.ndarray | None]:
    """The machine, and a visible state in each mode if there are several. `states` are those of training rows."""
    anchors = None
    for number in range(_MOST_PASSES):
        if not (modes := find_modes(annealer, states, [seed, _SEARCH, number])):
            break
        machine, gain = _tilted(annealer.machine, modes, states, [seed, _WEIGHING, number])
        annealer, anchors = replace(annealer, machine=DeviceMachine(annealer.machine.backend, machine)), modes.anchors
        if gain < _LARGE_GAIN:
            break
    return annealer.machine.layout, anchors


def _tilted(start: DeviceMachine, modes: Modes, states: np.ndarray, seed: list[int]) -> tuple[Machine, float]:
    """The round whose shares are closest to those of the visible `states`, and the likelihood that they gain."""
    variances = np.concatenate(modes.variances)
    rounds = [*_rounds(start, modes, states, variances + _SMALLEST_VARIANCE, seed)]
    if len(rounds) > 1 and (leeways := _leeways(start.layout, modes)).max() > 2:
        # This spares the visible units. But it may raise a state beside a mode, which the score then shows.
        rounds += _rounds(start, modes, states, variances + _SMALLEST_VARIANCE / leeways**2, seed)
    if not rounds:
        return start.layout, 0.0
    floor = max(found.score for found in rounds) - _PRICE_OF_SHARES
    best = min((found for found in rounds if found.score >= floor), key=lambda found: found.mismatch)
    return best.machine, best.score - rounds[0].score


def _leeways(machine: Machine, modes: Modes) -> np.ndarray:
    """How many times as far as that of a barely saturated unit each bias can move, before its unit flips in a mode."""
    is_binary = np.concatenate([layer.units.by_unit == BINARY for layer in machine.layers])
    return np.asarray(is_binary * np.abs(np.hstack(machine.fields(modes.means))).min(axis=0) / _SATURATED).clip(1)


def _rounds(
    start: DeviceMachine, modes: Modes, states: np.ndarray, stiffness: np.ndarray, seed: list[int]
) -> Iterator[_Round]:
    """`stiffness` is what a change of each unit's bias costs within the modes."""
    counts, means = np.bincount(modes.of(states), minlength=len(modes)), np.hstack(modes.means)
    shares, rows = counts.clip(0.5) / counts.clip(0.5).sum(), start.backend.rows(states)
    directions = (means - shares @ means) / stiffness
    response = (means - shares @ means) @ directions.T + np.diag(_RIDGE / shares)
    machine = start.layout
    for number in range(_ROUNDS):
        device, n_runs = DeviceMachine(start.backend, machine), max(_FEWEST_RUNS, _RUNS_IN_ALL // len(modes))
        masses, noise, _ = log_masses(modes.annealers(device), _STEPS, n_runs, [*seed, number])
        if not (is_found := np.isfinite(masses)).any():
            break
        log_weights = Inference(device, np.zeros(0), (), weighs=True).of_rows(rows).log_weights
        mismatch = np.abs(softmax(masses) - shares).sum()
        yield _Round(machine, log_weights.mean() - logsumexp(masses), mismatch)
        if mismatch < 2 * shares @ noise:  # A further step would only follow the noise.
            break

        errors = np.where(is_found, np.log(shares) - masses, 0)
        errors = is_found * (errors - np.average(errors, weights=shares * is_found))
        errors = np.where(counts, errors, np.minimum(errors, 0))  # A mode without rows may stay as light as it is.
        tilt = np.linalg.solve(response, errors) @ directions
        parts = np.split(tilt, np.cumsum(device.sizes[:-1]))
        biases = [(layer.bias + part).astype(np.float32) for layer, part in zip(machine.layers, parts, strict=True)]
        machine = machine.with_parameters([*biases, *machine.parameters[len(biases) :]])

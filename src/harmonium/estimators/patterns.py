"""Textbook tables: a few narrow patterns to store, such as XOR, an encoder or bars and stripes.

Each pattern becomes a mode, so chains need tempering. And pairs of columns may be independent, in which case small
weights get no gradient.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from harmonium.data.encoding import Encoded
from harmonium.data.large.staging import Staging
from harmonium.estimators.defaults import FEWEST_ROWS_TO_SPLIT
from harmonium.learning.epochs import Pool
from harmonium.model.machine import Machine

SETTINGS = {"method": "pt", "n_chains": 32}  # As costly as the usual persistent chains.
_MOST_UNITS, _MOST_WEIGHTS, _MOST_PATTERNS = 32, 4_096, 100
_FEWEST_COPIES = 5  # With fewer, a table is a sample, from which the model must generalise.
_FIELD_DEVIATION = 2.6


def are_patterns(table: Encoded, pool: Pool, machine: Machine, fixed: dict[str, Any]) -> bool:
    if isinstance(table, Staging) or table.rows.is_grey or table.gaps is not None or len(machine.hidden) != 1:
        return False
    visible, hidden = machine.layers
    is_small = visible.size <= _MOST_UNITS and visible.size * hidden.size <= _MOST_WEIGHTS
    is_left_to_us = not {"method", "n_epochs", "learning_rate"} & set(fixed)
    if not (is_left_to_us and is_small and visible.units.is_binary and hidden.units.is_binary):
        return False
    n_patterns = len(np.unique(table.rows.fingerprints[pool.members]))
    return len(pool) < FEWEST_ROWS_TO_SPLIT or n_patterns <= min(_MOST_PATTERNS, len(pool) / _FEWEST_COPIES)


def with_large_weights(machine: Machine, seed: int) -> Machine:
    (coupling,) = machine.couplings
    reach = _FIELD_DEVIATION * (3 / len(coupling.weights)) ** 0.5
    weights = np.random.default_rng(seed).uniform(-reach, reach, coupling.weights.shape).astype(np.float32)
    return replace(machine, couplings=(replace(coupling, weights=weights),))

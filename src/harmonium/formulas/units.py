"""Unit families. Each formula takes the array namespace `xp` and the units' fields, their total inputs."""

from typing import Any

import numpy as np


class Binary:
    """Units that are 0 or 1. Each is a site of its own."""

    sites = None

    @staticmethod
    def mean(xp: Any, field: Any) -> Any:
        """σ(field). The clip keeps products of probabilities clear of slow subnormal numbers."""
        return 1.0 / (1.0 + xp.exp(-xp.clip(field, -50.0, 50.0)))

    @staticmethod
    def log_normaliser(xp: Any, field: Any) -> Any:
        """log Σₓ exp(field · x) = log(1 + exp(field)), finite for any finite field."""
        return xp.maximum(field, 0.0) + xp.log1p(xp.exp(-xp.abs(field)))

    @staticmethod
    def field_for_mean(xp: Any, mean: Any) -> Any:
        return xp.log(mean) - xp.log1p(-mean)

    @staticmethod
    def metropolis_chance(xp: Any, field: Any, state: Any) -> Any:
        """The probability of accepting a flip."""
        return xp.exp(xp.minimum(field * (1.0 - 2.0 * state), 0.0))


class Categorical:
    """Sites of several 0/1 units, of which exactly one is on. Units lie along the last axis of NumPy arrays."""

    def __init__(self, n_states: Any) -> None:
        self.n_states = np.asarray(n_states, np.int64)
        self.sites = np.concatenate([[0], np.cumsum(self.n_states)])  # Each site's first unit, then the end.

    def mean(self, xp: Any, field: Any) -> Any:
        return xp.exp(field - self.spread(self.log_normaliser(xp, field)))

    def log_normaliser(self, xp: Any, field: Any) -> Any:
        """log Σₛ exp(fieldₛ), for each site."""
        peak = xp.maximum.reduceat(field, self.sites[:-1], axis=-1)
        return peak + xp.log(self.sum(xp.exp(field - self.spread(peak))))

    @staticmethod
    def field_for_mean(xp: Any, mean: Any) -> Any:
        return xp.log(mean)

    def sum(self, values: Any) -> Any:
        """From a value per unit to one per site."""
        return np.add.reduceat(values, self.sites[:-1], axis=-1)

    def spread(self, values: Any) -> Any:
        """From a value per site to one per unit."""
        return np.repeat(values, self.n_states, axis=-1)


Units = Binary | Categorical

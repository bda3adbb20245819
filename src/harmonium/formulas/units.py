"""Unit families. Each formula takes the array namespace `xp` and the units' fields, their total inputs."""

import functools
import math
from typing import Any

import numpy as np
import scipy.special

FAMILIES = "binary", "categorical", "gaussian", "relu"
BINARY, CATEGORICAL, GAUSSIAN, RELU = range(4)
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def _special(xp: Any) -> Any:
    return scipy.special if xp is np else xp.special


class Binary:
    """Units that are 0 or 1."""

    @staticmethod
    def mean(xp: Any, field: Any) -> Any:
        """σ(field). The limit keeps products of probabilities clear of slow subnormal numbers."""
        return 1.0 / (1.0 + xp.exp(xp.minimum(-field, 50.0)))

    @staticmethod
    def log_normaliser(xp: Any, field: Any) -> Any:
        """log Σₓ exp(field · x) = log(1 + exp(field)), finite for any finite field."""
        return xp.maximum(field, 0.0) + xp.log1p(xp.exp(-xp.abs(field)))

    @staticmethod
    def field_for_mean(xp: Any, mean: Any) -> Any:
        return xp.log(mean) - xp.log1p(-mean)

    @staticmethod
    def metropolis_chance(xp: Any, field: Any, state: Any) -> Any:
        """The probability of accepting a flip, lowered alike both ways where it changes the energy little.

        Were such flips certain, the domain walls of a chain would move in step with the sweep, and never meet.
        """
        odds = xp.exp(-xp.abs(field))
        return xp.where(field * (1.0 - 2.0 * state) < 0.0, odds, 1.0) * (1.0 - 0.1 * odds)


class Gaussian:
    """Real units that add precision · x² / 2 to the energy."""

    @staticmethod
    def mean(xp: Any, field: Any, precision: Any) -> Any:
        return field / precision

    @staticmethod
    def log_normaliser(xp: Any, field: Any, precision: Any) -> Any:
        return 0.5 * (field * field / precision - xp.log(precision)) + _LOG_ROOT_2PI

    @staticmethod
    def draw(xp: Any, field: Any, precision: Any, uniform: Any) -> Any:
        return field / precision + _special(xp).ndtri(xp.minimum(uniform, 1 - 2.0**-24)) / xp.sqrt(precision)


class Relu:
    """Units of at least 0 that add x² / 2 to the energy: a normal distribution cut off at zero."""

    @staticmethod
    def mean(xp: Any, field: Any) -> Any:
        # Far below zero the two terms cancel, and the distribution is exponential.
        far = xp.minimum(field, -30.0)
        return xp.where(field < -30.0, -1.0 / (far + 2.0 / far), field + xp.exp(-Relu.log_normaliser(xp, field)))

    @staticmethod
    def log_normaliser(xp: Any, field: Any) -> Any:
        """log(Φ(field) / φ(field))."""
        tail, half_square = 0.5 * _special(xp).erfcx(xp.abs(field) * math.sqrt(0.5)), 0.5 * field * field
        is_high = field > 0.0
        mass = xp.where(is_high, 1.0 - tail * xp.exp(-half_square), tail)
        return xp.log(mass) + xp.where(is_high, half_square, 0.0) + _LOG_ROOT_2PI

    @staticmethod
    def draw(xp: Any, field: Any, uniform: Any) -> Any:
        """By inverting the distribution function, or far below zero that of the exponential with the same mean."""
        near = xp.clip(field, -10.0, 10.0)
        mass = xp.exp(Relu.log_normaliser(xp, near) - 0.5 * near * near - _LOG_ROOT_2PI)
        inverted = field - _special(xp).ndtri(xp.minimum(uniform * mass, 1 - 2.0**-24))
        far = xp.minimum(field, -10.0)
        return xp.maximum(xp.where(field < -10.0, xp.log(uniform) / (far + 2.0 / far), inverted), 0.0)


class Units:
    """A layer's sites. A categorical site has several 0/1 units, of which exactly one is on; any other has one.

    The methods take NumPy arrays with the units along the last axis. Instances are shared, and never change.
    """

    def __init__(self, families: Any, widths: Any = 1) -> None:
        self.families = np.asarray(families, np.int64)
        self.widths = np.full(self.families.shape, widths, np.int64)
        self.starts = np.concatenate([[0], self.widths.cumsum()])  # Each site's first unit, then the end.
        self.present = set(np.bincount(self.families).nonzero()[0].tolist())
        self.is_binary = self.present <= {BINARY}
        self.is_discrete = self.present <= {BINARY, CATEGORICAL}
        # The family of a layer whose units are all alike and on their own, else None.
        self.family = (
            None if len(self.present) > 1 or CATEGORICAL in self.present else min(self.present, default=BINARY)
        )

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def of(family: int, count: int) -> Units:
        return Units(np.full(count, family))

    @functools.cached_property
    def by_unit(self) -> np.ndarray:
        """Each unit's family."""
        return self.spread(self.families)

    @functools.cached_property
    def is_real(self) -> np.ndarray:
        return self.by_unit >= GAUSSIAN

    @functools.cached_property
    def n_states(self) -> np.ndarray:
        """For each site; 0 where they cannot be counted."""
        return np.choose(self.families, [2, self.widths, 0, 0])

    @functools.cached_property
    def n_joint_states(self) -> float:
        """Infinite for real units, and at most 2³⁰⁰ for others."""
        return 2.0 ** min(np.log2(self.n_states).sum(), 300) if self.is_discrete else math.inf

    @functools.cached_property
    def uniform_mean(self) -> np.ndarray:
        """The means where every field is zero."""
        return self.mean(np.zeros(self.starts[-1]))

    def mean(self, field: np.ndarray, precision: Any = 1.0) -> np.ndarray:
        return self._choose(
            self.by_unit,
            lambda: Binary.mean(np, field),
            lambda: np.exp(field - self.spread(self._log_sum_exp(field))),
            lambda: Gaussian.mean(np, field, precision),
            lambda: Relu.mean(np, field),
        )

    def log_normaliser(self, field: np.ndarray, precision: Any = 1.0) -> np.ndarray:
        """For each site."""
        return self._choose(
            self.families,
            lambda: self.sum(Binary.log_normaliser(np, field)),
            lambda: self._log_sum_exp(field),
            lambda: self.sum(Gaussian.log_normaliser(np, field, precision)),
            lambda: self.sum(Relu.log_normaliser(np, field)),
        )

    def field_for_mean(self, mean: np.ndarray) -> np.ndarray:
        """At a precision of 1. ReLU units get no field."""
        return self._choose(
            self.by_unit,
            lambda: Binary.field_for_mean(np, np.where(self.by_unit == BINARY, mean, 0.5)),
            lambda: np.log(np.where(self.is_real, 0.5, mean)),
            lambda: mean.copy(),
            lambda: np.zeros_like(mean),
        )

    def sum(self, values: np.ndarray) -> np.ndarray:
        """From a value per unit to one per site."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1) if CATEGORICAL in self.present else values

    def spread(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """From a value per site to one per unit."""
        return np.repeat(values, self.widths, axis) if CATEGORICAL in self.present else values

    def _log_sum_exp(self, field: np.ndarray) -> np.ndarray:
        peak = np.maximum.reduceat(field, self.starts[:-1], axis=-1)
        return peak + np.log(self.sum(np.exp(field - self.spread(peak))))

    def _choose(self, families: np.ndarray, *formulas: Any) -> np.ndarray:
        first, *others = self.present or {BINARY}
        values = formulas[first]()
        for family in others:
            values = np.where(families == family, formulas[family](), values)
        return np.asarray(values)

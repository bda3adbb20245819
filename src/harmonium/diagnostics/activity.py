"""Which hidden units respond to the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

FLAT = 0.1


@dataclass(frozen=True)
class Activity:
    """For each unit of a layer, its mean and its extremes over the rows. Spins count from 0 to 1."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_binary: bool

    @classmethod
    def of(cls, means: np.ndarray, is_binary: bool) -> Self:
        return cls(means.mean(axis=0), means.min(axis=0), means.max(axis=0), is_binary)

    @property
    def dead(self) -> np.ndarray:
        """Off in every row."""
        return (self.high < FLAT) & self.is_binary

    @property
    def saturated(self) -> np.ndarray:
        """On in every row."""
        return (self.low > 1 - FLAT) & self.is_binary

    @property
    def idle(self) -> np.ndarray:
        """Neither of those, but much the same in every row."""
        return (self.high - self.low < FLAT) & ~self.dead & ~self.saturated

    @property
    def unused(self) -> np.ndarray:
        return self.dead | self.saturated | self.idle

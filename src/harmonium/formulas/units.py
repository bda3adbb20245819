"""Unit families. Each formula takes the array namespace `xp` and a unit's field, its total input."""

from typing import Any


class Binary:
    """Units that are 0 or 1."""

    name = "binary"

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


Units = type[Binary]
FAMILIES: dict[str, Units] = {Binary.name: Binary}

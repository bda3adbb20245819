"""Dropout (Srivastava et al. 2014), scaled during training so that a finished network needs no correction."""

from typing import Any


def thinned(xp: Any, values: Any, chances: Any, kept_share: Any) -> Any:
    """`chances` are uniform in (0, 1]."""
    return xp.where(chances <= kept_share, values * (1.0 / kept_share), 0.0)


def logistic_slope(xp: Any, output: Any, kept_share: Any) -> Any:
    """The derivative of a thinned logistic unit's output by its field, which is zero where it was dropped."""
    return output * (1.0 - kept_share * output)

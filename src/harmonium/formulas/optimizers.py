"""Rules that turn a gradient into a change of the parameters. All of them ascend."""

from typing import Any

ADAM_MEMORY = 0.999
ADAM_FLOOR = 1e-8


def momentum_step(xp: Any, gradient: Any, velocity: Any, rate: Any, momentum: Any) -> Any:
    """The new velocity, which is also the change."""
    return _without_dust(xp, momentum * velocity + rate * gradient)


def adam_step(xp: Any, gradient: Any, mean: Any, square: Any, rate: Any, momentum: Any) -> tuple[Any, Any, Any]:
    """The step size, by which the new mean is multiplied, and the new running moments (Kingma & Ba 2015).

    `rate` comes from `adam_rate`.
    """
    mean = _without_dust(xp, gradient + momentum * (mean - gradient))
    square = ADAM_MEMORY * square + (1 - ADAM_MEMORY) * (gradient * gradient + ADAM_FLOOR**2)
    return rate / xp.sqrt(square), mean, square


def adam_rate(rate: Any, momentum: Any, n_updates: Any) -> Any:
    """The rate corrected for moments that started at zero. `n_updates` includes the coming one."""
    return rate * (1 - ADAM_MEMORY**n_updates) ** 0.5 / (1 - momentum**n_updates)


def _without_dust(xp: Any, x: Any) -> Any:
    # Where the gradient stays zero, a running sum would decay into slow subnormal numbers.
    return xp.where(xp.abs(x) < 1e-20, 0.0, x)


def shrink(xp: Any, x: Any, amount: Any) -> Any:
    """The proximal step of an L1 penalty: towards zero, and no further."""
    return x - xp.minimum(xp.maximum(x, -amount), amount)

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
    return rate * xp.rsqrt(square), mean, square


def ascent_step(
    xp: Any,
    value: Any,
    gradient: Any,
    mean: Any,
    square: Any,
    rate: Any,
    momentum: Any,
    l1: Any,
    adam: Any,
    sparse: Any,
) -> tuple[Any, Any, Any]:
    """The change and the new running sums, under `adam` or else momentum, and with the penalty `l1` if `sparse`."""
    if adam:
        size, mean, square = adam_step(xp, gradient, mean, square, rate, momentum)
        change = size * mean
    else:
        size, mean = rate / (1 - momentum), momentum_step(xp, gradient, mean, rate, momentum)
        change = mean
    if sparse:
        change = shrink(xp, value + change, size * l1) - value
    return change, mean, square


def adam_rate(rate: Any, momentum: Any, n_updates: Any) -> Any:
    """The rate corrected for moments that started at zero. `n_updates` includes the coming one."""
    return rate * (1 - ADAM_MEMORY**n_updates) ** 0.5 / (1 - momentum**n_updates)


def _without_dust(xp: Any, x: Any) -> Any:
    # Where the gradient stays zero, a running sum would decay into slow subnormal numbers.
    return xp.where(xp.abs(x) < 1e-20, 0.0, x)


def shrink(xp: Any, x: Any, amount: Any) -> Any:
    """The proximal step of an L1 penalty: towards zero, and no further."""
    return x - xp.minimum(xp.maximum(x, -amount), amount)

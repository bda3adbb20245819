"""A number with its uncertainty."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Estimate:
    """A figure in nats.

    Attributes:
        value: The estimate, of two sides the one with the lower likelihood; `float(estimate)` gives it too.
        low, high: The interval. It covers the uncertainty of log Z, not that of a finite test set.
        method: "exact", "ais" or "two_sided".
        is_bound: Whether the quantity is only a lower bound on the likelihood.
        reliable: False when the method's own diagnostics fail.
        note: What else a reader of the figure should know.
    """

    value: float
    low: float
    high: float
    method: str
    is_bound: bool = False
    reliable: bool = True
    note: str = ""

    def __float__(self) -> float:
        return self.value

    def __format__(self, specification: str) -> str:
        return format(self.value, specification) if specification else str(self)

    def __str__(self) -> str:
        interval = "" if self.method == "exact" else f" [{self.low:.4f}, {self.high:.4f}]"
        remarks = [self.method, "lower bound" * self.is_bound, "unreliable" * (not self.reliable), self.note]
        return f"{self.value:.4f}{interval} nats ({'; '.join(filter(None, remarks))})"

    def plus(self, number: float) -> Estimate:
        return replace(self, value=self.value + number, low=self.low + number, high=self.high + number)

    def subtracted_from(self, number: float) -> Estimate:
        return replace(self, value=number - self.value, low=number - self.high, high=number - self.low)

    def with_note(self, note: str) -> Estimate:
        return replace(self, note="; ".join(filter(None, [self.note, note])))

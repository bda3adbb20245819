"""Measurements of a fitted model, and the advice that follows from them. `harmonium.plots` draws them."""

from harmonium.diagnostics.advice import Advice, advise
from harmonium.diagnostics.diagnosis import Diagnosis

__all__ = ["Advice", "Diagnosis", "advise"]

"""Find saturated hidden units, and free those that only repeat another.

On clustered rows, all units of a narrow layer saturate on the strongest contrast before the next can draw any. They
then get no gradient that would tell the remaining clusters apart. One unit with their summed weights does as much.
"""

from typing import NamedTuple

import numpy as np
lazy from sklearn.utils.extmath import randomized_svd

from harmonium.formulas.units import Binary
from harmonium.model.machine import HIDDEN, VISIBLE, Machine
from harmonium.model.random_weights import small_weights

N_ROWS = 512  # That are looked at.
_MOST_HIDDEN, _MOST_VISIBLE = 64, 4_096  # A wider hidden layer has units to spare.
_SATURATED_VARIANCE = 0.01
_SIGNAL_OVER_NOISE = 1.3


def is_narrow(machine: Machine) -> bool:
    if not machine.hidden:
        return False
    visible, hidden, *_ = machine.layers
    return hidden.units.is_binary and hidden.size <= _MOST_HIDDEN and visible.size <= _MOST_VISIBLE


class Duplicates(NamedTuple):
    freed: np.ndarray
    originals: np.ndarray
    are_opposite: np.ndarray  # Whether each is on where its original is off.

    def merged(self, machine: Machine, seed: list[int]) -> Machine:
        """Nearly the same distribution of the visible units, with new small weights for the freed ones."""
        visible_bias, bias, weights, *rest = (values.copy() for values in machine.parameters)
        for unit, original, is_opposite in zip(*self, strict=True):
            if is_opposite:  # softplus(x) = x + softplus(−x)
                visible_bias += weights[:, unit]
            weights[:, original] += -weights[:, unit] if is_opposite else weights[:, unit]
            bias[original] += -bias[unit] if is_opposite else bias[unit]
        bias[self.freed] = 0
        weights[:, self.freed] = small_weights((len(weights), len(self.freed)), np.random.default_rng(seed))
        return machine.with_parameters([visible_bias, bias, weights, *rest])


class Saturation:
    """`units` are those of the first hidden layer that some rows surely turn on, and the others surely off."""

    def __init__(self, machine: Machine, states: np.ndarray, gaps: np.ndarray) -> None:
        self._machine, self._is_known = machine, ~machine.layers[VISIBLE].units.spread(gaps)
        if gaps.any():
            column_means = (states * self._is_known).sum(axis=0) / self._is_known.sum(axis=0).clip(1)
            states = np.where(self._is_known, states, column_means.astype(np.float32))
        self._states, by_unit = states, machine.couplings[0].weights.T.copy()
        # Not by BLAS, whose threads would go on spinning beside the kernels' even where nothing is saturated.
        fields = np.einsum("rv,hv->rh", states, by_unit) + machine.layers[HIDDEN].bias
        self._means, self._is_on = Binary.mean(np, fields), fields > 0
        is_sure = (self._means * (1 - self._means)).mean(axis=0) < _SATURATED_VARIANCE
        self.units = np.flatnonzero(is_sure & self._is_on.any(axis=0) & ~self._is_on.all(axis=0))

    def duplicates(self) -> Duplicates | None:
        """None also if they cannot be merged, or if freed units would have nothing to learn."""
        if not self._machine.has_independent_hidden or self._machine.couplings[0].mask is not None:
            return None
        firsts: dict[bytes, int] = {}
        codes, first_row = self._is_on ^ self._is_on[0], self._is_on[0]
        originals = np.array([firsts.setdefault(codes[:, unit].tobytes(), unit) for unit in self.units.tolist()])
        if not ((is_copy := originals != self.units).any() and self._leaves_structure()):
            return None
        freed, originals = self.units[is_copy], originals[is_copy]
        return Duplicates(freed, originals, first_row[freed] != first_row[originals])

    def _leaves_structure(self) -> bool:
        visible, fields = self._machine.layers[VISIBLE], self._machine.fields([self._states, self._means])[VISIBLE]
        errors = (self._states - visible.units.mean(fields, visible.precision)) * self._is_known
        errors = (errors - errors.mean(axis=0)) / (errors.std(axis=0) + 0.01)
        (largest,) = randomized_svd(errors.astype(np.float32), 1, n_iter=4, random_state=0)[1]
        # The largest singular value of independent standard numbers is about √rows + √columns.
        return bool(largest > _SIGNAL_OVER_NOISE * np.sqrt(errors.shape).sum())

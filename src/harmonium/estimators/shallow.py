"""What the restricted and the general machine share: at most one hidden layer."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.data.encoding import Encoding
from harmonium.estimators import defaults
from harmonium.estimators.checks import check_choice, check_count, check_memory, check_parameter, is_auto
from harmonium.estimators.trainable import TrainableModel
from harmonium.model.machine import HIDDEN, VISIBLE, Coupling, Machine
from harmonium.model.random_weights import normal_weights, small_weights

BYTES_PER_WEIGHT = 8 * 4  # In training: two directions, their sums and their copies.


class ShallowModel(TrainableModel):
    _PARAMETERS: ClassVar[tuple[str, ...]] = "weights", "visible_bias", "hidden_bias", "visible_variance"
    _FEWEST_HIDDEN: ClassVar[int]
    n_hidden: int | str
    hidden: str
    n_epochs: int | str
    weights_: np.ndarray
    hidden_bias_: np.ndarray

    def as_spin(self) -> Self:
        """The same distribution over units of ±1, visible and hidden."""
        return self._converted("spin")

    def as_binary(self) -> Self:
        """The same distribution over units of 0 and 1, visible and hidden."""
        return self._converted("binary")

    def _default_n_hidden(self) -> int:
        raise NotImplementedError

    def _take_parameters(
        self, weights: np.ndarray, visible_bias: Any, hidden_bias: Any, variance: Any, categories: Any, **others: Any
    ) -> Self:
        n_visible, n_hidden = weights.shape
        self.weights_, self.hidden_units_ = weights.copy(), self.hidden
        self.visible_bias_, self.hidden_bias_ = (
            check_parameter(name, np.atleast_1d(np.squeeze(bias)), (size,)).copy()
            for name, bias, size in [("visible_bias", visible_bias, n_visible), ("hidden_bias", hidden_bias, n_hidden)]
        )
        self.__dict__.update(others)
        self._check_structure(is_continued=True)
        visible = self.visible
        if is_auto(visible) and (variance is not None or categories is not None):
            visible = "categorical" if variance is None else "gaussian"
        self._set_encoding(Encoding.for_parameters(n_visible, visible, categories))
        real = self.encoding_.starts[self.encoding_.gaussians]
        variance, self.visible_variance_ = np.ravel(1.0 if variance is None else variance), np.ones(n_visible)
        if len(variance) not in (1, len(real), n_visible):
            raise ValueError(f"visible_variance must be one number, or one for each of the {len(real)} Gaussian units.")
        self.visible_variance_[real] = variance[real] if len(variance) == n_visible else variance
        self._forget_training()
        self._public_machine()
        # Without data, real units are standardised as they are with every other unit off.
        means = self.visible_bias_[real] * self.visible_variance_[real]
        self._set_encoding(replace(self.encoding_, means=means, deviations=np.sqrt(self.visible_variance_[real])))
        return self

    def _public_machine(self) -> Machine:
        visible = self._visible_layer(self.visible_bias_, self.visible_variance_)
        weights = check_parameter("weights_", self.weights_)
        if len(weights) != visible.size:
            raise ValueError(f"weights_ must have {visible.size} rows, one per visible unit, not {len(weights)}.")
        hidden = self._hidden_layer(check_parameter("hidden_bias_", self.hidden_bias_, weights.shape[1:]))
        return (
            Machine((visible, hidden), (Coupling(VISIBLE, HIDDEN, weights),))
            if hidden.size
            else Machine((visible,), ())
        )

    def _set_public_machine(self, machine: Machine) -> None:
        super()._set_public_machine(machine)
        if machine.hidden:
            self.weights_, self.hidden_bias_ = machine.couplings[0].weights, machine.layers[HIDDEN].bias
        else:
            self.weights_, self.hidden_bias_ = np.zeros((len(self.visible_bias_), 0)), np.zeros(0)

    def _structure(self) -> tuple[Any, ...]:
        return self._default_n_hidden() if is_auto(self.n_hidden) else int(self.n_hidden), self.hidden

    def _check_structure(self, is_continued: bool) -> None:
        check_choice("hidden", self.hidden, ("binary", "spin", "gaussian", "relu"))
        n_hidden = None if is_auto(self.n_hidden) else check_count("n_hidden", self.n_hidden, self._FEWEST_HIDDEN)
        if is_continued and (n_hidden not in (None, len(self.hidden_bias_)) or self.hidden != self.hidden_units_):
            raise ValueError(
                f"n_hidden={self.n_hidden} and hidden={self.hidden!r}, but the model's parameters have "
                f"{len(self.hidden_bias_)} {self.hidden_units_} hidden units. "
                "Keep those, or fit afresh with warm_start=False."
            )

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        self.hidden_units_, shape = self.hidden, (len(smoothed_rates), self._structure()[0])
        n_bytes = BYTES_PER_WEIGHT * (shape[0] + 63) * (shape[1] + 63)
        check_memory(f"Training {shape[0]:,} × {shape[1]:,} weights", n_bytes, "Lower n_hidden.")
        visible = self._visible_layer(self.encoding_.units.field_for_mean(smoothed_rates), np.ones(shape[0]))
        hidden = self._hidden_layer(np.zeros(shape[1]))
        if not hidden.size:
            return Machine((visible,), ())
        if self.recipe == "hinton2006":
            visible, weights = replace(visible, bias=np.zeros(shape[0])), normal_weights(shape, 0.1, generator)
        elif self._has_ratings:
            weights = np.zeros(shape, np.float32)  # They are set from the ratings.
        else:
            weights = small_weights(shape, generator)
            if hidden.units.is_binary:
                hidden = replace(hidden, bias=defaults.first_hidden_bias(hidden.size))
                deviation = defaults.first_weight_deviation(visible.units, shape[1], self.n_effective_rows_)
                if deviation and is_auto(self.n_epochs):
                    weights += deviation * visible.units.is_real[:, None] * generator.standard_normal(shape)
        return Machine((visible, hidden), (Coupling(VISIBLE, HIDDEN, weights),))

    def _converted(self, kind: str) -> Self:
        check_is_fitted(self)
        if not {*self.encoding_.column_units, self.hidden_units_} <= {"binary", "spin"}:
            raise ValueError("Only models whose units are all binary or spins can be converted.")
        other = copy.deepcopy(self)
        machine = other._machine()
        other.visible = other.hidden = other.hidden_units_ = kind
        encoding = Encoding.for_parameters(self.encoding_.n_units, kind)
        other._set_encoding(replace(encoding, labels=self.encoding_.labels, container=self.encoding_.container))
        other._set_machine(machine)
        return other

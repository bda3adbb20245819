"""The parameters of an undirected model: public ones in the user's variables, and the machine that runs."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from harmonium.backends import Rows
from harmonium.estimators.base import Model
from harmonium.estimators.checks import check_parameter
from harmonium.formulas.units import FAMILIES, GAUSSIAN, Units
from harmonium.likelihood.posterior import MEAN_FIELD_SWEEPS, Inference, Posterior
from harmonium.model.machine import VISIBLE, DeviceMachine, Layer, Machine
from harmonium.model.variables import SPIN_AS_BINARY, Change, substitute
from harmonium.sampling.base_rates import base_biases, column_means

_FEWEST_ROWS_FOR_RATES = 30


class UndirectedModel(Model):
    _PARAMETERS: ClassVar[tuple[str, ...]]  # The public attributes, without their final underscore.
    visible_bias_: np.ndarray
    visible_variance_: np.ndarray
    base_rates_: np.ndarray | None
    hidden_units_: str

    def _public_machine(self) -> Machine:
        """The public parameters, checked anew each time: users may replace them."""
        raise NotImplementedError

    def _set_public_machine(self, machine: Machine) -> None:
        self.visible_bias_, self.visible_variance_ = machine.layers[VISIBLE].bias, 1 / machine.layers[VISIBLE].precision

    def _machine(self) -> Machine:
        """With spins as 0/1 and real columns standardised."""
        machine = self._public_machine()
        return substitute(machine, self._changes(machine))

    def _set_machine(self, machine: Machine) -> None:
        self._set_public_machine(substitute(machine, [change.inverse for change in self._changes(machine)]))

    def _changes(self, machine: Machine) -> list[Change]:
        hidden = SPIN_AS_BINARY if self.hidden_units_ == "spin" else Change()
        return [Change(self.encoding_.scale, self.encoding_.shift), *[hidden] * len(machine.hidden)]

    def _visible_layer(self, bias: Any, variance: Any) -> Layer:
        units, shape = self.encoding_.units, (self.encoding_.n_units,)
        layer = Layer(units, check_parameter("visible_bias_", bias, shape))
        if GAUSSIAN in units.present:
            variance = np.where(units.is_real, check_parameter("visible_variance_", variance, shape, 1e300), 1)
            if variance.min() <= 0:
                raise ValueError(
                    f"visible_variance_ must be positive, but entry {variance.argmin()} is {variance.min()}."
                )
            return replace(layer, log_precision=-np.log(variance))
        return replace(layer, step=2.0) if (self.encoding_.families == "spin").all() else layer

    def _hidden_layer(self, bias: np.ndarray) -> Layer:
        is_spin = self.hidden_units_ == "spin"
        family = FAMILIES.index("binary" if is_spin else self.hidden_units_)
        return Layer(Units.of(family, len(bias)), bias, step=2.0 if is_spin else 1.0)

    def _on_device(self) -> DeviceMachine:
        check_is_fitted(self)
        return DeviceMachine(self._backend(), self._machine())

    def _base_biases(self, machine: DeviceMachine, rows: Rows | None = None) -> list[np.ndarray]:
        visible = machine.layout.layers[VISIBLE]
        if self.base_rates_ is not None:
            return base_biases(machine.layout, check_parameter("base_rates_", self.base_rates_, (visible.size,)))
        if rows is not None and rows.n_rows >= _FEWEST_ROWS_FOR_RATES:
            return base_biases(
                machine.layout, column_means(machine.backend, visible.units, rows, np.arange(rows.n_rows))
            )
        return base_biases(machine.layout, None)

    def _infer(
        self,
        machine: DeviceMachine,
        rows: Rows,
        *layers: int,
        weighs: bool = False,
        binarise: bool = False,
        subset: np.ndarray | None = None,
    ) -> Posterior:
        base = np.zeros(0) if rows.gaps is None else self._base_biases(machine)[VISIBLE]
        found = Inference(machine, base, layers, weighs=weighs).of_rows(rows, subset, binarise=binarise)
        if found.n_unsettled:
            message = f"Mean field has not converged on {found.n_unsettled:,} of {rows.n_rows:,} rows"
            warnings.warn(f"{message} after {MEAN_FIELD_SWEEPS} sweeps.", ConvergenceWarning, stacklevel=4)
        return found

    def _document(self) -> dict[str, Any]:
        self._public_machine()
        parameters = {name: getattr(self, f"{name}_") for name in self._PARAMETERS}
        return {**super()._document(), **parameters, "base_rates": self.base_rates_, "hidden_units": self.hidden_units_}

    def _restore(self, document: dict[str, Any]) -> Self:
        super()._restore(document)
        for name in *self._PARAMETERS, "base_rates", "hidden_units":
            setattr(self, f"{name}_", document[name])
        self._public_machine()
        if self.base_rates_ is not None:
            check_parameter("base_rates", self.base_rates_, (self.encoding_.n_units,))
        return self

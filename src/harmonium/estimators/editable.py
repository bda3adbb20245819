"""The public parameters of a directed model, which users may edit."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.estimators.checks import check_parameter
from harmonium.estimators.resumable import ResumableModel


class PublicParameter:
    """Becomes an ordinary attribute when it is first read, so that edits to a list of arrays last."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: EditableModel | None, owner: type) -> Any:
        if estimator is None:
            return self
        check_is_fitted(estimator)
        return estimator.__dict__.setdefault(self._name, estimator._views(estimator._model)[self._name])


class EditableModel(ResumableModel):
    # The public ones. Each is a `PublicParameter`, so only those in `vars(self)` can have been edited.
    _PARAMETERS: ClassVar[tuple[str, ...]] = "weights_", "biases_"
    _model: Any  # What fine-tuning trains: a `Network` or a `BeliefNetwork`.

    def _views(self, model: Any) -> dict[str, Any]:
        """For each of `_PARAMETERS`, an array or a list of them, which share their memory with `model`."""
        return {"weights_": model.weights, "biases_": model.biases}

    def _fitted_model(self) -> Any:
        """With the user's edits, which are checked anew each time."""
        check_is_fitted(self)
        if vars(self).keys().isdisjoint(self._PARAMETERS):
            return self._model
        if all(own.__array_interface__ == given.__array_interface__ for own, given in self._edits(self._model)):
            return self._model
        model = unshared(self._model)
        for own, given in self._edits(model):
            own[...] = given
        return model

    def _edits(self, model: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of one of the model's arrays and its public counterpart."""
        pairs = []
        for name, own in self._views(model).items():
            given = vars(self).get(name, own)
            if given is own:
                continue
            if isinstance(own, np.ndarray):
                pairs.append((own, check_parameter(name, given, own.shape)))
            elif not isinstance(given, list | tuple) or len(given) != len(own):
                raise ValueError(f"{name} must be a list of {len(own)} arrays, to match the model's layers.")
            else:
                pairs += [(x, check_parameter(f"{name}[{k}]", given[k], x.shape)) for k, x in enumerate(own)]
        return pairs

    def _set_model(self, model: Any) -> None:
        self._model = model
        for name in self._PARAMETERS:
            self.__dict__.pop(name, None)

    def _parameters(self) -> list[np.ndarray]:
        return list(self._fitted_model().parameters)


def unshared(model: Any) -> Any:
    return model.with_parameters([values.copy() for values in model.parameters])

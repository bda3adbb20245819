"""Open a saved model."""

import os
from typing import Any, get_type_hints

import numpy as np

from harmonium.errors import ModelFileError
from harmonium.estimators.autoencoder import DeepAutoencoder
from harmonium.estimators.base import UNSAVED_SETTINGS
from harmonium.estimators.belief_network import DeepBeliefNetwork
from harmonium.estimators.boltzmann_machine import BoltzmannMachine
from harmonium.estimators.checks import check_count
from harmonium.estimators.classifier import DeepClassifier
from harmonium.estimators.deep_boltzmann_machine import DeepBoltzmannMachine
from harmonium.estimators.rbm import RBM
from harmonium.estimators.regressor import DeepRegressor
from harmonium.learning.state import TrainingState
from harmonium.storage.annotations import conforms
from harmonium.storage.model_file import check_claims, damaged, read_document

# A file can name only these, so loading never runs other code.
_MODELS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        RBM,
        BoltzmannMachine,
        DeepAutoencoder,
        DeepBeliefNetwork,
        DeepBoltzmannMachine,
        DeepClassifier,
        DeepRegressor,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save`, `harmonium fit` or a checkpoint wrote. A `.mat` file goes to `RBM.from_mat`."""
    if os.fspath(path).lower().endswith(".mat"):
        return RBM.from_mat(path)
    document = read_document(path)
    try:
        if document.get("is_pretraining"):
            raise ModelFileError(f"{path} is a checkpoint from before fine-tuning. Repeat the original call to go on.")
        kind = _MODELS.get(document["model"])
        if kind is None or not set(document["settings"]) <= set(kind().get_params()):
            raise ModelFileError(
                f"{path} holds a {document['model']} from a newer version of harmonium. Upgrade harmonium to open it."
            )
        _check_document(path, document)
        return kind(**document["settings"])._restore(document)
    except ModelFileError:
        raise
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path, f"its parts do not fit together ({error})") from error


def _check_document(path: str | os.PathLike[str], document: dict[str, Any]) -> None:
    """What a model would trust: a checksum shows that a file is whole, not that harmonium wrote it."""
    columns, training = document["columns"], document["training"]
    widths = np.array([*map(len, columns["lists"]), 1])[columns["list_of"]]
    check_claims(path, [widths.sum(), *document.get("hidden_layer_sizes", ())])
    if foreign := UNSAVED_SETTINGS & set(document["settings"]):
        raise ValueError(f"no file may set {', '.join(sorted(foreign))}")
    if not conforms(document["history"], list[dict[str, float]]):
        raise ValueError("the history is no list of records")
    if training is not None:
        check_count("seed", training["seed"], minimum=0, maximum=2**129)
        kinds = get_type_hints(TrainingState)
        if wrong := [name for name, value in training.items() if name != "seed" and not conforms(value, kinds[name])]:
            raise ValueError(f"the training state has a wrong {wrong[0]}")
    if document.get("input_model") is not None:
        _check_document(path, document["input_model"])

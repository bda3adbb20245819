"""Open a saved model."""

import os
from typing import Any

from harmonium.errors import ModelFileError
from harmonium.estimators.autoencoder import DeepAutoencoder
from harmonium.estimators.belief_network import DeepBeliefNetwork
from harmonium.estimators.boltzmann_machine import BoltzmannMachine
from harmonium.estimators.classifier import DeepClassifier
from harmonium.estimators.deep_boltzmann_machine import DeepBoltzmannMachine
from harmonium.estimators.rbm import RBM
from harmonium.estimators.regressor import DeepRegressor
from harmonium.storage.model_file import damaged, read_document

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
    if document.get("is_pretraining"):
        raise ModelFileError(f"{path} is a checkpoint from before fine-tuning. Repeat the original call to go on.")
    try:
        kind = _MODELS.get(document["model"])
        if kind is None or not set(document["settings"]) <= set(kind().get_params()):
            raise ModelFileError(
                f"{path} holds a {document['model']} from a newer version of harmonium. Upgrade harmonium to open it."
            )
        model = kind(**document["settings"])._restore(document)

    except ModelFileError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"its parts do not fit together ({error})") from error
    return model

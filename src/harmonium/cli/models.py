"""The kinds of model that the commands know, and their files."""

from pathlib import Path
from typing import Any

import click

import harmonium as hm
lazy from harmonium.backends import together

ESTIMATORS = {
    "rbm": "RBM",
    "bm": "BoltzmannMachine",
    "dbn": "DeepBeliefNetwork",
    "dbm": "DeepBoltzmannMachine",
    "autoencoder": "DeepAutoencoder",
    "classifier": "DeepClassifier",
    "regressor": "DeepRegressor",
}
SHALLOW = ("rbm", "bm")
SUPERVISED = ("classifier", "regressor")
MODEL_EXTENSIONS = (".safetensors", ".mat")


def kind_of(model: Any) -> str:
    """The model's name in --model. scikit-learn's RBM interface counts as an rbm."""
    return next((kind for kind, name in ESTIMATORS.items() if type(model).__name__ == name), "rbm")


def is_mat(path: Path) -> bool:
    return path.name.lower().endswith(".mat")


def load_model(path: Path, machine: dict[str, Any], method: str | None = None, effort: Any = None) -> Any:
    """Load a model, and refuse it unless it has the `method` that the running command calls."""
    model = hm.load(path)
    if method and not hasattr(model, method):
        command = click.get_current_context().info_name
        raise click.ClickException(
            f"{path} holds a model of the kind {kind_of(model)}, which `{command}` does not take. "
            f"See 'harmonium {command} --help'."
        )
    if effort:
        if "effort" not in model.get_params():
            raise click.UsageError(f"A model of the kind {kind_of(model)} takes no --effort. Leave it out.")
        model.set_params(effort=effort)
    if machine.get("device", "cpu") != "cpu" and "device" not in model.get_params():
        raise click.UsageError(f"{path} holds a BernoulliRBM, which runs on the CPU alone. Leave out --device.")
    return model.set_params(**{name: value for name, value in machine.items() if name in model.get_params()})


def is_first_rank(model: Any) -> bool:
    """Whether this is the one process of a distributed job that writes and prints."""
    with together(getattr(model, "device", "cpu")) as ranks:
        return ranks.own == 0


def save_model(model: Any, path: Path) -> None:
    # Whoever loads the file and calls `fit` should start afresh, even if this run was resumed.
    if getattr(model, "warm_start", False):
        model.set_params(warm_start=False)
    if is_mat(path):
        model.to_mat(path)
    else:
        model.save(path)

"""Boltzmann machines that are complete, right by default and fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from harmonium.data.fasta import read_fasta as read_fasta
    from harmonium.data.fasta import write_fasta as write_fasta
    from harmonium.errors import DivergenceError as DivergenceError
    from harmonium.errors import GreyValuesWarning as GreyValuesWarning
    from harmonium.errors import ModelFileError as ModelFileError
    from harmonium.errors import UnreliableEstimateWarning as UnreliableEstimateWarning
    from harmonium.errors import UnreliableSamplesWarning as UnreliableSamplesWarning
    from harmonium.errors import UnseenValueWarning as UnseenValueWarning
    from harmonium.estimators.autoencoder import DeepAutoencoder as DeepAutoencoder
    from harmonium.estimators.belief_network import DeepBeliefNetwork as DeepBeliefNetwork
    from harmonium.estimators.bernoulli_rbm import BernoulliRBM as BernoulliRBM
    from harmonium.estimators.boltzmann_machine import BoltzmannMachine as BoltzmannMachine
    from harmonium.estimators.classifier import DeepClassifier as DeepClassifier
    from harmonium.estimators.deep_boltzmann_machine import DeepBoltzmannMachine as DeepBoltzmannMachine
    from harmonium.estimators.loading import load as load
    from harmonium.estimators.rbm import RBM as RBM
    from harmonium.estimators.regressor import DeepRegressor as DeepRegressor
    from harmonium.likelihood.estimate import Estimate as Estimate

# Names load on first use: scikit-learn and Numba take a second to import.
_HOMES = {
    "RBM": "estimators.rbm",
    "BoltzmannMachine": "estimators.boltzmann_machine",
    "DeepAutoencoder": "estimators.autoencoder",
    "DeepBeliefNetwork": "estimators.belief_network",
    "DeepBoltzmannMachine": "estimators.deep_boltzmann_machine",
    "DeepClassifier": "estimators.classifier",
    "DeepRegressor": "estimators.regressor",
    "BernoulliRBM": "estimators.bernoulli_rbm",
    "load": "estimators.loading",
    "read_fasta": "data.fasta",
    "write_fasta": "data.fasta",
    "Estimate": "likelihood.estimate",
    "DivergenceError": "errors",
    "ModelFileError": "errors",
    "GreyValuesWarning": "errors",
    "UnreliableEstimateWarning": "errors",
    "UnreliableSamplesWarning": "errors",
    "UnseenValueWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harmonium' has no attribute {name!r}")
    return getattr(import_module(f"harmonium.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

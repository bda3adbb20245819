"""Boltzmann machines that are complete, right by default and fast."""

# Names load on first use: scikit-learn and Numba take a second to import.
lazy from harmonium.data.fasta import read_fasta, write_fasta
lazy from harmonium.errors import (
    DivergenceError,
    GreyValuesWarning,
    ModelFileError,
    UnreliableEstimateWarning,
    UnreliableSamplesWarning,
    UnseenValueWarning,
)
lazy from harmonium.estimators.autoencoder import DeepAutoencoder
lazy from harmonium.estimators.belief_network import DeepBeliefNetwork
lazy from harmonium.estimators.bernoulli_rbm import BernoulliRBM
lazy from harmonium.estimators.boltzmann_machine import BoltzmannMachine
lazy from harmonium.estimators.classifier import DeepClassifier
lazy from harmonium.estimators.deep_boltzmann_machine import DeepBoltzmannMachine
lazy from harmonium.estimators.loading import load
lazy from harmonium.estimators.rbm import RBM
lazy from harmonium.estimators.regressor import DeepRegressor
lazy from harmonium.likelihood.estimate import Estimate

__version__ = "0.1.0"
__all__ = [
    "RBM",
    "BernoulliRBM",
    "BoltzmannMachine",
    "DeepAutoencoder",
    "DeepBeliefNetwork",
    "DeepBoltzmannMachine",
    "DeepClassifier",
    "DeepRegressor",
    "DivergenceError",
    "Estimate",
    "GreyValuesWarning",
    "ModelFileError",
    "UnreliableEstimateWarning",
    "UnreliableSamplesWarning",
    "UnseenValueWarning",
    "load",
    "read_fasta",
    "write_fasta",
]

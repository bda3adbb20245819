"""Errors and warnings that a program may want to tell apart. Other bad input is a `ValueError`."""


class ModelFileError(ValueError):
    """A model file is damaged, foreign or from a newer version."""


class DivergenceError(ValueError):
    """The training settings drove the parameters out of any useful range."""


class GreyValuesWarning(UserWarning):
    """Values between 0 and 1 were sampled to binary ones, because only those have a likelihood."""


class UnreliableEstimateWarning(UserWarning):
    """A score rests on an estimate of log Z that fails its own checks."""


class UnreliableSamplesWarning(UserWarning):
    """The chains did not reach equilibrium, so the modes may have wrong shares among the samples."""


class UnseenValueWarning(UserWarning):
    """A number that training never saw, in a column taken for categories, was treated as missing."""

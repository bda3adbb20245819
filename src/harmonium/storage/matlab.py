"""RBM weights as the MATLAB code of Hinton & Salakhutdinov (2006) saves them."""

import os

import numpy as np
lazy import scipy.io

from harmonium.errors import ModelFileError
from harmonium.storage.atomic import atomic_write
from harmonium.storage.mat_variables import read_variables

# For each layer of the stack: the weights, the visible biases and the hidden biases.
_NAMES = {
    1: ("vishid", "visbiases", "hidrecbiases"),
    2: ("hidpen", "hidgenbiases", "penrecbiases"),
    3: ("hidpen2", "hidgenbiases2", "penrecbiases2"),
    4: ("hidtop", "topgenbiases", "toprecbiases"),
}
CODE_LAYER = 4  # Its hidden units are Gaussian.
_RBM_M_HIDDEN_BIAS = "hidbiases"  # rbm.m itself, and the 2008 AIS code, use this name for the first layer.


def read_rbm(path: str | os.PathLike[str], layer: int | None) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The layer that was found, and its weights, visible biases and hidden biases."""
    with open(path, "rb") as file:
        try:
            variables = read_variables(file)
        except ValueError as error:
            raise ModelFileError(f"{path}: {error}") from error
    if _RBM_M_HIDDEN_BIAS in variables:
        variables.setdefault(_NAMES[1][2], variables[_RBM_M_HIDDEN_BIAS])
    found = [k for k, names in _NAMES.items() if set(names) <= set(variables) and layer in (None, k)]
    if not found:
        wanted = ", ".join(_names(1 if layer is None else layer))
        raise ModelFileError(f"{path} holds no RBM. Give a file with the variables {wanted}, or an upper layer's.")
    if len(found) > 1:
        raise ModelFileError(f"{path} holds the layers {found}. Choose one with RBM.from_mat(path, layer=...).")
    weights, visible_bias, hidden_bias = (variables[name] for name in _NAMES[found[0]])
    return found[0], weights, np.ravel(visible_bias), np.ravel(hidden_bias)


def write_rbm(
    path: str | os.PathLike[str], layer: int, weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray
) -> None:
    arrays = [np.atleast_2d(array).astype(np.float64) for array in (weights, visible_bias, hidden_bias)]
    variables = dict(zip(_names(layer), arrays, strict=True))
    if layer == 1:
        variables[_RBM_M_HIDDEN_BIAS] = arrays[2]
    with atomic_write(path) as file:
        scipy.io.savemat(file, variables, do_compression=True)  # Which adds checksums.


def _names(layer: int) -> tuple[str, str, str]:
    if layer not in _NAMES:
        raise ValueError(f"layer must be 1, 2, 3 or 4, not {layer!r}.")
    return _NAMES[layer]

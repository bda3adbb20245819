"""PyTorch for the chains of `machine_peers`, with the same arguments. On a CPU its random numbers are the cheaper."""

import numpy as np
import torch
from machine_peers import N_CHAINS
from torch.nn.functional import softplus


def _tensors(arrays):
    return [torch.from_numpy(np.ascontiguousarray(array, np.float32)) for array in arrays]


def _field(weights, biases, states, k):
    field = torch.addmm(biases[k], states[k - 1], weights[k - 1]) if k else biases[k]
    return torch.addmm(field, states[k + 1], weights[k].T) if k < len(weights) else field


def _draw(field):
    """It uses up the field."""
    return torch.rand_like(field).lt_(field.sigmoid_())


def _chains(biases):
    return [torch.zeros(N_CHAINS, len(bias)) for bias in biases]


def sample(weights, biases, n_steps, given=None, below=()):
    weights, biases, below = _tensors(weights), _tensors(biases), [_tensors(layer) for layer in below]
    free, known = (None, None) if given is None else _tensors([np.isnan(given), np.nan_to_num(given)])

    def run():
        states = _chains(biases)
        for _ in range(n_steps):
            for k in reversed(range(len(biases))):
                states[k] = _draw(_field(weights, biases, states, k))
            if given is not None:
                states[0].mul_(free).add_(known)
        rows = states[0]
        for matrix, bias in below:
            rows = _draw(torch.addmm(bias, rows, matrix))
        return rows.numpy()

    return run


def annealing_weights(weights, biases, n_steps):
    weights, biases = _tensors(weights), _tensors(biases)

    def run():
        states, total = _chains(biases), torch.zeros(N_CHAINS)
        for step in range(n_steps):
            old, new, field = step / n_steps, (step + 1) / n_steps, _field(weights, biases, states, 1)
            total -= softplus(old * field).sum(1)
            total += softplus(field.mul_(new)).sum(1)
            states[1] = _draw(field)
            for k in range(0, len(biases), 2):
                total.addmv_(states[k], biases[k], alpha=new - old)
                states[k] = _draw(_field(weights, biases, states, k).mul_(new))
        return total.numpy()

    return run

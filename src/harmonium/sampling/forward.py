"""Rows through a directed network."""

from typing import Any

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.model.network import DeviceNetwork, Network
from harmonium.sampling.batches import Pass


def forward_means(backend: Backend, network: Network, rows: Rows, subset: np.ndarray | None = None) -> np.ndarray:
    """The last layer's means, where each layer passes on its own."""
    batch = Pass(DeviceNetwork(backend, network), rows, subset=subset)
    batch.sweep(network.hidden, draw=False, means=True)
    return batch.collect(batch.current[network.last])


def forward_draws(
    backend: Backend, network: Network, rows: Rows, seed: Any, subset: np.ndarray | None = None
) -> np.ndarray:
    """The last layer's states, where each layer is drawn given the one before."""
    batch = Pass(DeviceNetwork(backend, network), rows, subset=subset, seed=seed)
    batch.sweep(network.hidden)
    return batch.collect(batch.current[network.last])

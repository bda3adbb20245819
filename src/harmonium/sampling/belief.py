"""Samples from a deep belief network."""

import numpy as np

from harmonium.backends import Backend
from harmonium.model.belief_network import BeliefNetwork
from harmonium.model.machine import DeviceMachine
from harmonium.sampling.base_rates import base_biases
from harmonium.sampling.forward import forward_draws
from harmonium.sampling.samples import draw_samples


def draw_from_belief(
    backend: Backend, belief: BeliefNetwork, n_samples: int, n_sweeps: int | None, seed: int
) -> np.ndarray:
    """Visible states: a chain in the top RBM for each, and then one pass down."""
    top, bases = DeviceMachine(backend, belief.top), base_biases(belief.top, belief.top_rates)
    states = draw_samples(top, bases, n_samples, None, n_sweeps, [seed, 0])
    return forward_draws(backend, belief.generative, backend.rows(states), [seed, 1])

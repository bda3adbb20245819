"""A deep belief network: an RBM on top of a directed network, and the network that infers its states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harmonium.formulas.units import CATEGORICAL, Units
from harmonium.model.machine import HIDDEN, VISIBLE, Layer, Machine
from harmonium.model.network import Network, chain

LABELS = HIDDEN + 1


@dataclass(frozen=True)
class BeliefNetwork:
    top: Machine  # An RBM. A third layer, if there is one, holds the label.
    recognition: Network  # From the data up to the top RBM's visible layer.
    generative: Network  # And down again.
    top_rates: np.ndarray  # The means of the top RBM's visible units on the data, where its chains start.

    @property
    def has_labels(self) -> bool:
        return len(self.top.layers) > LABELS

    @property
    def parameters(self) -> list[np.ndarray]:
        return self.top.parameters + self.recognition.parameters + self.generative.parameters

    def with_parameters(self, parameters: Sequence[np.ndarray]) -> Self:
        given = iter(parameters)
        return type(self)(
            self.top.with_parameters([next(given) for _ in self.top.parameters]),
            self.recognition.with_parameters([next(given) for _ in self.recognition.parameters]),
            self.generative.with_parameters([*given]),
            self.top_rates,
        )

    def with_labels(self, shares: np.ndarray) -> Self:
        """Label units that follow these shares, and nothing else as yet."""
        labels = Layer(Units([CATEGORICAL], len(shares)), np.log(shares))
        weights = self.top.couplings[0].weights, np.zeros((self.top.layers[HIDDEN].size, len(shares)))
        return replace(self, top=Machine((*self.top.layers, labels), chain(weights)))

    def given_label(self, label: int) -> Self:
        """The model of one class."""
        hidden = self.top.layers[HIDDEN]
        hidden = replace(hidden, bias=hidden.bias + self.top.couplings[1].weights[:, label])
        return replace(self, top=Machine((self.top.layers[VISIBLE], hidden), self.top.couplings[:1]))

    @property
    def encoder(self) -> Network:
        """From the data to the top layer."""
        return self.recognition.followed_by(Network.upward([self.top]))

    @property
    def decoder(self) -> Network:
        return Network.downward([self.top]).followed_by(self.generative)

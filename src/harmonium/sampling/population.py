"""Rows of states for every layer of a machine, and the one Gibbs sweep over them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonium.backends import Program, States, Tiled
from harmonium.model.machine import DeviceMachine


@dataclass(frozen=True)
class Tempering:
    """A path from independent units with the biases `bases` (β = 0) to the machine (β = 1)."""

    betas: np.ndarray  # A schedule.
    bases: list[Tiled]


class Population:
    """Records work on a batch of data or a set of chains.

    `current[layer]` is what the layer's neighbours read: data, its latest draws or its latest means.
    `fixed_parameters` promises that the machine does not change and that only draws are asked for.
    """

    def __init__(
        self,
        program: Program,
        machine: DeviceMachine,
        n_rows: int,
        sizes: np.ndarray | None = None,
        *,
        fixed_parameters: bool = False,
    ) -> None:
        self.program, self.machine, self.fixed_parameters = program, machine, fixed_parameters
        self.draws = [machine.backend.binary_states(n_rows, size, sizes) for size in machine.sizes]
        # A layer's fields, until they are turned into its means.
        self.values = [machine.backend.real_states(n_rows, size, sizes) for size in machine.sizes]
        self.current = list(self.draws)
        self.clamps: dict[int, tuple[States, States]] = {}  # Which cells are free, and the others' values.

    def compute_field(self, layer: int) -> States:
        inputs = [(self.current[source], weights) for source, weights in self.machine.inputs(layer)]
        self.program.field(self.values[layer], self.machine.biases[layer], inputs, follow_flips=self.fixed_parameters)
        return self.values[layer]

    def activate(
        self, layer: int, *, draw: bool = True, means: bool = False, tempering: Tempering | None = None
    ) -> None:
        """Turn the layer's field into draws, means or both."""
        tempered: dict[str, Any] = {"betas": tempering.betas, "base": tempering.bases[layer]} if tempering else {}
        self.program.activate(self.values[layer], means=means, draws=self.draws[layer] if draw else None, **tempered)
        if draw and layer in self.clamps:
            self.program.clamp(self.draws[layer], *self.clamps[layer])
        self.current[layer] = self.draws[layer] if draw else self.values[layer]

    def sweep(
        self, layers: Iterable[int], *, draw: bool = True, means: bool = False, tempering: Tempering | None = None
    ) -> None:
        """Update the layers in turn, each given its neighbours."""
        for layer in layers:
            self.compute_field(layer)
            self.activate(layer, draw=draw, means=means, tempering=tempering)

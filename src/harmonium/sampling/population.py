"""Rows of states for every layer of a machine, and the one Gibbs sweep over them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonium.backends import Program, States, Tally, Tiled
from harmonium.model.machine import VISIBLE, DeviceMachine


@dataclass(frozen=True)
class Tempering:
    """A path from independent units with the biases `bases` (β = 0) to the machine (β = 1)."""

    betas: np.ndarray  # A schedule.
    bases: list[Tiled]
    metropolis: bool = False  # Coupled binary units propose flips, which finds low energies sooner.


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

    def compute_whole_field(self, layer: int) -> States:
        """Each unit's field given all other units, those of its own layer included."""
        fields = self.compute_field(layer)
        self.program.add_inner_field(fields, self.current[layer], self.machine.inner[layer])
        return fields

    def compute_conditional_means(self, layer: int) -> States:
        """Each unit's mean given all other sites. The layer's states stay as they are."""
        fields, sites = self.compute_whole_field(layer), self.machine.layout.layers[layer].units.sites
        if sites is None:
            self.program.activate(fields, means=True)
        else:
            self.program.sweep_in_turn(fields, None, self.machine.backend.inner(sites, None), means=True)
        return fields

    def add_inner_energy(self, tally: Tally, layer: int, scales: np.ndarray) -> None:
        """Add scale · ½ xᵀ couplings x for each row."""
        if self.machine.is_coupled(layer):
            states, backend = self.current[layer], self.machine.backend
            fields = backend.real_states(states.n_rows, states.n_units, states.sizes)
            self.program.field(fields, backend.zeros((states.n_units,)), [])
            self.program.add_inner_field(fields, states, self.machine.inner[layer])
            self.program.add_linear_terms(tally, states, fields, scales / 2)

    def activate(
        self,
        layer: int,
        *,
        draw: bool = True,
        means: bool = False,
        tempering: Tempering | None = None,
        settle: int = 0,
    ) -> None:
        """Turn the layer's field into draws, means or both.

        Units coupled to each other go on from their present states, or `settle` in that many sweeps from none.
        """
        options: dict[str, Any] = {"means": means, "draws": self.draws[layer] if draw else None}
        if tempering:
            options |= {"betas": tempering.betas, "base": tempering.bases[layer]}
        if self.machine.is_coupled(layer) or self.machine.layout.layers[layer].units.sites is not None:
            self.program.sweep_in_turn(
                self.values[layer],
                None if settle else self.current[layer],
                self.machine.inner[layer],
                free=self.clamps[layer][0] if layer in self.clamps else None,
                n_sweeps=settle if settle and self.machine.is_coupled(layer) else 1,
                metropolis=bool(tempering and tempering.metropolis),
                **options,
            )
        else:
            self.program.activate(self.values[layer], **options)
            if draw and layer in self.clamps:
                self.program.clamp(self.draws[layer], *self.clamps[layer])
        self.current[layer] = self.draws[layer] if draw else self.values[layer]

    def sweep(self, layers: Iterable[int], **options: Any) -> None:
        """Update the layers in turn, each given its neighbours. The options are those of `activate`."""
        for layer in layers:
            self.compute_field(layer)
            self.activate(layer, **options)

    def starter(self, seed: Any, bases: list[Tiled]) -> Program:
        """A program that draws these chains' states from independent units with the biases `bases`."""
        start = Population(self.machine.backend.program(seed), self.machine, self.draws[0].n_rows)
        start.draws = self.draws
        for layer in range(len(self.draws)):
            if layer == VISIBLE or self.machine.is_coupled(layer):
                start.activate(layer, tempering=Tempering(np.zeros(1, np.float32), bases), settle=1)
        for layer, clamp in self.clamps.items():
            start.program.clamp(self.draws[layer], *clamp)
        return start.program

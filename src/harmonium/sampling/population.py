"""Rows of states for every layer of a machine, and the one Gibbs sweep over them."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonium.backends import Parameter, Program, States, Tally
from harmonium.model.machine import VISIBLE, DeviceMachine

_ONE = np.ones(1, np.float32)


@dataclass(frozen=True)
class Tempering:
    """A path from independent units with the biases `bases` (β = 0) to the machine (β = 1)."""

    betas: np.ndarray  # A schedule of numbers, or of one for each row.
    bases: list[Parameter]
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
        self.draws = [
            (machine.backend.binary_states if x.units.is_discrete else machine.backend.real_states)(
                n_rows, x.size, sizes
            )
            for x in machine.layout.layers
        ]
        # A layer's fields, until they are turned into its means.
        self.values = [machine.backend.real_states(n_rows, size, sizes) for size in machine.sizes]
        self.current = list(self.draws)
        self.clamps: dict[int, tuple[States, States]] = {}  # Which cells are free, and the others' values.

    def on(
        self, program: Program, machine: DeviceMachine | None = None, *, fixed_parameters: bool = False
    ) -> Population:
        """The same chains and buffers, for another record or under another machine of the same shape."""
        other = copy.copy(self)
        other.program, other.machine, other.current = program, machine or self.machine, list(self.draws)
        other.fixed_parameters = fixed_parameters
        return other

    def assign(self, states: Iterable[np.ndarray]) -> None:
        """Put the chains in these states, one array for each layer."""
        for draws, rows in zip(self.draws, states, strict=True):
            draws.assign(rows)

    def real_states(self, layer: int, *, data: bool = False) -> States:
        """A new buffer of this layer's shape."""
        like = self.values[layer]
        return self.machine.backend.real_states(like.n_rows, like.n_units, like.sizes, data=data)

    def clamp_visible(self, cells: np.ndarray, generator: np.random.Generator) -> None:
        """Hold the cells that are not NaN; grey ones are drawn once. Called again, it changes what is held."""
        units, (n_rows, n_units), backend = self.machine.inner[VISIBLE].units, cells.shape, self.machine.backend
        if VISIBLE not in self.clamps:
            known = backend.binary_states(n_rows, n_units) if units.is_discrete else self.real_states(VISIBLE)
            self.clamps[VISIBLE] = backend.binary_states(n_rows, n_units), known
        free, known = self.clamps[VISIBLE]
        free.assign(np.isnan(cells))
        drawn = generator.random(cells.shape) < cells
        known.assign(drawn if units.is_discrete else np.where(units.is_real, np.nan_to_num(cells), drawn))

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
        fields, inner = self.compute_whole_field(layer), self.machine.inner[layer]
        self.program.activate(fields, self.machine.backend.inner(inner.units, None, inner.log_precision), means=True)
        return fields

    def add_own_terms(self, tally: Tally, layer: int, base: Parameter | None = None, scales: np.ndarray = _ONE) -> None:
        """Add scale · the terms of −E that hold only this layer, less those of independent units with biases `base`."""
        own, states, backend = self.machine.layout.layers[layer], self.current[layer], self.machine.backend
        self.program.add_linear_terms(tally, states, self.machine.biases[layer], scales)
        if base:
            self.program.add_linear_terms(tally, states, base, -scales)
        if not own.units.is_discrete:
            # The primitive takes off a precision of 1, which is the base's.
            whole = backend.parameter(np.log1p(own.units.is_real * own.precision))
            self.program.add_square_terms(
                tally, states, self.machine.inner[layer].log_precision if base else whole, scales
            )
        if self.machine.is_coupled(layer):
            fields = self.real_states(layer)
            self.program.field(fields, backend.zeros((own.size,)), [])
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
        path: dict[str, Any] = (
            {"betas": tempering.betas, "base": tempering.bases[layer], "metropolis": tempering.metropolis}
            if tempering
            else {}
        )
        self.program.activate(
            self.values[layer],
            self.machine.inner[layer],
            means=means,
            draws=self.draws[layer] if draw else None,
            start=None if settle else self.current[layer],
            free=self.clamps[layer][0] if layer in self.clamps and not settle else None,
            n_sweeps=settle or 1,
            **path,
        )
        self.current[layer] = self.draws[layer] if draw else self.values[layer]
        if layer in self.clamps:
            self.program.clamp(self.current[layer], *self.clamps[layer])

    def start_from(self, layer: int, base: Parameter, *, draw: bool = True) -> None:
        """Set the layer's free units as if they were independent, with the biases `base`."""
        alone = self.machine.backend.inner(self.machine.inner[layer].units, None, None)
        self.program.field(self.values[layer], base, [])
        self.program.activate(self.values[layer], alone, means=not draw, draws=self.draws[layer] if draw else None)
        self.current[layer] = self.draws[layer] if draw else self.values[layer]
        if layer in self.clamps:
            self.program.clamp(self.current[layer], *self.clamps[layer])

    def sweep(self, layers: Iterable[int], **options: Any) -> None:
        """Update the layers in turn, each given its neighbours. The options are those of `activate`."""
        for layer in layers:
            self.compute_field(layer)
            self.activate(layer, **options)

    def starter(self, seed: Any, bases: list[Parameter]) -> Program:
        """A program that draws these chains' states from independent units with the biases `bases`."""
        start = self.on(self.machine.backend.program(seed))
        start.values = [self.real_states(layer) for layer in range(len(bases))]  # Fields that follow flips must last.
        for layer, base in enumerate(bases):
            start.start_from(layer, base)
        return start.program

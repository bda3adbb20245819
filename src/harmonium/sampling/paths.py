"""Move chains along the path from independent units to a machine, and weigh each move.

The path multiplies the energy by β and adds (1 − β) times that of independent units with the biases `bases`.
Layers that can be summed out are, which leaves less noise in the weights.
"""

from collections.abc import Container

import numpy as np

from harmonium.backends import Parameter, Program, Tally
from harmonium.model.machine import DeviceMachine, Machine
from harmonium.sampling.population import Population, Tempering


def summed_layers(machine: Machine, clamped: Container[int] = ()) -> list[int]:
    """From the top down, each free layer of like and uncoupled units whose upper neighbour is not one of them."""
    summed: list[int] = []
    for k, layer in reversed(list(enumerate(machine.layers))):
        if layer.couplings is None and layer.units.family is not None and k + 1 not in summed and k not in clamped:
            summed.append(k)
    return summed


def base_log_partition(machine: Machine, bases: list[np.ndarray]) -> float:
    return float(sum(x.units.log_normaliser(base).sum() for x, base in zip(machine.layers, bases, strict=True)))


class Path:
    """Records work on `chains`. Each β is a schedule of numbers, or of one for each row."""

    def __init__(self, chains: Population, bases: list[Parameter]) -> None:
        self.chains, self.bases, self.summed = chains, bases, summed_layers(chains.machine.layout, chains.clamps)
        self.kept = [k for k in reversed(range(len(bases))) if k not in self.summed]

    def on(self, program: Program, machine: DeviceMachine, *, fixed_parameters: bool = False) -> Path:
        return Path(self.chains.on(program, machine, fixed_parameters=fixed_parameters), self.bases)

    def weigh(self, tally: Tally, old: np.ndarray, new: np.ndarray) -> None:
        """Add each chain's log-weight at the β of `new` less that at `old`. A `sweep` must follow."""
        self._add_terms(tally, new - old, [(+1.0, new), (-1.0, old)])

    def add_log_weights(self, tally: Tally, sign: float) -> None:
        """Add sign · each chain's log-weight at β = 1, up to a term that the parameters do not affect."""
        self._add_terms(tally, np.full(1, sign), [(sign, np.ones(1))])

    def _add_terms(self, tally: Tally, changes: np.ndarray, ends: list[tuple[float, np.ndarray]]) -> None:
        chains, machine, program = self.chains, self.chains.machine, self.chains.program
        for k in self.kept:
            chains.add_own_terms(tally, k, self.bases[k], changes)
        for coupling, weights in zip(machine.layout.couplings, machine.upward, strict=True):
            if coupling.below in self.kept and coupling.above in self.kept:
                fields = chains.real_states(coupling.above)
                program.field(
                    fields, machine.backend.zeros((fields.n_units,)), [(chains.current[coupling.below], weights)]
                )
                program.add_linear_terms(tally, chains.current[coupling.above], fields, changes)
        for k in self.summed:
            fields = chains.compute_field(k)
            for sign, betas in ends:
                program.add_log_normalisers(tally, fields, machine.inner[k], sign, betas, self.bases[k])

    def sweep(self, betas: np.ndarray) -> None:
        """The summed layers go first, from the fields that `weigh` left: their old states mean nothing now."""
        for k in self.summed:
            self.chains.activate(k, tempering=Tempering(betas, self.bases))
        self.chains.sweep(self.kept, tempering=Tempering(betas, self.bases))

    def temper_in_parallel(self, ladder: np.ndarray) -> None:
        """Offer swaps between neighbours on the `ladder` of β, each with an equal group of chains; then sweep."""
        chains, rungs = self.chains, np.arange(len(ladder))
        n_rows = chains.draws[0].n_rows
        n_chains, tally = n_rows // len(ladder), chains.machine.backend.tally(n_rows, max(chains.machine.sizes))
        partners = [(rungs + 1 - 2 * ((rungs + step) % 2)).clip(0, rungs[-1]) for step in range(2)]
        own = np.repeat(ladder, n_chains)[None]
        self.weigh(tally, own, np.repeat(ladder[np.array(partners)], n_chains, axis=1))
        swapped = [chains.draws[k] for k in self.kept] + [chains.values[k] for k in self.summed]
        chains.program.exchange(tally, swapped, swapped, n_chains)
        self.sweep(own)


def temperature_ladder(n_rungs: int) -> np.ndarray:
    """From 1 to 0, closer near 0, where the narrow modes of real units merge."""
    return np.linspace(1, 0, n_rungs, dtype=np.float32) ** 2

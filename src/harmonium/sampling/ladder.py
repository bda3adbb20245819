"""Parallel trajectory tempering (Béreux, Decelle, Furtlehner, Rosset & Seoane 2025).

Chains swap along a ladder of earlier versions of the model, from independent units up to the present one. Training
splits modes gradually, so chains can change mode on this ladder where heating the model would trap them.
"""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from harmonium.backends import Parameter, Program, States, Tally
from harmonium.model.machine import DeviceMachine
from harmonium.sampling.paths import Path, summed_layers
from harmonium.sampling.population import Population

_MOST_RUNGS = 40


class Ladder:
    """`rungs` run from the chains of the model in training down to those of independent units."""

    def __init__(self, top: Population, bases: list[Parameter], seed: list[int]) -> None:
        self.rungs, self._bases, self._seed = [top], bases, seed
        self._summed = summed_layers(top.machine.layout)
        self._kept = [k for k in range(len(bases)) if k not in self._summed]
        self._program: Program | None = None
        self._refusals = np.zeros(_MOST_RUNGS + 1, np.float32)

    def add_rung(self, parameters: list[np.ndarray], states: list[np.ndarray]) -> None:
        """Directly below the top. A full ladder gives up the rung that is closest to its neighbours."""
        top, self._program = self.rungs[0].machine, None
        if len(self.rungs) > _MOST_RUNGS:
            del self.rungs[1 + int(np.argmin(self._refusals[: _MOST_RUNGS - 1] + self._refusals[1:_MOST_RUNGS]))]
        machine = DeviceMachine(top.backend, top.layout.with_parameters(parameters))
        self.rungs.insert(1, Population(top.backend.program(), machine, len(states[0])))
        self.rungs[1].assign(states)

    def run(self, step: int) -> float:
        """Sweep the lower rungs and offer swaps from the bottom up. Return the share that the top refuses."""
        self._program = self._program or self._record()
        self._program.run(step, step + 1)
        return float(self._refusals[0])

    def log_partition_ratio(self, machine: DeviceMachine) -> float:
        """log Z of a machine near the top rung less that of the bottom one, from the chains as they stand."""

        def log_mean(rung: Population, other: DeviceMachine, power: float) -> float:
            program, tally = machine.backend.program(), self._tally()
            self._add_gains(program, tally, rung.draws, rung.machine, other)
            program.run(0, 1)
            return float(logsumexp(power * tally.numpy()) - np.log(rung.draws[0].n_rows))

        # Each pair meets at its geometric mean, which both overlap better than they do each other.
        steps = (
            log_mean(lower, upper.machine, 0.5) - log_mean(upper, lower.machine, 0.5)
            for upper, lower in pairwise(self.rungs)
        )
        return log_mean(self.rungs[0], machine, 1.0) + sum(steps)

    def _record(self) -> Program:
        program, tally = self.rungs[0].machine.backend.program(self._seed, trains=True), self._tally()
        rungs = [rung.on(program) for rung in self.rungs]
        for k, (upper, lower) in reversed(list(enumerate(pairwise(rungs)))):
            lower.sweep([*self._summed, *self._kept])
            self._add_gains(program, tally, upper.draws, upper.machine, lower.machine)
            self._add_gains(program, tally, lower.draws, lower.machine, upper.machine)
            these, those = ([rung.draws[layer] for layer in self._kept] for rung in (upper, lower))
            program.exchange(tally, these, those, 0, self._refusals[k : k + 1])
        rungs[0].sweep(self._summed)
        return program

    def _tally(self) -> Tally:
        top = self.rungs[0]
        return top.machine.backend.tally(top.draws[0].n_rows, max(top.machine.sizes))

    def _add_gains(
        self, program: Program, tally: Tally, states: list[States], old: DeviceMachine, new: DeviceMachine
    ) -> None:
        for machine, sign in (new, +1.0), (old, -1.0):
            visitors = self.rungs[0].on(program, machine)
            visitors.current = list(states)
            Path(visitors, self._bases).add_log_weights(tally, sign)

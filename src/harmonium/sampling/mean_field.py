"""Mean field: set each unit to its mean given the others' means, until they settle."""

from collections.abc import Sequence

import numpy as np

from harmonium.backends import Program
from harmonium.sampling.population import Population

# A mean within this distance of its target stays, so that later sweeps pass on only a few changes.
TOLERANCE = 1e-4


class MeanField:
    """Records the first sweep. The means of the layers `moving` are then in `rows.current`.

    A layer with clamps goes on from its present means; the others start from the layers before them.
    """

    def __init__(self, rows: Population, moving: Sequence[int], tolerance: float = TOLERANCE) -> None:
        self._rows, self._tolerance, machine = rows, tolerance, rows.machine
        self._fields = {k: rows.real_states(k) for k in moving}
        self.changes = {k: rows.real_states(k, data=True) for k in moving}  # Those of the latest sweep.
        unstarted = set(moving) - set(rows.clamps)
        for k in moving:
            means = rows.real_states(k)
            if k in unstarted:
                rows.program.field(means, machine.backend.zeros((machine.sizes[k],)), [])
            else:
                rows.program.copy(means, rows.current[k])
            rows.current[k] = means
        for k in moving:
            inputs = machine.inputs(k)
            started = [(rows.current[source], weights) for source, weights in inputs if source not in unstarted]
            rows.program.field(self._fields[k], machine.biases[k], started)
            # Doubled input from one side stands in for the other side, which has no means yet.
            self._record_move(rows.program, k, 2 if 0 < len(started) < len(inputs) else 1, 0.0)
            unstarted.discard(k)

    def record_sweeps(self, program: Program, n_sweeps: int) -> None:
        for k in [*self.changes] * n_sweeps:
            inputs = self._rows.machine.inputs(k)
            if news := [(self.changes[source], weights) for source, weights in inputs if source in self.changes]:
                program.field(self._fields[k], None, news)
            self._record_move(program, k, 1, self._tolerance)

    def _record_move(self, program: Program, k: int, gain: int, tolerance: float) -> None:
        rows, machine = self._rows, self._rows.machine
        means, targets, free = rows.current[k], rows.values[k], rows.clamps[k][0] if k in rows.clamps else None
        program.copy(targets, self._fields[k])
        inner, gains = machine.inner[k], np.full(1, gain)
        program.activate(targets, inner, means=True, betas=gains, base=machine.biases[k], start=means, free=free)
        program.relax(means, targets, self.changes[k], free, tolerance)

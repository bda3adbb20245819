"""Mean field: set each unit to its mean given the others' means, until they settle."""

from collections.abc import Sequence

import numpy as np

from harmonium.backends import States
from harmonium.sampling.population import Population

# A mean within this distance of its target stays, so that later sweeps pass on only a few changes.
TOLERANCE = 1e-4


def record_mean_field(
    rows: Population, moving: Sequence[int], n_sweeps: int, tolerance: float = TOLERANCE
) -> list[States]:
    """Leave the means of the layers `moving` in `rows.current`, and return their last changes.

    A layer with clamps goes on from its present means; the others start from the layers before them.
    """
    machine, program = rows.machine, rows.program
    means, fields = ({k: rows.real_states(k) for k in moving} for _ in range(2))
    changes = {k: rows.real_states(k, data=True) for k in moving}
    unstarted = set(moving) - set(rows.clamps)
    for k in moving:
        if k in unstarted:
            program.field(means[k], machine.backend.zeros((machine.sizes[k],)), [])
        else:
            program.copy(means[k], rows.current[k])
        rows.current[k] = means[k]

    for sweep in range(n_sweeps):
        for k in moving:
            inputs, free = machine.inputs(k), rows.clamps[k][0] if k in rows.clamps else None
            started = [(rows.current[source], weights) for source, weights in inputs if source not in unstarted]
            if sweep == 0:
                program.field(fields[k], machine.biases[k], started)
            elif news := [(changes[source], weights) for source, weights in inputs if source in changes]:
                program.field(fields[k], None, news)
            program.copy(rows.values[k], fields[k])
            # Doubled input from one side stands in for the other side, which has no means yet.
            gain = np.full(1, 2 if 0 < len(started) < len(inputs) else 1)
            program.activate(
                rows.values[k],
                machine.inner[k],
                means=True,
                betas=gain,
                base=machine.biases[k],
                start=means[k],
                free=free,
            )
            program.relax(means[k], rows.values[k], changes[k], free, tolerance if sweep else 0.0)
            unstarted.discard(k)
    return list(changes.values())

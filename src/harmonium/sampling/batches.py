"""One pass over a table, a batch per step."""

import numpy as np

from harmonium.backends import Rows, States
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.sampling.population import Population

_ROWS_PER_STEP = 256
_CELLS_PER_STEP = 2**20


class Pass(Population):
    """A population whose `layer` is read from the rows, in order.

    With `binarise`, grey values are sampled. The seed is fixed, so that every model sees the same binary
    version of a row. Otherwise, a row's result does not depend on its batch in any bit.
    """

    def __init__(
        self,
        machine: DeviceMachine,
        rows: Rows,
        layer: int = VISIBLE,
        *,
        binarise: bool = False,
        subset: np.ndarray | None = None,
    ) -> None:
        order = np.arange(rows.n_rows) if subset is None else subset
        self.n_rows, per_step = (
            len(order),
            min(len(order), _ROWS_PER_STEP, max(16, _CELLS_PER_STEP // max(machine.sizes))),
        )
        sizes = np.minimum(self.n_rows - np.arange(0, self.n_rows, per_step), per_step).astype(np.int64)
        super().__init__(machine.backend.program(), machine, per_step, sizes)
        self.n_steps, self.n_slots = len(sizes), len(sizes) * per_step
        if not binarise:
            self.current[layer] = machine.backend.real_states(per_step, machine.sizes[layer], sizes, data=True)
        self.program.read(self.current[layer], rows, np.resize(order.astype(np.int64), (len(sizes), per_step)))

    def run(self) -> None:
        self.program.run(0, self.n_steps)

    def collect(self, states: States) -> np.ndarray:
        """Run the pass and return what `states` held for each row."""
        out = np.empty((self.n_rows, states.n_units), np.float32)
        self.program.write(states, out)
        self.run()
        return out


def conditional_means(machine: DeviceMachine, rows: Rows, route: list[int]) -> np.ndarray:
    """Read the rows into the first layer of `route` and pass means along it to the last."""
    batch = Pass(machine, rows, route[0])
    batch.sweep(route[1:], draw=False, means=True)
    return batch.collect(batch.current[route[-1]])

"""One pass over a table, a batch per step."""

import numpy as np

from harmonium.backends import Rows, States
from harmonium.model.machine import VISIBLE, DeviceMachine
from harmonium.model.matrices import runs
from harmonium.sampling.population import Population

_ROWS_PER_STEP = 256
_CELLS_PER_STEP = 2**20


class Pass(Population):
    """A population whose `layer` is read from the rows, in order.

    With `binarise`, grey values are sampled. The seed is fixed, so that every model sees the same binary
    version of a row. Otherwise, a row's result does not depend on its batch, on the CPU in any bit.
    """

    def __init__(
        self,
        machine: DeviceMachine,
        rows: Rows,
        layer: int = VISIBLE,
        *,
        binarise: bool = False,
        subset: np.ndarray | None = None,
        seed: int | list[int] = 0,
    ) -> None:
        order = np.arange(rows.n_rows) if subset is None else subset
        rows_per_step = min(_ROWS_PER_STEP, max(16, _CELLS_PER_STEP // max(machine.sizes)))
        self.n_rows, per_step = len(order), min(len(order), machine.backend.breadth * rows_per_step)
        sizes = np.minimum(np.arange(self.n_rows, 0, -per_step, dtype=np.int64), per_step)
        super().__init__(machine.backend.program(seed), machine, per_step, sizes)
        self.n_steps, self.n_slots = len(sizes), len(sizes) * per_step
        padded = np.concatenate([order, order[: self.n_slots - self.n_rows]], dtype=np.int64)
        self._sizes, self._batches = sizes, padded.reshape(self.n_steps, per_step)
        self.read(layer, rows, binarise=binarise)

    def read(self, layer: int, rows: Rows, *, binarise: bool = False) -> None:
        if not (binarise and self.machine.inner[layer].units.is_discrete):
            self.current[layer] = self.real_states(layer, data=True)
        self.program.read(self.current[layer], rows, self._batches)

    def read_gaps(self, gaps: Rows) -> States:
        free = self.machine.backend.binary_states(self._batches.shape[1], gaps.n_columns, self._sizes)
        self.program.read(free, gaps, self._batches)
        return free

    def run(self) -> None:
        self.program.run(0, self.n_steps)

    def output(self, states: States) -> np.ndarray:
        """An array that `run` fills with what `states` hold for each row at this point of the record."""
        out = np.empty((self.n_rows, states.n_units), np.float32)
        self.program.write(states, out)
        return out

    def collect(self, states: States) -> np.ndarray:
        out = self.output(states)
        self.run()
        return out


def pieces(subset: np.ndarray, cells_per_row: int) -> list[np.ndarray]:
    """Cut row numbers into runs whose intermediate arrays stay small."""
    return [subset[run] for run in runs(len(subset), 4 * _CELLS_PER_STEP // cells_per_row)]

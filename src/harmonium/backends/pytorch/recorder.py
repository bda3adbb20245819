"""Record operations on tensors, and repeat the record step after step."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.interface import Program
from harmonium.backends.pytorch import host
from harmonium.backends.pytorch.buffers import Array, Ascent, Inner, States, Tally
from harmonium.backends.pytorch.device import Device
from harmonium.backends.pytorch.replay import GRAPHS_ON, Operation, Replayer
from harmonium.backends.pytorch.timetable import WINDOW, Entry, Now, Timetable

_SECONDS_PER_SLICE = 0.1
# Rough seconds for starting an operation, and for one multiplication in a matrix product.
_CPU_COSTS, _GPU_COSTS = (1e-4, 3e-11), (4e-6, 1e-14)


class Recorder(Program[Array, States, Tally, Inner, Ascent]):
    """Operations must not refer to the recorder: in a cycle, its tensors would wait for the garbage collector."""

    def __init__(self, device: Device, seed: Any) -> None:
        super().__init__(seed, _SECONDS_PER_SLICE * 1e9)
        self.device, self.timetable = device, Timetable(device)
        self.operations: list[Operation] = []
        self.needs_host = device.ranks.count > 1  # Then no graph can be captured.
        self._replayer: Replayer | None = None
        self._row_numbers: dict[int, Tensor] = {}

    def record(
        self, run: Callable[[Now], Any], work: float = 0, reads: list[Tensor] | None = None, writes: Any = ()
    ) -> Operation:
        """`work` counts multiplications. An operation that names what it `reads` may run beside others."""
        start, each = _GPU_COSTS if self.device.place.type == "cuda" else _CPU_COSTS
        self._cycles += 1e9 * (start + each * work) / self._period
        self.operations.append(Operation(run, self._period, reads, list(writes)))
        self._replayer = None
        return self.operations[-1]

    def run(self, start: int, stop: int) -> None:
        with self.device.working():
            if self._replayer is None:
                self._finish_record()
                self.timetable.close()
                captures = self.device.place.type in GRAPHS_ON and not self.needs_host
                self._replayer = Replayer(self.operations, self.timetable.places, captures=captures)
            for first in range(start, stop, self.timetable.steps_at_once):
                records = self.timetable.records(first, min(first + self.timetable.steps_at_once, stop))
                done = 0
                while done < len(records):
                    is_whole = (first + done) % WINDOW == 0 and len(records) - done >= WINDOW
                    count = WINDOW if is_whole and self._replayer.joins_steps else 1
                    self.timetable.window[:count] = records[done : done + count]
                    self._replayer.run(first + done, count)
                    done += count

    def _finish_record(self) -> None:
        """Settle what depends on the whole record."""

    def uniforms(self, key: int, rows: np.ndarray, n_columns: int) -> Entry:
        """A matrix of numbers in (0, 1], the same on every back end."""
        return host.uniforms(self.device, key, rows, n_columns)

    def uniforms_for(self, states: States, n_columns: int | None = None) -> Entry:
        rows = self.device.ranks.row_numbers(states.n_rows)
        return self.uniforms(self._next_key(), rows, states.n_units if n_columns is None else n_columns)

    def row_numbers(self, states: States) -> Tensor:
        if states.n_rows not in self._row_numbers:
            self._row_numbers[states.n_rows] = self.device.upload(self.device.ranks.row_numbers(states.n_rows))
        return self._row_numbers[states.n_rows]

    def size(self, states: States) -> Entry:
        """How many rows are in use on all ranks together."""
        return self.timetable.add(states.sizes, np.int64)

    def in_use(self, states: States) -> Callable[[Now, Tensor], Tensor]:
        """Sets to zero the rows of a matrix that are not in use in `states`."""
        if not states.sizes.flags.writeable and states.n_rows % self.device.ranks.count == 0:
            return lambda now, rows: rows
        numbers, size = self.row_numbers(states)[:, None], self.size(states)
        return lambda now, rows: torch.where(numbers < size(now), rows, 0.0)

    def factors(self, schedule: np.ndarray | None) -> Entry:
        """For betas and scales, of which None is always 1."""
        return self.timetable.add(np.ones(1) if schedule is None else schedule, is_fixed=True)

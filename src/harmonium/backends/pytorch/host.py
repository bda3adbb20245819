"""What the CPU back end does for this one: read the user's rows where they lie, and make its random numbers."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.cpu.buffers import ROW_GROUP, n_groups, padded
from harmonium.backends.cpu.compiler import Floats2, Kernel, Longs1
from harmonium.backends.cpu.lanes import WIDTH, store
from harmonium.backends.cpu.philox import uniform
from harmonium.backends.cpu.program import Program
from harmonium.backends.cpu.rows import Rows
from harmonium.backends.pytorch.buffers import States
from harmonium.backends.pytorch.device import Device
from harmonium.backends.pytorch.timetable import Now


class _KeyedProgram(Program):
    def __init__(self, device: Device, key: int) -> None:
        super().__init__(device.host.n_threads, 0)
        self._key = key

    def _next_key(self) -> int:
        return self._key


def reader(out: States, rows: Rows, batches: np.ndarray, key: int, redraw: bool) -> Callable[[Now], None]:
    device, batch = out.device, np.zeros((1, len(out.values)), np.int64)
    shape = batch.size, out.n_units
    staged = device.host.binary_states(*shape) if out.is_binary else device.host.real_states(*shape, data=True)
    program, own = _KeyedProgram(device, key), device.ranks.share(out.n_rows)
    program.read(staged, rows, batch, redraw=redraw)

    def read(now: Now) -> None:
        batch[0] = batches[now.step % len(batches)][own]
        program.run(now.step, now.step + 1)
        out.values.copy_(torch.from_numpy(staged.numpy()).to(device.place))

    return read


@Kernel
def _fill_uniform(step: int, task: int, out: Floats2, key: int, rows: Longs1) -> None:
    for k in range(task * ROW_GROUP, min((task + 1) * ROW_GROUP, len(rows))):
        for block in range(out.shape[1] // WIDTH):
            store(uniform(key, step, rows[k], block), out, k, block * WIDTH)


def uniforms(device: Device, key: int, rows: np.ndarray, n_columns: int) -> Callable[[Now], Tensor]:
    out, program = np.zeros((len(rows), padded(n_columns, WIDTH)), np.float32), device.host.program()
    program.call(_fill_uniform, n_groups(len(rows), ROW_GROUP), out.size, out, key, rows.astype(np.int64))

    def fill(now: Now) -> Tensor:
        program.run(now.step, now.step + 1)
        return torch.from_numpy(out)[:, :n_columns].to(device.place)

    return fill

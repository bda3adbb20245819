"""Schedules on the device.

The host packs each step's entries into one record, and sends many records at once. Operations read them from a
window at a fixed address, so that a captured graph finds new step numbers, and so new random numbers, on replay.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.pytorch.device import Device

WINDOW = 16  # Steps.
_ALIGNMENT = 16  # Triton compiles a kernel anew for each alignment of its pointers.
_MOST_BYTES, _MOST_STEPS = 2**21, 1024
_TYPES = {np.int64: torch.int64, np.float32: torch.float32}


class Now:
    """One place in the window. A graph is replayed at any `step` at which the same periods fall due."""

    def __init__(self, record: Tensor, layout: np.dtype) -> None:
        self.step = 0
        self._record, self._layout = record, layout
        self._entries: dict[str, Tensor] = {}

    def entry(self, name: str) -> Tensor:
        if name not in self._entries:
            kind, offset = self._layout.fields[name][:2]  # type: ignore[index]
            self._entries[name] = self._record[offset : offset + kind.itemsize].view(_TYPES[kind.base.type])
        return self._entries[name]

    @property
    def number(self) -> Tensor:
        """The step, on the device."""
        return self.entry("step")


Entry = Callable[[Now], Tensor]  # A vector: of one number, or of one for each own row.


class Timetable:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._schedules: dict[str, tuple[np.ndarray, Any]] = {}
        self._constants: dict[tuple[Any, bytes], Tensor] = {}

    def add(self, schedule: np.ndarray, dtype: Any = np.float32, *, is_fixed: bool = False) -> Entry:
        """Unless it `is_fixed` or read-only, the schedule may be rewritten between runs."""
        if len(schedule) == 1 and (is_fixed or not schedule.flags.writeable):
            values = self._own(schedule)[0].astype(dtype)
            if (key := (dtype, values.tobytes())) not in self._constants:
                self._constants[key] = self._device.upload(values)
            constant = self._constants[key]
            return lambda now: constant
        name = str(id(schedule))
        self._schedules[name] = schedule, dtype
        return lambda now: now.entry(name)

    def close(self) -> None:
        """Lay out the window, once all schedules are there."""
        formats = {"step": np.dtype((np.int64, (1,)))}
        for name, (schedule, dtype) in self._schedules.items():
            formats[name] = np.dtype((dtype, self._own(schedule[:1]).shape[1:]))
        *offsets, size = np.cumsum([0, *(-(-x.itemsize // _ALIGNMENT) * _ALIGNMENT for x in formats.values())]).tolist()
        self._layout = np.dtype(
            {"names": list(formats), "formats": list(formats.values()), "offsets": offsets, "itemsize": size}
        )
        self.steps_at_once = min(_MOST_STEPS, max(1, _MOST_BYTES // (size * WINDOW)) * WINDOW)
        self.window = self._device.zeros(WINDOW, size, dtype=torch.uint8)
        self.places = [Now(record, self._layout) for record in self.window]

    def records(self, start: int, stop: int) -> Tensor:
        steps, table = np.arange(start, stop), np.zeros(stop - start, self._layout)
        table["step"] = steps[:, None]
        for name, (schedule, _) in self._schedules.items():
            table[name] = self._own(schedule[steps % len(schedule)])
        bytes_ = torch.from_numpy(table.view(np.uint8).reshape(len(steps), -1))
        if self._device.place.type == "cuda":  # From pinned memory the copy does not wait for earlier work.
            return bytes_.pin_memory().to(self._device.place, non_blocking=True)
        return bytes_.to(self._device.place)

    def _own(self, entries: np.ndarray) -> np.ndarray:
        return entries[:, None] if entries.ndim == 1 else entries[:, self._device.ranks.share(entries.shape[1])]

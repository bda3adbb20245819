"""Training rows that stay on the GPU, so that no step waits for the host."""

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.cpu.rows import Rows
from harmonium.backends.pytorch.device import Device


class Resident:
    """A dense copy of `rows`, and the tags that pick their random numbers."""

    def __init__(self, device: Device, rows: Rows) -> None:
        self._device, self._rows = device, rows
        self.matrix = device.zeros(rows.n_rows, rows.n_columns, dtype=_type_for(rows))
        self.tags = device.zeros(rows.n_rows, dtype=torch.int64) if rows.is_grey else None
        self.refresh()

    @staticmethod
    def fits(device: Device, rows: Rows) -> bool:
        """Within half of the free memory. Other rows are read on the host, batch by batch."""
        if not device.is_gpu:
            return True
        free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return bool(rows.n_rows * rows.n_columns * _type_for(rows).itemsize < free / 2)

    def refresh(self) -> None:
        source, upload = self._rows.source, self._device.upload
        if self.tags is not None:
            self.tags.copy_(upload(self._rows.fingerprints.view(np.int64)))
        for piece in self._device.pieces(*self.matrix.shape):
            if len(source.row_starts):
                self._scatter(self.matrix[piece], source.row_starts[piece.start : piece.stop + 1])
            else:
                self.matrix[piece] = upload(max(source.singles, source.doubles, source.octets, key=len)[piece])

    def _scatter(self, out: Tensor, starts: np.ndarray) -> None:
        source, upload, entries = self._rows.source, self._device.upload, slice(starts[0], starts[-1])
        owners = np.repeat(np.arange(len(out)), np.diff(starts))
        out.zero_()[upload(owners), upload(source.columns[entries], np.int64)] = upload(source.entries[entries])


def _type_for(rows: Rows) -> torch.dtype:
    return torch.uint8 if len(rows.source.octets) else torch.float32

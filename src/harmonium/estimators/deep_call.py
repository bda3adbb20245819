"""What the stages of a deep model's `fit` share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.data.encoding import Encoded
from harmonium.data.large.staging import Staging
from harmonium.estimators.checkpoint import Stages
from harmonium.learning.epochs import Pool
from harmonium.learning.windows import in_order

_ROWS_FOR_MOMENTS, _ROWS_AFTER_INTERRUPT = 5_000, 500


@dataclass
class Call:
    """One call of `fit`, checked."""

    X: Any
    table: Encoded
    sample_weight: np.ndarray | None
    targets: Rows | None
    pool: Pool  # The rows to fine-tune on: those that have a target, if any do.
    fixed: dict[str, Any]
    seed: int
    streaming: bool
    stages: Stages | None = None
    # What pretraining has made so far: estimators, lowest first, and by name the networks of later stages.
    machines: list[Any] = field(default_factory=list)
    networks: dict[str, Any] = field(default_factory=dict)
    is_interrupted: bool = False  # Then the stages give what they have, and train no further.
    _latest_inputs: dict[Callable[[Encoded], Rows], Rows] = field(default_factory=dict)  # Filling gaps is costly.

    @property
    def n_rows(self) -> int:
        """For pretraining, with a whole-number weight as that many rows."""
        return len(in_order(self.table.n_rows, self.sample_weight))

    @property
    def some_rows(self) -> np.ndarray:
        return self.pool.spread(min(len(self.pool.members), _ROWS_FOR_MOMENTS))

    def inputs(self, derive: Callable[[Encoded], Rows]) -> Rows:
        """What `derive` makes of the table. For a streamed one, that is done again for each window."""
        if derive not in self._latest_inputs:
            self._latest_inputs.clear()
            table = self.table
            self._latest_inputs[derive] = table.derived(derive) if isinstance(table, Staging) else derive(table)
        return self._latest_inputs[derive]

    def some_inputs(self, backend: Backend, derive: Callable[[Encoded], Rows]) -> tuple[Rows, np.ndarray]:
        """Inputs, and the rows among them to take moments of. Ctrl-C leaves no time to derive them all."""
        if not self.is_interrupted:
            return self.inputs(derive), self.some_rows
        table, subset = self.table, self.pool.spread(min(len(self.pool.members), _ROWS_AFTER_INTERRUPT))
        if isinstance(table, Staging):
            return self.inputs(derive), subset
        matrix, gaps = table.matrix[subset], None if table.gaps is None else table.gaps[subset]
        rows = backend.rows(matrix, table.rows.source.scale)
        return derive(replace(table, rows=rows, matrix=matrix, gaps=gaps)), np.arange(len(subset))

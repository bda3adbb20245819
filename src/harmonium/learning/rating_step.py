"""One update by contrastive divergence in which each row has only the visible sites that it rated."""

from typing import Any

import numpy as np

from harmonium.backends import Backend, LayerMoments, Rows
from harmonium.learning.epochs import Epochs
from harmonium.learning.plan import Plan
from harmonium.learning.recorded import RecordedStep
from harmonium.learning.state import TrainingState
from harmonium.likelihood.ratings import validation_scores
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Machine


class RatingStep(RecordedStep):
    score_name = "validation_imputation"
    starts_well = True

    def __init__(
        self,
        backend: Backend,
        layout: Machine,
        rows: Rows,
        matrix: Any,
        epochs: Epochs,
        plan: Plan,
        state: TrainingState,
    ) -> None:
        machine, self._matrix = DeviceMachine(backend, layout), matrix
        super().__init__(backend, layout, machine.parameters, 1, epochs, plan, state)
        (visible_bias, hidden_bias, weights), shape = (
            machine.parameters,
            (epochs.batch_size, machine.sizes[HIDDEN], self.sizes),
        )
        rated = backend.rated_batches(self.program, rows, int(layout.layers[VISIBLE].units.widths[0]), self.batches)
        data, model, draws = backend.real_states(*shape), backend.real_states(*shape), backend.binary_states(*shape)

        rated.field(data, hidden_bias, weights, of_drawn=False)
        self.program.activate(data, means=True, draws=draws)
        for sweep in range(plan.n_gibbs_steps):
            rated.draw(draws, visible_bias, weights, backend.tally(1, 1) if sweep else self.errors)
            rated.field(model, hidden_bias, weights, of_drawn=True)
            self.program.activate(model, means=True, draws=draws)
        rated.update(self.ascent(weights, plan.weight_decay), self.ascent(visible_bias), data, model)
        self.program.update([LayerMoments(self.ascent(hidden_bias), data, model, None)], [], 0.0)

    def scores(self, model: Machine, subset: np.ndarray) -> np.ndarray:
        return validation_scores(model, self._matrix[subset])

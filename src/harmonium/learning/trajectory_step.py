"""Persistent chains on a ladder of the model's own checkpoints, which also sets the pace of learning."""

from dataclasses import replace
from typing import Any

import numpy as np

from harmonium.learning.state import TrainingState
from harmonium.learning.step import LOG_LIKELIHOOD, Step
from harmonium.model.machine import DeviceMachine, Machine
from harmonium.sampling.ladder import Ladder
from harmonium.sampling.paths import base_log_partition

_PERIOD = 8  # Updates between rounds of swaps.
_MOST_REFUSED = 0.7  # Beyond this share, the model becomes a new rung.
# Learning starts slowly and speeds up with each round, but is slowed where a new rung is needed within a few rounds.
_FIRST_PACE, _RECOVERY, _ROUNDS_PER_RUNG = 0.02, 1.01, 16
_FIRST_RUNGS = 12
_LADDER = 22  # A separate stream of the seed.


class TrajectoryStep(Step):
    def __init__(self, *arguments: Any) -> None:
        """The arguments are those of `Step`. Without a saved ladder, a trained model gets a straight one."""
        super().__init__(*arguments)
        assert self._chains is not None
        state, layout, states = arguments[-1], self.machine.layout, [draws.numpy() for draws in self._chains.draws]
        self._ladder, self._pace = Ladder(self._chains, self._bases, [state.seed, _LADDER]), state.pace
        self._n_rounds = state.rounds_on_rung
        rungs = list(zip(state.rungs, state.rung_chains, strict=True))
        if {tuple(x.shape for x in (*p, *chains)) for p, chains in rungs} != {
            tuple(x.shape for x in (*layout.parameters, *states))
        }:
            self._pace, self._n_rounds = _FIRST_PACE, 0
            is_new = all(np.abs(p).max(initial=0) < 0.05 for p in layout.parameters[len(states) :])
            bottom = layout.independent([layer.bias for layer in layout.layers] if is_new else self._base_biases)
            ends, shares = (
                list(zip(layout.parameters, bottom.parameters, strict=True)),
                np.linspace(1, 0, 2 if is_new else _FIRST_RUNGS),
            )
            rungs = [([np.float32(share * own + (1 - share) * base) for own, base in ends], states) for share in shares]
        for rung in reversed(rungs):
            self._ladder.add_rung(*rung)

    def run(
        self, first: int, n_done: int, batches: np.ndarray, sizes: np.ndarray, rates: np.ndarray, momenta: np.ndarray
    ) -> None:
        for part in np.split(np.arange(len(sizes)), range(-first % _PERIOD or _PERIOD, len(sizes), _PERIOD)):
            if (first + part[0]) % _PERIOD == 0:
                self._temper(first + part[0])
            paced = self._pace * rates[part]
            super().run(first + part[0], n_done + part[0], batches[part], sizes[part], paced, momenta[part])

    def further_records(self, model: Machine, subset: np.ndarray) -> dict[str, float]:
        machine, bottom = DeviceMachine(self.backend, model), self._ladder.rungs[-1].machine.layout
        log_z = base_log_partition(bottom, [x.bias for x in bottom.layers]) + self._ladder.log_partition_ratio(machine)
        return {LOG_LIKELIHOOD: float(self._log_weights(machine, subset).mean() - log_z)}

    def saved_in(self, state: TrainingState, *, with_moments: bool) -> TrainingState:
        return replace(
            super().saved_in(state, with_moments=with_moments),
            rungs=[rung.machine.layout.parameters for rung in self._ladder.rungs[1:]],
            rung_chains=[[draws.numpy() for draws in rung.draws] for rung in self._ladder.rungs[1:]],
            pace=self._pace,
            rounds_on_rung=self._n_rounds,
        )

    def _temper(self, step: int) -> None:
        self._pace, self._n_rounds = min(1.0, self._pace * _RECOVERY), self._n_rounds + 1
        if self._ladder.run(step) > _MOST_REFUSED:
            self._ladder.add_rung(self.machine.fetch(), [draws.numpy() for draws in self._ladder.rungs[0].draws])
            self._pace, self._n_rounds = self._pace * min(1.0, self._n_rounds / _ROUNDS_PER_RUNG) ** 0.5, 0

"""The stages that train a directed model as a whole: backpropagation and up-down."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harmonium.backends import Rows
from harmonium.data.encoding import Encoded
from harmonium.estimators import deep_defaults, defaults
from harmonium.estimators.checkpoint import Checkpoint, stage_of
from harmonium.estimators.deep_call import Call
from harmonium.estimators.deep_inputs import FillingModel
from harmonium.learning.backpropagation import Backpropagation
from harmonium.learning.calibration import calibrated
from harmonium.learning.livening import livened
from harmonium.learning.plan import Plan
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.trainer import StepMaker, Trainer
from harmonium.learning.up_down import UpDown
from harmonium.likelihood.belief import top_annealer
from harmonium.likelihood.modes import can_find_modes
from harmonium.model.belief_network import BeliefNetwork
from harmonium.model.network import Network
from harmonium.sampling.forward import forward_draws


class StagedModel(FillingModel):
    def _livened(self, call: Call, network: Network, derive: Callable[[Encoded], Rows]) -> Network:
        return livened(self._backend(), network, *call.some_inputs(self._backend(), derive), call.seed)

    def _held_out_count(self, call: Call) -> int:
        return defaults.held_out_count(None, call.fixed, len(call.pool))

    def _backpropagation_plan(self, call: Call, network: Network, n_rows: int) -> Plan:
        return deep_defaults.backpropagation_plan(call.fixed, network, n_rows, streaming=call.streaming)

    def _backpropagate(
        self, call: Call, network: Network, inputs: Rows, targets: Rows, dropout: Sequence[float], *, is_last: bool
    ) -> Any:
        n_held_out = self._held_out_count(call)
        n_rows = len(call.pool) - n_held_out
        plan = self._backpropagation_plan(call, network, n_rows)
        step = partial(Backpropagation, self._backend(), inputs, targets, dropout)
        return self._run_stage(call, Backpropagation.title, step, network, plan, n_held_out, is_last)

    def _run_up_down(self, call: Call, belief: BeliefNetwork, *, is_last: bool) -> Any:
        """With labels, the recognition network stays as backpropagation left it."""
        if call.is_interrupted:
            return call.networks.get(UpDown.title, belief)
        n_held_out = defaults.held_out_count(None, {"validation_fraction": 0} | call.fixed, len(call.pool))
        n_rows, labels = len(call.pool) - n_held_out, call.targets if belief.has_labels else None
        plan = deep_defaults.up_down_plan(call.fixed, belief.top, n_rows, streaming=call.streaming)
        plan = replace(plan, calibrates=(plan.calibrates or belief.has_labels) and is_last)
        step = partial(UpDown, self._backend(), call.inputs(self._filled), labels, labels is None)
        return self._run_stage(call, UpDown.title, step, belief, plan, n_held_out, is_last)

    def _calibrated(self, call: Call, belief: BeliefNetwork, seed: int) -> tuple[Any, np.ndarray | None]:
        if not can_find_modes(annealer := top_annealer(self._backend(), belief), 1):
            return belief, None
        rows = call.inputs(self._filled)
        states = forward_draws(self._backend(), belief.recognition, rows, [seed], call.some_rows)
        top, anchors = calibrated(annealer, states, seed)
        return replace(belief, top=top), anchors

    def _run_stage(
        self, call: Call, name: str, step: Callable[..., Any], model: Any, plan: Plan, n_held_out: int, is_last: bool
    ) -> Any:
        """Train `model`, and return the result. The last stage also keeps this estimator up to date."""
        state, run, earlier = self._training or TrainingState(call.seed), RunState(), self.history_
        state = state if self.random_state is None else replace(state, seed=call.seed)
        checkpoint = Checkpoint(stage, {}) if (stage := stage_of(call.stages, name)) else None
        if checkpoint and (saved := checkpoint.read()):
            model, earlier = model.with_parameters(saved["parameters"]), saved["earlier"]
            state, run = TrainingState(**saved["training"]), RunState(**saved["checkpoint"]["run"])
        make_step: StepMaker = partial(step, model)
        trainer = Trainer(make_step, *call.pool.split(n_held_out, state.seed), plan, state, run)
        is_done = run.is_finished

        def adopt() -> None:
            nonlocal model, state, is_done
            if not is_done:
                model, state = self._snapshot(trainer, partial(self._calibrated, call))
                is_done = run.is_finished
            # A finished schedule starts afresh, so only a stream needs the optimiser's sums again.
            without_sums = state if call.streaming else replace(state, moments=[], moments_since=state.n_updates)
            state = without_sums if run.is_finished else state
            call.networks[name] = model
            if is_last:
                self._set_model(model)
                self._training, self.history_ = without_sums, earlier + run.records

        def describe() -> dict[str, Any]:
            return {"parameters": model.parameters, "training": vars(state), "earlier": earlier}

        self._drive(trainer, checkpoint, adopt, describe)
        return model

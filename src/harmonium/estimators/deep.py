"""What the directed models share: pretraining, then fine-tuning, as stages of one resumable fit."""

import itertools
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harmonium.backends import Rows, current_ranks
from harmonium.data.columns import is_whole
from harmonium.data.encoding import Encoded
from harmonium.data.frames import frame_library
from harmonium.data.large.staging import Staging, rows_for_others
from harmonium.data.table import ROUNDING
from harmonium.data.targets import labelled_weights
from harmonium.estimators import deep_defaults, defaults
from harmonium.estimators.annealed import states_or_warning
from harmonium.estimators.checkpoint import Checkpoint, Stages, stage_of
from harmonium.estimators.checks import (
    check_choice,
    check_count,
    check_layer_sizes,
    check_memory,
    check_parameter,
    check_row_weights,
    check_seed,
    is_auto,
)
from harmonium.estimators.deep_call import Call
from harmonium.estimators.editable import EditableModel, unshared
from harmonium.estimators.generative import GenerativeModel
from harmonium.estimators.rbm import RBM
from harmonium.estimators.resumable import has_learned
from harmonium.estimators.stacking import complete_stack, train_stack
from harmonium.learning.backpropagation import Backpropagation
from harmonium.learning.calibration import calibrated
from harmonium.learning.epochs import Pool
from harmonium.learning.livening import livened
from harmonium.learning.plan import Plan
from harmonium.learning.state import RunState, TrainingState
from harmonium.learning.trainer import StepMaker, Trainer
from harmonium.learning.up_down import UpDown
from harmonium.likelihood.belief import belief_samples, labelled_samples, top_annealer
from harmonium.likelihood.modes import can_find_modes
from harmonium.model.belief_network import BeliefNetwork
from harmonium.model.machine import VISIBLE, Machine
from harmonium.model.network import Network
from harmonium.sampling.base_rates import column_means
from harmonium.sampling.forward import forward_draws, forward_means

_LARGEST_CLIPPED_SHARE = 0.25
_BYTES_PER_WEIGHT = 10 * 4  # In training: two directions, their sums and their copies.


class DeepModel(EditableModel):
    hidden_layer_sizes_: tuple[int, ...]
    base_rates_: np.ndarray
    input_model_: GenerativeModel | None  # The lowest pretrained machine, which fills gaps.

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        visible: Any = "auto",
        pretraining_epochs: int | str = "auto",
        method: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = None,
        device: str = "cpu",
        n_threads: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.visible = visible
        self.pretraining_epochs = pretraining_epochs
        self.method = method
        self.n_gibbs_steps = n_gibbs_steps
        self.n_chains = n_chains
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose

    def _default_sizes(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _pretrain(self, call: Call) -> Any:
        """The model that fine-tuning starts from."""
        raise NotImplementedError

    def _fine_tune(self, call: Call) -> None:
        raise NotImplementedError

    def _describe_model(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_model(self, document: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, *, reset: bool
    ) -> tuple[Any, np.ndarray] | None:
        """A matrix with the states of the output units, and which rows have them."""
        return None

    def _fixed_settings(self, is_continued: bool) -> dict[str, Any]:
        check_choice("method", self.method, ("auto", "cd", "pcd"))
        fixed = defaults.check_settings(self.__dict__)
        if not is_auto(self.pretraining_epochs):
            fixed["pretraining_epochs"] = check_count("pretraining_epochs", self.pretraining_epochs)
        if not is_auto(self.hidden_layer_sizes):
            fixed["sizes"] = check_layer_sizes(self.hidden_layer_sizes)
            if is_continued and fixed["sizes"] != self.hidden_layer_sizes_:
                raise ValueError(
                    f"hidden_layer_sizes={fixed['sizes']}, but the model has the layers {self.hidden_layer_sizes_}. "
                    "Keep those, or fit afresh with warm_start=False."
                )
        return fixed

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, streaming: bool = False) -> Self:
        with self._fitting():
            is_continued = self._is_continued(streaming)
            call = self._check_call(X, y, sample_weight, is_continued, streaming)
            if not is_continued:
                self.history_, self._training, self.input_model_ = [], None, None
                self.hidden_layer_sizes_ = call.fixed.get("sizes") or self._default_sizes()
                self._check_memory()
                rows = self._rows(call.table)
                self.base_rates_ = column_means(self._backend(), self.encoding_.units, rows, call.some_rows)
            try:
                self._set_model(self._fitted_model() if is_continued else self._pretrain(call))
                self._fine_tune(call)
            except KeyboardInterrupt:
                self._keep_pretraining(call)
                raise
            self.__dict__.pop("_unfinished_start", None)
        return self

    def _keep_pretraining(self, call: Call) -> None:
        """After Ctrl-C, make a whole model of the layers so far. Several ranks could not agree on those."""
        has_layers = self.input_model_ is not None or any(map(has_learned, call.machines))
        if has_layers and not has_learned(self) and current_ranks().count == 1:
            call.is_interrupted = True
            self._set_model(unshared(self._pretrain(call)))
            self._training = TrainingState(call.seed)

    def _check_call(self, X: Any, y: Any, sample_weight: Any, is_continued: bool, streaming: bool) -> Call:
        fixed, seed = self._fixed_settings(is_continued), check_seed(self.random_state)
        table = self._training_table(X, sample_weight, fixed, is_continued, streaming=streaming, surveys=True)
        rows, targets = self._rows(table), None
        weights = tuned_weights = check_row_weights(sample_weight, table.n_rows)
        if found := self._targets(y, table.n_rows, weights, reset=not is_continued):
            matrix, is_known = found
            tuned_weights = labelled_weights(weights, is_known)
            if isinstance(table, Staging):
                targets = table.beside(matrix)
                table.digests += [] if weights is None else [weights]  # The pool lacks those of unlabelled rows.
            else:
                targets = self._backend().rows(matrix)
                rows = rows._replace(fingerprints=rows.fingerprints + np.e * targets.fingerprints + is_known)
        if tuned_weights is not None and not streaming and "n_epochs" not in fixed:
            tuned_weights = deep_defaults.without_copies(
                tuned_weights, np.inf if rows.is_grey else self.encoding_.units.n_joint_states
            )
        pool = self._pool(table, rows, tuned_weights)
        call = Call(rows_for_others(X, table), table, weights, targets, pool, fixed, seed, streaming)
        if streaming:
            fixed["n_epochs"], fixed["validation_fraction"] = 1, 0
        elif self.checkpoint is not None:
            settings = type(self).__name__, fixed, None if self.random_state is None else seed
            every_row = pool if isinstance(table, Staging) else Pool.of(rows, weights)
            identity = self._identity(rows, every_row, settings, self._digest_of_start(is_continued))
            call.stages = Stages(Checkpoint(self.checkpoint, identity), seed, self._document_so_far)
            call.seed = call.stages.seed
        return call

    def _faint_share(self) -> float:
        """Most, as a model of stretched columns cannot pass their ranges."""
        return 0.5

    def _extra_width(self, fixed: dict[str, Any]) -> int:
        """Filled rows, and the means of a deep machine's second layer."""
        return self.encoding_.n_units + sum((fixed.get("sizes") or self._default_sizes())[1:2])

    def _check_memory(self) -> None:
        sizes = self.encoding_.n_units, *self.hidden_layer_sizes_
        n_weights = sum(below * above for below, above in itertools.pairwise(sizes))
        check_memory(f"Training {n_weights:,} weights", _BYTES_PER_WEIGHT * n_weights, "Lower hidden_layer_sizes.")

    def _machine_settings(self, call: Call, depth: int) -> dict[str, Any]:
        """For an undirected model that pretrains this one."""
        seed = int(np.random.default_rng([call.seed, depth]).integers(2**63))
        passed_on = {name: getattr(self, name) for name in ("visible", "device", "n_threads", "verbose")}
        return {**passed_on, "sequence_identity": None, "random_state": seed}

    def _stack(
        self,
        call: Call,
        choose: Callable[[dict[str, Any], int], dict[str, Any]],
        code: str = "binary",
        upper: type[RBM] = RBM,
        *,
        stops_early: bool = False,
    ) -> list[Machine]:
        """Pretrain an RBM for each hidden layer, on all rows, with the settings that `choose` gives.

        `code` is the kind of the top units, and `upper` the class of all RBMs but the lowest.
        """
        if call.is_interrupted:
            complete_stack(call.machines)
        else:
            settings = choose(call.fixed, call.n_rows)
            call.machines = [
                (upper if depth else RBM)(size, **settings, **self._machine_settings(call, depth))
                for depth, size in enumerate(self.hidden_layer_sizes_)
            ]
            call.machines[-1].hidden = code
            for rbm in call.machines:
                rbm._stops_early = stops_early
            train_stack(call.machines, self.encoding_, call.X, call.sample_weight, call.stages)
        self._keep_input_model(call.machines[0])
        return [rbm._machine() for rbm in call.machines]

    def _belief(self, call: Call, stack: list[Machine], recognition: Network | None = None) -> BeliefNetwork:
        """By default the recognition network is the stack's own."""
        recognition = recognition or Network.upward(stack).part(0, len(stack) - 1)
        features = forward_means(self._backend(), recognition, *call.some_inputs(self._backend(), self._filled))
        generative = Network.downward(stack).part(1, len(stack))
        return BeliefNetwork(stack[-1], recognition, generative, features.mean(axis=0, dtype=np.float64))

    def _draw(
        self, belief: BeliefNetwork, n_samples: int, n_steps: int | None, random_state: Any, shares: Any = None
    ) -> Any:
        """A network with labels takes their `shares`."""
        n_steps = None if n_steps is None else check_count("n_steps", n_steps)
        seed = check_seed(self.random_state if random_state is None else random_state)
        n_samples, anchors = check_count("n_samples", n_samples), self._training.anchors if self._training else None
        draw = belief_samples if shares is None else partial(labelled_samples, shares)
        states = states_or_warning(*draw(self._backend(), belief, n_samples, n_steps, anchors, seed))
        return self.encoding_.decode(states, states=True)

    def _keep_input_model(self, model: Any) -> None:
        model._training = model._outer_encoding = model.checkpoint = None
        model._stops_early = False
        self.input_model_ = model

    def _borrowed(self, model: Any) -> Any:
        """An inner estimator under this one's present settings."""
        view = object.__new__(type(model))
        view.__dict__.update(vars(model), device=self.device, n_threads=self.n_threads, random_state=self.random_state)
        return view

    def _encode_inputs(self, X: Any) -> Encoded:
        """For a pass through the network. A scaler that put the training rows in [0, 1] lets new ones overshoot."""
        check_is_fitted(self)
        try:
            return self._encode(X)
        except ValueError:
            encoding, is_dense = self.encoding_, isinstance(X, np.ndarray) or frame_library(X) == "pandas"
            is_plain = is_dense and X.shape[1:] == (encoding.n_columns,) and encoding.takes_shades
            if not (is_plain and encoding.pixel_scale == 1 and (n_cells := _count_overshoots(np.asarray(X)))):
                raise
        warn_of_clipping(n_cells, "outside [0, 1], the range of the training rows")
        return self._encode(X.clip(0, 1))

    def _filled(self, table: Encoded) -> Rows:
        """The table's states. A gap gets its mean under the input model, or without one its column's mean."""
        if table.gaps is None:
            return table.rows
        if self.input_model_ is None:
            states = forward_means(self._backend(), Network.of_inputs(self.encoding_.units), table.rows)
            return self._backend().rows(np.where(table.gaps, self.base_rates_.astype(np.float32), states))
        model = self._borrowed(self.input_model_)
        return self._backend().rows(model._infer(model._on_device(), self._rows(table), VISIBLE).means[VISIBLE])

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

    def _with_right_shares(self, call: Call, belief: BeliefNetwork, seed: int) -> tuple[Any, np.ndarray | None]:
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
                model, state = self._snapshot(trainer, partial(self._with_right_shares, call))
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

    def __sklearn_is_fitted__(self) -> bool:
        return has_learned(self)

    def _document_so_far(self) -> dict[str, Any]:
        return {"is_pretraining": True} if self._training is None else self._document()

    def _document(self) -> dict[str, Any]:
        return {
            **super()._document(),
            **self._describe_model(),
            "hidden_layer_sizes": self.hidden_layer_sizes_,
            "base_rates": self.base_rates_,
            "input_model": self.input_model_ and self.input_model_._document(),
            "history": self.history_,
            "training": vars(self._training),
        }

    def _restore(self, document: dict[str, Any]) -> Self:
        super()._restore(document)
        self.hidden_layer_sizes_ = check_layer_sizes(document["hidden_layer_sizes"])
        self.base_rates_ = check_parameter("base_rates", document["base_rates"], (self.encoding_.n_units,))
        inner = document["input_model"]
        self.input_model_ = inner and self._input_model_class()(**inner["settings"])._restore(inner)
        if self.input_model_ and self.input_model_.encoding_.n_units != self.encoding_.n_units:
            raise ValueError("the model that fills gaps has other columns")
        self.history_, self._training = document["history"], TrainingState(**document["training"])
        self._set_model(self._restore_model(document))
        return self

    def _input_model_class(self) -> Any:
        return RBM


def warn_of_clipping(n_cells: int, where: str) -> None:
    message = f"{n_cells:,} cells lie {where}, and are clipped. To extrapolate, fit with visible='gaussian'."
    warnings.warn(message, stacklevel=5)


def _count_overshoots(values: np.ndarray) -> int:
    """Zero where the values are on another scale altogether, such as 0 to 255 or ±1, which stays an error."""
    if values.dtype.kind != "f":
        return 0
    outside = values[(values < -ROUNDING) | (values > 1 + ROUNDING)]
    is_other_scale = len(outside) > _LARGEST_CLIPPED_SHARE * values.size or is_whole(outside)
    return 0 if is_other_scale or np.isinf(outside).any() else len(outside)

"""The deep Boltzmann machine."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from harmonium.backends import Rows
from harmonium.data.encoding import Encoding
from harmonium.estimators import deep_defaults, defaults
from harmonium.estimators.checkpoint import Checkpoint, Stages
from harmonium.estimators.checks import (
    check_choice,
    check_count,
    check_layer_sizes,
    check_memory,
    check_parameter,
    is_auto,
)
from harmonium.estimators.rbm import RBM
from harmonium.estimators.resumable import has_learned
from harmonium.estimators.shallow import BYTES_PER_WEIGHT
from harmonium.estimators.stacking import complete_stack, hidden_rates, train_stack
from harmonium.estimators.trainable import TrainableModel
from harmonium.learning.epochs import Pool
from harmonium.learning.livening import revived
from harmonium.learning.plan import Plan
from harmonium.learning.state import TrainingState
from harmonium.likelihood.posterior import Inference
from harmonium.model.machine import HIDDEN, VISIBLE, Coupling, DeviceMachine, Machine
from harmonium.model.random_weights import small_weights
from harmonium.model.stacks import joined_halves, with_weak_upper_layers

_ROWS_FOR_FEATURES = 2_000


class DeepBoltzmannMachine(TrainableModel):
    """Layers of binary hidden units, each coupled to its neighbours (Salakhutdinov & Hinton 2009).

    A stack of RBMs starts it. All layers are then trained together, with mean field on the data and persistent chains
    on the model. The settings that are not listed here are those of `RBM`.

    Args:
        hidden_layer_sizes: From the bottom up. By default two layers, each as large as an RBM's.
        pretraining: "doubled" is the paper's stack, with doubled inputs. "scaled" keeps the lowest RBM whole and adds
            the others at a third of their strength, which gives higher likelihoods.
        pretraining_epochs: Passes over the rows for each RBM of the stack; 0 starts from small random weights.
        method: "pcd", "pt" or "ptt".
        n_epochs: Passes of joint training.

    Attributes:
        weights_: For each hidden layer, a matrix of shape (units below, its units).
        visible_bias_, hidden_biases_: An array, and a list with one for each hidden layer.
    """

    _PARAMETERS = "weights", "visible_bias", "hidden_biases", "visible_variance"
    _PRETRAINS = True
    hidden_units_ = "binary"
    weights_: list[np.ndarray]
    hidden_biases_: list[np.ndarray]

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        visible: Any = "auto",
        sequence_identity: float | str | None = "auto",
        pretraining: str = "scaled",
        pretraining_epochs: int | str = "auto",
        effort: float | str = "medium",
        method: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        centering: bool | str = "auto",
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
        self.sequence_identity = sequence_identity
        self.pretraining = pretraining
        self.pretraining_epochs = pretraining_epochs
        self.effort = effort
        self.method = method
        self.n_gibbs_steps = n_gibbs_steps
        self.n_chains = n_chains
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.centering = centering
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls, weights: Sequence[Any], visible_bias: Any, hidden_biases: Sequence[Any], **settings: Any
    ) -> Self:
        """A fitted model with copies of these parameters, which are listed from the bottom up."""
        matrices = [check_parameter("weights", matrix).copy() for matrix in weights]
        model = cls(check_layer_sizes([matrix.shape[1] for matrix in matrices]), **settings)
        model._set_encoding(Encoding.for_parameters(len(matrices[0]), model.visible))
        model.weights_, model.hidden_biases_ = matrices, [np.array(bias) for bias in hidden_biases]
        model.visible_bias_, model.visible_variance_ = np.array(visible_bias), np.ones(len(matrices[0]))
        model._forget_training()
        model._public_machine()
        return model

    def _public_machine(self) -> Machine:
        if len(self.weights_) != len(self.hidden_biases_) or not len(self.weights_):
            raise ValueError("weights_ and hidden_biases_ must each have one entry for every hidden layer.")
        layers, couplings = [self._visible_layer(self.visible_bias_, self.visible_variance_)], []
        for k, (weights, bias) in enumerate(zip(self.weights_, self.hidden_biases_, strict=True)):
            layers.append(self._hidden_layer(check_parameter(f"hidden_biases_[{k}]", bias, (np.size(bias),))))
            couplings.append(
                Coupling(k, k + 1, check_parameter(f"weights_[{k}]", weights, (layers[k].size, np.size(bias))))
            )
        return Machine(tuple(layers), tuple(couplings))

    def _set_public_machine(self, machine: Machine) -> None:
        super()._set_public_machine(machine)
        self.weights_ = [coupling.weights for coupling in machine.couplings]
        self.hidden_biases_ = [layer.bias for layer in machine.layers[HIDDEN:]]

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        return tuple(map(len, self.hidden_biases_))

    def _sizes(self) -> tuple[int, ...]:
        if is_auto(self.hidden_layer_sizes):
            return deep_defaults.belief_network_sizes(self.encoding_.n_units)
        return check_layer_sizes(self.hidden_layer_sizes)

    def _structure(self) -> tuple[Any, ...]:
        return self._sizes(), self.pretraining, self.pretraining_epochs

    def _check_structure(self, is_continued: bool) -> None:
        if self.method not in ("auto", "pcd", "pt", "ptt"):
            raise ValueError(f"method must be 'auto', 'pcd', 'pt' or 'ptt', not {self.method!r}.")
        check_choice("pretraining", self.pretraining, ("scaled", "doubled"))
        if not is_auto(self.pretraining_epochs):
            check_count("pretraining_epochs", self.pretraining_epochs, minimum=0)
        sizes = None if is_auto(self.hidden_layer_sizes) else self._sizes()
        if is_continued and sizes not in (None, present := self.hidden_layer_sizes_):
            raise ValueError(f"hidden_layer_sizes={sizes}, but the model has {present}. Keep those, or fit afresh.")

    def _plan(self, fixed: dict[str, Any], job: defaults.Job) -> tuple[Plan, int]:
        plan, n_held_out = super()._plan({**fixed, "inference": "mean_field"}, job)
        if self.pretraining == "doubled" and self.pretraining_epochs != 0 and "learning_rate" not in fixed:
            # Any faster, and strong upper layers freeze in one state for all rows.
            plan = replace(plan, learning_rate=plan.learning_rate / 10)
        return plan, n_held_out

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        shapes = list(pairwise([len(smoothed_rates), *self._sizes()]))
        n_weights = sum((below + 63) * (above + 63) for below, above in shapes)
        check_memory(f"Training {n_weights:,} weights", BYTES_PER_WEIGHT * n_weights, "Lower hidden_layer_sizes.")
        visible = self._visible_layer(self.encoding_.units.field_for_mean(smoothed_rates), np.ones(len(smoothed_rates)))
        hidden = [self._hidden_layer(defaults.first_hidden_bias(size)) for size in self._sizes()]
        couplings = [Coupling(k, k + 1, small_weights(shape, generator)) for k, shape in enumerate(shapes)]
        return Machine((visible, *hidden), tuple(couplings))

    def _pretrained(
        self, machine: Machine, X: Any, weights: Any, n_rows: int, checkpoint: Checkpoint | None, state: TrainingState
    ) -> Machine:
        if self.pretraining_epochs == 0:
            return machine
        stages = Stages(checkpoint, state.seed, lambda: {"is_pretraining": True}) if checkpoint else None
        fixed = {
            name: value for name in ("pretraining_epochs", "n_epochs") if not is_auto(value := getattr(self, name))
        }
        is_doubled = self.pretraining == "doubled"
        shared = {name: getattr(self, name) for name in ("visible", "effort", "device", "n_threads", "verbose")}
        gains, rbms = [1, *[1 + is_doubled] * (len(machine.hidden) - 1), 1], []
        for k, size in enumerate(self._sizes()):
            length = deep_defaults.pretraining if k or is_doubled else deep_defaults.generative_pretraining
            seeded: Any = {"random_state": (stages.seed if stages else state.seed) + k, "sequence_identity": None}
            rbms.append(_DoublingRBM(size, **length(fixed, n_rows), **shared, **seeded))
            rbms[k].gains = (gains[k], gains[k + 1]) if is_doubled else ()
        try:
            train_stack(rbms, self.encoding_, X, weights, stages)
        finally:  # Ctrl-C keeps the layers so far.
            if has_learned(rbms[0]):
                complete_stack(rbms)
                stack = [rbm._machine() for rbm in rbms]
                means = [*map(hidden_rates, rbms)]
                machine = joined_halves(stack) if is_doubled else with_weak_upper_layers(stack, means)
                self._set_machine(machine)
                self._training = state
        return machine

    def _calibrated(self, rows: Rows, pool: Pool, machine: Machine, seed: int) -> tuple[Machine, np.ndarray | None]:
        """Idle units are revived first, as that shifts the modes' shares."""
        subset = pool.spread(_ROWS_FOR_FEATURES)

        def infer(layout: Machine) -> dict[int, np.ndarray]:
            device = DeviceMachine(self._backend(), layout)
            inference = Inference(device, self._base_biases(device)[VISIBLE], tuple(layout.hidden), weighs=False)
            return inference.of_rows(rows, subset).means

        return super()._calibrated(rows, pool, revived(machine, infer, seed), seed)


class _DoublingRBM(RBM):
    """Doubles the input to a layer that will have two neighbours, so that the halves add up."""

    gains: tuple[int, ...]  # Factors on the fields of the visible and the hidden layer; or none.

    def _plan(self, fixed: dict[str, Any], job: defaults.Job) -> tuple[Plan, int]:
        plan, n_held_out = super()._plan(fixed, job)
        return replace(plan, gains=self.gains), n_held_out

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        machine = super()._first_machine(smoothed_rates, generator)
        layers = [
            replace(layer, bias=layer.bias / gain)
            for layer, gain in zip(machine.layers, self.gains or (1, 1), strict=True)
        ]
        return replace(machine, layers=tuple(layers))

    def _on_device(self) -> DeviceMachine:
        """For `transform`, which gives the next RBM its data."""
        machine = self._machine()
        visible_bias, hidden_bias, weights, *rest = machine.parameters
        gain = self.gains[HIDDEN] if self.gains else 1
        scaled = [visible_bias, gain * hidden_bias, gain * weights, *rest]
        return DeviceMachine(self._backend(), machine.with_parameters(scaled))

"""What the directed models share: pretraining, then fine-tuning, as stages of one resumable fit."""

import itertools
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from harmonium.backends import current_ranks
from harmonium.data.large.staging import Staging, rows_for_others
from harmonium.data.targets import labelled_weights
from harmonium.estimators import deep_defaults, defaults
from harmonium.estimators.annealed import states_or_warning
from harmonium.estimators.checkpoint import Checkpoint, Stages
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
from harmonium.estimators.deep_stages import StagedModel
from harmonium.estimators.editable import unshared
from harmonium.estimators.rbm import RBM
from harmonium.estimators.resumable import has_learned
from harmonium.estimators.stacking import complete_stack, train_stack
from harmonium.learning.epochs import Pool
from harmonium.learning.state import TrainingState
from harmonium.likelihood.belief import belief_samples, labelled_samples
from harmonium.model.belief_network import BeliefNetwork
from harmonium.model.machine import Machine
from harmonium.model.network import Network
from harmonium.sampling.base_rates import column_means
from harmonium.sampling.forward import forward_means

_BYTES_PER_WEIGHT = 10 * 4  # In training: two directions, their sums and their copies.


class DeepModel(StagedModel):
    hidden_layer_sizes_: tuple[int, ...]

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
                rbm._outer_options = {"relieves_saturation": True} | ({"stops_early": True} if stops_early else {})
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

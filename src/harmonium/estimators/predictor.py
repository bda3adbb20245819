"""What the deep classifier and regressor share: the ways to pretrain, and fine-tuning with dropout."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from harmonium.backends import Rows
from harmonium.data.encoding import Encoded
from harmonium.data.large.target_column import split_target
from harmonium.data.targets import labelled_weights, without_targets
from harmonium.estimators import deep_defaults, defaults
from harmonium.estimators.checkpoint import stage_of
from harmonium.estimators.checks import check_choice, check_number, check_row_weights, is_auto
from harmonium.estimators.deep import DeepModel
from harmonium.estimators.deep_boltzmann_machine import DeepBoltzmannMachine
from harmonium.estimators.deep_call import Call
from harmonium.estimators.editable import PublicParameter
from harmonium.estimators.network_files import describe_chain, restore_chain
from harmonium.formulas.units import BINARY, Units
from harmonium.learning.backpropagation import Backpropagation
from harmonium.learning.plan import Plan
from harmonium.model.machine import HIDDEN, VISIBLE
from harmonium.model.network import Network, side_by_side
from harmonium.sampling.forward import forward_means


class DeepPredictor(DeepModel):
    pretraining_: str | None

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        *,
        pretraining: str | None = "rbm",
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
        dropout: float | str = "auto",
        input_dropout: float | str = "auto",
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = None,
        device: str = "cpu",
        n_threads: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            visible=visible,
            pretraining_epochs=pretraining_epochs,
            method=method,
            n_gibbs_steps=n_gibbs_steps,
            n_chains=n_chains,
            n_epochs=n_epochs,
            batch_size=batch_size,
            optimizer=optimizer,
            learning_rate=learning_rate,
            momentum=momentum,
            weight_decay=weight_decay,
            validation_fraction=validation_fraction,
            warm_start=warm_start,
            checkpoint=checkpoint,
            random_state=random_state,
            device=device,
            n_threads=n_threads,
            verbose=verbose,
        )
        self.pretraining = pretraining
        self.dropout = dropout
        self.input_dropout = input_dropout

    def _output_units(self) -> Units:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Pretrain on all rows of `X`, and fine-tune on those whose `y` is neither None nor NaN.

        A column of `X` with the name and the values of `y` is no feature. With shards, `y` may be a column's name.
        An error leaves the estimator as it was. Ctrl-C leaves it with what it has learned.
        """
        X, y = split_target(X, y)
        return self._fit(without_targets(X, y), y, sample_weight)

    weights_ = PublicParameter()
    biases_ = PublicParameter()

    def _faint_share(self) -> float:
        return super()._faint_share() if self.pretraining in ("dbn", "dbm") else 0.0

    def _network(self) -> Network:
        return self._as_network(self._fitted_model())

    def _as_network(self, model: Any) -> Network:
        network: Network = model
        return network

    def _views(self, model: Any) -> dict[str, Any]:
        return super()._views(self._as_network(model))

    @staticmethod
    def _weights_of(is_known: np.ndarray, sample_weight: Any) -> np.ndarray:
        return labelled_weights(check_row_weights(sample_weight, len(is_known)), is_known)[is_known]

    def _outputs(self, X: Any) -> np.ndarray:
        return forward_means(self._backend(), self._network(), self._inputs(self._encode_inputs(X))).astype(np.float64)

    def _inputs(self, table: Encoded) -> Rows:
        if not self._takes_feedback():
            return self._filled(table)
        machine = self._borrowed(self.input_model_)
        means = machine._infer(machine._on_device(), self._rows(table), VISIBLE, HIDDEN + 1).means
        return self._backend().rows(np.hstack([means[VISIBLE], means[HIDDEN + 1]]))

    def _takes_feedback(self) -> bool:
        return self.pretraining_ == "dbm" and len(self.hidden_layer_sizes_) > 1

    def _fixed_settings(self, is_continued: bool) -> dict[str, Any]:
        fixed = super()._fixed_settings(is_continued)
        fixed["pretraining"] = check_choice("pretraining", self.pretraining, ("rbm", "dbn", "dbm", None))
        if self.pretraining == "dbm" and self.method == "cd":
            raise ValueError("pretraining='dbm' needs persistent chains. Set method to 'auto' or 'pcd'.")
        if is_continued and self.pretraining != self.pretraining_:
            raise ValueError(
                f"pretraining={self.pretraining!r}, but the model had {self.pretraining_!r}. "
                "Keep that, or fit afresh with warm_start=False."
            )
        for name in "dropout", "input_dropout":
            if not is_auto(getattr(self, name)):
                fixed[name] = check_number(name, getattr(self, name), below=1)
        return fixed

    def _default_sizes(self) -> tuple[int, ...]:
        return deep_defaults.predictor_sizes(self.encoding_.n_units)

    def _pretrain(self, call: Call) -> Any:
        self.pretraining_ = self.pretraining
        if self.pretraining is None:
            body = Network.of_inputs(self.encoding_.units)
            for size in self.hidden_layer_sizes_:
                body = body.with_layer(Units.of(BINARY, size))
        elif self.pretraining == "dbm":
            body = self._from_boltzmann_machine(call)
        else:
            may_overfit = deep_defaults.may_overfit_in_pretraining(call.fixed, call.n_rows)
            stack = self._stack(call, deep_defaults.pretraining, stops_early=may_overfit)
            body = Network.upward(stack)
            if self.pretraining == "dbn":
                body = self._run_up_down(call, self._belief(call, stack), is_last=False).encoder
        return self._with_head(call, body)

    def _from_boltzmann_machine(self, call: Call) -> Network:
        if not call.is_interrupted:
            settings = deep_defaults.pretraining(call.fixed, call.n_rows) | self._machine_settings(call, 0)
            dbm = DeepBoltzmannMachine(self.hidden_layer_sizes_, pretraining="doubled", **settings)
            dbm.checkpoint, dbm._outer_encoding = stage_of(call.stages, "dbm"), self.encoding_
            call.machines = [dbm]
            dbm.fit(call.X, sample_weight=call.sample_weight)
        self._keep_input_model(call.machines[0])
        machine = call.machines[0]._machine()
        network = Network(machine.layers, machine.couplings)
        return network.with_feedback_input() if self._takes_feedback() else network

    def _with_head(self, call: Call, body: Network) -> Network:
        return self._livened(call, body.with_layer(self._output_units()), self._inputs)

    def _fine_tune(self, call: Call) -> None:
        self._learn_targets(call, self._model, is_last=True)

    def _learn_targets(self, call: Call, network: Network, *, is_last: bool) -> Any:
        if call.is_interrupted:
            return call.networks.get(Backpropagation.title, network)
        assert call.targets is not None
        dropout = deep_defaults.dropout(call.fixed, network)
        return self._backpropagate(call, network, call.inputs(self._inputs), call.targets, dropout, is_last=is_last)

    def _backpropagation_plan(self, call: Call, network: Network, n_rows: int) -> Plan:
        plan, outputs = super()._backpropagation_plan(call, network, n_rows), network.layers[-1]
        # A table that is itself so small holds patterns to learn by heart.
        has_few_labels = outputs.units.is_discrete and len(call.pool) < defaults.FEWEST_ROWS_TO_SPLIT <= call.n_rows
        return deep_defaults.for_few_labels(plan, call.fixed, outputs.size) if has_few_labels else plan

    def _describe_model(self) -> dict[str, Any]:
        return {"network": describe_chain(self._fitted_model())}

    def _restore_model(self, document: dict[str, Any]) -> Any:
        inputs = self.encoding_.units
        if self._takes_feedback():
            inputs = side_by_side(inputs, Units.of(BINARY, self.hidden_layer_sizes_[1]))
        return restore_chain(Network, document["network"], {0: inputs, -1: self._output_units()})

    def _input_model_class(self) -> Any:
        return DeepBoltzmannMachine if self.pretraining_ == "dbm" else super()._input_model_class()

    def _document(self) -> dict[str, Any]:
        return {**super()._document(), "pretraining": self.pretraining_}

    def _restore(self, document: dict[str, Any]) -> Self:
        self.pretraining_ = check_choice("pretraining", document["pretraining"], ("rbm", "dbn", "dbm", None))
        return super()._restore(document)

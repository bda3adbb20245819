"""Greedy stacking: each RBM trains on the hidden means of the one below."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from harmonium.data.encoding import Encoding
from harmonium.estimators import deep_defaults, defaults
from harmonium.estimators.checkpoint import Stages, stage_of
from harmonium.estimators.piecewise import piecewise
from harmonium.estimators.rbm import RBM
from harmonium.estimators.resumable import has_learned
from harmonium.learning.plan import Plan
from harmonium.model.machine import HIDDEN, VISIBLE, Machine
from harmonium.model.stacks import mirrored


class MirroringRBM(RBM):
    """Starts as the RBM below turned over, where that fits, so that it can only add to what that one has learned."""

    below: Machine

    @property
    def _mirrors(self) -> bool:
        visible = self.below.layers[VISIBLE]
        return visible.units.is_binary and visible.size <= self._structure()[0]

    def _first_machine(self, smoothed_rates: np.ndarray, generator: np.random.Generator) -> Machine:
        fresh = super()._first_machine(smoothed_rates, generator)
        return mirrored(self.below, fresh) if self._mirrors else fresh

    def _plan(self, fixed: dict[str, Any], job: defaults.Job) -> tuple[Plan, int]:
        plan, n_held_out = super()._plan(fixed, job)
        return deep_defaults.refining(plan, fixed) if self._mirrors else plan, n_held_out


def train_stack(rbms: Sequence[RBM], encoding: Encoding, X: Any, sample_weight: Any, stages: Stages | None) -> None:
    """Fit the RBMs in place, lowest first. Each is a stage of the checkpoint, if there is one."""
    rbms[0]._outer_encoding = encoding
    for depth, rbm in enumerate(rbms):
        if depth:
            if isinstance(rbm, MirroringRBM):
                rbm.below = rbms[depth - 1]._machine()
            X, rbm.visible = _hidden_means(rbms[depth - 1], X), "binary"
        rbm.checkpoint = stage_of(stages, f"rbm {depth + 1}")
        rbm.fit(X, sample_weight=sample_weight)
        rbm.checkpoint = None


@piecewise
def _hidden_means(rbm: RBM, X: Any) -> np.ndarray:
    """Gaps go by mean field, as in the finished stack. The chains of `transform` would outlast the training."""
    return rbm._infer(rbm._on_device(), rbm._rows(rbm._encode(X)), HIDDEN).means[HIDDEN]


def complete_stack(rbms: Sequence[RBM]) -> None:
    """After Ctrl-C, give the RBMs that had not begun their starting values. That takes no pass over the rows."""
    for below, rbm in pairwise(rbms):
        if not has_learned(rbm):
            machine = below._machine()
            if isinstance(rbm, MirroringRBM):
                rbm.below = machine
            rbm._set_encoding(Encoding.for_parameters(machine.layers[HIDDEN].size))
            rbm._forget_training()
            rbm._set_machine(
                rbm._first_machine(hidden_rates(below).clip(1e-3, 1 - 1e-3), np.random.default_rng(rbm.random_state))
            )


def hidden_rates(rbm: RBM) -> np.ndarray:
    """The means of an RBM's hidden units, as far as training has seen them."""
    if rbm._training and rbm._training.offsets:
        return rbm._training.offsets[HIDDEN]
    return np.asarray(expit(rbm.hidden_bias_))

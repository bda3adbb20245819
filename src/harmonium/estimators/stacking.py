"""Greedy stacking: each RBM trains on the hidden means of the one below."""

from collections.abc import Sequence
from typing import Any

from harmonium.estimators.checkpoint import Stages, stage_of
from harmonium.estimators.rbm import RBM


def train_stack(rbms: Sequence[RBM], X: Any, sample_weight: Any, stages: Stages | None) -> None:
    """Fit the RBMs in place, lowest first. Each is a stage of the checkpoint, if there is one."""
    for depth, rbm in enumerate(rbms):
        if depth:
            X, rbm.visible = rbms[depth - 1].transform(X), "binary"
        rbm.checkpoint = stage_of(stages, f"rbm {depth + 1}")
        rbm.fit(X, sample_weight=sample_weight)
        rbm.checkpoint = None

"""What "auto" means for directed models. docs/deep-models.md lists the rules."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harmonium.estimators import defaults
from harmonium.learning.plan import Plan
from harmonium.model.machine import Machine

_OF_CHAINS = "method", "n_gibbs_steps", "n_chains"
_OF_OPTIMIZER = "n_epochs", "batch_size", "optimizer", "learning_rate", "momentum", "weight_decay"
_ROWS_PER_RBM_UPDATE = 100
_PRETRAINING_EPOCHS, _TUNING_EPOCHS = 15, 50
_FEWEST_TUNING_UPDATES, _MOST_TUNING_UPDATES = 5_000, 50_000


def autoencoder_sizes(n_units: int) -> tuple[int, ...]:
    width = min(1000, max(64, 4 * n_units))
    return width, width // 2, min(30, max(min(2, n_units), n_units // 8))


def belief_network_sizes(n_units: int) -> tuple[int, ...]:
    return (defaults.hidden_size(n_units),) * 2


def predictor_sizes(n_units: int) -> tuple[int, ...]:
    return (min(500, max(128, 4 * n_units)),) * 2


def dropout(fixed: dict[str, Any], network: Machine) -> list[float]:
    """For the inputs and each hidden layer. Narrow layers have nothing to spare, and real targets need precision."""
    inputs, *hidden, outputs = network.layers
    strength = 1.0 if outputs.units.is_discrete else 0.25
    return [
        fixed.get("input_dropout", strength * min(0.2, max(0, inputs.size - 16) / 240)),
        *(fixed.get("dropout", strength * min(0.3, layer.size / 1000)) for layer in hidden),
    ]


def pretraining(fixed: dict[str, Any], n_rows: int) -> dict[str, Any]:
    """For each RBM of a stack. It only starts the network, so it never outlasts the fine-tuning that was asked for."""
    n_epochs = _epochs_for(n_rows, _ROWS_PER_RBM_UPDATE, _PRETRAINING_EPOCHS, fewest_updates=1_500, most_updates=15_000)
    n_epochs = fixed.get("pretraining_epochs", min(n_epochs, fixed.get("n_epochs", n_epochs)))
    return {"n_epochs": n_epochs, **_given(fixed, _OF_CHAINS)}


def may_overfit_in_pretraining(fixed: dict[str, Any], n_rows: int) -> bool:
    """A small table gets many passes, in which an RBM learns its noise, and so misleads fine-tuning."""
    return not _has_epochs(fixed) and pretraining(fixed, n_rows)["n_epochs"] > _PRETRAINING_EPOCHS


def autoencoder_pretraining(fixed: dict[str, Any], n_rows: int) -> dict[str, Any]:
    """Contrastive divergence learns to reconstruct, where persistent chains learn a distribution."""
    return {"method": "cd", **pretraining(fixed, n_rows)}


def generative_pretraining(fixed: dict[str, Any], n_rows: int) -> dict[str, Any]:
    """A belief network is as good as its RBMs, so left to themselves they train until they stop."""
    return pretraining(fixed, n_rows) if _has_epochs(fixed) else _given(fixed, _OF_CHAINS)


def refining(plan: Plan, fixed: dict[str, Any]) -> Plan:
    """For a model that starts well. At the usual rate, noise would undo more than a short run restores."""
    n_epochs = fixed.get("n_epochs", -(-plan.n_epochs // 8))
    return replace(plan, n_epochs=n_epochs, learning_rate=fixed.get("learning_rate", plan.learning_rate / 6))


def without_copies(weights: np.ndarray, n_possible_rows: float) -> np.ndarray:
    """Whole numbers would repeat a row on both sides of the validation split, where overfitting then goes unseen.

    They stay where training could not spare whole rows: if a few carry much of the weight, or in a table of
    frequencies, whose rows are a good part of all that are possible.
    """
    if n_possible_rows <= 100 * len(weights):
        return weights
    shares = weights / weights.max()
    return shares if shares.sum() >= defaults.FEWEST_ROWS_TO_SPLIT else weights


def backpropagation_plan(fixed: dict[str, Any], network: Machine, n_rows: int, *, streaming: bool) -> Plan:
    batch_size = fixed.get("batch_size", min(256, max(32, n_rows // 200)))
    is_adam = fixed.get("optimizer", "adam") == "adam"
    n_epochs = _epochs_for(n_rows, batch_size, _TUNING_EPOCHS, _FEWEST_TUNING_UPDATES, _MOST_TUNING_UPDATES)
    n_epochs = fixed.get("n_epochs", n_epochs)
    shortfall = 1 if streaming else max(1, _FEWEST_TUNING_UPDATES / (n_epochs * -(-n_rows // batch_size)))
    # Adam moves every weight by about the rate, so short runs need more, and wide layers less.
    sizes = [layer.size for layer in network.layers]
    adam_rate = min(0.004 * shortfall**0.5, 0.01)
    if not streaming:  # Few units need large weights.
        adam_rate = max(adam_rate, min(0.25 / max(sizes[1:-1], default=math.inf), 0.015))
    adam_rate = min(adam_rate, 8 / max(sizes))
    plan = Plan(
        method="backpropagation",
        n_gibbs_steps=0,
        n_chains=0,
        n_epochs=n_epochs,
        batch_size=batch_size,
        optimizer="adam" if is_adam else "sgd",
        learning_rate=adam_rate if is_adam else 0.01,
        momentum=0.9,
        weight_decay=min(1e-3, 0.1 / n_rows),
        centering=False,
        rate_decays=not streaming,
        stops_early="n_epochs" not in fixed,
        last_slack=1.0 if n_epochs > _TUNING_EPOCHS else 2.0,  # Many passes over few rows make a network overconfident.
    )
    return replace(plan, **_given(fixed, _OF_OPTIMIZER))


def relearning(plan: Plan, fixed: dict[str, Any], n_rows: int) -> Plan:
    """For an autoencoder whose stack has overfitted: a longer run, under a stronger prior."""
    n_epochs = _epochs_for(n_rows, plan.batch_size, plan.n_epochs, 2 * _FEWEST_TUNING_UPDATES, _MOST_TUNING_UPDATES)
    return replace(plan, n_epochs=n_epochs, weight_decay=fixed.get("weight_decay", 3 * plan.weight_decay))


def for_few_labels(plan: Plan, fixed: dict[str, Any], n_classes: int) -> Plan:
    """With no rows to hold out, only a prior keeps a classifier modest. Many classes need larger weights."""
    if "n_epochs" in fixed or "weight_decay" in fixed:
        return plan
    return replace(plan, weight_decay=max(plan.weight_decay, 0.01 / n_classes))


def up_down_plan(fixed: dict[str, Any], top: Machine, n_rows: int, *, streaming: bool) -> Plan:
    """The top RBM's own plan, for as long as its pretraining."""
    n_epochs = pretraining({}, n_rows)["n_epochs"]
    own = {"n_epochs": n_epochs, "optimizer": "adam", **_given(fixed, _OF_CHAINS + _OF_OPTIMIZER)}
    plan, _ = defaults.choose_plan(None, own, defaults.Job(top, n_rows, n_rows, False, streaming))
    has_labels = len(top.hidden) > 1
    # Labels have everything to learn, and so has a network whose RBMs were cut short.
    if not (has_labels or streaming or _has_epochs(fixed)):
        plan = refining(plan, own)
    is_left_to_us = not (has_labels or streaming or {"n_epochs", "learning_rate"} & set(fixed))
    plan = replace(plan, calibrates=is_left_to_us and plan.method != "cd")
    # Labels are predicted from grey values as they are; only a likelihood needs binary rows.
    return replace(plan, rate_decays=not streaming, samples_data=not has_labels)


def _has_epochs(fixed: dict[str, Any]) -> bool:
    return "pretraining_epochs" in fixed or "n_epochs" in fixed


def _epochs_for(n_rows: int, batch_size: int, wanted: int, fewest_updates: int, most_updates: int) -> int:
    per_epoch = -(-n_rows // batch_size)
    return -(-min(max(wanted * per_epoch, fewest_updates), most_updates) // per_epoch)


def _given(fixed: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: fixed[name] for name in names if name in fixed}

"""Chains of layers in a model file."""

from collections.abc import Mapping
from typing import Any

from harmonium.estimators.checks import check_parameter
from harmonium.formulas.units import BINARY, Units
from harmonium.model.belief_network import LABELS, BeliefNetwork
from harmonium.model.machine import VISIBLE, Layer, Machine
from harmonium.model.network import Network, chain


def describe_chain(machine: Machine) -> dict[str, Any]:
    return {
        "weights": [coupling.weights for coupling in machine.couplings],
        "biases": [layer.bias for layer in machine.layers],
        "log_precisions": [layer.log_precision for layer in machine.layers],
    }


def restore_chain[Chain: Machine](
    kind: type[Chain], document: dict[str, Any], known_units: Mapping[int, Units]
) -> Chain:
    """Layers are binary, except those whose place, from either end, is in `known_units`. Every shape is checked."""
    layers, n_layers = [], len(document["biases"])
    for k, (bias, log_precision) in enumerate(zip(document["biases"], document["log_precisions"], strict=True)):
        units = known_units.get(k) or known_units.get(k - n_layers) or Units.of(BINARY, len(bias))
        shape = (max(1, int(units.starts[-1])),)
        if log_precision is not None:
            log_precision = check_parameter("log_precisions", log_precision, shape)
        layers.append(Layer(units, check_parameter("biases", bias, shape), log_precision=log_precision))
    if not layers:
        raise ValueError("a network has no layers")
    pairs = zip(document["weights"], layers[:-1], layers[1:], strict=True)
    return kind(tuple(layers), chain([check_parameter("weights", w, (a.size, b.size)) for w, a, b in pairs]))


def describe_belief(belief: BeliefNetwork) -> dict[str, Any]:
    chains = {name: describe_chain(getattr(belief, name)) for name in ("top", "recognition", "generative")}
    return {**chains, "top_rates": belief.top_rates}


def restore_belief(document: dict[str, Any], visible: Units, labels: Units | None) -> BeliefNetwork:
    recognition = restore_chain(Network, document["recognition"], {VISIBLE: visible})
    units = [layer.units for layer in recognition.layers]
    generative = restore_chain(Network, document["generative"], dict(enumerate(reversed(units))))
    top = restore_chain(Machine, document["top"], {VISIBLE: units[-1], **({LABELS: labels} if labels else {})})
    if len(generative.layers) != len(units) or len(top.layers) != LABELS + bool(labels):
        raise ValueError("the belief network's parts differ in depth")
    return BeliefNetwork(
        top, recognition, generative, check_parameter("top_rates", document["top_rates"], (top.layers[VISIBLE].size,))
    )

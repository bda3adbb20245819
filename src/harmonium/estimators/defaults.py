"""What "auto" means. Every rule reads shapes and counts alone; docs/training.md gives the reasons."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harmonium.estimators.checks import check_choice, check_count, check_number, is_auto
from harmonium.formulas.units import CATEGORICAL, GAUSSIAN, Binary, Units
from harmonium.learning.plan import LARGE_MODEL, Plan
from harmonium.model.machine import VISIBLE, Machine

METHODS_WITHOUT_HIDDEN = "exact", "pseudo_likelihood"
COUPLED_HIDDEN_SIZE = 8
HIDDEN_SIZE_FOR_RATINGS = 64
_BATCH_SIZE = 100
_BATCH_SIZE_IN_TURN = 128  # Coupled units are updated for 64 rows at a time.
_N_TEMPERATURES = 12
_MOST_TEMPERED_PARAMETERS = 20_000
_MOST_STATES_UNASKED, _MOST_STATES = 2**20, 2**28  # For method="exact".
_MOST_HELD_OUT = 1_000
FEWEST_ROWS_TO_SPLIT = 40  # Smaller tables are lists of patterns to store, as in a textbook.

_HINTON_2006 = Plan(
    method="cd",
    n_gibbs_steps=1,
    n_chains=_BATCH_SIZE,
    n_epochs=50,
    batch_size=_BATCH_SIZE,
    optimizer="sgd",
    learning_rate=0.1,
    momentum=0.9,
    weight_decay=0.0002,
    centering=False,
    warm_up_epochs=5,
    samples_data=False,
    samples_visible=False,
)


@dataclass(frozen=True)
class Job:
    machine: Machine
    n_rows: int
    n_effective_rows: float
    has_gaps: bool
    streaming: bool  # `partial_fit`: one pass over a part of data whose size and end are unknown.
    is_ratings: bool = False
    effort: float = 1.0
    least_known: float = 1.0  # The share of known cells in the emptiest real column.

    @property
    def n_parameters(self) -> int:
        return sum(parameter.size for parameter in self.machine.parameters)

    @property
    def cannot_overfit(self) -> bool:
        return self.n_rows > 20 * self.n_parameters and not self.streaming


def check_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The training settings that the user has fixed, checked."""
    check_choice("recipe", settings.get("recipe"), (None, "hinton2006"))
    checks: dict[str, Any] = {
        "method": lambda name, value: check_choice(
            name, value, ("auto", "cd", "pcd", "pt", "ptt", *METHODS_WITHOUT_HIDDEN)
        ),
        "inference": lambda name, value: check_choice(name, value, ("gibbs", "mean_field")),
        "optimizer": lambda name, value: check_choice(name, value, ("auto", "adam", "sgd")),
        "centering": lambda name, value: bool(check_choice(name, value, ("auto", True, False))),
        **dict.fromkeys(["n_gibbs_steps", "n_chains", "n_epochs", "batch_size"], check_count),
        **dict.fromkeys(["learning_rate", "weight_decay", "l1"], check_number),
        **dict.fromkeys(["momentum", "validation_fraction"], lambda name, value: check_number(name, value, below=1)),
    }
    return {
        name: check(name, settings[name]) for name, check in checks.items() if not is_auto(settings.get(name, "auto"))
    }


def hidden_size(n_visible: int) -> int:
    return min(500, max(16, 2 * n_visible))


def first_weight_deviation(units: Units, n_hidden: int, n_rows: float) -> float:
    """For a narrow table of real columns, or else 0. Small weights would never split a symmetric column in two."""
    size = len(units.by_unit)
    if not _is_mostly_gaussian(units) or size * n_hidden > _MOST_TEMPERED_PARAMETERS or n_rows < 25 * size:
        return 0.0
    return 2 / math.sqrt(size * max(1, n_hidden / 32))


def first_hidden_bias(n_hidden: int) -> np.ndarray:
    """About √n units start on. Sparse codes learn better, and their sums are shorter."""
    return Binary.field_for_mean(np, np.full(n_hidden, min(0.5, n_hidden**-0.5)))


def amount_of_data(weights: np.ndarray, units: Units) -> float:
    """The number of rows that weighted ones stand for. The heaviest is at least one."""
    weights, total = weights[weights > 0], float(weights.sum())
    if math.isclose(total, 1, rel_tol=1e-4):
        counts = weights / max(weights.min(), 1e-12)
        # Among relative frequencies, or the probabilities of all states, so is the lightest.
        if len(counts) == units.n_joint_states or np.abs(counts - counts.round()).max() < 1e-3:
            return float(counts.sum())
    return total / min(1.0, float(weights.max()))


def held_out_count(recipe: str | None, fixed: dict[str, Any], n_rows: int) -> int:
    if "validation_fraction" in fixed:
        fraction = fixed["validation_fraction"]
        if fraction and n_rows < 2:
            raise ValueError("One sample cannot be split for validation. Set validation_fraction=0.")
        return min(max(round(fraction * n_rows), 1), n_rows - 1) if fraction else 0
    if recipe is not None or "n_epochs" in fixed or n_rows < FEWEST_ROWS_TO_SPLIT:
        return 0
    return min(max(n_rows // 10, 8), _MOST_HELD_OUT)


def choose_plan(recipe: str | None, fixed: dict[str, Any], job: Job) -> tuple[Plan, int]:
    """The plan, and the number of rows to hold out."""
    method, is_validated = (
        _method(recipe, fixed, job),
        (job.machine.hidden and not job.cannot_overfit) or "validation_fraction" in fixed,
    )
    n_held_out = (
        held_out_count(recipe, fixed, job.n_rows) if is_validated and not job.streaming and method != "exact" else 0
    )
    fixed = {name: value for name, value in fixed.items() if name != "validation_fraction"}
    if job.streaming:
        fixed["n_epochs"] = 1
    if recipe == "hinton2006":
        plan = _hinton_2006(fixed, job)
    elif job.is_ratings:
        plan = _for_ratings(fixed, job)
    else:
        plan = _general(method, fixed, replace(job, n_rows=job.n_rows - n_held_out))
    return replace(plan, n_temperatures=_N_TEMPERATURES if method == "pt" else 1, **fixed), n_held_out


def _method(recipe: str | None, fixed: dict[str, Any], job: Job) -> str:
    machine, method = job.machine, fixed.get("method")
    visible, n_states = machine.layers[VISIBLE], machine.layers[VISIBLE].units.n_joint_states
    if method in METHODS_WITHOUT_HIDDEN and (machine.hidden or not visible.units.is_discrete):
        raise ValueError(f"method={method!r} is for BoltzmannMachine(n_hidden=0) on discrete columns. Use 'pcd'.")
    if method == "exact" and (job.has_gaps or n_states > _MOST_STATES):
        raise ValueError(f"method='exact' needs rows without gaps, and at most {_MOST_STATES:,} states. Use 'pcd'.")
    if job.is_ratings:
        if method not in (None, "cd") or machine.layers[-1].step != 1 or not machine.layers[-1].units.is_binary:
            raise ValueError("With absent='unknown', method must be 'cd' and hidden 'binary'.")
        return "cd"
    if method or recipe:
        return method or "cd"
    is_left_to_us = set(fixed) <= {"inference", "l1", "weight_decay"} and not job.streaming
    if is_left_to_us and not machine.hidden and not job.has_gaps and n_states <= _MOST_STATES_UNASKED:
        return "exact"
    # Between two layers of real units, persistent chains can run off to infinity.
    if machine.hidden and not machine.has_discrete_layer:
        return "cd"
    is_free_run = not ({"n_epochs", "learning_rate"} & set(fixed) or job.streaming)
    if not is_free_run or job.n_parameters > job.effort * _MOST_TEMPERED_PARAMETERS:
        return "pcd"
    # Untempered chains never move between the narrow modes of real columns, or the phases of an ordered Ising model.
    if not machine.hidden:
        # The ladder grows with the number of units, however few their edges.
        is_small = max(4 * job.n_parameters, visible.size**2) <= job.effort * _MOST_TEMPERED_PARAMETERS
        return "ptt" if visible.units.is_binary and is_small else "pcd"
    return "pt" if _is_mostly_gaussian(visible.units) else "pcd"


def _is_mostly_gaussian(units: Units) -> bool:
    return bool(2 * np.count_nonzero(units.families == GAUSSIAN) >= len(units.families))


def _hinton_2006(fixed: dict[str, Any], job: Job) -> Plan:
    is_discrete = all(layer.units.is_discrete for layer in job.machine.layers)
    return replace(
        _HINTON_2006,
        n_chains=fixed.get("batch_size", _BATCH_SIZE),
        learning_rate=_HINTON_2006.learning_rate if is_discrete else 0.001,
        warm_up_epochs=0 if "momentum" in fixed else _HINTON_2006.warm_up_epochs,
    )


def _for_ratings(fixed: dict[str, Any], job: Job) -> Plan:
    """An item's weights move only when it is rated, so they need larger steps and no averaging.

    With few users, a full run of such steps would bury the start in noise.
    """
    plan, steps_per_epoch = _general("cd", fixed, job), -(-job.n_rows // fixed.get("batch_size", _BATCH_SIZE))
    adam_rate = 0.01 if "n_epochs" in fixed else min(max(1e-4 * job.n_rows**0.5, 0.003), 0.01)
    rate = adam_rate if plan.optimizer == "adam" else plan.learning_rate
    n_epochs = max(15, -(-2_000 // steps_per_epoch))
    return replace(plan, n_epochs=n_epochs, n_gibbs_steps=1, learning_rate=rate, averages=False, centering=False)


def _general(method: str, fixed: dict[str, Any], job: Job) -> Plan:
    visible = job.machine.layers[VISIBLE]
    n_rows, n_units, is_coupled = job.n_rows, visible.size, visible.couplings is not None
    batch_size = fixed.get("batch_size", _BATCH_SIZE_IN_TURN if is_coupled else _BATCH_SIZE)
    steps_per_epoch = -(-n_rows // batch_size)
    budget = min(max(200 * steps_per_epoch, 10_000), 80_000)
    if len(job.machine.hidden) > 1:
        budget = budget * 2 // 5  # Pretraining has done most of the work.
    if not job.machine.hidden:
        budget = int(min(max(4e9 / job.n_parameters, 1_000), 40_000)) // (3 if method == "pseudo_likelihood" else 1)
    n_epochs = fixed.get("n_epochs", 2_000 if method == "exact" else math.ceil(job.effort * budget / steps_per_epoch))
    n_updates = n_epochs * steps_per_epoch

    # A rate from a textbook or from scikit-learn is meant for plain gradient ascent, and would wreck Adam.
    is_adam = fixed.get("optimizer", "sgd" if "learning_rate" in fixed else "adam") == "adam"
    is_free_run = "n_epochs" not in fixed and "method" not in fixed and job.machine.hidden
    is_cheap = visible.units.is_binary and len(job.machine.hidden) == 1
    is_guarded = is_free_run and is_cheap and not is_coupled and not job.cannot_overfit
    # Adam moves every weight by about the rate, so wide tables with few rows need less, and short runs more.
    adam_rate = min(max((0.5 if is_guarded else 0.2) / n_units, 0.002 if n_rows > 20 * n_units else 0.001), 0.01)
    adam_rate /= max(1, len(job.machine.hidden))  # Faster, neighbouring hidden layers lock each other in one state.
    if not job.streaming:
        adam_rate = min(adam_rate * max(9 if job.cannot_overfit else 1, 10_000 / n_updates) ** 0.5, 0.03)
    # A nearly empty column's gradient is mostly noise. If it is real, weights that wander off make a far, heavy mode.
    safe_rate = max(0.1 * job.least_known, 0.002) * (1 if job.streaming else max(1, 10_000 / n_updates) ** 0.5)
    if adam_rate > safe_rate and is_adam and "learning_rate" not in fixed:
        n_epochs = fixed.get("n_epochs", math.ceil(n_epochs * min(adam_rate / safe_rate, 3)))  # For the other columns.
        adam_rate = safe_rate
    is_left_to_us = not {"n_epochs", "learning_rate"} & set(fixed)
    has_l1_on_demand = bool(is_guarded) and not {"l1", "weight_decay"} & set(fixed)
    return Plan(
        method=method,
        n_gibbs_steps=min(max(200_000 // n_updates, 2), 5 if is_cheap else 2) if is_free_run and method != "pt" else 1,
        n_chains=batch_size,
        n_epochs=n_epochs,
        batch_size=batch_size,
        optimizer="adam" if is_adam else "sgd",
        learning_rate=adam_rate if is_adam else 0.05,
        momentum=0.9 if is_adam and (method == "pseudo_likelihood" or fixed.get("l1")) else 0.0,
        weight_decay=_weight_decay(method, "method" in fixed, job),
        centering=True,
        rate_decays="learning_rate" not in fixed and not job.streaming,
        l1=0.1 / math.sqrt(max(1, job.n_effective_rows)) if has_l1_on_demand else 0.0,
        l1_on_demand=has_l1_on_demand,
        averages=is_left_to_us and job.n_parameters <= LARGE_MODEL and not fixed.get("l1"),
        calibrates=is_left_to_us and method not in ("cd", *METHODS_WITHOUT_HIDDEN),
        stops_early="n_epochs" not in fixed,
        relieves_saturation=is_left_to_us,
    )


def _weight_decay(method: str, is_asked_for: bool, job: Job) -> float:
    """A prior on each weight, which counts for less the more rows there are."""
    units, n_rows = job.machine.layers[VISIBLE].units, job.n_effective_rows
    if job.cannot_overfit or (method == "exact" and is_asked_for):
        return 1e-5
    if job.streaming or (job.machine.hidden and CATEGORICAL not in units.present):
        return 1e-4  # Early stopping guards these.
    if job.machine.hidden:
        return min(max(4 / n_rows, 1e-4), 0.01)  # The weights of rare categories are noise long before the others.
    if CATEGORICAL not in units.present:
        return min(4 / n_rows, 0.1)
    return min(max(units.widths.mean() ** 2 / 10, 2) / n_rows, 0.05) * (4 if method == "pseudo_likelihood" else 1)

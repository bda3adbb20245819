"""What "auto" means. Every rule reads the table's size alone; docs/training.md gives the reasons."""

from dataclasses import replace
from typing import Any

from harmonium.estimators.checks import check_choice, check_count, check_number, is_auto
from harmonium.learning.plan import Plan

_BATCH_SIZE = 100
_MOST_HELD_OUT = 1_000
_FEWEST_ROWS_TO_SPLIT = 40  # Smaller tables are lists of patterns to store, as in a textbook.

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
    samples_visible=False,
)


def check_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The training settings that the user has fixed, checked."""
    check_choice("recipe", settings["recipe"], (None, "hinton2006"))
    checks: dict[str, Any] = {
        "method": lambda name, value: check_choice(name, value, ("auto", "cd", "pcd")),
        "optimizer": lambda name, value: check_choice(name, value, ("auto", "adam", "sgd")),
        "centering": lambda name, value: bool(check_choice(name, value, ("auto", True, False))),
        **dict.fromkeys(["n_gibbs_steps", "n_chains", "n_epochs", "batch_size"], check_count),
        **dict.fromkeys(["learning_rate", "weight_decay"], check_number),
        **dict.fromkeys(["momentum", "validation_fraction"], lambda name, value: check_number(name, value, below=1)),
    }
    return {name: check(name, settings[name]) for name, check in checks.items() if not is_auto(settings[name])}


def hidden_size(n_visible: int) -> int:
    return min(500, max(16, 2 * n_visible))


def first_hidden_rate(n_hidden: int) -> float:
    """About √n units start on. Sparse codes learn better, and their sums are shorter."""
    return min(0.5, n_hidden**-0.5)


def held_out_count(recipe: str | None, fixed: dict[str, Any], n_rows: int) -> int:
    if "validation_fraction" in fixed:
        fraction = fixed["validation_fraction"]
        if fraction and n_rows < 2:
            raise ValueError("One sample cannot be split for validation. Set validation_fraction=0.")
        return min(max(round(fraction * n_rows), 1), n_rows - 1) if fraction else 0
    if recipe is not None or "n_epochs" in fixed or n_rows < _FEWEST_ROWS_TO_SPLIT:
        return 0
    return min(max(n_rows // 10, 8), _MOST_HELD_OUT)


def choose_plan(recipe: str | None, fixed: dict[str, Any], n_rows: int, n_columns: int, *, streaming: bool) -> Plan:
    """`streaming` is `partial_fit`: one pass over a part of data whose size and end are unknown."""
    fixed = {name: value for name, value in fixed.items() if name != "validation_fraction"}
    batch_size = fixed.get("batch_size", _BATCH_SIZE)
    if streaming:
        fixed["n_epochs"] = 1
    if recipe == "hinton2006":
        plan = replace(_HINTON_2006, **{"n_chains": batch_size, **fixed})
        return replace(plan, warm_up_epochs=0) if "momentum" in fixed else plan

    # A rate from a textbook or from scikit-learn is meant for plain gradient ascent, and would wreck Adam.
    is_adam = fixed.get("optimizer", "sgd" if "learning_rate" in fixed else "adam") == "adam"
    steps_per_epoch = -(-n_rows // batch_size)
    n_epochs = fixed.get("n_epochs", -(-min(max(200 * steps_per_epoch, 10_000), 80_000) // steps_per_epoch))
    n_updates = n_epochs * steps_per_epoch
    # Adam moves every weight by about the rate, so wide tables with few rows need less, and short runs more.
    adam_rate = min(max(0.2 / n_columns, 0.002 if n_rows > 20 * n_columns else 0.001), 0.01)
    if not streaming:
        adam_rate = min(adam_rate * max(1, 10_000 / n_updates) ** 0.5, 0.03)
    is_free_run = "n_epochs" not in fixed and "method" not in fixed
    plan = Plan(
        method="pcd",
        n_gibbs_steps=min(max(200_000 // n_updates, 2), 10) if is_free_run else 1,
        n_chains=batch_size,
        n_epochs=n_epochs,
        batch_size=batch_size,
        optimizer="adam" if is_adam else "sgd",
        learning_rate=adam_rate if is_adam else 0.05,
        momentum=0.0,
        weight_decay=0.0001,
        centering=True,
        rate_decays="learning_rate" not in fixed and not streaming,
        averages="n_epochs" not in fixed and "learning_rate" not in fixed,
        stops_early="n_epochs" not in fixed,
    )
    return replace(plan, **fixed)

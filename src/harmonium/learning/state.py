"""Everything beside the parameters that training needs in order to go on. Plain values and arrays only."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class TrainingState:
    seed: int
    n_epochs: int = 0
    n_updates: int = 0
    n_rows_seen: int = 0  # Behind the base rates.
    moments: list[dict[str, np.ndarray]] = field(default_factory=list)  # For each parameter.
    moments_since: int = 0  # The update at which they were zero.
    offsets: list[np.ndarray] = field(default_factory=list)  # For each layer, under centring.
    chains: list[np.ndarray] = field(default_factory=list)  # For each layer, under persistent CD.
    # Under trajectory tempering, for each rung below the model: its parameters and its chains.
    rungs: list[list[np.ndarray]] = field(default_factory=list)
    rung_chains: list[list[np.ndarray]] = field(default_factory=list)
    anchors: np.ndarray | None = None  # A visible state in each mode, if training ended with several.
    pace: float = 1.0  # The factor by which it has slowed the learning rate.
    rounds_on_rung: int = 0  # Of swaps, since it added a rung.


@dataclass
class RunState:
    """How far one call of `fit` has come."""

    n_steps: int = 0
    is_finished: bool = False
    awaits_validation: bool = False  # Ctrl-C does not wait for one.
    records: list[dict[str, float]] = field(default_factory=list)
    # The squared error so far in the present epoch, and the rows it was measured on.
    error: float = 0.0
    n_measured: int = 0
    # Where the model keeps its parameters in the user's variables, from which the way back would round them.
    parameters: list[np.ndarray] = field(default_factory=list)
    averages: list[np.ndarray] = field(default_factory=list)
    # The best validation so far: each held-out row's score, the parameters, and clearly worse ones since.
    best_scores: np.ndarray | None = None
    best_parameters: list[np.ndarray] = field(default_factory=list)
    n_worse: int = 0
    l1_share: float = 0.0  # Of a penalty on demand.

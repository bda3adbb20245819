"""The settings of one training run, with nothing left to choose."""

from dataclasses import dataclass, field

import numpy as np

from harmonium.formulas.optimizers import adam_rate

LARGE_MODEL = 2**24  # Parameters, beyond which extra copies of them are avoided.
_LARGEST_RATE = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Plan:
    method: str  # "cd", "pcd", "pt", "ptt", or without hidden units "pseudo_likelihood" or "exact".
    n_gibbs_steps: int
    n_chains: int
    n_epochs: int
    batch_size: int
    optimizer: str  # "adam" or "sgd".
    learning_rate: float
    momentum: float
    weight_decay: float
    centering: bool
    l1: float = 0.0
    l1_on_demand: bool = False  # Whether that penalty waits until validation shows overfitting.
    inference: str = "gibbs"  # Or "mean_field": how coupled hidden units follow the data.
    n_temperatures: int = 1  # Under "pt", each has `n_chains` chains.
    gains: tuple[float, ...] = ()  # By layer: factors on its field, as in the pretraining of a deep machine.
    rate_decays: bool = False  # Linearly, to zero at the end of the run.
    averages: bool = False  # Whether the result is the parameters' running average.
    stops_early: bool = False  # At the best validation score.
    # Checkpoints compare plans by their repr, which has never held these two.
    last_slack: float = field(default=2.0, repr=False)  # Standard errors by which the last score may trail the best.
    relieves_saturation: bool = field(default=False, repr=False)
    calibrates: bool = False  # Whether the modes' shares are corrected at the end.
    warm_up_epochs: int = 0  # During a model's first epochs, momentum is at most 0.5.
    samples_data: bool = True  # Otherwise grey values enter as they are.
    samples_visible: bool = True  # Otherwise reconstructions are means.

    @property
    def moment_names(self) -> set[str]:
        """The running sums that the optimiser keeps for each parameter."""
        if self.optimizer == "adam":
            return {"mean", "square"} if self.momentum else {"square"}
        return {"velocity"} if self.momentum else set()

    @property
    def dust(self) -> float:
        """Smaller weights end as zeros. Under L1, the batches' noise lifts those even as the rate dies away."""
        is_asked_for = self.l1 > 0 and not self.l1_on_demand
        return self.learning_rate / 2 if is_asked_for and self.rate_decays and self.optimizer == "adam" else 0.0

    def schedule(
        self, share_done: np.ndarray, epochs: np.ndarray, n_updates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rate and momentum at steps this far through the run, in these epochs of the model's life."""
        rates = self.learning_rate * (1 - share_done * self.rate_decays)
        momenta = np.where(epochs < self.warm_up_epochs, min(0.5, self.momentum), self.momentum)
        if self.optimizer == "adam":
            rates = adam_rate(rates, momenta, n_updates)
        return np.minimum(rates, _LARGEST_RATE), momenta

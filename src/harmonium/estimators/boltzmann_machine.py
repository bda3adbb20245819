"""The general Boltzmann machine, which without hidden units is an Ising or Potts model."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from harmonium.estimators import defaults
from harmonium.estimators.checkpoint import digest_of
from harmonium.estimators.checks import check_count, check_memory, check_parameter, check_seed
from harmonium.estimators.graphs import check_couplings, check_mask, on_graph
from harmonium.estimators.shallow import ShallowModel
from harmonium.model.contacts import pair_scores
from harmonium.model.finiteness import with_finite_visible_couplings
from harmonium.model.machine import HIDDEN, VISIBLE, Machine
from harmonium.model.matrices import dense, fastest_form, scaled
from harmonium.sampling.low_energy import cooling_schedule, lowest_states

_BYTES_PER_COUPLING = 5 * 4  # In training: the couplings, the optimiser's sums and the result.
_LARGEST_DENSE_DEFAULT = 2**24


class BoltzmannMachine(ShallowModel):
    """A Boltzmann machine with any graph: E(v, h) = −vᵀWh − ½ vᵀLv − ½ hᵀJh − aᵀv − bᵀh.

    The settings that are not listed here are those of `RBM`.

    Args:
        n_hidden: Hidden units; 0 gives an Ising or Potts model. By default 8, and 0 for an alignment.
        inference: How coupled hidden units follow the data in training: "gibbs" or "mean_field".
        weight_mask, visible_mask, hidden_mask: Which entries of W, L and J are learned; the others are zero.
            A 0/1 matrix, dense or sparse, with one row for each column of the data or hidden unit; or False for none.
        method: "pcd", "cd", "pt" or "ptt"; without hidden units also "exact" and "pseudo_likelihood".
        weight_decay, l1: The L2 and L1 penalties on each entry of W and each pair in L and J.

    Attributes:
        visible_couplings_, hidden_couplings_: L and J, which are sparse matrices if their masks are.

    Example:
        >>> spins = np.repeat([[1, 1], [-1, -1], [1, -1], [-1, 1]], [45, 45, 5, 5], axis=0)
        >>> ising = BoltzmannMachine(0, visible="spin", method="exact").fit(spins)
        >>> round(float(ising.visible_couplings_[0, 1]), 2)  # artanh 0.8
        1.1
    """

    _PARAMETERS = *ShallowModel._PARAMETERS, "visible_couplings", "hidden_couplings"
    _FEWEST_HIDDEN = 0
    visible_couplings_: Any
    hidden_couplings_: Any

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        visible: Any = "auto",
        hidden: str = "binary",
        inference: str = "gibbs",
        weight_mask: Any = None,
        visible_mask: Any = None,
        hidden_mask: Any = None,
        sequence_identity: float | str | None = "auto",
        effort: float | str = "medium",
        method: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        l1: float = 0.0,
        centering: bool | str = "auto",
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = None,
        device: str = "cpu",
        n_threads: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.n_hidden = n_hidden
        self.visible = visible
        self.hidden = hidden
        self.inference = inference
        self.weight_mask = weight_mask
        self.visible_mask = visible_mask
        self.hidden_mask = hidden_mask
        self.sequence_identity = sequence_identity
        self.effort = effort
        self.method = method
        self.n_gibbs_steps = n_gibbs_steps
        self.n_chains = n_chains
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.l1 = l1
        self.centering = centering
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        weights: Any,
        visible_bias: Any,
        hidden_bias: Any,
        *,
        visible_couplings: Any = None,
        hidden_couplings: Any = None,
        visible_variance: Any = None,
        categories: Any = None,
        **settings: Any,
    ) -> Self:
        """A fitted model with copies of these parameters, as in `RBM.from_parameters`.

        Without hidden units, `weights` and `hidden_bias` are None or empty. Couplings may be sparse.
        """
        weights = check_parameter("weights", np.zeros((np.size(visible_bias), 0)) if weights is None else weights)
        return cls(**{"n_hidden": weights.shape[1], **settings})._take_parameters(
            weights,
            visible_bias,
            () if hidden_bias is None else hidden_bias,
            visible_variance,
            categories,
            visible_couplings_=_copy_or_zeros(visible_couplings, weights.shape[0]),
            hidden_couplings_=_copy_or_zeros(hidden_couplings, weights.shape[1]),
        )

    @classmethod
    def from_qubo(cls, Q: Any, **settings: Any) -> Self:
        """The model whose energy is xᵀQx over 0/1 vectors. `Q` is full or triangular, dense or sparse."""
        matrix: Any = sparse.csr_array(Q, dtype=np.float64) if sparse.issparse(Q) else np.asarray(Q, np.float64)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"Q must be a square matrix, not of shape {matrix.shape}.")
        entries = matrix.data if sparse.issparse(matrix) else matrix
        check_parameter("Q", entries, entries.shape)
        diagonal = matrix.diagonal()
        couplings = (sparse.diags_array if sparse.issparse(matrix) else np.diag)(2 * diagonal) - matrix - matrix.T
        if settings.get("visible", "binary") != "binary":
            raise ValueError("A QUBO is over 0/1 units. Leave `visible` out, and convert the model with as_spin.")
        return cls.from_parameters(None, -diagonal, None, visible_couplings=couplings, **settings)

    def coupling_scores(self) -> np.ndarray:
        """How strongly each pair of columns is coupled, with the average-product correction: sites × sites.

        Gaussian columns count in standard deviations, so the scores do not depend on their units.
        """
        return pair_scores(self._standardised_couplings(), self.encoding_.units, skip_first_state=bool(self.alphabet_))

    def anneal(self, n_runs: int = 100, n_steps: int = 1000, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Seek low energies by `n_runs` coolings of `n_steps` sweeps. Return their visible states and E, best first."""
        machine, n_runs = self._on_device(), check_count("n_runs", n_runs)
        if not all(layer.units.is_discrete for layer in machine.layout.layers):
            raise ValueError("anneal needs binary, spin or categorical units.")
        betas = cooling_schedule(machine.layout, check_count("n_steps", n_steps))
        states = lowest_states(
            machine, betas, n_runs, check_seed(self.random_state if random_state is None else random_state)
        )
        energies = -machine.layout.log_weight(states)
        order = np.argsort(energies, kind="stable")
        return self.encoding_.decode(states[VISIBLE][order].astype(np.float32), states=True), energies[order]

    def _standardised_couplings(self) -> Any:
        """`visible_couplings_` with Gaussian columns in standard deviations. Spins stay ±1."""
        check_is_fitted(self)
        units = self.encoding_.units
        couplings = check_couplings("visible_couplings_", self.visible_couplings_, units)
        deviations = np.where(units.is_real, self.encoding_.scale, 1)
        return scaled(couplings, deviations, deviations) if units.is_real.any() else couplings

    def _default_n_hidden(self) -> int:
        return 0 if self.alphabet_ or self.method in defaults.METHODS_WITHOUT_HIDDEN else defaults.COUPLED_HIDDEN_SIZE

    def _structure(self) -> tuple[Any, ...]:
        masks = self._masks(len(self.hidden_bias_) if self.history_ else super()._structure()[0])
        return *super()._structure(), [None if mask is None else digest_of(mask.nonzero()) for mask in masks]

    def _masks(self, n_hidden: int) -> tuple[Any, Any, Any]:
        n_sites = len(self.encoding_.widths)
        return (
            check_mask("weight_mask", self.weight_mask, (n_sites, n_hidden)),
            check_mask("visible_mask", self.visible_mask, (n_sites, n_sites), symmetric=True),
            check_mask("hidden_mask", self.hidden_mask, (n_hidden, n_hidden), symmetric=True),
        )

    def _public_machine(self) -> Machine:
        machine, layers = super()._public_machine(), []
        for layer, name in zip(machine.layers, ("visible_couplings_", "hidden_couplings_"), strict=False):
            layers.append(
                replace(layer, couplings=fastest_form(check_couplings(name, getattr(self, name), layer.units)))
            )
        if machine.hidden and not layers[HIDDEN].units.is_discrete and layers[HIDDEN].couplings is not None:
            raise ValueError(f"hidden_couplings_ must be zero: {self.hidden_units_} hidden units cannot be coupled.")
        return replace(machine, layers=tuple(layers))

    def _set_public_machine(self, machine: Machine) -> None:
        super()._set_public_machine(machine)
        self.hidden_couplings_ = np.zeros((0, 0))
        for layer, name in zip(machine.layers, ("visible", "hidden"), strict=False):
            couplings = _copy_or_zeros(None, layer.size) if layer.couplings is None else layer.couplings
            if sparse.issparse(getattr(self, f"{name}_mask")):
                couplings = sparse.csr_array(couplings)
            elif layer.size**2 <= _LARGEST_DENSE_DEFAULT:
                couplings = dense(couplings)
            setattr(self, f"{name}_couplings_", couplings)

    def _to_train(self, machine: Machine) -> Machine:
        weight_mask, *masks = self._masks(machine.layers[HIDDEN].size if machine.hidden else 0)
        layers = []
        for k, (layer, mask) in enumerate(zip(machine.layers, masks, strict=False)):
            if mask is None:
                job = f"Training {layer.size:,} × {layer.size:,} couplings"
                check_memory(job, _BYTES_PER_COUPLING * layer.size**2, "Use fewer units, or a sparse mask.")
            layers.append(on_graph(layer, mask) if k == VISIBLE or layer.units.is_discrete else layer)
        if weight_mask is None or not machine.hidden:
            return replace(machine, layers=tuple(layers))
        (coupling,), mask = machine.couplings, layers[VISIBLE].units.spread(dense(weight_mask), 0)
        return Machine(tuple(layers), (replace(coupling, weights=coupling.weights * mask, mask=mask),))

    def _finished(self, machine: Machine) -> Machine:
        return with_finite_visible_couplings(super()._finished(machine))


def _copy_or_zeros(couplings: Any, size: int) -> Any:
    if couplings is None:
        return sparse.csr_array((size, size)) if size**2 > _LARGEST_DENSE_DEFAULT else np.zeros((size, size))
    return couplings.copy() if sparse.issparse(couplings) else np.array(couplings)

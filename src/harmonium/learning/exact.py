"""Maximum likelihood for a small model without hidden units, with every moment enumerated."""

from dataclasses import replace

import numpy as np
from scipy import sparse
lazy from scipy import optimize

from harmonium.backends import Backend, Rows
from harmonium.learning.epochs import Pool
from harmonium.learning.interrupts import Interrupt
from harmonium.learning.plan import Plan
from harmonium.likelihood.enumeration import Listing
from harmonium.model.machine import VISIBLE, DeviceMachine, Machine
from harmonium.model.matrices import dense, strips
from harmonium.sampling.batches import Pass, pieces


def fit_exactly(
    backend: Backend, machine: Machine, rows: Rows, pool: Pool, plan: Plan, interrupt: Interrupt
) -> tuple[Machine, list[float]]:
    """The model, and the penalised mean log-likelihood after each iteration of L-BFGS."""
    (layer,) = machine.layers
    start = np.zeros((layer.size,) * 2) if layer.couplings is None else layer.couplings
    is_sparse = sparse.issparse(start)
    i, j = (
        sparse.triu(start).coords
        if is_sparse
        else np.nonzero(np.triu(layer.learned_pairs()) & (layer.couplings is not None))
    )
    means, products = _data_moments(DeviceMachine(backend, machine), rows, pool)
    decay, l1 = plan.weight_decay / layer.step**4, plan.l1 / layer.step**2

    # The variables are the centred biases, then the couplings' positive and negative parts, which makes L1 smooth.
    def unpack(variables: np.ndarray) -> tuple[Machine, np.ndarray]:
        centred, (up, down) = variables[: layer.size], variables[layer.size :].reshape(2, -1)
        couplings = np.zeros((layer.size,) * 2)
        couplings[i, j] = couplings[j, i] = up - down
        return Machine((replace(layer, bias=centred - couplings @ means, couplings=couplings),), ()), up - down

    def loss(variables: np.ndarray) -> tuple[float, np.ndarray]:
        trial, strengths = unpack(variables)
        log_z, model_means, model_products = _model_moments(trial)
        value = log_z - trial.layers[VISIBLE].bias @ means - strengths @ products[i, j]
        value += 0.5 * decay * strengths @ strengths + l1 * variables[layer.size :].sum()
        gap = model_means - means
        slope = model_products[i, j] - products[i, j] - gap[i] * means[j] - means[i] * gap[j] + decay * strengths
        return value, np.concatenate([gap, l1 + slope, l1 - slope])

    scores: list[float] = []

    def note(intermediate_result: optimize.OptimizeResult) -> None:
        scores.append(-float(intermediate_result.fun))
        if interrupt.is_pressed:
            raise StopIteration

    first = dense(start)[i, j]
    result = optimize.minimize(
        loss,
        np.concatenate([layer.bias + dense(start) @ means, first.clip(0), (-first).clip(0)]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(None, None)] * layer.size + [(0, None) if l1 else (None, None)] * (2 * len(i)),
        callback=note,
        options={"maxiter": plan.n_epochs, "gtol": 1e-7, "ftol": 1e-13},
    )
    return unpack(result.x)[0], scores


def _data_moments(machine: DeviceMachine, rows: Rows, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    means, products = np.zeros(rows.n_columns), np.zeros((rows.n_columns,) * 2)
    for shares in pool.shares(rows.n_rows):
        for piece in pieces(np.flatnonzero(shares), rows.n_columns):
            batch = Pass(machine, rows, subset=piece)
            states = batch.collect(batch.current[VISIBLE])
            # Small products leave NumPy's BLAS threads asleep, which would spin against those of SciPy's optimiser.
            for strip in strips(len(piece)):
                weighted = states[strip].T * shares[piece[strip]]
                means += weighted.sum(axis=1)
                products += weighted @ states[strip]
    return means, products


def _model_moments(machine: Machine) -> tuple[float, np.ndarray, np.ndarray]:
    listing = Listing(machine, sums_out=False)
    outer, p = map(np.vstack, zip(*listing.pieces(), strict=True))
    peak = p.max()
    p -= peak
    total = np.exp(p, out=p).sum()
    inner, across = listing.inner, outer.T @ p @ listing.inner
    products = (
        np.block([[inner.T * p.sum(axis=0) @ inner, across.T], [across, outer.T * p.sum(axis=1) @ outer]]) / total
    )
    return float(peak + np.log(total)), np.diag(products), products

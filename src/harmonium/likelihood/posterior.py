"""Sum out what a row leaves open, its hidden units and its gaps: exactly where that is cheap, else by mean field.

The route depends on the model and on the row's own gaps, never on the other rows.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from harmonium.backends import Rows
from harmonium.formulas.units import BINARY, Units
from harmonium.likelihood.enumeration import all_states
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Machine
from harmonium.model.matrices import cached_runs
from harmonium.sampling.batches import Pass, pieces
from harmonium.sampling.mean_field import TOLERANCE, MeanField

MEAN_FIELD_SWEEPS = 240
_SWEEPS_BETWEEN_CHECKS = 3
_MOST_HIDDEN_STATES = 2**14
# Rough counts of multiplications that one row with gaps may cost.
_MOST_WORK = 2**21
_WORK_PER_COMPLETION = 2**9


@dataclass
class Posterior:
    log_weights: np.ndarray  # log Σ exp(−E) over all that is open, without the machine's constant.
    means: dict[int, np.ndarray]  # For the layers that were asked for. Known visible cells stay as they are.
    is_bound: bool = False  # Whether mean field made some of the log-weights lower bounds.
    n_unsettled: int = 0  # The rows on which it did not converge.


class Inference:
    """`layers` are those whose means are wanted, and `weighs` says whether the log-weights are."""

    def __init__(
        self, machine: DeviceMachine, visible_base: np.ndarray, layers: tuple[int, ...], *, weighs: bool
    ) -> None:
        self.machine, self.layout, self.layers, self.weighs = machine, machine.layout, layers, weighs
        self._visible_base, self._units = visible_base, machine.layout.layers[VISIBLE].units
        is_shallow = len(self.layout.hidden) == 1
        self._n_hidden_states = self.layout.layers[HIDDEN].units.n_joint_states if is_shallow else np.inf

    def of_rows(self, rows: Rows, subset: np.ndarray | None = None, *, binarise: bool = False) -> Posterior:
        if rows.gaps is None and self.layout.has_independent_hidden:
            return self._of_complete_rows(Pass(self.machine, rows, binarise=binarise, subset=subset))
        subset = np.arange(rows.n_rows) if subset is None else subset
        found = self._empty(len(subset))
        for places in pieces(np.arange(len(subset)), sum(self.machine.sizes)):
            _put(found, places, self.of_states(*unit_states(self.machine, rows, subset[places], binarise=binarise)))
        return found

    def needs_mean_field(self, gaps: np.ndarray) -> np.ndarray:
        """For each row. `gaps` is true for each of its missing sites."""
        return ~self._listable_gaps(gaps)[1] & (not self._lists_hidden)

    def of_states(self, states: np.ndarray, gaps: np.ndarray) -> Posterior:
        counts, by_gaps = self._listable_gaps(gaps)
        rest = self._over_hidden if self._lists_hidden else self._by_mean_field
        if not by_gaps.any():
            return rest(states, gaps)

        found = self._empty(len(states))
        if len(places := np.flatnonzero(~by_gaps)):
            _put(found, places, rest(states[places], gaps[places]))
        places = np.flatnonzero(by_gaps)
        ends = np.cumsum(counts[places]) * sum(self.machine.sizes) // 2**22
        for piece in np.split(places, np.flatnonzero(np.diff(ends)) + 1):
            _put(found, piece, self._over_gaps(states[piece], gaps[piece], counts[piece].astype(np.int64)))
        return found

    @property
    def _lists_hidden(self) -> bool:
        is_cheap = self._n_hidden_states * self.machine.sizes[VISIBLE] <= _MOST_WORK
        return is_cheap and not self.machine.is_coupled(VISIBLE)

    def _listable_gaps(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of ways to complete each row, and whether they are few enough."""
        bits = np.log2(np.where(self._units.n_states, self._units.n_states, 2.0**99))
        # Not by BLAS, whose threads would go on spinning beside the kernels'.
        counts = np.exp2(np.einsum("rs,s->r", gaps, bits).clip(max=99)).round()
        work: float = _WORK_PER_COMPLETION + sum(p.size for p in self.layout.parameters)
        if not self.layout.has_independent_hidden:
            work += np.inf if self._n_hidden_states > _MOST_HIDDEN_STATES else 16 * self._n_hidden_states
        return counts, (counts <= max(1, _MOST_WORK / work)) & np.isfinite(work)

    def _empty(self, n_rows: int) -> Posterior:
        return Posterior(
            np.zeros(n_rows), {k: np.empty((n_rows, self.machine.sizes[k]), np.float32) for k in self.layers}
        )

    def _of_complete_rows(self, batch: Pass) -> Posterior:
        tally = self.machine.backend.tally(batch.n_slots, max(self.machine.sizes))
        if self.weighs:
            batch.add_own_terms(tally, VISIBLE)
        for layer in self.layout.hidden:
            fields = batch.compute_field(layer)
            if self.weighs:
                batch.program.add_log_normalisers(tally, fields, self.machine.inner[layer])
            if layer in self.layers:
                batch.activate(layer, draw=False, means=True)
        means = {k: batch.output(batch.current[k]) for k in self.layers}
        batch.run()
        return Posterior(tally.numpy()[: batch.n_rows], means)

    def _over_gaps(self, states: np.ndarray, gaps: np.ndarray, counts: np.ndarray) -> Posterior:
        """List every way to complete each row."""
        completions, firsts = _completions(self._units, states, gaps, counts), np.cumsum(counts) - counts
        each = Inference(self.machine, self._visible_base, self.layers, weighs=True)
        if self.layout.has_independent_hidden:
            found = each.of_rows(self.machine.backend.rows(completions))
        else:
            found = each._over_hidden(completions, np.zeros((len(completions), 0), bool))
        log_weights = np.logaddexp.reduceat(found.log_weights, firsts)
        shares = np.exp(found.log_weights - np.repeat(log_weights, counts))[:, None]
        return Posterior(log_weights, {k: np.add.reduceat(shares * x, firsts) for k, x in found.means.items()})

    def _over_hidden(self, states: np.ndarray, gaps: np.ndarray) -> Posterior:
        """List the hidden states. Given one, the gaps are independent."""
        (visible, hidden), weights = self.layout.layers, self.layout.couplings[0].weights.astype(np.float64)
        listed, found, has_gaps = all_states(hidden.units), self._empty(len(states)), gaps.any()
        own_terms = hidden.log_weight(listed)
        if has_gaps:
            fields = visible.bias + listed @ weights.T
            sums, fillings = (f(fields, visible.precision) for f in (visible.units.log_normaliser, visible.units.mean))
        for rows in pieces(np.arange(len(states)), 8 * len(listed)):
            x = states[rows].astype(np.float64)
            shares = x @ weights @ listed.T + own_terms + (gaps[rows] @ sums.T if has_gaps else 0)
            peaks = shares.max(axis=1, keepdims=True)
            totals = np.exp(shares - peaks, out=shares).sum(axis=1, keepdims=True)
            found.log_weights[rows] = (peaks + np.log(totals))[:, 0] + visible.log_weight(x)
            if HIDDEN in self.layers:
                found.means[HIDDEN][rows] = shares @ listed / totals
            if VISIBLE in self.layers:
                found.means[VISIBLE][rows] = x + (
                    self._units.spread(gaps[rows]) * (shares @ fillings) / totals if has_gaps else 0
                )
        return found

    def _by_mean_field(self, states: np.ndarray, gaps: np.ndarray) -> Posterior:
        means, is_unsettled = self._mean_field(states, gaps, MEAN_FIELD_SWEEPS // 8)
        if len(slow := np.flatnonzero(is_unsettled)):
            later, is_unsettled = self._mean_field(states[slow], gaps[slow], MEAN_FIELD_SWEEPS)
            for layer, settled in zip(means, later, strict=True):
                if layer is not states:
                    layer[slow] = settled
        if not self.weighs:
            bounds = np.zeros(len(states))
        elif gaps.any() or not all(self.layout.layers[k].units.is_binary for k in self.layout.hidden):
            bounds = _mean_field_bound(self.layout, means, gaps)
        else:
            bounds = _binary_mean_field_bound(self.machine, means)
        return Posterior(bounds, {k: means[k] for k in self.layers}, True, int(is_unsettled.sum()))

    def _mean_field(self, states: np.ndarray, gaps: np.ndarray, n_sweeps: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Each layer's means, and whether each row's were still moving."""
        backend, moving = self.machine.backend, [*self.layout.hidden]
        batch = Pass(self.machine, backend.rows(states))
        if gaps.any():
            free = batch.read_gaps(backend.rows(np.ascontiguousarray(self._units.spread(gaps)).view(np.uint8)))
            batch.clamps[VISIBLE] = free, batch.current[VISIBLE]
            batch.start_from(VISIBLE, backend.parameter(self._visible_base), draw=False)
            moving.append(VISIBLE)
        mean_field, later = MeanField(batch, moving), backend.program()
        mean_field.record_sweeps(batch.program, _SWEEPS_BETWEEN_CHECKS - 1)
        mean_field.record_sweeps(later, _SWEEPS_BETWEEN_CHECKS)
        totals = backend.tally(batch.values[VISIBLE].n_rows, max(self.machine.sizes))
        for program, changes in itertools.product([batch.program, later], mean_field.changes.values()):
            program.add_linear_terms(totals, changes, changes)
        means, ending = [states] * len(self.machine.sizes), backend.program()
        for k in moving:
            means[k] = np.empty((len(states), self.machine.sizes[k]), np.float32)
            ending.write(batch.current[k], means[k])

        motions, before = [], totals.numpy().copy()
        for step in range(batch.n_steps):
            for program in [batch.program, *[later] * (n_sweeps // _SWEEPS_BETWEEN_CHECKS - 1)]:
                program.run(step, step + 1)
                motion, before = (now := totals.numpy().copy()) - before, now
                if not motion.any():  # Further sweeps would change no bit.
                    break
            ending.run(step, step + 1)
            motions.append(motion)
        return means, np.concatenate(motions)[: len(states)] > (50 * TOLERANCE) ** 2


def unit_states(
    machine: DeviceMachine, rows: Rows, subset: np.ndarray, *, binarise: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' states, and which of their sites are gaps."""
    batch, first_units = Pass(machine, rows, binarise=binarise, subset=subset), machine.inner[VISIBLE].units.starts[:-1]
    gaps = None if rows.gaps is None else batch.output(batch.read_gaps(rows.gaps))
    states = batch.collect(batch.current[VISIBLE])
    return states, np.zeros((len(subset), len(first_units)), bool) if gaps is None else gaps[:, first_units] > 0


def _put(whole: Posterior, places: np.ndarray, part: Posterior) -> None:
    whole.log_weights[places] = part.log_weights
    for k, means in part.means.items():
        whole.means[k][places] = means
    whole.is_bound, whole.n_unsettled = whole.is_bound or part.is_bound, whole.n_unsettled + part.n_unsettled


def _completions(units: Units, states: np.ndarray, gaps: np.ndarray, counts: np.ndarray) -> np.ndarray:
    owners = np.repeat(np.arange(len(states)), counts)
    completions, numbers = states[owners], np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    for site, n_states in zip(np.flatnonzero(gaps.any(axis=0)), units.n_states[gaps.any(axis=0)], strict=True):
        rows = np.flatnonzero(gaps[owners, site])
        numbers[rows], digits = np.divmod(numbers[rows], n_states)
        if units.families[site] == BINARY:
            completions[rows, units.starts[site]] = digits
        else:
            completions[rows, units.starts[site] + digits] = 1
    return completions


def _binary_mean_field_bound(machine: DeviceMachine, means: list[np.ndarray]) -> np.ndarray:
    """`_mean_field_bound` on the device, where only binary hidden units are open: their means give their entropy."""
    batch = Pass(machine, machine.backend.rows(means[VISIBLE]))
    tally = machine.backend.tally(batch.n_slots, max(machine.sizes))
    couplings = list(zip(machine.layout.couplings, machine.upward, strict=True))
    batch.add_own_terms(tally, VISIBLE)
    for k in machine.layout.hidden:
        batch.read(k, machine.backend.rows(means[k]))
        batch.add_own_terms(tally, k)
        from_below = [(batch.current[c.below], w) for c, w in couplings if c.above == k]
        no_bias = machine.backend.zeros((machine.sizes[k],))
        batch.program.field(batch.values[k], no_bias, from_below)
        batch.program.add_linear_terms(tally, batch.current[k], batch.values[k])
    batch.run()
    entropy = sum(map(_binary_entropy, means[HIDDEN:]))
    return np.asarray(tally.numpy()[: batch.n_rows] + entropy)


def _binary_entropy(means: np.ndarray) -> np.ndarray:
    """Of each row of independent units."""
    entropy = np.zeros(len(means))
    for rows in cached_runs(means):
        for share in means[rows], 1 - means[rows]:
            entropy[rows] -= np.einsum("ru,ru->r", share, np.log(share + np.float32(1e-30)))
    return entropy


def _mean_field_bound(machine: Machine, means: list[np.ndarray], gaps: np.ndarray) -> np.ndarray:
    """The mean of −E plus the entropy, under independent units with the fields that `means` give them."""
    states, entropy = [], np.zeros(len(gaps))
    for k, (layer, field) in enumerate(zip(machine.layers, machine.fields(means), strict=True)):
        units, is_open = layer.units, gaps if k == VISIBLE else np.ones((1, layer.size), bool)
        mean = units.mean(field, layer.precision)
        # With the last term, which log_weight takes back, this also covers the variance of real units.
        own = units.sum(mean * (0.5 * units.is_real * layer.precision * mean - field))
        entropy += ((units.log_normaliser(field, layer.precision) + own) * is_open).sum(axis=1)
        states.append(np.where(units.spread(is_open), mean, means[k]))
    return replace(machine, constant=0.0).log_weight(states) + entropy

"""Update a layer's sites in turn, as couplings within it and categorical sites require. Here units are rows.

A panel of sites is drawn all at once, then again with the changes of its earlier sites taken into account, and so on
until nothing changes. With the random numbers held, that is exactly the sweep in turn, and takes few rounds.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from harmonium.backends.pytorch import namespace as xp
from harmonium.backends.pytorch.buffers import Inner
from harmonium.formulas.tempering import tempered
from harmonium.formulas.units import BINARY, CATEGORICAL, GAUSSIAN, Binary, Gaussian

_SITES = 64


class Conditions(NamedTuple):
    """Of one sweep. Without `chances`, units are set to their means."""

    fields: Tensor
    base: Tensor
    beta: Tensor
    chances: Tensor | None
    free: Tensor | None
    metropolis: bool


class Panel:
    def __init__(self, inner: Inner, first: int) -> None:
        units, upload = inner.units, inner.device.upload
        self.inner, self.sites = inner, slice(first, first + _SITES)
        widths, families = units.widths[self.sites], units.families[self.sites]
        self.units = slice(int(units.starts[first]), int(units.starts[first] + widths.sum()))
        self.present = set(families.tolist())
        site = np.repeat(np.arange(len(widths)), widths)
        self.site, self.family = upload(site), upload(families[site, None])
        # Categorical sites are padded to one width. Each unit has its slot among those.
        self.shape = len(widths), int(widths.max())
        level = np.arange(len(site)) - (np.cumsum(widths) - widths)[site]
        self.slot, self.level = upload(site * self.shape[1] + level), upload(level[:, None])
        self.last_level = upload(widths[:, None] - 1)
        if inner.matrix is not None:
            self.entries = slice(*inner.matrix.indptr[[self.units.start, self.units.stop]].tolist())

    def update(self, states: Tensor, means: Tensor, given: Conditions) -> None:
        old, fields = states[self.units].clone(), given.fields[self.units]
        if self.inner.values is None:
            states[self.units], means[self.units] = self._activated(fields, old, given)
            return
        outside, within = self._couplings(states)
        fields, within, new = fields + outside, within * (self.site < self.site[:, None]), old
        for _ in range(self.shape[0]):
            before, (new, mean) = new, self._activated(torch.addmm(fields, within, new - old), old, given)
            if torch.equal(before, new):
                break
        states[self.units], means[self.units] = new, mean

    def _couplings(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The fields from the whole layer, and the couplings among the panel's own units."""
        assert self.inner.values
        values, size = self.inner.values.values, len(self.site)
        if not self.inner.is_sparse:
            return values[self.units] @ states, values[self.units, self.units]
        graph, strengths = self.inner.graph, values[self.entries]
        neighbours, starts = graph.neighbours[self.entries], graph.starts[self.units] - self.entries.start
        within = states.new_zeros((size, size + 2))  # The outer columns take the entries that lead elsewhere.
        columns = (neighbours - self.units.start + 1).clip(0, size + 1)
        within[graph.owners[self.entries] - self.units.start, columns] = strengths
        return sparse_product(starts, neighbours, strengths, states), within[:, 1:-1]

    def _activated(self, fields: Tensor, old: Tensor, given: Conditions) -> tuple[Tensor, Tensor]:
        fields = tempered(fields, given.base[self.units, None], given.beta)
        chances = None if given.chances is None else given.chances[self.sites]
        first, *others = self.present
        new, means = self._of_family(first, fields, old, chances, given)
        for family in others:
            pairs = zip(self._of_family(family, fields, old, chances, given), (new, means), strict=True)
            new, means = (torch.where(self.family == family, *pair) for pair in pairs)
        return new if given.free is None else torch.where(given.free[self.units] > 0, new, old), means

    def _of_family(
        self, family: int, fields: Tensor, old: Tensor, chances: Tensor | None, given: Conditions
    ) -> tuple[Tensor, Tensor]:
        if family == CATEGORICAL:
            slots = fields.new_full((self.shape[0] * self.shape[1], fields.shape[1]), -torch.inf)
            slots[self.slot] = fields
            shares = slots.unflatten(0, self.shape).softmax(1)
            means = shares.flatten(0, 1)[self.slot]
            if chances is None:
                return means, means
            chosen = (shares.cumsum(1) < chances[:, None]).sum(1).minimum(self.last_level)
            return (chosen[self.site] == self.level).float(), means
        if family == GAUSSIAN:
            precision = tempered(self.inner.log_precision.values[self.units, None].exp(), 1.0, given.beta)
            means = Gaussian.mean(xp, fields, precision)
            return means if chances is None else Gaussian.draw(xp, fields, precision, chances[self.site]), means
        assert family == BINARY
        if given.metropolis and chances is not None:
            accepted = Binary.metropolis_chance(xp, fields, old)
            return ((old != 0) ^ (chances[self.site] <= accepted)).float(), accepted
        means = Binary.mean(xp, fields)
        return means if chances is None else (chances[self.site] <= means).float(), means


def panels(inner: Inner) -> list[Panel]:
    return [Panel(inner, first) for first in range(0, len(inner.units.widths), _SITES)]


def sparse_product(starts: Tensor, columns: Tensor, entries: Tensor | None, right: Tensor) -> Tensor:
    """Compressed rows × a dense matrix. Unlike PyTorch's sparse tensors, this works on every device."""
    return embedding_bag(columns, right, starts, mode="sum", per_sample_weights=entries)

"""A sweep over discrete sites in turn, with chains in parallel, by the rounds that `pytorch/sweeps.py` explains.

A panel has `SITES` sites of `LEVELS` slots each. Slots beyond a site's own units stay off.
"""

import triton
import triton.language as tl

from harmonium.backends.pytorch.fused.formulas import XP, binary_mean, metropolis_chance
from harmonium.backends.pytorch.fused.layer_kernels import add_product, path_at
from harmonium.backends.pytorch.fused.philox import uniform_at
from harmonium.formulas import units as families

_CATEGORICAL = tl.constexpr(families.CATEGORICAL)


@triton.jit
def _activated(
    fields: tl.tensor,
    old: tl.tensor,
    chances: tl.tensor,
    level: tl.tensor,
    site_width: tl.tensor,
    is_categorical: tl.tensor,
    LEVELS: tl.constexpr,
    MODE: tl.constexpr,
) -> tl.tuple:
    """The new states and the means."""
    exists = (level < site_width)[None, :]
    if MODE == "metropolis":
        means = metropolis_chance(XP, fields, old)
        is_on = (old != 0.0) != (chances <= means)
    else:
        means = binary_mean(XP, fields)
        is_on = chances <= means
    if LEVELS > 1:
        odds = tl.reshape(tl.where(exists, fields, -1e30), fields.shape[0], fields.shape[1] // LEVELS, LEVELS)
        odds = tl.exp(odds - tl.max(odds, 2, keep_dims=True))
        shares = odds / tl.sum(odds, 2, keep_dims=True)
        is_passed = (tl.reshape(tl.cumsum(shares, 2), fields.shape) < chances) & (level < site_width - 1)[None, :]
        n_passed = tl.sum(tl.reshape(is_passed.to(tl.int32), shares.shape), 2, keep_dims=True)
        is_chosen = tl.reshape(n_passed == tl.arange(0, LEVELS)[None, None, :], fields.shape)
        is_on = tl.where(is_categorical[None, :], is_chosen, is_on)
        means = tl.where(is_categorical[None, :], tl.reshape(shares, fields.shape), means)
    return tl.where(exists, means if MODE == "mean" else is_on.to(tl.float32), 0.0), means


@triton.jit
def _add_neighbours(
    fields: tl.tensor,
    graph: tl.tuple,
    strengths: tl.tensor,
    states: tl.tensor,
    width: tl.tensor,
    rows: tl.tensor,
    units: tl.tensor,
    exists: tl.tensor,
) -> tl.tuple:
    """The fields with all sparse couplings, and those among the panel's own units as a matrix."""
    first = tl.load(graph.starts + units, exists, 0)
    degree = (tl.load(graph.starts + units + 1, exists, 0) - first).to(tl.int32)
    within = tl.zeros((units.shape[0], units.shape[0]), tl.float32)
    for k in range(tl.max(degree, 0)):
        others, strength = (
            tl.load(graph.neighbours + first + k, k < degree, 0),
            tl.load(strengths + first + k, k < degree, 0.0),
        )
        fields += tl.load(states + rows[:, None] * width + others[None, :]).to(tl.float32) * strength[None, :]
        within += tl.where(units[:, None] == others[None, :], strength[None, :], 0.0)
    return fields, within


@triton.jit(do_not_specialize=["n_rows", "n_sites", "n_panels", "key"])
def sweep(
    states: tl.tensor,
    fields: tl.tensor,
    width: tl.tensor,
    n_rows: tl.tensor,
    starts: tl.tensor,
    site_families: tl.tensor,
    n_sites: tl.tensor,
    n_panels: tl.tensor,
    product: tl.tuple,
    graph: tl.tuple,
    couplings: tl.tensor,
    betas: tl.tensor,
    base: tl.tensor,
    free: tl.tensor,
    key: tl.tensor,
    step: tl.tensor,
    share: tl.tuple,
    MODE: tl.constexpr,
    KEEPS_MEANS: tl.constexpr,
    BY_ROW: tl.constexpr,
    ROWS: tl.constexpr,
    SITES: tl.constexpr,
    LEVELS: tl.constexpr,
) -> None:
    """Each program takes `n_panels` in turn. The `couplings` are dense with a `product`, and sparse with a `graph`."""
    rows, slots = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, SITES * LEVELS)
    level, now = slots % LEVELS, tl.load(step)
    for panel in range(tl.program_id(1) * n_panels, (tl.program_id(1) + 1) * n_panels):
        sites = panel * SITES + slots // LEVELS
        first = tl.load(starts + sites, sites < n_sites, 0)
        site_width = tl.load(starts + sites + 1, sites < n_sites, 0) - first
        is_categorical = tl.load(site_families + sites, sites < n_sites, 0) == _CATEGORICAL
        exists = level < site_width
        units = tl.where(exists, first + level, 0)
        cells = rows[:, None] * width + units[None, :]

        outside, old = tl.load(fields + cells), tl.load(states + cells, exists[None, :], 0.0).to(tl.float32)
        chances = outside
        if MODE != "mean":
            chances = uniform_at(key, now, sites[None, :], (rows * share.n_ranks + share.own)[:, None])
        if couplings is None:
            tempered = path_at(betas, base, outside, rows, units, n_rows, BY_ROW)
            new, means = _activated(tempered, old, chances, level, site_width, is_categorical, LEVELS, MODE)
        else:
            if graph is None:
                within = tl.load(couplings + units[:, None].to(tl.int64) * width + units[None, :])
                outside = add_product(outside, product, rows, units, 128)
            else:
                outside, within = _add_neighbours(outside, graph, couplings, states, width, rows, units, exists)
            within = tl.where(sites[:, None] < sites[None, :], within, 0.0)
            new, means, rounds_left = old, old, SITES
            while rounds_left > 0:
                before, whole = new, tl.dot(new - old, within, outside, input_precision="tf32x3")
                whole = path_at(betas, base, whole, rows, units, n_rows, BY_ROW)
                new, means = _activated(whole, old, chances, level, site_width, is_categorical, LEVELS, MODE)
                if free is not None:
                    new = tl.where(tl.load(free + cells) > 0, new, old)
                rounds_left = (rounds_left - 1) * tl.max((new != before).to(tl.int32))
        tl.store(states + cells, new.to(states.dtype.element_ty), exists[None, :])
        if KEEPS_MEANS:
            tl.store(fields + cells, means, exists[None, :])
        tl.debug_barrier()  # The next panel's threads read what other threads have just stored.

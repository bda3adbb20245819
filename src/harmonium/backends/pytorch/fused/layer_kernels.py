"""Kernels that make a layer's states: by reading rows, or from a product, its activation and a draw."""

import triton
import triton.language as tl

from harmonium.backends.pytorch.fused.formulas import XP, binary_log_normaliser, binary_mean, tempered
from harmonium.backends.pytorch.fused.philox import uniform_tile

LEVELS = tl.constexpr(127)  # What 1 becomes in a product of bytes.


@triton.jit
def add_product(
    sums: tl.tensor, product: tl.tuple, rows: tl.tensor, columns: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    inner = tl.arange(0, DEPTH)
    left = product.states + rows[:, None] * product.width + inner[None, :]
    right = inner[:, None] * product.depth_stride + columns[None, :].to(tl.int64) * product.column_stride
    for _ in range(0, product.depth, DEPTH):
        states, weights = tl.load(left), tl.load(product.weights + right)
        if weights.dtype == tl.float32:
            sums = tl.dot(states.to(tl.float32), weights, sums, input_precision="tf32x3")
        else:
            sums = tl.dot(states, weights, sums)
            if product.lower_half is not None:
                sums = tl.dot(states, tl.load(product.lower_half + right), sums)
        left += DEPTH
        right += DEPTH * product.depth_stride
    return sums


@triton.jit
def tile_place(ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """Programs that run at the same time cover a compact patch, whose factors stay in the cache."""
    n_bands, n_blocks = tl.num_programs(0), tl.num_programs(1)
    order = tl.program_id(1) * n_bands + tl.program_id(0)
    band, block = tl.swizzle2d(order // n_blocks, order % n_blocks, n_bands, n_blocks, 16)
    return band, block, band.to(tl.int64) * ROWS + tl.arange(0, ROWS), block * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def _halved(tile: tl.tensor) -> tl.tuple:
    return tl.split(tl.permute(tl.reshape(tile, tile.shape[0], 2, tile.shape[1] // 2), 0, 2, 1))


@triton.jit
def strips(tile: tl.tensor) -> tl.tuple:
    """Of at most 64 columns. Whatever follows a wide product would not fit the registers all at once."""
    if tile.shape[1] == 256:
        left, right = _halved(tile)
        first, second = _halved(left)
        third, fourth = _halved(right)
        return first, second, third, fourth
    elif tile.shape[1] == 128:
        return _halved(tile)
    else:
        return (tile,)


@triton.jit
def _summarise(
    summary: tl.tuple,
    states: tl.tensor,
    share: tl.tuple,
    step: tl.tensor,
    band: tl.tensor,
    rows: tl.tensor,
    units: tl.tensor,
    width: tl.tensor,
    IS_BINARY: tl.constexpr,
) -> None:
    size = tl.load(share.size)
    states = tl.where((rows * share.n_ranks + share.own < size)[:, None], states, 0.0)
    scale = 1.0 / size.to(tl.float32)
    if summary.turned.dtype.element_ty == tl.int8:
        # Evenly spread offsets make the rounding right on average.
        dither = 0.0
        if not IS_BINARY:
            spread = (rows.to(tl.uint32) * 0x4F1BBCDD + step.to(tl.uint32) * 0x6A09E667)[:, None]
            dither = ((spread + units.to(tl.uint32)[None, :] * 0x3C6EF373) >> 16).to(tl.float32) * 2.0**-16
        states = tl.floor(states * LEVELS + dither)
        scale /= LEVELS
    else:
        states = states.to(summary.turned.dtype.element_ty).to(tl.float32)
    tl.store(summary.parts + band * width + units, tl.sum(states, 0) * scale)
    cells = units[None, :].to(tl.int64) * summary.depth + rows[:, None]
    tl.store(summary.turned + cells, states.to(summary.turned.dtype.element_ty))


@triton.jit
def summarise(
    states: tl.tensor,
    width: tl.tensor,
    share: tl.tuple,
    step: tl.tensor,
    summary: tl.tuple,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    band, _, rows, units = tile_place(ROWS, COLUMNS)
    tile = tl.load(states + rows[:, None] * width + units[None, :])
    _summarise(summary, tile.to(tl.float32), share, tl.load(step), band, rows, units, width, tile.dtype == tl.float16)


@triton.jit
def path_at(
    betas: tl.tensor,
    base: tl.tensor,
    fields: tl.tensor,
    rows: tl.tensor,
    units: tl.tensor,
    n_rows: tl.tensor,
    BY_ROW: tl.constexpr,
) -> tl.tensor:
    if betas is not None:
        beta = tl.load(betas + rows, rows < n_rows, 0.0)[:, None] if BY_ROW else tl.load(betas)
        fields = tempered(fields, 0.0 if base is None else tl.load(base + units)[None, :], beta)
    return fields


@triton.jit(do_not_specialize=["n_rows", "n_units", "key"])
def compute_layer(
    fields: tl.tensor,
    width: tl.tensor,
    n_rows: tl.tensor,
    n_units: tl.tensor,
    bias: tl.tensor,
    product: tl.tuple,
    betas: tl.tensor,
    base: tl.tensor,
    draws: tl.tensor,
    key: tl.tensor,
    step: tl.tensor,
    share: tl.tuple,
    summary: tl.tuple,
    ACTIVATES: tl.constexpr,
    KEEPS: tl.constexpr,
    BY_ROW: tl.constexpr,
    OF_DRAWS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Without a `bias`, it goes on from `fields`. If it `KEEPS` them, they get the new fields or the means."""
    band, block, rows, columns = tile_place(ROWS, COLUMNS)
    sums, now = tl.zeros((ROWS, COLUMNS), tl.float32), tl.load(step)
    if product.states is not None:
        sums = add_product(sums, product, rows, columns, DEPTH)
    pieces = strips(sums)
    for k in tl.static_range(COLUMNS // 64):
        first = block * COLUMNS + 64 * k
        units = first + tl.arange(0, 64)
        cells = rows[:, None] * width + units[None, :]
        values = pieces[k] + (tl.load(fields + cells) if bias is None else tl.load(bias + units)[None, :])
        if ACTIVATES:
            values = binary_mean(XP, path_at(betas, base, values, rows, units, n_rows, BY_ROW))
            values = tl.where((units < n_units)[None, :], values, 0.0)
        if KEEPS:
            tl.store(fields + cells, values)
        if summary is not None and not OF_DRAWS:
            _summarise(summary, values, share, now, band, rows, units, width, False)
        if draws is not None:
            is_on = uniform_tile(key, now, rows * share.n_ranks + share.own, first, 64) <= values
            tl.store(draws + cells, is_on.to(tl.float16))
            if OF_DRAWS:
                _summarise(summary, is_on.to(tl.float32), share, now, band, rows, units, width, True)


@triton.jit(do_not_specialize=["n_rows", "key"])
def read_rows(
    out: tl.tensor,
    width: tl.tensor,
    n_rows: tl.tensor,
    n_units: tl.tensor,
    matrix: tl.tensor,
    scale: tl.tensor,
    batch: tl.tensor,
    tags: tl.tensor,
    key: tl.tensor,
    step: tl.tensor,
    share: tl.tuple,
    summary: tl.tuple,
    REDRAWS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """With `tags`, binary states are drawn from grey values, by random numbers that a row's tag picks."""
    band, block, rows, units = tile_place(ROWS, COLUMNS)
    chosen, now = tl.load(batch + rows, rows < n_rows, 0), tl.load(step)
    values = tl.load(matrix + chosen[:, None] * n_units + units[None, :], (units < n_units)[None, :], 0).to(tl.float32)
    if scale is not None:
        values = tl.div_rn(values, scale)
    if out.dtype.element_ty == tl.float16:
        limits = 0.5
        if tags is not None:
            limits = uniform_tile(key, now if REDRAWS else now * 0, tl.load(tags + chosen), block * COLUMNS, COLUMNS)
        values = (limits <= values).to(tl.float32)
    tl.store(out + rows[:, None] * width + units[None, :], values.to(out.dtype.element_ty))
    if summary is not None:
        _summarise(summary, values, share, now, band, rows, units, width, out.dtype.element_ty == tl.float16)


@triton.jit(do_not_specialize=["n_rows", "n_units", "all_rows", "n_slots"])
def add_terms(
    sums: tl.tensor,
    n_slots: tl.tensor,
    states: tl.tensor,
    width: tl.tensor,
    n_rows: tl.tensor,
    n_units: tl.tensor,
    all_rows: tl.tensor,
    factors: tl.tensor,
    factor_stride: tl.tensor,
    betas: tl.tensor,
    base: tl.tensor,
    scales: tl.tensor,
    step: tl.tensor,
    share: tl.tuple,
    BY_ROW: tl.constexpr,
    SCALES_BY_ROW: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Each row's sum of states · `factors`, or without those of binary log-normalisers."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    totals = tl.zeros((ROWS, 128), tl.float64)
    for first in range(0, width, 128):
        units = first + tl.arange(0, 128)
        terms = tl.load(states + rows[:, None] * width + units[None, :]).to(tl.float32)
        if factors is None:
            terms = binary_log_normaliser(XP, path_at(betas, base, terms, rows, units, n_rows, BY_ROW))
        else:
            terms *= tl.load(factors + rows[:, None] * factor_stride + units[None, :])
        totals += tl.where((units < n_units)[None, :], terms, 0.0).to(tl.float64)
    numbers = rows * share.n_ranks + share.own
    in_use, slots = numbers < tl.load(share.size), sums + (tl.load(step) * all_rows + numbers) % n_slots
    scale = tl.load(scales + rows, in_use, 0.0) if SCALES_BY_ROW else tl.load(scales)
    tl.store(slots, tl.load(slots, in_use, 0.0) + scale.to(tl.float64) * tl.sum(totals, 1), in_use)

"""Moments, centring and the optimiser in one pass over the weights; then the biases."""

import triton
import triton.language as tl

from harmonium.backends.pytorch.fused.formulas import XP, ascent_step
from harmonium.backends.pytorch.fused.layer_kernels import LEVELS, strips, tile_place

MOST_PARTS = tl.constexpr(8)


@triton.jit
def _add_moments(
    sums: tl.tensor, below: tl.tuple, above: tl.tuple, rows: tl.tensor, columns: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    inner = tl.arange(0, DEPTH)
    left = below.turned + rows[:, None] * below.depth + inner[None, :]
    right = above.turned + columns[None, :].to(tl.int64) * below.depth + inner[:, None]
    for first in range(0, below.depth, DEPTH):
        if sums.dtype == tl.int32:
            sums = tl.dot(tl.load(left + first), tl.load(right + first), sums, out_dtype=tl.int32)
        else:
            sums = tl.dot(tl.load(left + first), tl.load(right + first), sums, input_precision="tf32x3")
    return sums


@triton.jit
def _moments(
    below: tl.tuple,
    above: tl.tuple,
    rows: tl.tensor,
    columns: tl.tensor,
    CONDITIONAL: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """The data's minus the model's. One set of sums takes both, because a second would not fit the registers."""
    IN_BYTES: tl.constexpr = below.data.turned.dtype.element_ty == tl.int8
    sums = tl.zeros((rows.shape[0], columns.shape[0]), tl.int32 if IN_BYTES else tl.float32)
    sums = _add_moments(sums, below.data, above.data, rows, columns, DEPTH)
    scale = 1.0 / tl.load(above.n_data).to(tl.float32)
    if above.model is not None:
        n_model = tl.load(above.n_model).to(tl.float32)
        sums = (sums * ((-2.0 if CONDITIONAL else -1.0) * n_model * scale)).to(sums.dtype)
        if CONDITIONAL:
            sums = _add_moments(sums, below.data, above.model, rows, columns, DEPTH)
            sums = _add_moments(sums, below.model, above.data, rows, columns, DEPTH)
        else:
            sums = _add_moments(sums, below.model, above.model, rows, columns, DEPTH)
        scale = -1.0 / n_model
    return sums * (scale / (LEVELS * LEVELS) if IN_BYTES else scale)


@triton.jit
def _mean(summary: tl.tuple, width: tl.tensor, units: tl.tensor) -> tl.tensor:
    parts = tl.arange(0, MOST_PARTS)[:, None]
    return tl.sum(tl.load(summary.parts + parts * width + units[None, :], parts < summary.n_parts, 0.0), 0)


@triton.jit
def _gap_and_offset(side: tl.tuple, units: tl.tensor, slide: tl.tensor) -> tl.tuple:
    """The data's mean minus the model's, and the offset once it has slid."""
    mean = _mean(side.data, side.width, units)
    gap, offset = mean, mean
    if side.model is not None:
        gap -= _mean(side.model, side.width, units)
    if side.offset is not None:
        offset = tl.load(side.offset + units)
        offset += (mean - offset) * slide
    return gap, offset


@triton.jit
def _ascend(optimiser: tl.tuple, cells: tl.tensor, gradient: tl.tensor) -> tl.tuple:
    """Store the running sums, and return the old values and their change."""
    values = tl.load(optimiser.parameter + cells)
    gradient -= optimiser.decay * values
    if optimiser.mask is not None:
        gradient *= tl.load(optimiser.mask + cells)
    change, mean, square = ascent_step(
        XP,
        values,
        gradient,
        0.0 if optimiser.mean is None else tl.load(optimiser.mean + cells),
        values if optimiser.square is None else tl.load(optimiser.square + cells),
        tl.load(optimiser.rate),
        tl.load(optimiser.momentum),
        0.0 if optimiser.l1 is None else tl.load(optimiser.l1),
        optimiser.square is not None,
        optimiser.l1 is not None,
    )
    if optimiser.mean is not None:
        tl.store(optimiser.mean + cells, mean)
    if optimiser.square is not None:
        tl.store(optimiser.square + cells, square)
    return values, change


@triton.jit
def store_moments(
    out: tl.tensor,
    below: tl.tuple,
    above: tl.tuple,
    CONDITIONAL: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    _, _, rows, columns = tile_place(ROWS, COLUMNS)
    moments = _moments(below, above, rows, columns, CONDITIONAL, DEPTH)
    tl.store(out + rows[:, None] * above.width + columns[None, :], moments)


@triton.jit
def update_weights(
    optimiser: tl.tuple,
    halves: tl.tensor,
    moments: tl.tensor,
    below: tl.tuple,
    above: tl.tuple,
    drift_below: tl.tensor,
    drift_above: tl.tensor,
    slide: tl.tensor,
    WITHIN: tl.constexpr,
    CONDITIONAL: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """It finds the `moments` itself unless they are given. The drifts get how far it moves the layers' fields."""
    band, block, rows, columns = tile_place(ROWS, COLUMNS)
    lower, upper = rows, columns
    if WITHIN:  # A tile and its mirror image take the same sums, so that the couplings stay symmetric to the last bit.
        lower, upper = tl.minimum(rows, columns), tl.maximum(rows.to(tl.int32), columns)
    if moments is None:
        gradient = _moments(below, above, lower, upper, CONDITIONAL, DEPTH)
    else:
        gradient = tl.load(moments + lower[:, None] * above.width + upper[None, :])
    if above.offset is not None:
        lower_gap, lower_offset = _gap_and_offset(below, lower, slide)
        drift = tl.zeros((ROWS,), tl.float32)

    pieces = strips(gradient)
    STRIP: tl.constexpr = pieces[0].shape[1]
    for k in tl.static_range(COLUMNS // STRIP):
        piece, units = pieces[k], block * COLUMNS + STRIP * k + tl.arange(0, STRIP)
        if above.offset is not None:
            upper_gap, upper_offset = _gap_and_offset(above, upper if WITHIN else units, slide)
            piece -= lower_offset[:, None] * upper_gap[None, :] + lower_gap[:, None] * upper_offset[None, :]
            if WITHIN:
                lower_offset = tl.where(band <= block, lower_offset, upper_offset)
        if WITHIN:
            piece = tl.where(rows[:, None] <= units[None, :], piece, tl.trans(piece))
        cells = rows[:, None] * above.width + units[None, :]
        values, change = _ascend(optimiser, cells, piece)
        tl.store(optimiser.parameter + cells, values + change)
        if halves is not None:
            tl.store(halves + cells, (values + change).to(tl.float16))
        if above.offset is not None:
            tl.store(drift_above + band * above.width + units, tl.sum(change * lower_offset[:, None], 0))
            drift += tl.sum(change * upper_offset[None, :], 1)
    if above.offset is not None and not WITHIN:
        tl.store(drift_below + block * below.width + rows, drift)


@triton.jit(do_not_specialize=["n_drifts"])
def update_bias(
    optimiser: tl.tuple, side: tl.tuple, drifts: tl.tensor, n_drifts: tl.tensor, slide: tl.tensor, UNITS: tl.constexpr
) -> None:
    units = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    gap, offset = _gap_and_offset(side, units, slide)
    values, change = _ascend(optimiser, units, gap)
    if side.offset is not None:
        tl.store(side.offset + units, offset)
        for first in range(0, n_drifts, 32):
            parts = first + tl.arange(0, 32)[:, None]
            change -= tl.sum(tl.load(drifts + parts * side.width + units[None, :], parts < n_drifts, 0.0), 0)
    tl.store(optimiser.parameter + units, values + change)

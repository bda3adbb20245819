"""The random numbers of `cpu/philox.py`. The key and the step are read from memory, so a graph's replay draws anew."""

import triton
import triton.language as tl

from harmonium.backends.cpu.philox import N_ROUNDS

_N_ROUNDS = tl.constexpr(N_ROUNDS)


@triton.jit
def _words(key: tl.tensor, step: tl.tensor, rows: tl.tensor, counters: tl.tensor) -> tl.tuple:
    counters, rows = tl.broadcast(counters.to(tl.uint32), rows.to(tl.uint32))
    zeros = tl.zeros(counters.shape, tl.uint32)
    return tl.philox(key, counters, rows, zeros + step.to(tl.uint32), zeros + (step >> 32).to(tl.uint32), _N_ROUNDS)


@triton.jit
def _fraction(words: tl.tensor) -> tl.tensor:
    return ((words >> 1).to(tl.int32).to(tl.float32) + 0.5) * 2.0**-31


@triton.jit
def uniform_tile(
    key: tl.tensor, step: tl.tensor, rows: tl.tensor, first_column: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tensor:
    """For whole blocks of 64 columns."""
    counters = first_column // 4 + tl.arange(0, COLUMNS // 64)[:, None] * 16 + tl.arange(0, 16)[None, :]
    a, b, c, d = _words(key, step, rows[:, None, None], counters[None, :, :])
    words = tl.permute(tl.join(tl.join(a, b), tl.join(c, d)), 0, 1, 4, 2, 3)
    return _fraction(tl.reshape(words, rows.shape[0], COLUMNS))


@triton.jit
def uniform_at(key: tl.tensor, step: tl.tensor, rows: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """For any cells, at four times the cost."""
    a, b, c, d = _words(key, step, rows, columns // 64 * 16 + columns % 32 // 2)
    is_even = columns % 2 == 0
    return _fraction(tl.where(columns % 64 < 32, tl.where(is_even, a, b), tl.where(is_even, c, d)))


@triton.jit(do_not_specialize=["key"])
def fill_uniform(
    out: tl.tensor, width: tl.tensor, key: tl.tensor, step: tl.tensor, rows: tl.tensor, ROWS: tl.constexpr
) -> None:
    places, first = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * 64
    tile = uniform_tile(key, tl.load(step), tl.load(rows + places), first, 64)
    tl.store(out + places[:, None] * width + first + tl.arange(0, 64)[None, :], tile)

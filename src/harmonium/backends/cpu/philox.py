"""Philox4x32-7 (Salmon, Moraes, Dror & Shaw 2011), which passes TestU01's BigCrush.

It is a function of a key and a counter, with no state, so threads cannot change what is drawn.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from harmonium.backends.cpu.lanes import WIDTH, Lanes
from harmonium.backends.cpu.vector import F32, I32, Vector

N_ROUNDS = 7
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_INCREMENTS = 0x9E3779B9, 0xBB67AE85
_LOW_WORD = 2**32 - 1
_COUNTERS = WIDTH // 4


def _philox(counter: list[Vector], key: list[Vector]) -> list[Vector]:
    """Words sit in the low halves of 64-bit lanes, where one instruction gives their full product."""
    for _ in range(N_ROUNDS):
        first, second = (counter[0] & _LOW_WORD) * _MULTIPLIERS[0], (counter[2] & _LOW_WORD) * _MULTIPLIERS[1]
        counter = [(second >> 32) ^ counter[1] ^ key[0], second, (first >> 32) ^ counter[3] ^ key[1], first]
        key = [word + increment for word, increment in zip(key, _KEY_INCREMENTS, strict=True)]
    return counter


@intrinsic
def uniform(_: Any, key: Any, step: Any, row: Any, block: Any) -> Any:
    """64 numbers in (0, 1].

    The words of counter (16 · block + i, row, step) fill lanes 2i, 2i + 1, 32 + 2i and 33 + 2i.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        key, step, row, block = (Vector.repeat(builder, value, _COUNTERS) for value in args)
        words = _philox([block * _COUNTERS + list(range(_COUNTERS)), row, step, step >> 32], [key, key >> 32])
        a, b, c, d = (word.viewed_as(I32, WIDTH // 2) for word in words)
        low_halves = [lane + side for lane in range(0, WIDTH // 2, 2) for side in (0, WIDTH // 2)]
        lanes = a.take(low_halves, b).take(range(WIDTH), c.take(low_halves, d))
        return ((lanes >> 1).cast("sitofp", F32) * 2.0**-31 + 2.0**-32).value

    return Lanes(WIDTH)(*[types.int64] * 4), emit

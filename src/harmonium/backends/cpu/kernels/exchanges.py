"""The swaps of parallel tempering."""

import math

from numba import types

from harmonium.backends.cpu.buffers import BINARY, States
from harmonium.backends.cpu.compiler import Doubles2, Floats1, Kernel, Longs1
from harmonium.backends.cpu.lanes import WIDTH, load, stack_array, store
from harmonium.backends.cpu.philox import uniform

_one_block = stack_array(types.float32, WIDTH)


@Kernel
def choose_swaps(
    step: int, task: int, tally: Doubles2, distance: int, key: int, swaps: Longs1, refusals: Floats1
) -> None:
    chances, refused = _one_block(), 0.0
    for row in range(len(swaps) - distance):
        if row % WIDTH == 0:
            store(uniform(key, step, row, 0), chances)
        gain = 0.0
        for block in range(len(tally)):
            gain += tally[block, row] + (tally[block, row + distance] if distance else 0.0)
        chance = math.exp(min(gain, 0.0))
        swaps[row] = (distance == 0 or (row // distance + step) % 2 == 0) and chances[row % WIDTH] <= chance
        refused += 1 - chance
    tally[:] = 0
    if len(refusals):
        refusals[0] = refused / len(swaps)


@Kernel
def swap_rows(step: int, block: int, these: States, those: States, swaps: Longs1, distance: int) -> None:
    for row in range(len(swaps)):
        other = row + distance
        if swaps[row] and these.kind == BINARY:
            these.bits[block, row], those.bits[block, other] = those.bits[block, other], these.bits[block, row]
        elif swaps[row]:
            first, second = load(these.values, block, row), load(those.values, block, other)
            store(second, these.values, block, row)
            store(first, those.values, block, other)

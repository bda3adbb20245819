"""The swaps of parallel tempering."""

import math

from numba import types

from harmonium.backends.cpu.buffers import BINARY, States
from harmonium.backends.cpu.compiler import Doubles2, Kernel, Longs1
from harmonium.backends.cpu.lanes import WIDTH, load, stack_array, store
from harmonium.backends.cpu.philox import uniform

_one_block = stack_array(types.float32, WIDTH)


@Kernel
def choose_swaps(step: int, task: int, tally: Doubles2, n_chains: int, key: int, swaps: Longs1) -> None:
    chances = _one_block()
    for row in range(len(swaps) - n_chains):
        if row % WIDTH == 0:
            store(uniform(key, step, row, 0), chances)
        gain = 0.0
        for block in range(len(tally)):
            gain += tally[block, row] + tally[block, row + n_chains]
        swaps[row] = (row // n_chains + step) % 2 == 0 and math.log(chances[row % WIDTH]) < gain
    tally[:] = 0


@Kernel
def swap_rows(step: int, block: int, states: States, swaps: Longs1, distance: int) -> None:
    bits, values = states.bits[block], states.values[block]
    for row in range(len(swaps)):
        if swaps[row] and states.kind == BINARY:
            bits[row], bits[row + distance] = bits[row + distance], bits[row]
        elif swaps[row]:
            first, second = load(values, row), load(values, row + distance)
            store(second, values, row)
            store(first, values, row + distance)

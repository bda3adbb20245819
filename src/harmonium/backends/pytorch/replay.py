"""Run operations one by one, or as CUDA graphs: at usual sizes a launch costs more than its arithmetic."""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from harmonium.backends.pytorch.timetable import Now

GRAPHS_ON = {"cuda"}
_N_STREAMS = 3
_MOST_JOINED_OPERATIONS = 48  # A longer step keeps the GPU busy on its own, and is slow to capture many times over.
_capturing = threading.Lock()


@dataclass(eq=False)
class Operation:
    run: Callable[[Now], Any]
    period: int
    reads: list[Tensor] | None  # None if unknown. It may then also write anywhere.
    writes: list[Tensor]

    def changes(self, tensors: list[Tensor]) -> bool:
        return self.reads is None or any(written is tensor for written in self.writes for tensor in tensors)

    def touches(self, tensor: Tensor) -> bool:
        return self.changes([tensor]) or any(read is tensor for read in self.reads or ())

    def must_follow(self, earlier: Operation) -> bool:
        if self.reads is None or earlier.reads is None:
            return True
        return earlier.changes(self.reads + self.writes) or self.changes(earlier.reads)


class Replayer:
    def __init__(self, operations: list[Operation], places: list[Now], *, captures: bool) -> None:
        self._operations, self._places, self._captures = operations, places, captures and bool(operations)
        self._periods = sorted({operation.period for operation in operations})
        self._graphs: dict[Any, torch.cuda.CUDAGraph | None] = {}
        self._must_follow = functools.cache(Operation.must_follow)
        self.joins_steps = len(operations) <= _MOST_JOINED_OPERATIONS

    def run(self, first: int, count: int) -> None:
        """The window holds these steps."""
        pattern = count, *(tuple(range(-first % period, count, period)) for period in self._periods)
        if graph := self._graphs.get(pattern):
            graph.replay()
            return
        calls = []
        for step, now in enumerate(self._places[:count], first):
            now.step = step
            calls += [(operation, now) for operation in self._operations if step % operation.period == 0]
        if pattern in self._graphs:
            self._graphs[pattern] = graph = self._capture(calls)
            graph.replay()
            return
        # The first time also compiles the kernels, which a capture would not allow.
        for operation, now in calls:
            operation.run(now)
        if self._captures:
            self._graphs[pattern] = None

    def _capture(self, calls: list[tuple[Operation, Now]]) -> torch.cuda.CUDAGraph:
        with _capturing:
            streams, anchor = _workshop(torch.cuda.current_device())
            return _captured(lambda: self._fork_and_join(calls, streams), streams[0], anchor.pool())

    def _fork_and_join(self, calls: list[tuple[Operation, Now]], streams: list[torch.cuda.Stream]) -> None:
        for stream in streams[1:]:
            stream.wait_stream(streams[0])
        try:
            self._spread(calls, streams)
        finally:  # A capture with loose ends would hide the error behind one of its own.
            for stream in streams[1:]:
                streams[0].wait_stream(stream)

    def _spread(self, calls: list[tuple[Operation, Now]], streams: list[torch.cuda.Stream]) -> None:
        """Streams become branches of the graph, so the data's phase runs beside the chains'."""
        placed: list[list[tuple[int, Operation, Any]]] = [[] for _ in streams]
        for order, (operation, now) in enumerate(calls):
            awaited = [
                next((x for x in reversed(queue) if self._must_follow(operation, x[1])), None) for queue in placed
            ]
            # Best is a stream whose last operation has to be awaited anyway; else the one that has rested longest.
            lasts = [queue[-1][0] if queue else -1 for queue in placed]
            free = [k for k, x in enumerate(awaited) if x and x[0] == lasts[k]]
            chosen = max(free, key=lasts.__getitem__) if free else lasts.index(min(lasts))
            for k, earlier in enumerate(awaited):
                if earlier and k != chosen:
                    streams[chosen].wait_event(earlier[2])
            with torch.cuda.stream(streams[chosen]):
                operation.run(now)
            placed[chosen].append((order, operation, streams[chosen].record_event()))


def _captured(launch: Callable[[], Any], stream: torch.cuda.Stream, pool: Any) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        # The strict modes would break the GPU work of the host program's other threads.
        graph.capture_begin(pool, capture_error_mode="relaxed")
        try:
            launch()
        except BaseException:
            with suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()
    return graph


@functools.cache
def _workshop(index: int) -> tuple[list[torch.cuda.Stream], torch.cuda.CUDAGraph]:
    """A GPU's streams for capturing, and a graph that keeps alive one pool for all graphs' intermediate tensors."""
    streams = [torch.cuda.Stream(index) for _ in range(_N_STREAMS)]
    return streams, _captured(lambda: torch.zeros(1, device=torch.device("cuda", index)), streams[0], None)

"""CUDA graphs: on a GPU the real ones, and elsewhere a stand-in that takes every liberty that a GPU may."""

import contextlib

import pytest
import scenarios
from scenarios import FITS, fitted, largest_difference, learned
from sklearn.base import clone
from torch_devices import HAS_GPU, needs_gpu, torch

from harmonium.backends import pytorch
from harmonium.backends.pytorch import recorder, replay


class Stream:
    """Queues work. An event is the set of all work that has to end before it."""

    current = None

    def __init__(self):
        self.awaited = frozenset()

    def record_event(self):
        return self.awaited

    def wait_event(self, event):
        self.awaited |= event

    def wait_stream(self, other):
        self.awaited |= other.awaited

    @contextlib.contextmanager
    def entered(self):
        Stream.current = self
        yield


class Graph:
    """Replays with the host's values of the capture, and always runs the latest operation that is ready."""

    n_replays = 0

    def __init__(self, replayer, calls):
        self.nodes, runs = [], {operation: operation.run for operation, _ in calls}
        for operation, run in runs.items():
            operation.run = lambda now, run=run: self._add(run, now)
        replayer._fork_and_join(calls, streams := [Stream() for _ in range(replay._N_STREAMS)])
        for operation, run in runs.items():
            operation.run = run
        assert len(streams[0].awaited) == len(calls), "a branch was not joined"

    def _add(self, run, now):
        self.nodes.append((run, now, now.step, Stream.current.awaited))
        Stream.current.awaited |= {len(self.nodes) - 1}

    def replay(self):
        Graph.n_replays, done = Graph.n_replays + 1, set()
        while ready := [k for k, node in enumerate(self.nodes) if k not in done and node[3] <= done]:
            run, now, now.step, _ = self.nodes[ready[-1]]
            run(now)
            done.add(ready[-1])


def with_and_without_graphs(name, device, n_epochs, monkeypatch):
    model, *data = FITS[name]
    monkeypatch.setitem(scenarios.FITS, name, (clone(model).set_params(n_epochs=n_epochs), *data))
    replayed = learned(fitted(name, device))
    monkeypatch.setattr(recorder, "GRAPHS_ON", set())
    return largest_difference(replayed, learned(fitted(name, device)))


@needs_gpu
@pytest.mark.parametrize("name", FITS)
def test_graphs_give_the_same_model_as_single_launches(name, monkeypatch):
    # Sums over ratings are made in no fixed order.
    assert with_and_without_graphs(name, "cuda", 40, monkeypatch) <= (0.1 if name == "ratings" else 0)


@pytest.fixture
def stand_in(monkeypatch):
    if HAS_GPU:
        pytest.skip("Triton's interpreter is off")
    pytest.importorskip("triton")
    monkeypatch.setattr(pytorch, "_FUSED_ON", {"cpu"})
    monkeypatch.setattr(recorder, "GRAPHS_ON", {"cpu"})
    monkeypatch.setattr(recorder, "WINDOW", 2)
    monkeypatch.setattr(torch.cuda, "stream", Stream.entered)
    monkeypatch.setattr(replay.Replayer, "_capture", lambda replayer, calls: Graph(replayer, calls))
    monkeypatch.setattr(Graph, "n_replays", 0)


@pytest.mark.parametrize(
    ("name", "n_epochs"),
    [
        ("pcd", 3),
        ("classifier", 4),
        *(pytest.param(*case, marks=pytest.mark.thorough) for case in [("potts", 3), ("deep machine", 4)]),
    ],
)
def test_any_order_that_the_streams_allow_gives_the_same_model(name, n_epochs, stand_in, monkeypatch):
    assert with_and_without_graphs(name, "torch:cpu", n_epochs, monkeypatch) == 0
    assert Graph.n_replays


def test_the_same_test_rejects_overwriting_what_is_still_to_be_read(stand_in, monkeypatch):
    monkeypatch.setattr(replay.Operation, "must_follow", lambda self, earlier: earlier.changes(self.reads or []))
    assert with_and_without_graphs("pcd", "torch:cpu", 3, monkeypatch) > 0.01

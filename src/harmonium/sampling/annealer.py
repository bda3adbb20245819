"""The one annealer: chains move between independent units and a machine, and carry weights (Neal 2001)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from harmonium.backends import Tally
from harmonium.model.machine import VISIBLE, DeviceMachine, Machine
from harmonium.sampling.paths import Path, base_log_partition
from harmonium.sampling.population import Population

_SWEEPS_PER_MOVE = 2  # On a trajectory, where a move costs more than a sweep.
_CLAMPED_SWEEPS = 20


def temperatures(count: int) -> np.ndarray:
    """`count` + 1 values of β from 0 to 1, closer near 1, where chains mix worst."""
    return 1 - np.linspace(1, 0, count + 1) ** 1.5


def finite_variance(log_weights: np.ndarray) -> float:
    """Runs that ended outside their region have no weight, and do not count."""
    finite = log_weights[np.isfinite(log_weights)]
    return float(finite.var()) if len(finite) else 0.0


@dataclass
class Annealer:
    """The route scales the energy, or else follows `trajectory`, the machine's earlier versions from the first on."""

    machine: DeviceMachine
    bases: list[np.ndarray]  # The biases of the independent units.
    trajectory: list[Machine] = field(default_factory=list)
    given: np.ndarray | None = None  # One row of visible states, with NaN in its free cells.
    region: Callable[[np.ndarray], np.ndarray] | None = None  # Whether visible states count. Z is then of those alone.

    def __post_init__(self) -> None:
        self.bases = [bias.astype(np.float32).astype(np.float64) for bias in self.bases]
        self.base_log_z = base_log_partition(self.machine.layout, self.bases)
        if self.given is not None:  # Up to a term that the bases do not affect.
            units, base = self.machine.layout.layers[VISIBLE].units, self.bases[VISIBLE]
            self.base_log_z += np.nansum(units.sum(self.given * base) - units.log_normaliser(base))

    @cached_property
    def _coarse(self) -> DeviceMachine:
        return self.machine.coarsened()

    @property
    def work_per_step(self) -> int:
        """For one chain, in rough multiplications."""
        layout = self.machine.layout
        # Couplings within a layer cannot skip the units that are off.
        inner = sum(layer.couplings.size for layer in layout.layers if layer.couplings is not None)
        return sum(p.size for p in layout.parameters) + 7 * inner + 100 * sum(self.machine.sizes)

    def forwards(self, n_steps: int, n_runs: int, seed: list[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The log-weights, whose exponentials average to Z / Z₀, and each layer's final states."""
        chains = self._chains(n_runs, [*seed, 0])
        chains.starter([*seed, 1], [self.machine.backend.parameter(base) for base in self.bases]).run(0, 1)
        log_weights = self._travel(chains, n_steps, seed, +1)
        return np.where(self._is_inside(chains), log_weights, -np.inf), [draws.numpy() for draws in chains.draws]

    def backwards(self, n_steps: int, visible_states: np.ndarray, seed: list[int]) -> np.ndarray:
        """The log-weights, whose exponentials average to Z₀ / Z if the chains start as samples of the machine.

        With a region, only chains in it are returned, and the average gains the share of forward runs that end there.
        """
        settled = self.settle_from(visible_states, max(20, n_steps // 10), seed)
        is_inside = self._is_inside(settled)
        return np.asarray(self._travel(settled, n_steps, seed, -1)[is_inside])

    def settle_from(self, visible_states: np.ndarray, n_sweeps: int, seed: list[int]) -> Population:
        chains = self._chains(len(visible_states), [*seed, 0], fixed_parameters=False)
        chains.draws[VISIBLE].assign(visible_states)
        chains.sweep(self.machine.layout.hidden)
        if self.machine.layout.hidden:
            chains.program.run(0, _CLAMPED_SWEEPS)
        return self.settle([draws.numpy() for draws in chains.draws], n_sweeps, [*seed, 1])

    def settle(self, states: list[np.ndarray], n_sweeps: int, seed: list[int]) -> Population:
        """Chains that have run on the machine itself, from these states of every layer."""
        chains = self._chains(len(states[VISIBLE]), seed)
        chains.assign(states)
        chains.sweep([*self.machine.layout.hidden, VISIBLE])
        chains.program.run(0, n_sweeps)
        return chains

    def _is_inside(self, chains: Population) -> np.ndarray:
        visible = chains.draws[VISIBLE]
        return self.region(visible.numpy()) if self.region else np.ones(visible.n_rows, bool)

    def _chains(self, n_rows: int, seed: list[int], *, fixed_parameters: bool = True) -> Population:
        chains = Population(self.machine.backend.program(seed), self.machine, n_rows, fixed_parameters=fixed_parameters)
        if self.given is not None:
            chains.clamp_visible(np.broadcast_to(self.given, (n_rows, len(self.given))), np.random.default_rng(0))
        return chains

    def _travel(self, start: Population, n_steps: int, seed: list[int], direction: int) -> np.ndarray:
        backend = self.machine.backend
        tally = backend.tally(start.draws[VISIBLE].n_rows, max(self.machine.sizes))
        route = self._follow_trajectory if self.trajectory else self._scale_energy
        route(Path(start, [backend.parameter(base) for base in self.bases]), tally, n_steps, [*seed, 2], direction)
        return tally.numpy()

    def _scale_energy(self, start: Path, tally: Tally, n_steps: int, seed: list[int], direction: int) -> None:
        backend, betas = self.machine.backend, temperatures(n_steps).astype(np.float32)[::direction].copy()
        path = start.on(backend.program([*seed, 0]), self._coarse, fixed_parameters=True)
        path.weigh(tally, betas[:-1], betas[1:])
        path.sweep(betas[1:])
        if direction < 0:
            self._weigh_rounding(start, tally, direction)
        path.chains.program.run(0, n_steps)
        if direction > 0:
            self._weigh_rounding(start, tally, direction)

    def _weigh_rounding(self, path: Path, tally: Tally, direction: int) -> None:
        """The route's step between the coarse machine and the true one, without which log Z would be the former's."""
        if self._coarse is not self.machine:
            program = self.machine.backend.program()
            path.on(program, self.machine).add_log_weights(tally, direction)
            path.on(program, self._coarse).add_log_weights(tally, -direction)
            program.run(0, 1)

    def _follow_trajectory(self, start: Path, tally: Tally, n_steps: int, seed: list[int], direction: int) -> None:
        backend = self.machine.backend
        stops = [self.machine.layout.independent(self.bases), *self.trajectory, self.machine.layout][::direction]
        n_moves = max(1, n_steps // (_SWEEPS_PER_MOVE * (len(stops) - 1)))
        for leg, (here, there) in enumerate(pairwise(DeviceMachine(backend, stop) for stop in stops)):
            moving = DeviceMachine(backend, here.layout)
            path = start.on(backend.program([*seed, leg]), moving)
            path.add_log_weights(tally, -1.0)
            moving.record_move(path.chains.program, there, 1 / np.arange(n_moves, 0, -1, dtype=np.float32))
            path.add_log_weights(tally, +1.0)
            path.sweep(np.ones(1))
            path.chains.sweep([*path.summed, *path.kept] * (_SWEEPS_PER_MOVE - 1))
            path.chains.program.run(0, n_moves)

"""The primitives for ratings, at a cost in proportion to those that a batch holds."""

import numpy as np

from harmonium.backends.cpu.buffers import ROW_GROUP, States, Tiled, n_groups
from harmonium.backends.cpu.kernels import ratings
from harmonium.backends.cpu.kernels.tallies import Tally
from harmonium.backends.cpu.kernels.updates import Ascent
from harmonium.backends.cpu.lanes import WIDTH
from harmonium.backends.cpu.recorder import Recorder
from harmonium.backends.cpu.rows import Rows


class RatedBatches:
    """Records on `program`. `rows` is one-hot CSR with `n_levels` units for each site, and `batches` a schedule."""

    def __init__(self, program: Recorder, rows: Rows, n_levels: int, batches: np.ndarray) -> None:
        if n_levels > WIDTH:
            raise ValueError(f"Ratings may have at most {WIDTH} levels, not {n_levels}.")
        lengths, self._program = np.diff(rows.source.row_starts), program
        drawn = np.zeros((batches.shape[1], lengths.max()), np.int32)
        self._rated = ratings.Rated(n_levels, batches, rows.source.row_starts, rows.source.columns, drawn)
        self._mean_length = float(lengths.mean())

    def field(self, out: States, bias: Tiled, weights: Tiled, *, of_drawn: bool) -> None:
        arguments = bias.tiles, self._rated, of_drawn, weights.tiles
        self._program._by_tiles(ratings.add_rated_field, out, 20 * self._mean_length, *arguments)

    def draw(self, hidden: States, bias: Tiled, weights: Tiled, errors: Tally) -> None:
        """Draw each rated site anew. Step t leaves the squared error in slot t mod the length of `errors`."""
        errors.parts = np.zeros((n_groups(hidden.n_rows, ROW_GROUP), errors.parts.shape[1]))
        arguments = hidden, self._rated, bias.tiles.reshape(-1), weights.tiles, self._program._next_key(), errors.parts
        self._program._by_rows(ratings.draw_ratings, hidden, 50 * self._rated.n_levels * self._mean_length, *arguments)

    def update(self, weights: Ascent, bias: Ascent, data: States, model: States) -> None:
        """`data` and `model` are the hidden means in the two phases."""
        sums, bias_sums = (
            Tiled(shape).tiles for shape in [(weights.values.shape[1], data.n_units), (bias.values.size,)]
        )
        n_tasks, cycles = ratings.N_OWNERS * len(sums), 200 * self._mean_length * data.n_rows * len(sums)
        self._program.call(
            ratings.update_rated_weights,
            n_tasks,
            cycles,
            weights,
            sums,
            bias_sums.reshape(-1),
            self._rated,
            data,
            model,
        )
        self._program.call(ratings.update_rated_bias, ratings.N_OWNERS, bias_sums.size / 4, bias, bias_sums)

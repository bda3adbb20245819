"""The primitives for ratings, at a cost in proportion to those that a batch holds."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harmonium.backends.cpu.rows import Rows
from harmonium.backends.pytorch.buffers import Array, Ascent, States, Tally
from harmonium.backends.pytorch.gradients import GradientRecorder
from harmonium.backends.pytorch.sweeps import sparse_product
from harmonium.backends.pytorch.timetable import Now


@dataclass
class _Ratings:
    """A batch's ratings, row after row."""

    starts: Tensor
    rows: Tensor
    places: Tensor  # Within their rows.
    given: Tensor  # The unit that is on in the data.
    drawn: Tensor


class RatedBatches:
    def __init__(self, program: GradientRecorder, rows: Rows, n_levels: int, batches: np.ndarray) -> None:
        self._program, self._n_levels, self._source, self._batches = program, n_levels, rows.source, batches
        self._lengths = np.diff(rows.source.row_starts)
        self._latest: list[_Ratings] = []
        program.needs_host = True  # Each batch has its own number of ratings.

    def field(self, out: States, bias: Array, weights: Array, *, of_drawn: bool) -> None:
        device, latest, source, batches, all_lengths = (
            out.device,
            self._latest,
            self._source,
            self._batches,
            self._lengths,
        )
        numbers, own = device.ranks.row_numbers(out.n_rows), device.ranks.share(out.n_rows)

        def fetch(step: int) -> _Ratings:
            users = batches[step % len(batches)][own]
            lengths = all_lengths[users] * (numbers < out.sizes[step % len(out.sizes)])
            starts, rows = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(users)), lengths)
            places = np.arange(len(rows)) - starts[rows]
            given = source.columns[source.row_starts[users][rows] + places]
            return _Ratings(*(device.upload(x, np.int64) for x in (starts, rows, places, given, given)))

        def field(now: Now) -> None:
            if not of_drawn:
                latest[:] = [fetch(now.step)]
            units = latest[0].drawn if of_drawn else latest[0].given
            sums = sparse_product(latest[0].starts, units, None, weights.padded)
            torch.add(sums[:, : out.n_units], bias.values, out=out.values)

        self._program.record(field, 100 * self._lengths.mean() * out.values.numel())

    def draw(self, hidden: States, bias: Array, weights: Array, errors: Tally) -> None:
        device, latest, n_levels = hidden.device, self._latest, self._n_levels
        uniforms = self._program.uniforms_for(hidden, int(self._lengths.max()))
        levels = device.upload(np.arange(n_levels))

        def draw(now: Now) -> None:
            rated, states = latest[0], hidden.reals
            units = (rated.given - rated.given % n_levels)[:, None] + levels
            fields = bias.values[units]
            for piece in device.pieces(len(units), n_levels * hidden.n_units):
                fields[piece] += (weights.values[units[piece]] * states[rated.rows[piece], None]).sum(2)
            shares, chances = fields.softmax(1), uniforms(now)[rated.rows, rated.places]
            rated.drawn = units[:, 0] + (shares.cumsum(1)[:, :-1] < chances[:, None]).sum(1)
            error = (shares - (units == rated.given[:, None]).float()).square().sum()
            errors.sums[now.step % len(errors.sums)] = device.precise(error)

        self._program.record(draw, 100 * n_levels * self._lengths.mean() * hidden.values.numel())

    def update(self, weights: Ascent, bias: Ascent, data: States, model: States) -> None:
        """Only the weights of units that were on move or decay."""
        program, latest, ranks = self._program, self._latest, data.device.ranks
        move_weights, move_bias, size = program.ascender(weights), program.ascender(bias), program.size(data)

        def update(now: Now) -> None:
            rated = latest[0]
            sums = torch.zeros_like(weights.parameter.values), torch.zeros_like(bias.parameter.values)
            for units, means, sign in (rated.given, data, 1), (rated.drawn, model, -1):
                sums[0].index_add_(0, units, means.values[rated.rows], alpha=sign)
                sums[1].index_add_(0, units, sums[1].new_ones(len(units)), alpha=sign)
            weight_sums, bias_sums = ranks.totals(sums)
            moved = weight_sums.any(1).nonzero()[:, 0]
            move_weights(now, weight_sums[moved] / size(now), moved)
            move_bias(now, bias_sums / size(now))

        program.record(update, 100 * weights.parameter.values.numel())

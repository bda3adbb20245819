"""A deep belief network's distribution: a bound on a row's probability, its label, and samples."""

import numpy as np
from scipy.special import expit, softmax

from harmonium.backends import Backend, Rows
from harmonium.formulas.units import BINARY, Units
from harmonium.likelihood.enumeration import all_states
from harmonium.likelihood.equilibrium import equilibrium_samples
from harmonium.likelihood.modes import can_find_modes
from harmonium.likelihood.posterior import Inference, unit_states
from harmonium.model.belief_network import LABELS, BeliefNetwork
from harmonium.model.machine import HIDDEN, VISIBLE, DeviceMachine, Layer
from harmonium.model.network import DeviceNetwork
from harmonium.sampling.annealer import Annealer
from harmonium.sampling.base_rates import base_biases
from harmonium.sampling.batches import Pass, pieces
from harmonium.sampling.forward import forward_draws, forward_means
from harmonium.sampling.samples import draw_samples

_MOST_LISTED_UNITS = 10
_UNITS_DRAWN_PER_ROW = 2**14
_FEWEST_DRAWS = 8
_SWEEPS_FROM_ANCHORS = 100  # Longer chains drain into the heaviest mode.
_CHANCE_OF_A_STRAY = 0.001  # A chain whose own label is less probable has drained there already.


def variational_bound(backend: Backend, belief: BeliefNetwork, rows: Rows, filled: Rows) -> np.ndarray:
    """log p(v) + log Z ≥ the mean of log p(v | h) − F(h) − log q(h | v) under q (Salakhutdinov & Murray 2008).

    Here h is every hidden layer below the top one, q the recognition network, and F and Z the top RBM's.
    The mean is exact for a few units; otherwise each row's content seeds its own draws. Gaps in `rows` are
    summed out, and q reads `filled`, which has none.
    """
    up, down = DeviceNetwork(backend, belief.recognition), DeviceNetwork(backend, belief.generative)
    top = Inference(DeviceMachine(backend, belief.top), np.zeros(up.sizes[-1]), (), weighs=True)
    ends = np.cumsum([0, *up.sizes[1:]])
    listed = all_states(Units.of(BINARY, ends[-1])) if ends[-1] <= _MOST_LISTED_UNITS else None
    n_draws = max(_FEWEST_DRAWS, _UNITS_DRAWN_PER_ROW // sum(up.sizes)) if listed is None else len(listed)

    bounds = []
    for piece in pieces(np.arange(rows.n_rows), n_draws * sum(up.sizes)):
        states, gaps = unit_states(up, rows, piece, binarise=True)
        if rows.gaps is not None:
            states = np.where(up.layout.layers[VISIBLE].units.spread(gaps), unit_states(up, filled, piece)[0], states)
        if listed is None:
            chances = np.empty((len(piece), n_draws, ends[-1]), np.float32)
            for seed, of_row in zip(rows.fingerprints[piece].view(np.uint64).tolist(), chances, strict=True):
                np.random.default_rng(seed).random(dtype=np.float32, out=of_row)
        else:
            chances = np.tile(np.where(listed, -1, 2), (len(piece), 1))

        # Arrays have the axes (row, draw, unit), and the visible layer one draw that stands for all.
        below, chances = states[:, None], chances.reshape(len(piece), n_draws, ends[-1])
        log_p, log_q = np.zeros((2, len(piece), n_draws))
        for k in up.layout.hidden:
            fields, normalisers = _fields(up, k, below)
            above = (chances[..., ends[k - 1] : ends[k]] < expit(fields)).view(np.uint8)
            log_q += _dot(above, fields) - normalisers
            mirrored = len(down.sizes) - k
            layer, (fields, normalisers) = down.layout.layers[mirrored], _fields(down, mirrored, above)
            if k == HIDDEN and (gaps.any() or not layer.units.is_binary):
                log_p += _log_probabilities(layer, fields, below).sum(axis=-1, dtype=np.float64, where=~gaps[:, None])
            else:
                log_p += _dot(below, fields) - normalisers
            below = above
        log_p += top.of_rows(backend.rows(below.reshape(-1, below.shape[2]))).log_weights.reshape(below.shape[:2])
        shares = 1 / n_draws if listed is None else np.exp(log_q)
        bounds.append((shares * (log_p - log_q)).sum(axis=1))
    return np.concatenate(bounds)


def label_probabilities(
    backend: Backend, belief: BeliefNetwork, rows: Rows, subset: np.ndarray | None = None
) -> np.ndarray:
    """From the top RBM's free energy under each label, after a deterministic pass upwards."""
    return _labels_of_codes(backend, belief, forward_means(backend, belief.recognition, rows, subset))


def _labels_of_codes(backend: Backend, belief: BeliefNetwork, codes: np.ndarray) -> np.ndarray:
    top, labels = DeviceMachine(backend, belief.top), belief.top.layers[LABELS]
    batch = Pass(top, backend.rows(codes))
    program, shared, fields = batch.program, batch.values[HIDDEN], batch.real_states(HIDDEN)
    program.field(shared, top.biases[HIDDEN], [(batch.current[VISIBLE], top.upward[0])])
    tallies = [backend.tally(batch.n_slots, top.sizes[HIDDEN]) for _ in range(labels.size)]
    always_on = backend.binary_states(shared.n_rows, 1)
    always_on.assign(np.ones((shared.n_rows, 1)))
    for tally, weights in zip(tallies, belief.top.couplings[1].weights.T, strict=True):
        program.copy(fields, shared)
        program.field(fields, None, [(always_on, backend.parameter(weights[None]))])
        program.add_log_normalisers(tally, fields)
    batch.run()
    log_weights = np.stack([tally.numpy()[: batch.n_rows] for tally in tallies], axis=1) + labels.bias
    return np.asarray(softmax(log_weights, axis=1))


def top_annealer(backend: Backend, belief: BeliefNetwork) -> Annealer:
    return Annealer(DeviceMachine(backend, belief.top), base_biases(belief.top, belief.top_rates))


def belief_samples(
    backend: Backend, belief: BeliefNetwork, n_samples: int, n_sweeps: int | None, anchors: np.ndarray | None, seed: int
) -> tuple[np.ndarray, str]:
    """Visible states, by one pass down from samples of the top RBM; and the reason, if any, to doubt them."""
    annealer, doubt = top_annealer(backend, belief), ""
    if n_sweeps is None and can_find_modes(annealer, 1):
        states, doubt = equilibrium_samples(annealer, n_samples, anchors, anchors is not None, [seed, 0], 1)
    else:
        states = draw_samples(annealer.machine, annealer.bases, n_samples, None, n_sweeps, [seed, 0])
    return forward_draws(backend, belief.generative, backend.rows(states), [seed, 1]), doubt


def labelled_samples(
    shares: np.ndarray,
    backend: Backend,
    belief: BeliefNetwork,
    n_samples: int,
    n_sweeps: int | None,
    anchors: np.ndarray | None,
    seed: int,
) -> tuple[np.ndarray, str]:
    """`belief_samples` for labels that are drawn first. An anchor is a state of the top RBM and then its label.

    Training seldom moves a chain to another class, so it leaves the classes' modes with arbitrary masses, even given a
    label. Chains therefore start from the anchors of their class, where there are any.
    """
    generator, found, doubts = np.random.default_rng([seed, 2]), [], [""]
    counts = generator.multinomial(n_samples, shares / shares.sum())
    for label in np.flatnonzero(counts).tolist():
        model, own_seed = belief.given_label(label), int(generator.integers(2**63))
        starts = np.empty(0) if anchors is None or n_sweeps else anchors[anchors[:, -1] == label, :-1]
        if len(starts):
            chosen = generator.choice(starts, counts[label])
            chains = top_annealer(backend, model).settle_from(chosen, _SWEEPS_FROM_ANCHORS, [own_seed, 0])
            codes = chains.draws[VISIBLE].numpy()
            if not (is_stray := _labels_of_codes(backend, belief, codes)[:, label] < _CHANCE_OF_A_STRAY).all():
                codes[is_stray] = generator.choice(codes[~is_stray], is_stray.sum())
            found.append(forward_draws(backend, model.generative, backend.rows(codes), [own_seed, 1]))
        else:
            states, doubt = belief_samples(backend, model, int(counts[label]), n_sweeps, None, own_seed)
            found.append(states)
            doubts.append(doubt)
    return generator.permutation(np.vstack(found)), max(doubts)


def _fields(network: DeviceNetwork, layer: int, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also the sums of their log-normalisers, if the units are binary."""
    batch = Pass(network, network.backend.rows(inputs.reshape(-1, inputs.shape[2])), layer - 1)
    fields, tally = batch.compute_field(layer), network.backend.tally(batch.n_slots, network.sizes[layer])
    batch.program.add_log_normalisers(tally, fields)
    return batch.collect(fields).reshape(*inputs.shape[:2], -1), tally.numpy()[: batch.n_rows].reshape(inputs.shape[:2])


def _dot(states: np.ndarray, fields: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...i,...i->...", states, fields, dtype=np.float64))


def _log_probabilities(layer: Layer, fields: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Of each site's state, given the fields."""
    if not layer.units.is_discrete:
        fields, states = fields.astype(np.float64), states.astype(np.float64)
        own = states * (fields - 0.5 * layer.precision * layer.units.is_real * states)
    else:
        own = states * fields
    return np.asarray(layer.units.sum(own) - layer.units.log_normaliser(fields, layer.precision))

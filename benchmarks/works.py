"""The work in the speed table's rows. Each function takes a case, and returns harmonium's call and its peers'."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import dwave_peer
import general
import machine_peers as machines
import network_peers as networks
import numpy as np
import peers
import torch
import torch_peers
from cases import CASES, DROPOUT, QUIET
from scipy import sparse
from sklearn import neural_network
from tables import synthetic_ratings

import harmonium as hm

# The first two count in the geometric mean. Under SAME, the peers' results are checked against harmonium's.
TRAINING, SAMPLING, SAME, OTHER = "training", "sampling", "same", "other"
PROTEIN = np.array(list("-ACDEFGHIKLMNPQRSTVWY"))
N_CHAINS, BATCH_SIZE = machines.N_CHAINS, peers.ROWS_PER_STEP
ONE_EPOCH = {"n_epochs": 1, "batch_size": BATCH_SIZE, **QUIET}


class Work(NamedTuple):
    kind: str
    contenders: Callable
    cases: tuple[str, ...]  # Besides the usual one.


WORKS = {}
ALL_DATA = tuple(name for name in CASES if name != "usual")
MACHINES = "one thread", "AVX2"


def work(name, kind, *cases):
    return lambda contenders: WORKS.setdefault(name, Work(kind, contenders, cases)).contenders


def layers(model):
    """Float32 weights and biases, from the visible layer up."""
    weights = model.weights_ if isinstance(model.weights_, list) else [model.weights_]
    hidden = model.hidden_biases_ if isinstance(model.weights_, list) else [model.hidden_bias_]
    return [np.float32(w) for w in weights], [np.float32(b) for b in (model.visible_bias_, *hidden)]


def chain(model):
    return [np.float32(w) for w in model.weights_], [np.float32(b) for b in model.biases_]


def continued(model, *data):
    model = copy.deepcopy(model).set_params(warm_start=True, **ONE_EPOCH)
    return lambda: model.fit(*data)


def in_both(name, *arguments, **options):
    libraries = {"JAX": machines, "PyTorch": torch_peers}
    return {library: getattr(module, name)(*arguments, **options) for library, module in libraries.items()}


def pcd_peers(rows, case):
    return {"JAX": peers.jax_pcd1(rows, case.n_hidden), "PyTorch": peers.torch_pcd1(rows, case.n_hidden)}


def annealing(model, case):
    fresh = np.random.default_rng(0)  # The same seed would return the cached result.
    options = {"n_temperatures": case.n_steps, "n_runs": N_CHAINS, "random_state": fresh}
    return lambda: model.log_partition("ais", **options), in_both("annealing_weights", *layers(model), case.n_steps)


@work("RBM.fit, pcd", TRAINING, *ALL_DATA, *MACHINES)
def _(case):
    return lambda: hm.RBM(case.n_hidden, method="pcd", **ONE_EPOCH).fit(case.given), pcd_peers(case.rows, case)


@work("RBM.fit, 2006 recipe", TRAINING, *(name for name in ALL_DATA if name != "10x rows"), *MACHINES)
def _(case):
    return lambda: hm.RBM.hinton2006(case.n_hidden, 1, **QUIET).fit(case.given), {
        "JAX": peers.jax_cd1(case.rows, case.n_hidden),
        "PyTorch": peers.torch_cd1(case.rows, case.n_hidden),
    }


@work("RBM.fit, pt", TRAINING)
def _(case):
    return lambda: hm.RBM(case.n_hidden, method="pt", **ONE_EPOCH).fit(case.some), {
        "JAX": peers.jax_tempering(case.some, case.n_hidden)
    }


@work("RBM.fit, ptt, against plain PCD", TRAINING)
def _(case):
    return lambda: hm.RBM(case.n_hidden, method="ptt", **ONE_EPOCH).fit(case.rows), pcd_peers(case.rows, case)


@work("RBM.fit, Gaussian columns", TRAINING)
def _(case):
    rows = case.rows + np.random.default_rng(0).standard_normal(case.rows.shape, np.float32)
    return lambda: hm.RBM(case.n_hidden, method="pcd", **ONE_EPOCH).fit(rows), {
        "JAX": peers.jax_gaussian_pcd1(rows, case.n_hidden)
    }


@work("RBM.fit, ratings", TRAINING)
def _(case):
    users, items, stars = synthetic_ratings(2_000, 2_000, 100_000, 0)
    matrix = sparse.csr_array((stars, (users, items)), (2_000, 2_000))
    one_hot = np.float32(matrix.toarray()[..., None] == np.arange(1, 6)).reshape(2_000, -1)
    return lambda: hm.RBM(64, absent="unknown", **ONE_EPOCH).fit(matrix), {"JAX": peers.jax_ratings(one_hot, 64)}


@work("RBM.partial_fit", TRAINING)
def _(case):
    model = copy.deepcopy(case.rbm)
    return lambda: model.partial_fit(case.some), pcd_peers(case.some, case)


@work("RBM.sample", SAMPLING, "tiny", "10x weights", "odd sizes", "2% ones", "50% ones", "87% ones", *MACHINES)
def _(case):
    peer = peers.jax_gibbs(np.resize(case.rows, (case.n_steps * BATCH_SIZE, case.rows.shape[1])), case.n_hidden)
    return lambda: case.rbm.sample(N_CHAINS, n_steps=case.n_steps), {
        "JAX": peer,
        "PyTorch": torch_peers.sample(*layers(case.rbm), case.n_steps),
    }


@work("RBM.sample, given", SAMPLING)
def _(case):
    given = np.where(np.arange(case.rows.shape[1]) < case.rows.shape[1] / 2, case.rows[0], np.float32("nan"))
    return lambda: case.rbm.sample(N_CHAINS, given, case.n_steps), in_both(
        "sample", *layers(case.rbm), case.n_steps, given
    )


@work("RBM.log_partition, ais", SAMPLING, "tiny", *MACHINES)
def _(case):
    return annealing(case.rbm, case)


@work("RBM.log_partition, exact", SAME)
def _(case):
    (weights,), (visible_bias, hidden_bias) = layers(case.rbm)
    small = weights[:, :15], visible_bias, hidden_bias[:15]
    return lambda: float(hm.RBM.from_parameters(*small).log_partition("exact")), {
        "JAX": machines.exact_log_partition(small[:1], small[1:])
    }


@work("RBM.transform", SAME, *ALL_DATA, *MACHINES)
def _(case):
    weights, biases = layers(case.rbm)
    return lambda: case.rbm.transform(case.given), networks.forward(case.rows, weights, biases[1:])


@work("RBM.inverse_transform", SAME)
def _(case):
    (weights,), biases = layers(case.rbm)
    features = case.rbm.transform(case.rows)
    return lambda: case.rbm.inverse_transform(features), networks.forward(features, [weights.T], biases[:1])


@work("RBM.reconstruct", SAME)
def _(case):
    (weights,), biases = layers(case.rbm)
    return lambda: case.rbm.reconstruct(case.rows), networks.forward(case.rows, [weights, weights.T], biases[::-1])


@work("RBM.free_energy", SAME)
def _(case):
    return lambda: case.rbm.free_energy(case.rows), networks.free_energy(case.rows, *layers(case.rbm))


@work("RBM.score_samples, log Z known", OTHER)
def _(case):
    model = copy.deepcopy(case.rbm).set_params(effort=0.01)
    return lambda: model.score_samples(case.rows), networks.free_energy(case.rows, *layers(model))


@work("RBM.pseudo_likelihood", SAME)
def _(case):
    rows = case.rows[:300]
    return lambda: case.rbm.pseudo_likelihood(rows), {"JAX": machines.pseudo_likelihood(*layers(case.rbm), rows)}


@work("RBM.impute", OTHER)
def _(case):
    return lambda: case.rbm.impute(case.with_gaps), {"JAX": machines.impute(*layers(case.rbm), case.with_gaps)}


def drop_in(case, method, rows):
    theirs = neural_network.BernoulliRBM(case.n_hidden, batch_size=BATCH_SIZE, n_iter=1, random_state=0).fit(case.some)
    ours = hm.BernoulliRBM.from_sklearn(theirs)
    return lambda: getattr(ours, method)(rows), {"scikit-learn": lambda: getattr(theirs, method)(rows)}


work("BernoulliRBM.fit", TRAINING, "tiny", "sparse matrix")(lambda case: drop_in(case, "fit", case.given))
work("BernoulliRBM.partial_fit", TRAINING)(lambda case: drop_in(case, "partial_fit", case.rows[:BATCH_SIZE]))
work("BernoulliRBM.gibbs", SAMPLING)(lambda case: drop_in(case, "gibbs", case.rows[:N_CHAINS]))
work("BernoulliRBM.transform", SAME)(lambda case: drop_in(case, "transform", case.rows))
work("BernoulliRBM.score_samples", OTHER)(lambda case: drop_in(case, "score_samples", case.rows))


def pairwise_fit(method, rows, states, width=1, n_hidden=0, peer="JAX"):
    model = hm.BoltzmannMachine(n_hidden, method=method, sequence_identity=None, **ONE_EPOCH)
    if width > 1:
        model.set_params(visible="categorical")
    return lambda: model.fit(rows), {peer: machines.pairwise_fit(states, method, width)}


def one_hot(case):
    return np.eye(len(PROTEIN), dtype=np.float32)[case.letters].reshape(len(case.letters), -1)


def potts(case):
    return hm.BoltzmannMachine(visible="categorical", n_epochs=5, **QUIET).fit(PROTEIN[case.letters])


work("Ising fit, pcd", TRAINING, "tiny", "AVX2")(lambda case: pairwise_fit("pcd", case.rows, case.rows))
work("Ising fit, pseudo_likelihood", TRAINING)(lambda case: pairwise_fit("pseudo_likelihood", case.rows, case.rows))
work("BoltzmannMachine(8).fit", TRAINING)(
    lambda case: pairwise_fit("pcd", case.rows, case.rows, n_hidden=8, peer="JAX, no hidden units")
)


@work("Ising fit, exact", TRAINING)
def _(case):
    rows = np.ascontiguousarray(case.rows[:, 398:414])
    model = hm.BoltzmannMachine(0, method="exact", n_epochs=20, **QUIET)
    return lambda: model.fit(rows), {"JAX": machines.exact_fit(rows, 20)}


@work("Ising sample", SAMPLING, *MACHINES)
def _(case):
    couplings, model = general.glass(0)
    binary = model.as_binary()
    return lambda: model.sample(N_CHAINS, n_steps=case.n_steps), {
        "JAX": machines.sample_in_turn(binary.visible_couplings_, binary.visible_bias_, case.n_steps),
        "dwave-samplers": dwave_peer.dwave_gibbs(couplings, N_CHAINS, case.n_steps, torch.get_num_threads()),
    }


@work("Ising anneal", SAMPLING)
def _(case):
    couplings, model = general.glass(0)
    return lambda: model.anneal(N_CHAINS, case.n_steps), {
        "dwave-samplers": dwave_peer.dwave_anneal(couplings, N_CHAINS, case.n_steps, torch.get_num_threads())
    }


for _method in "pcd", "pseudo_likelihood":
    work(f"Potts fit, {_method}", TRAINING)(
        lambda case, method=_method: pairwise_fit(method, PROTEIN[case.letters], one_hot(case), len(PROTEIN))
    )


@work("Potts sample", SAMPLING)
def _(case):
    model = potts(case)
    peer = machines.sample_in_turn(model.visible_couplings_, model.visible_bias_, case.n_steps, len(PROTEIN))
    return lambda: model.sample(N_CHAINS, n_steps=case.n_steps), {"JAX": peer}


@work("DBM.fit", TRAINING, *MACHINES)
def _(case):
    model = copy.deepcopy(case.dbm).set_params(warm_start=True, method="pcd", learning_rate=0.001, **ONE_EPOCH)
    return lambda: model.fit(case.some), {"JAX": machines.dbm_fit(*layers(case.dbm), case.some)}


@work("DBM.sample", SAMPLING)
def _(case):
    return lambda: case.dbm.sample(N_CHAINS, n_steps=case.n_steps), in_both("sample", *layers(case.dbm), case.n_steps)


work("DBM.log_partition, ais", SAMPLING)(lambda case: annealing(case.dbm, case))


@work("DBM.transform", OTHER)
def _(case):
    rows = case.rows[:500]
    return lambda: case.dbm.transform(rows), {"JAX": machines.dbm_transform(*layers(case.dbm), rows)}


@work("DBM.free_energy", OTHER)
def _(case):
    rows = case.rows[:500]
    return lambda: case.dbm.free_energy(rows), {"JAX": machines.dbm_free_energy(*layers(case.dbm), rows)}


@work("DBM.impute", OTHER)
def _(case):
    return lambda: case.dbm.impute(case.with_gaps), {"JAX": machines.impute(*layers(case.dbm), case.with_gaps)}


@work("DBN.fit, up-down", TRAINING)
def _(case):
    rows = case.rows[:5_000]
    return continued(case.dbn, rows), {"JAX": machines.up_down(*layers(case.dbn), rows)}


@work("DBN.sample", SAMPLING)
def _(case):
    weights, biases = layers(case.dbn)
    others = in_both("sample", weights[1:], biases[1:], case.n_steps, below=[(weights[0].T, biases[0])])
    return lambda: case.dbn.sample(N_CHAINS, n_steps=case.n_steps), others


def recognition(dbn):
    return np.float32(dbn.recognition_weights_[0]), np.float32(dbn.recognition_biases_[0])


@work("DBN.transform", SAME)
def _(case):
    (weights, biases), (up, up_bias) = layers(case.dbn), recognition(case.dbn)
    return lambda: case.dbn.transform(case.rows), networks.forward(case.rows, [up, weights[1]], [up_bias, biases[2]])


@work("DBN.free_energy", OTHER)
def _(case):
    rows = case.rows[:500]
    peer = machines.belief_bound(*layers(case.dbn), recognition(case.dbn), rows, n_draws=12)
    return lambda: case.dbn.free_energy(rows), {"JAX": peer}


@work("DeepAutoencoder.fit", TRAINING)
def _(case):
    model, rows = case.autoencoder, case.some
    return continued(model, rows), networks.epoch(rows, rows, *chain(model), "binary", BATCH_SIZE, linear=[3])


@work("DeepAutoencoder.transform", SAME)
def _(case):
    encoder = [part[:4] for part in chain(case.autoencoder)]
    return lambda: case.autoencoder.transform(case.rows), networks.forward(case.rows, *encoder, linear=[3])


@work("DeepAutoencoder.reconstruct", SAME)
def _(case):
    model = case.autoencoder
    return lambda: model.reconstruct(case.some), networks.forward(case.some, *chain(model), linear=[3])


@work("DeepClassifier.fit", TRAINING, "tiny", *MACHINES)
def _(case):
    model, rows, labels = case.classifier, case.rows[:5_000], case.labels[:5_000]
    targets = np.float32(labels[:, None] == model.classes_)
    return continued(model, rows, labels), networks.epoch(
        rows, targets, *chain(model), "categorical", BATCH_SIZE, DROPOUT
    )


@work("DeepClassifier.predict_proba", SAME)
def _(case):
    return lambda: case.classifier.predict_proba(case.rows), networks.probabilities(case.rows, *chain(case.classifier))


@work("DeepRegressor.fit", TRAINING)
def _(case):
    model, rows, values = case.regressor, case.rows[:5_000], np.float32(case.labels[:5_000])
    peer = networks.epoch(rows, values[:, None], *chain(model), "gaussian", BATCH_SIZE, DROPOUT)
    return continued(model, rows, values), peer


@work("DeepRegressor.predict", OTHER)
def _(case):
    return lambda: case.regressor.predict(case.rows), networks.forward(case.rows, *chain(case.regressor), linear=[2])

"""Measure the general Boltzmann machine: quality of fit, speed beside the peers, and memory."""

import itertools

import numpy as np
import psutil
from joblib import cpu_count
from runner import command_line, in_fresh_process, measure, peak_bytes, race, timed_fit
from scipy.io import loadmat
from scipy.special import logsumexp
lazy import dca_peer
lazy import dwave_peer

import harmonium as hm
from harmonium.backends import get_backend
from harmonium.data.alphabets import letter_codes
from harmonium.data.readers import read_table
from harmonium.data.reweighting import sequence_weights

INFERENCE_MODES = "gibbs", "mean_field"
N_SPINS, N_CHAINS, N_SWEEPS = 512, 100, 1_000
TARGET_PEARSON = 0.95
N_FRESH_SEQUENCES = 4_096  # Fewer than adabmDCA has chains, so that noise lowers our r more than its.
FRESH_SWEEPS = 1_000
MOST_EPOCHS, MOST_SWEEPS = 5_000, 16_384


def symmetric_normal(rng, size):
    upper = np.triu(rng.normal(size=(size, size)), 1)
    return upper + upper.T


def all_states(n_units):
    return np.array(list(itertools.product((0.0, 1.0), repeat=n_units)))


def enumerated_log_p(*parameters):
    """log p of `all_states` of the visible units, in float64 and without harmonium."""
    W, L, J, a, b = (np.asarray(parameter, np.float64) for parameter in parameters)
    v, h = all_states(len(a)), all_states(len(b))
    scores = v @ W @ h.T + ((v @ L / 2 + a) * v).sum(1)[:, None] + ((h @ J / 2 + b) * h).sum(1)
    return logsumexp(scores, axis=1) - logsumexp(scores)


def random_machine(rng, n_visible, n_hidden):
    """W, L, J, a and b. The biases offset the couplings, which would otherwise freeze many units."""
    n = n_visible
    couplings = symmetric_normal(rng, n + n_hidden)
    bias = rng.normal(0, 0.5, n + n_hidden) - couplings.sum(1) / 2
    return couplings[:n, n:], couplings[:n, :n], couplings[n:, n:], bias[:n], bias[n:]


def connected_correlations(rows, n_states=1, weights=None):
    """fᵢⱼ − fᵢfⱼ for i < j, where each site is `n_states` neighbouring columns."""
    sites = np.arange(rows.shape[1]) // n_states
    return np.cov(rows, rowvar=False, aweights=weights, bias=True)[sites[:, None] < sites]


def pearson(first, second):
    return np.corrcoef(first, second)[0, 1]


def glass(seed):
    """Sherrington–Kirkpatrick couplings, whose transition is at unit temperature, and their model."""
    couplings = symmetric_normal(np.random.default_rng(seed), N_SPINS) / np.sqrt(N_SPINS)
    model = hm.BoltzmannMachine.from_parameters(
        np.zeros((N_SPINS, 0)), np.zeros(N_SPINS), np.zeros(0), visible_couplings=couplings, visible="spin"
    )
    return couplings, model


def energies_per_spin(couplings, spins):
    return -((spins @ couplings) * spins).mean(1) / 2


def dwave_contenders(peer, couplings):
    """As shipped, on one thread, and as a skilled user would run it, on all cores."""
    return {f"dwave-samplers, threads: {n}": peer(couplings, N_CHAINS, N_SWEEPS, n) for n in sorted({1, cpu_count()})}


def kl(arguments):
    """KL divergence from three random 10 + 4 machines, after a fit to 50,000 of their rows."""
    rng, states = np.random.default_rng(arguments.seed), all_states(10)
    for machine in range(1, 4):
        log_p = enumerated_log_p(*random_machine(rng, 10, 4))
        p = np.exp(log_p)
        rows, means = rng.choice(states, 50_000, p=p), p @ states
        independent = np.log(np.where(states, means, 1 - means)).sum(1)
        print(f"Machine {machine}, independent units: KL {p @ (log_p - independent):.4f} nats")
        for inference in INFERENCE_MODES:
            model = hm.BoltzmannMachine(4, inference=inference, random_state=arguments.seed)
            seconds = timed_fit(model, rows)
            log_q = enumerated_log_p(
                model.weights_,
                model.visible_couplings_,
                model.hidden_couplings_,
                model.visible_bias_,
                model.hidden_bias_,
            )
            print(f"Machine {machine}, {inference}: KL {p @ (log_p - log_q):.4f} nats, {seconds:.1f} s")


def nltcs(arguments):
    """Exact test log-likelihood with 4 hidden units."""
    train, test = (read_table(arguments.data / "density" / f"nltcs.{split}.data.gz") for split in ("train", "test"))
    for inference in INFERENCE_MODES:
        model = hm.BoltzmannMachine(4, inference=inference, random_state=arguments.seed)
        seconds = timed_fit(model, train)
        print(f"{inference}: {float(model.log_likelihood(test, method='exact')):.4f} nats, {seconds:.1f} s")


def retina(arguments):
    """Pearson r of the connected correlations of 160 neurons, data against 100,000 fresh samples."""
    spikes = loadmat(arguments.data / "retina" / "bint_fishmovie32_100.mat")["bint"]
    rows = spikes.transpose(0, 2, 1).reshape(-1, spikes.shape[1])
    wanted = connected_correlations(rows)
    redrawn = np.random.default_rng(arguments.seed).choice(rows, 100_000)
    print(f"Ceiling set by sampling noise: r = {pearson(wanted, connected_correlations(redrawn)):.4f}")
    model = hm.BoltzmannMachine(0, random_state=arguments.seed)
    seconds = timed_fit(model, rows)
    fresh = model.sample(len(redrawn), random_state=arguments.seed)
    print(f"harmonium: r = {pearson(wanted, connected_correlations(fresh)):.4f}, {seconds:.1f} s")


def kunitz(arguments):
    """Share of true contacts among the top 53 pairs at least five sites apart."""
    folder = arguments.data / "alignments"
    # Row and column k are site k of the alignment: the disulphides 1–51, 10–34 and 26–47, from 0, are all marked.
    contacts = loadmat(folder / "Kunitz_contact_map14_extended.mat")["cm"] > 0
    pairs = np.triu_indices(len(contacts), 5)
    for method in "auto", "pseudo_likelihood":
        model = hm.BoltzmannMachine(0, method=method, random_state=arguments.seed)
        seconds = timed_fit(model, folder / "Kunitz_domain_MSA.fasta.gz")
        hits = contacts[pairs][np.argsort(-model.coupling_scores()[pairs])[: len(contacts)]]
        print(f"{method}: {hits.sum()} of {len(hits)} = {hits.mean():.3f}, {seconds:.1f} s")


def growing_fits(path, seed, **settings):
    """Yield (r, seconds) of ever longer fits, each from scratch, with r from fresh samples against weighted data."""
    warm_up = hm.BoltzmannMachine(0, n_epochs=1, verbose=False, **settings).fit(path)
    alphabet, letters = warm_up.alphabet_, hm.read_fasta(path)[1]

    def correlations(letters, weights=None):
        one_hot = letters[..., None] == np.array(list(alphabet))
        return connected_correlations(one_hot.reshape(len(letters), -1), len(alphabet), weights)

    wanted = correlations(letters, sequence_weights(get_backend("cpu", None), letter_codes(letters, alphabet)))
    n_epochs = 128
    while n_epochs <= MOST_EPOCHS:
        model = hm.BoltzmannMachine(0, n_epochs=n_epochs, random_state=seed, **settings)
        seconds = timed_fit(model, path)
        reached = pearson(
            wanted, correlations(model.sample(N_FRESH_SEQUENCES, n_steps=FRESH_SWEEPS, random_state=seed))
        )
        print(f"harmonium, {n_epochs:,} epochs: r = {reached:.4f}, {seconds:.1f} s")
        yield reached, seconds
        n_epochs *= 2


def adabmdca_best(path, arguments):
    """The peer's highest r, at most the target, and the seconds that it took. None if it made no update."""
    given = {"n_chains": arguments.peer_chains, "learning_rate": arguments.peer_rate, "seed": arguments.seed}
    options = {name: value for name, value in given.items() if value is not None}
    history = in_fresh_process(
        dca_peer.adabmdca, path, TARGET_PEARSON, arguments.peer_seconds, arguments.peer_recipe, **options
    )
    if not history:
        print(f"adabmDCA made no update in {arguments.peer_seconds:g} s")
        return None
    reached, seconds, n_updates = max(history)
    print(f"adabmDCA, {arguments.peer_recipe}, {options}, {n_updates:,} updates: r = {reached:.4f}, {seconds:.1f} s")
    return min(reached, TARGET_PEARSON), seconds


def rf00379(arguments):
    """Time to Pearson 0.95 against adabmDCA, or to the lower value that it reaches within --peer-seconds."""
    path = arguments.data / "alignments" / "RF00379.fasta.gz"
    to_beat = adabmdca_best(path, arguments) if arguments.peer_seconds else None
    for reached, seconds in growing_fits(path, arguments.seed):
        if to_beat and reached >= to_beat[0]:
            print(f"Speed-up to r = {to_beat[0]:.4f}: {to_beat[1] / seconds:.1f}x")
            to_beat = None
        if reached >= TARGET_PEARSON:
            return
    print(f"harmonium did not reach r = {TARGET_PEARSON}")


def anneal(arguments):
    """Time to the median energy of dwave-samplers' default 1,000 sweeps, on a dense 512-spin glass."""
    couplings, model = glass(arguments.seed)

    def median_energy(states):
        """Pooled over seeds, so that one lucky call neither sets nor meets the target."""
        return np.median([energies_per_spin(couplings, states(seed)) for seed in range(5)])

    def ours(n_steps):
        return lambda seed=0: model.anneal(n_runs=N_CHAINS, n_steps=n_steps, random_state=seed)[0]

    contenders = dwave_contenders(dwave_peer.dwave_anneal, couplings)
    target, n_steps = median_energy(next(iter(contenders.values()))), 8
    print(f"dwave-samplers, {N_SWEEPS:,} sweeps: median energy {target:.5f} per spin")
    while (reached := median_energy(ours(n_steps))) > target and n_steps < MOST_SWEEPS:
        n_steps *= 2
    print(f"harmonium, {n_steps:,} sweeps: median energy {reached:.5f} per spin")
    if reached > target:
        print("harmonium did not reach the target")
        return
    seconds = race({"harmonium": ours(n_steps)} | contenders)[1]
    print(f"harmonium: {seconds['harmonium']:.3f} s")
    for name in contenders:
        print(f"{name}: {seconds[name]:.3f} s, speed-up {seconds[name] / seconds['harmonium']:.1f}x")


def peak_bytes_of_fit(n_sites, method, n_epochs, seed):
    """Peak resident memory above the imports, and the seconds, of a fit to 1,000 random protein sequences."""
    before = psutil.Process().memory_info().rss
    letters = np.random.default_rng(seed).choice(list("-ACDEFGHIKLMNPQRSTVWY"), (1_000, n_sites))
    model = hm.BoltzmannMachine(0, visible="categorical", method=method, n_epochs=n_epochs, random_state=seed)
    seconds = timed_fit(model, letters)
    return peak_bytes() - before, seconds


def memory(arguments):
    """Peak resident memory of a short fit of a Potts model with 500 sites and 21 states."""
    matrix = 4 * (500 * 21) ** 2
    # Twelve passes fill the history of a quasi-Newton optimiser.
    for method, n_epochs in ("auto", 2), ("pseudo_likelihood", 12):
        in_fresh_process(peak_bytes_of_fit, 20, method, n_epochs, arguments.seed)  # Fills the cache of kernels.
        peak, seconds = in_fresh_process(peak_bytes_of_fit, 500, method, n_epochs, arguments.seed)
        print(f"{method}: {peak / 1e6:,.0f} MB, {peak / matrix:.2f} times the float32 couplings, {seconds:.0f} s")


if __name__ == "__main__":
    parser = command_line(__doc__, "density/, retina/ and alignments/")
    parser.add_argument("--peer-seconds", type=float, default=3_600, help="stop adabmDCA after this long; 0 skips it")
    parser.add_argument("--peer-chains", type=int, help="adabmDCA's chains (its default: 10,240)")
    parser.add_argument("--peer-rate", type=float, help="adabmDCA's learning rate (its default: 0.01)")
    parser.add_argument(
        "--peer-recipe",
        choices=("pcd", "ptt"),
        default="pcd",
        help="adabmDCA's defaults in Python (pcd) or on its command line (ptt)",
    )
    measure(parser, [kl, nltcs, retina, kunitz, anneal, memory, rf00379])

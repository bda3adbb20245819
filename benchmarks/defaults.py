"""Measure the default RBM and its likelihoods: density benchmarks, clusters, intervals, and time beside rbms."""

import numpy as np
from mnist import grey_images, sampled
from runner import command_line, measure, timed, timed_fit
from scipy.special import expit
lazy import rbms_peer

import harmonium as hm
from harmonium.data.readers import read_table

RECORDS = {
    "nltcs": -5.99,
    "plants": -12.54,
    "baudio": -39.79,
    "jester": -51.29,
    "mushrooms": -9.55,
    "dna": -80.03,
    "nips": -270.70,
}
SHARES = np.array([0.5, 0.25, 0.15, 0.07, 0.03])


def density_rows(arguments, name, split):
    return np.asarray(read_table(arguments.data / "density" / f"{name}.{split}.data.gz"), np.float32)


def density(arguments):
    """Test log-likelihood after a default fit to the training split."""
    for name, record in RECORDS.items():
        model = hm.RBM(random_state=arguments.seed, effort=arguments.effort)
        seconds = timed_fit(model, density_rows(arguments, name, "train"))
        estimate, scoring = timed(model.log_likelihood, density_rows(arguments, name, "test"))
        print(f"{name}: {estimate}, record {record}; fit {seconds:.1f} s, score {scoring:.1f} s")


def clusters(arguments):
    """Five random prototypes of 200 bits with flipped bits: their shares of the rows and of 10,000 samples."""
    rng = np.random.default_rng(arguments.seed)
    for n_rows, flips in (1_000, 0.02), (5_000, 0.05), (10_000, 0.1):
        prototypes = rng.random((5, 200)) < 0.5
        rows = np.repeat(prototypes, np.rint(n_rows * SHARES).astype(int), axis=0) ^ (rng.random((n_rows, 200)) < flips)
        model = hm.RBM(random_state=arguments.seed, effort=arguments.effort)
        seconds = timed_fit(model, rows)
        nearest = ((2.0 * model.sample(10_000) - 1) @ (2.0 * prototypes - 1).T).argmax(axis=1)
        found = np.bincount(nearest, minlength=5) / len(nearest)
        worst = 100 * abs(found - SHARES).max()
        print(f"{n_rows:,} rows, {flips:.0%} flipped: {100 * found}, {worst:.1f} points off; fit {seconds:.1f} s")


def trap(arguments):
    """A model on which forward annealing from the biases is 5 nats low, scored on its own samples."""
    model = hm.RBM.from_parameters(np.full((100, 1), 4), np.zeros(100), [100 * (np.log(2) - np.logaddexp(0, 4)) + 5])
    rng = np.random.default_rng(arguments.seed)
    rows = rng.random((1_000, 100)) < expit(4 * (rng.random((1_000, 1)) < expit(5)))
    for method in "exact", "two_sided":
        print(model.log_likelihood(rows, method))


def intervals(arguments):
    """200 random models, with weights of deviation 0.1 to 4: how often the two-sided interval holds the truth."""
    rng, held = np.random.default_rng(arguments.seed), []
    for seed, scale in enumerate(np.geomspace(0.1, 4, 200)):
        shape = rng.integers(10, 60), rng.integers(3, 13)
        model = hm.RBM.from_parameters(rng.normal(0, scale, shape), *(rng.normal(size=size) for size in shape))
        rows = model.sample(200, random_state=seed)
        if (estimate := model.log_likelihood(rows, "two_sided", random_state=seed)).reliable:
            held.append(estimate.low <= model.log_likelihood(rows, "exact").value <= estimate.high)
    print(f"{len(held)} marked reliable, of which {np.mean(held):.1%} hold the truth")


def small(arguments):
    """Warm seconds for a default fit and score of 1,000 rows × 50 columns."""
    rng = np.random.default_rng(arguments.seed)
    factors = rng.normal(size=(1_000, 4)) @ rng.normal(size=(4, 50)) + rng.normal(size=(1_000, 50))
    tables = {
        "coin flips": rng.random((1_000, 50)) < 0.5,
        "signs of four factors": factors > 0,
        "five clusters": (rng.random((5, 50)) < 0.5)[rng.choice(5, 1_000, p=SHARES)] ^ (rng.random((1_000, 50)) < 0.05),
        "five-point answers": np.digitize(factors, [-2, -0.7, 0.7, 2]),
        "real numbers": factors,
    }
    for name, rows in tables.items():
        hm.RBM(effort=0.01, verbose=False).fit(rows).log_likelihood(rows)
        model = hm.RBM(random_state=arguments.seed)
        seconds = timed_fit(model, rows)
        estimate, scoring = timed(model.log_likelihood, rows)
        print(f"{name}: fit {seconds:.1f} s, score {scoring:.1f} s, {estimate}")


def race(arguments, train, validation, n_hidden):
    """The peer's snapshots are scored as our models are. Our fits start from scratch, with ever more effort."""
    best = -np.inf, 0.0
    for seconds, parameters in rbms_peer.snapshots(train, n_hidden, arguments):
        estimate = hm.RBM.from_parameters(*parameters, effort=0.5).log_likelihood(validation)
        print(f"rbms, {seconds:.0f} s: {estimate}")
        best = max(best, (estimate.value, seconds))
    for effort in 2.0 ** np.arange(-6, 3):
        model = hm.RBM(n_hidden, random_state=arguments.seed, effort=effort)
        seconds = timed_fit(model, train)
        estimate = model.set_params(effort=0.5).log_likelihood(validation)
        print(f"harmonium, effort {effort:g}, {seconds:.1f} s: {estimate}")
        if estimate.value >= best[0]:
            print(f"Speed-up to {best[0]:.2f} nats: {best[1] / seconds:.1f}x")
            return
    print(f"harmonium did not reach {best[0]:.2f} nats")


def race_mnist(arguments):
    """Time to the best likelihood of rbms on the last 10,000 training images, with 500 hidden units."""
    images = sampled(grey_images(arguments.data))
    race(arguments, images[:50_000], images[50_000:], 500)


def race_mushrooms(arguments):
    """Time to the best validation likelihood of rbms, with 224 hidden units."""
    race(arguments, *(density_rows(arguments, "mushrooms", split) for split in ("train", "valid")), 224)


if __name__ == "__main__":
    parser = command_line(__doc__, "mnist/ and density/")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--peer-seconds", type=float, default=600)
    parser.add_argument("--peer-chains", type=int, default=100, help="also its batch size; its default is 2,000")
    parser.add_argument("--peer-sweeps", type=int, default=3, help="its default is 100")
    parser.add_argument("--peer-rate", type=float, default=0.3, help="its default is 0.01")
    measure(parser, [density, clusters, trap, intervals, small, race_mnist, race_mushrooms])

"""Reproduce the published figures, and score the default model beside them."""

import tracemalloc

from mnist import grey_images, sampled
from peers import jax_pcd1
from runner import command_line, measure, race, timed_fit

import harmonium as hm


def recipe(arguments):
    """The 2006 recipe's summed squared error on grey MNIST, at epochs 1, 5 and 10."""
    model = hm.RBM.hinton2006(500, 10, random_state=arguments.seed, verbose=False).fit(grey_images(arguments.data))
    print(*(f"{model.history_[k]['error']:,.0f}" for k in (0, 4, 9)))


def published(arguments):
    """log Z and the test log-likelihood of published weights."""
    toy, cd25 = (hm.load(arguments.data / "weights" / f"mnistvh_{name}.mat") for name in ("toy15", "CD25"))
    test = sampled(grey_images(arguments.data, "t10k"))
    print(f"log Z of toy15: {toy.log_partition():.6f}")
    print("log Z of CD25:", cd25.log_partition(random_state=arguments.seed))
    print("CD25 on the test images:", cd25.log_likelihood(test, random_state=arguments.seed))


def default(arguments):
    """RBM(500).fit on grey MNIST: its time, its memory and its test log-likelihood."""
    train, test = grey_images(arguments.data), sampled(grey_images(arguments.data, "t10k"))
    seconds = race({"JAX": jax_pcd1(sampled(train[:10_000]), 500)})[1]["JAX"]
    print(f"100,000 steps of PCD in JAX: {1_000 * seconds:.0f} s")
    model = hm.RBM(500, random_state=arguments.seed, effort=arguments.effort)
    tracemalloc.start()
    seconds = timed_fit(model, train)
    print(f"RBM(500).fit: {seconds:.0f} s, at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB allocated")
    tracemalloc.stop()
    print("RBM(500) on the test images:", model.log_likelihood(test, random_state=arguments.seed))


if __name__ == "__main__":
    parser = command_line(__doc__, "mnist/ and weights/")
    parser.add_argument("--effort", type=float, default=1.0, help="of the default model")
    measure(parser, [recipe, published, default])

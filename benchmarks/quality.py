"""Reproduce the published figures, and score the default model beside them."""

import argparse
import runpy
import time
import tracemalloc
from pathlib import Path

from mnist import grey_images, sampled
from speed import microseconds_per_step

import harmonium as hm


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def timed_fit(model, rows):
    return timed(model.set_params(verbose=False).fit, rows)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mnist/ and weights/")
    parser.add_argument("--peers", default=Path(__file__).with_name("peers.py"), help="another file of peers")
    parser.add_argument("--effort", type=float, default=1.0, help="of the default model")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    data, seed = arguments.data, arguments.seed
    train, test = grey_images(data), sampled(grey_images(data, "t10k"))

    history = hm.RBM.hinton2006(500, 10, random_state=seed, verbose=False).fit(train).history_
    print("2006 recipe, error at epochs 1, 5 and 10:", *(f"{history[k]['error']:,.0f}" for k in (0, 4, 9)))
    toy, cd25 = (hm.load(data / "weights" / f"mnistvh_{name}.mat") for name in ("toy15", "CD25"))
    print(f"log Z of toy15: {toy.log_partition():.6f}")
    print("log Z of CD25:", cd25.log_partition(random_state=seed))
    print("CD25 on the test images:", cd25.log_likelihood(test, random_state=seed))

    jax_pcd1 = runpy.run_path(str(arguments.peers))["jax_pcd1"](sampled(train[:30_000]), 500)
    print(f"100,000 steps of jax_pcd1: {microseconds_per_step({'jax': jax_pcd1}, 300)['jax'] / 10:.0f} s")
    model = hm.RBM(500, random_state=seed, effort=arguments.effort)
    tracemalloc.start()
    seconds = timed_fit(model, train)
    print(f"RBM(500).fit: {seconds:.0f} s, at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB allocated")
    tracemalloc.stop()
    print("RBM(500) on the test images:", model.log_likelihood(test, random_state=seed))


if __name__ == "__main__":
    main()

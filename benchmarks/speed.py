"""Time harmonium's public calls beside the peers, in one run."""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
from mnist import grey_images, sampled, stand_in_images
from sklearn.datasets import load_digits

import harmonium as hm

ROWS_PER_STEP = 100
LAPS = 7


def microseconds_per_step(passes, n_steps):
    """Medians over laps. The contenders take turns, so that a slow spell of the machine hits them all."""
    laps = []
    for _ in range(1 + LAPS):
        laps.append([])
        for one_pass in passes.values():
            time.sleep(0.1)  # Lets the last contender's threads stop spinning.
            start = time.perf_counter()
            one_pass()
            laps[-1].append(time.perf_counter() - start)
    return dict(zip(passes, np.median(laps[1:], axis=0) / n_steps * 1e6, strict=True))


def compare(rows, n_hidden, peers):
    n_steps, fresh = len(rows) // ROWS_PER_STEP, np.random.default_rng(0)
    trained = hm.RBM(n_hidden, n_epochs=20, random_state=0, verbose=False).fit(rows)
    pcd = hm.RBM(n_hidden, method="pcd", n_epochs=1, verbose=False)
    cd = hm.RBM.hinton2006(n_hidden, 1, verbose=False)
    jobs = [
        ("PCD-1 training", lambda: pcd.fit(rows), ["jax_pcd1", "sklearn_pcd1"]),
        ("CD-1, 2006 recipe", lambda: cd.fit(rows), ["jax_cd1", "torch_cd1"]),
        ("Gibbs sweep", lambda: trained.sample(100, n_steps=n_steps), ["jax_gibbs"]),
        (
            "AIS temperature",
            lambda: trained.log_partition("ais", n_temperatures=n_steps, n_runs=100, random_state=fresh),
            ["jax_gibbs"],
        ),
    ]
    for job, ours, names in jobs:
        times = microseconds_per_step({"ours": ours} | {name: peers[name](rows, n_hidden) for name in names}, n_steps)
        others = ", ".join(f"{name} {times[name]:,.0f}" for name in names)
        ratio = min(times[name] for name in names) / times["ours"]
        print(
            f"| {rows.shape[1]} × {n_hidden} | {job} | {times['ours']:,.0f} | {others} | {ratio:.1f}x |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with MNIST's IDX files in mnist/")
    parser.add_argument("--peers", default=Path(__file__).with_name("peers.py"), help="another file of peers")
    arguments = parser.parse_args()
    peers = runpy.run_path(str(arguments.peers))

    print("784 columns:", "MNIST" if arguments.data else "enlarged scikit-learn digits (give DATA= for MNIST)")
    print("| Shape | Work | harmonium, µs | Peers, µs | Speed-up |\n|---|---|---|---|---|")
    compare(
        sampled(grey_images(arguments.data)[:30_000] if arguments.data else stand_in_images(30_000)),
        500,
        peers,
    )
    compare(sampled(np.resize(load_digits().data / 16, (30_000, 64))), 32, peers)
    compare(sampled(np.full((5_000, 2_000), 0.5)), 2_000, peers)  # Coin flips leave no sparsity to use.


if __name__ == "__main__":
    main()

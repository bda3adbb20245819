"""The deep Boltzmann machine 784-500-1000 on MNIST: its likelihood bound, and its training step beside JAX's."""

import argparse
import sys
from pathlib import Path

from mnist import grey_images, sampled
from quality import timed_fit
from speed import microseconds_per_step

import harmonium as hm

PUBLISHED = "−84.62, and −85.7 as measured again in 2015"


def compare_steps(model, rows):
    """Both make ten sweeps of mean field on 100 rows, and move 100 chains, from the same trained parameters."""
    from peers import jax_dbm

    parameters = model.weights_, model.visible_bias_, model.hidden_biases_
    for n_sweeps in 5, 1:
        settings = {"n_gibbs_steps": n_sweeps, "learning_rate": 0.001, "verbose": False}
        ours = hm.DeepBoltzmannMachine.from_parameters(*parameters, **settings)
        contenders = {
            "harmonium": lambda ours=ours: ours.partial_fit(rows),
            "JAX": jax_dbm(rows, *parameters, n_sweeps),
        }
        mine, theirs = microseconds_per_step(contenders, len(rows) // 100).values()
        print(
            f"Step with {n_sweeps} Gibbs sweeps: harmonium {mine:,.0f} µs, JAX {theirs:,.0f} µs, {theirs / mine:.1f}x"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with MNIST's IDX files in mnist/")
    parser.add_argument(
        "--model", type=Path, help="save the model here; if the file exists, use it instead of training"
    )
    parser.add_argument("--only", choices=["bound", "speed"])
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    train = grey_images(arguments.data)
    if arguments.model and arguments.model.exists():
        model = hm.load(arguments.model).set_params(n_threads=arguments.threads)
    else:
        model = hm.DeepBoltzmannMachine((500, 1000), random_state=0, n_threads=arguments.threads)
        print(f"Trained in {timed_fit(model, train):.0f} s")
        if arguments.model:
            model.save(arguments.model)
    if arguments.only != "speed":
        print(
            f"Test images: {model.log_likelihood(sampled(grey_images(arguments.data, 't10k')))}. Published: {PUBLISHED}"
        )
    if arguments.only != "bound":
        compare_steps(model, sampled(train[:10_000]))


if __name__ == "__main__":
    main()

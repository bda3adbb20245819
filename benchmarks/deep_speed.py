"""Time fine-tuning beside PyTorch, and the step of a deep Boltzmann machine beside JAX, in one run."""

import argparse
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from mnist import grey_images, sampled, stand_in_images
from peers import jax_dbm
from speed import microseconds_per_step

import harmonium as hm

N_ROWS = 12_800


def torch_epoch(sizes, inputs, targets, loss, batch_size, dropout=(0.0, 0.0), code=None):
    """Logistic layers, except the linear `code`, under PyTorch's fused Adam, which is its fastest."""
    layers = [torch.nn.Dropout(dropout[0])] if dropout[0] else []
    for k, shape in enumerate(pairwise(sizes), 1):
        layers.append(torch.nn.Linear(*shape))
        if k not in (code, len(sizes) - 1):
            layers += [torch.nn.Sigmoid(), *([torch.nn.Dropout(dropout[1])] if dropout[1] else [])]
    network, inputs, targets = torch.nn.Sequential(*layers), torch.from_numpy(inputs), torch.from_numpy(targets)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)

    def epoch():
        for batch in torch.randperm(len(inputs)).split(batch_size):
            optimizer.zero_grad()
            loss(network(inputs[batch]), targets[batch]).backward()
            optimizer.step()

    return epoch


def our_epoch(model, *data):
    """The public call, with its checks, set-up and copies."""
    model.set_params(pretraining_epochs=1, n_epochs=1, warm_start=True, verbose=False).fit(*data)
    return lambda: model.fit(*data)


def fine_tuning(images):
    digits, losses = np.arange(N_ROWS) % 10, torch.nn.functional
    torch.set_flush_denormal(True)

    print("| Network | Batch | harmonium, ms | PyTorch, ms | Speed-up |\n|---|---|---|---|---|")
    for batch_size in 128, 256:
        coder, layers = (1000, 500, 250, 30), (500, 500, 2000)
        unrolled, entropy = (784, *coder, *coder[-2::-1], 784), losses.binary_cross_entropy_with_logits
        jobs = {
            "Autoencoder 784-1000-500-250-30": {
                "ours": our_epoch(hm.DeepAutoencoder(coder, batch_size=batch_size), images),
                "torch": torch_epoch(unrolled, images, images, entropy, batch_size, code=len(coder)),
            },
            "Classifier 784-500-500-2000-10, with dropout": {
                "ours": our_epoch(hm.DeepClassifier(layers, batch_size=batch_size), images, digits),
                "torch": torch_epoch((784, *layers, 10), images, digits, losses.cross_entropy, batch_size, (0.2, 0.3)),
            },
        }
        for name, contenders in jobs.items():
            ours, theirs = (time / 1000 for time in microseconds_per_step(contenders, 1).values())
            print(f"| {name} | {batch_size} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.1f}x |", flush=True)


def boltzmann_steps(model, rows):
    """Both make ten sweeps of mean field on 100 rows, and move 100 chains, from the same trained parameters."""
    parameters = model.weights_, model.visible_bias_, model.hidden_biases_
    print("| Gibbs sweeps | harmonium, µs | JAX, µs | Speed-up |\n|---|---|---|---|")
    for n_sweeps in 5, 1:
        settings = {"n_gibbs_steps": n_sweeps, "learning_rate": 0.001, "verbose": False}
        machine = hm.DeepBoltzmannMachine.from_parameters(*parameters, **settings)
        contenders = {"ours": partial(machine.partial_fit, rows), "jax": jax_dbm(rows, *parameters, n_sweeps)}
        ours, theirs = microseconds_per_step(contenders, len(rows) // 100).values()
        print(f"| {n_sweeps} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.1f}x |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with MNIST's IDX files in mnist/")
    parser.add_argument("--model", type=Path, help="a saved DBM with two hidden layers; else one trains briefly")
    arguments = parser.parse_args()
    images = grey_images(arguments.data)[:N_ROWS] if arguments.data else stand_in_images(N_ROWS)
    fresh = hm.DeepBoltzmannMachine((500, 1000), n_epochs=20, random_state=0)
    boltzmann_steps(hm.load(arguments.model) if arguments.model else fresh.fit(images), sampled(images))
    fine_tuning(images)


if __name__ == "__main__":
    main()

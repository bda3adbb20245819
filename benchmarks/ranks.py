"""Two processes of one thread each against one, with the same total batch, through torchrun and Gloo."""

import json
import os
import subprocess
import sys

import mnist
import numpy as np
from runner import command_line, measure, timed_fit

import harmonium as hm
from harmonium.estimators.checkpoint import digest_of

ON_ONE_THREAD = {"device": "torch:cpu", "n_threads": 1, "method": "pcd", "verbose": False}
BATCH_SIZE, N_EPOCHS, N_LAPS = 4_000, 4, 3


def step_seconds(arguments):
    """From the difference between a long and a short fit, which leaves out reading the table."""
    rows = np.uint8(mnist.grey_images(arguments.data) > 0.5)
    seconds = [
        timed_fit(hm.RBM(500, batch_size=BATCH_SIZE, n_epochs=n_epochs, **ON_ONE_THREAD), rows)
        for n_epochs in (1, 1, 1 + N_EPOCHS)
    ]
    return (seconds[2] - seconds[1]) / (N_EPOCHS * len(rows) / BATCH_SIZE)


def exact_likelihoods(arguments):
    train, test = (np.uint8(mnist.grey_images(arguments.data, split) > 0.5) for split in ("train", "t10k"))
    models = [
        hm.RBM(16, batch_size=500, n_epochs=10, random_state=arguments.seed + k, **ON_ONE_THREAD) for k in range(3)
    ]
    return [(model.fit(train).set_params(device="cpu").score(test), digest_of([model.weights_])) for model in models]


def on_ranks(count, work):
    """What each rank found."""
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, f"--nproc-per-node={count}", __file__, *sys.argv[1:], "--work", work.__name__]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return [json.loads(line) for line in done.stdout.splitlines()]


def speed(arguments):
    """PCD-1 on binary MNIST with 500 hidden units, and 4,000 rows and chains."""
    laps = [[max(on_ranks(count, step_seconds)) for count in (1, 2)] for _ in range(N_LAPS)]
    one, two = np.median(laps, axis=0)
    print(f"One rank: {1e3 * one:.0f} ms per step. Two: {1e3 * two:.0f} ms, {one / two:.2f}x")


def likelihood(arguments):
    """Exact test log-likelihood of 16 hidden units on binary MNIST, for three seeds."""
    for count in 1, 2:
        first, *others = on_ranks(count, exact_likelihoods)
        agreement = f"; identical on both ranks: {first == others[0]}" if others else ""
        print(f"{count} rank(s): {', '.join(f'{score:.2f}' for score, _ in first)}{agreement}")


if __name__ == "__main__":
    parser = command_line(__doc__, "mnist/")
    parser.add_argument("--work", help="what a rank runs; the script sets it")
    if work := (arguments := parser.parse_args()).work:
        sys.stdout.write(json.dumps(globals()[work](arguments)) + "\n")
    else:
        measure(parser, [speed, likelihood])

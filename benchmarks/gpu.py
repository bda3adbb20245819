"""Training on an NVIDIA GPU, against eager PyTorch, `rbms` and `adabmDCA`."""

import general
import gpu_peers
import mnist
import numpy as np
import torch
from runner import command_line, in_fresh_process, measure, timed, timed_fit
lazy import dca_peer

import harmonium as hm

PLAIN = {"learning_rate": gpu_peers.RATE, "momentum": 0.0, "weight_decay": 0.0, "centering": False}
PRECISIONS = "float32", "tf32", "bfloat16", "float16"
N_LAPS = 3


def compare(rows, n_hidden, batch_size, n_epochs, peers):
    """Seconds per step are the difference between a long and a short fit, as the peers' setting up is not timed."""
    steps_per_epoch = len(rows) // batch_size

    def ours(**settings):
        def seconds(n_epochs):
            model = hm.RBM(n_hidden, method="pcd", batch_size=batch_size, n_epochs=n_epochs, device="cuda", **settings)
            return timed_fit(model, rows)

        return lambda: (seconds(n_epochs + 2) - seconds(2)) / (n_epochs * steps_per_epoch)

    def theirs(run):
        n_steps = n_epochs * steps_per_epoch // 8
        return lambda: timed(run, n_steps)[1] / n_steps

    clocks = {"harmonium, plain SGD": ours(**PLAIN), "harmonium, Adam and centring": ours()}
    others = {name: theirs(peer(rows, n_hidden, batch_size)) for name, peer in peers.items()}
    laps = [[clock() for clock in (clocks | others).values()] for _ in range(N_LAPS + 1)]
    seconds = dict(zip(clocks | others, np.median(laps[1:], axis=0), strict=True))
    for name, each in seconds.items():
        ratio = f", {min(seconds[peer] for peer in others) / each:.2f}x the fastest peer" if name in clocks else ""
        print(f"{name}: {1e6 * each:,.1f} µs per step{ratio}")


def eager_peers():
    return {f"eager PyTorch, {p}": lambda *shape, p=p: gpu_peers.eager(*shape, p) for p in PRECISIONS}


def usual(arguments):
    """PCD-1 on binary MNIST, with 500 hidden units, 100 rows and 100 chains."""
    rows = np.uint8(mnist.grey_images(arguments.data) > 0.5)
    compare(rows, 500, 100, 24, eager_peers() | {"rbms": gpu_peers.rbms})


def large(arguments):
    """PCD-1 with 4,096 visible and hidden units, rows and chains, on random rows."""
    generator = np.random.default_rng(arguments.seed)
    rows = np.uint8(generator.random((16 * 4096, 4096), np.float32) < generator.random(4096))
    compare(rows, 4096, 4096, 80, eager_peers())


def rf00379(arguments):
    """Time to Pearson 0.95 on an RNA family, with both sides' kernels compiled beforehand."""
    path, target, times = arguments.data / "alignments" / "RF00379.fasta.gz", general.TARGET_PEARSON, []
    for recipe in "pcd", "ptt":
        history = in_fresh_process(dca_peer.adabmdca, path, target, arguments.peer_seconds, recipe, "cuda")
        reached, seconds, n_updates = max(history)
        print(f"adabmDCA, {recipe}, {n_updates:,} updates: r = {reached:.4f}, {seconds:.1f} s")
        times.append(seconds)
    for reached, seconds in general.growing_fits(path, arguments.seed, device="cuda"):
        if reached >= target:
            print(f"Speed-up: {min(times) / seconds:.1f}x")
            return
    print(f"harmonium did not reach r = {target}")


if __name__ == "__main__":
    parser = command_line(__doc__, "mnist/ and alignments/")
    parser.add_argument("--peer-seconds", type=float, default=120, help="after which adabmDCA is stopped")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    measure(parser, [usual, large, rf00379])

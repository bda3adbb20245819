"""Images for the benchmarks."""

from pathlib import Path

import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from harmonium.data.readers import read_labels, read_table


def grey_images(folder: Path, split: str = "train") -> np.ndarray:
    """MNIST in [0, 1], from the IDX files in `folder`/mnist. `split` is "train" or "t10k"."""
    return read_table(folder / "mnist" / f"{split}-images-idx3-ubyte.gz") / np.float32(255)


def labels(folder: Path, split: str = "train") -> np.ndarray:
    n_rows = {"train": 60_000, "t10k": 10_000}[split]
    return read_labels(folder / "mnist" / f"{split}-labels-idx1-ubyte.gz", n_rows).to_numpy()


def stand_in_images(n_rows: int) -> np.ndarray:
    """scikit-learn's digits, enlarged to MNIST's size and border."""
    enlarged = np.pad(zoom(load_digits().images / 16, (1, 2.5, 2.5), order=1), ((0, 0), (4, 4), (4, 4)))
    return np.resize(enlarged, (n_rows, 784)).astype(np.float32)


def sampled(grey: np.ndarray) -> np.ndarray:
    return (np.random.default_rng(0).random(grey.shape, np.float32) < grey).astype(np.float32)

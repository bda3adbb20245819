"""The files of a command: checking outputs before the work, and fitting data to the model that reads it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import harmonium as hm
from harmonium.cli.messages import notify

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    Estimator = hm.RBM | hm.BoltzmannMachine

MODEL_EXTENSIONS = (".safetensors", ".mat")


def check_output(path: Path, extensions: Sequence[str] | None, others: Sequence[Path | None]) -> None:
    """Refuse a path that cannot be written, has none of the `extensions` or is one of the `others`."""
    folder = path.resolve().parent
    if extensions and not path.name.lower().endswith(tuple(extensions)):
        fault = f"its format is unknown. End the name in one of {', '.join(extensions)}"
    elif not folder.is_dir():
        fault = f"there is no folder {folder}. Create it, or choose another"
    elif not os.access(folder, os.W_OK):
        fault = f"the folder {folder} is read-only. Choose another"
    elif any(other and _is_same_file(path, other) for other in others):
        fault = "this command also uses that file for something else. Choose another name"
    else:
        return
    raise click.ClickException(f"Cannot write {path}: {fault}.")


def is_mat(path: Path) -> bool:
    return path.name.lower().endswith(".mat")


def load_model(path: Path, n_threads: int | None) -> Estimator:
    return hm.load(path).set_params(n_threads=n_threads)


def save_model(model: Estimator, path: Path) -> None:
    # Whoever loads the file and calls `fit` should start afresh, even if this run was resumed.
    model.set_params(warm_start=False)
    if is_mat(path):
        assert isinstance(model, hm.RBM)
        model.to_mat(path)
    else:
        model.save(path)


def read_for_model(model: Estimator, path: Path, header: bool | None) -> np.ndarray | pd.DataFrame:
    """Read a data file with the columns and units that the model was trained on."""
    import numpy as np
    import pandas as pd

    from harmonium.data.readers import read_table
    from harmonium.data.table import looks_like_pixels

    names = getattr(model, "feature_names_in_", None)
    values = np.asarray(read_table(path, header=header, columns=names))
    is_letters = values.dtype.kind == "U"
    if is_letters and model.visible_units_ != "categorical":
        raise click.ClickException(f"{path} holds sequences, but the model was trained on numbers.")
    if model.alphabet_ and not is_letters:
        raise click.ClickException(f"{path} holds numbers, but the model was trained on sequences. Give a FASTA file.")
    if values.shape[1] != model.n_features_in_:
        raise click.ClickException(
            f"{path} has {values.shape[1]} columns, but the model has {model.n_features_in_}. "
            "Give data with the columns that it was trained on."
        )
    if model.visible_units_ == "binary" and model.pixel_scale_ == 1 and looks_like_pixels(values):
        notify(f"Dividing the 0-255 values of {path} by 255, as the model takes values from 0 to 1.")
        values = np.divide(values, 255, dtype=np.float32)
    return values if names is None else pd.DataFrame(values, columns=names, copy=False)


def _is_same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()

"""`harmonium fit`."""

from __future__ import annotations

import shlex
from itertools import chain, count
from pathlib import Path
from typing import Any

import click

import harmonium as hm
from harmonium.cli import options
from harmonium.cli.files import MODEL_EXTENSIONS, check_output, load_model, read_for_model, save_model
from harmonium.cli.messages import Interrupted, notify, report
from harmonium.cli.options import COUNT, INPUT_FILE, OUTPUT_FILE

_ESTIMATORS = {"rbm": "RBM"}
_FRACTION = click.FloatRange(0, 1, max_open=True)


@click.command()
@options.data_argument
@options.output_option("The model file: .safetensors, or .mat for the 2006 format.")
@click.option("--model", "kind", type=click.Choice(list(_ESTIMATORS)), default="rbm", help="The kind of model.")
@click.option("--hidden", "n_hidden", type=COUNT, metavar="N", help="Hidden units.")
@click.option("--epochs", "n_epochs", type=COUNT, metavar="N", help="Passes over the data.")
@click.option("--recipe", type=click.Choice(["hinton2006"]), help="Train as Hinton and Salakhutdinov's rbm.m.")
@click.option("--method", type=click.Choice(["auto", "cd", "pcd"]), help="Contrastive divergence, plain or persistent.")
@click.option("--gibbs-steps", "n_gibbs_steps", type=COUNT, metavar="N", help="Gibbs sweeps per update.")
@click.option("--chains", "n_chains", type=COUNT, metavar="N", help="Persistent chains.")
@click.option("--batch-size", type=COUNT, metavar="N", help="Rows per update.")
@click.option("--optimizer", type=click.Choice(["auto", "adam", "sgd"]), help="The update rule.")
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), metavar="X", help="Step size.")
@click.option("--momentum", type=_FRACTION, metavar="X", help="Share of the last step kept in the next.")
@click.option("--weight-decay", type=click.FloatRange(0), metavar="X", help="L2 penalty on the weights.")
@click.option("--centering/--no-centering", default=None, help="Centre the units when computing gradients.")
@click.option("--validation-fraction", type=_FRACTION, metavar="X", help="Share of the rows held out.")
@click.option("--checkpoint", type=OUTPUT_FILE, help="Save progress here; the same command resumes from it.")
@click.option("--resume", type=INPUT_FILE, metavar="MODEL", help="Train on from a saved model.")
@options.seed_option
@options.threads_option
@options.header_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
@options.json_option
def fit(
    data_path: Path,
    output: Path,
    kind: str,
    checkpoint: Path | None,
    resume: Path | None,
    n_threads: int | None,
    header: bool | None,
    quiet: bool,
    as_json: bool,
    **training_options: Any,
) -> None:
    """Train a model on the rows of DATA.

    Settings left out are chosen to suit the data, or with --resume stay as they were.
    """
    check_output(output, MODEL_EXTENSIONS, [data_path, resume, checkpoint])
    if checkpoint:
        check_output(checkpoint, None, [data_path, resume])

    from harmonium.data.readers import read_table

    if resume:
        model = load_model(resume, n_threads)
        table = read_for_model(model, data_path, header)
    else:
        table = read_table(data_path, header=header)
        model = getattr(hm, _ESTIMATORS[kind])(n_threads=n_threads)
    model.set_params(
        warm_start=bool(resume),
        checkpoint=checkpoint,
        verbose=False if quiet else "auto",
        **{name: value for name, value in training_options.items() if value is not None},
    )
    try:
        model.fit(table)
    except KeyboardInterrupt:
        if not hasattr(model, "weights_"):
            raise
        raise Interrupted(_rescue(model, output)) from None
    save_model(model, output)
    if model.pixel_scale_ != 1 and not resume:
        notify(f"Took the values of {data_path} for 0-255 pixels.")
    _report_training(model, output, len(table), as_json)


def _rescue(model: hm.RBM, output: Path) -> str:
    """Save a half-trained model under a name that replaces nothing, and say how to go on."""
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    names = (output.with_suffix(f".interrupted{suffix}.safetensors") for suffix in suffixes)
    path = next(name for name in names if not name.exists())
    how = "repeat the command" if model.checkpoint else f"pass --resume {shlex.quote(str(path))}"
    save_model(model, path)
    return f"Interrupted. The model so far is in {path}. To train on, {how}."


def _report_training(model: hm.RBM, output: Path, n_rows: int, as_json: bool) -> None:
    n_visible, n_hidden = model.weights_.shape
    history = model.history_
    n_epochs = history[-1]["epoch"] if history else 0
    lines = []
    if model.recipe == "hinton2006":
        lines += [f"epoch {record['epoch']:4d} error {record['error']:.1f}" for record in history]
    lines.append(f"Wrote {output}: {n_visible} visible and {n_hidden} hidden units, at epoch {n_epochs}.")
    fields = {
        "output": str(output),
        "n_rows": n_rows,
        "n_visible": n_visible,
        "n_hidden": n_hidden,
        "n_epochs": n_epochs,
        "history": history,
    }
    report("\n".join(lines), fields, as_json)

"""`harmonium fit`."""

from __future__ import annotations

import shlex
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harmonium as hm
from harmonium.cli import options
from harmonium.cli.files import MODEL_EXTENSIONS, check_output, is_mat, load_model, read_for_model, save_model
from harmonium.cli.messages import Interrupted, notify, report
from harmonium.cli.options import COUNT, INPUT_FILE, OUTPUT_FILE

if TYPE_CHECKING:
    from harmonium.cli.files import Estimator

_ESTIMATORS = {"rbm": "RBM", "bm": "BoltzmannMachine"}
_FRACTION = click.FloatRange(0, 1, max_open=True)


@click.command()
@options.data_argument
@options.output_option("The model file: .safetensors, or .mat for the 2006 format.")
@click.option(
    "--model", "kind", type=click.Choice(list(_ESTIMATORS)), help="Restricted (the default) or general machine."
)
@click.option("--hidden", "n_hidden", type=click.IntRange(0), metavar="N", help="Hidden units; bm allows 0.")
@click.option("--visible", type=click.Choice(["auto", "binary", "spin", "categorical"]), help="Kind of visible units.")
@click.option("--hidden-units", "hidden", type=click.Choice(["binary", "spin"]), help="Kind of hidden units.")
@click.option("--inference", type=click.Choice(["gibbs", "mean_field"]), help="How bm infers its hidden units.")
@click.option("--visible-mask", type=INPUT_FILE, help="For bm: a square table with 1 where two columns are coupled.")
@click.option(
    "--sequence-identity",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="X",
    help="Rows that agree in this share of columns share one weight. 0.8 for alignments, else off.",
)
@click.option("--no-reweighting", is_flag=True, help="Give every sequence of an alignment the same weight.")
@click.option("--epochs", "n_epochs", type=COUNT, metavar="N", help="Passes over the data.")
@click.option("--recipe", type=click.Choice(["hinton2006"]), help="Train as Hinton and Salakhutdinov's rbm.m.")
@click.option(
    "--method",
    type=click.Choice(["auto", "cd", "pcd", "exact", "pseudo_likelihood"]),
    help="Contrastive divergence, plain or persistent. The last two are for bm with no hidden units.",
)
@click.option("--gibbs-steps", "n_gibbs_steps", type=COUNT, metavar="N", help="Gibbs sweeps per update.")
@click.option("--chains", "n_chains", type=COUNT, metavar="N", help="Persistent chains.")
@click.option("--batch-size", type=COUNT, metavar="N", help="Rows per update.")
@click.option("--optimizer", type=click.Choice(["auto", "adam", "sgd"]), help="The update rule.")
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), metavar="X", help="Step size.")
@click.option("--momentum", type=_FRACTION, metavar="X", help="Share of the last step kept in the next.")
@click.option("--weight-decay", type=click.FloatRange(0), metavar="X", help="L2 penalty on the weights.")
@click.option("--l1", type=click.FloatRange(0), metavar="X", help="For bm: L1 penalty on the couplings.")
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
    kind: str | None,
    visible_mask: Path | None,
    no_reweighting: bool,
    checkpoint: Path | None,
    resume: Path | None,
    n_threads: int | None,
    header: bool | None,
    quiet: bool,
    as_json: bool,
    **training_options: Any,
) -> None:
    """Train a model on the rows or sequences of DATA.

    Settings left out are chosen to suit the data, or with --resume stay as they were.
    """
    check_output(output, MODEL_EXTENSIONS, [data_path, resume, visible_mask, checkpoint])
    if checkpoint:
        check_output(checkpoint, None, [data_path, resume, visible_mask])
    settings = {name: value for name, value in training_options.items() if value is not None}
    if no_reweighting:
        if "sequence_identity" in settings:
            raise click.UsageError("Give --sequence-identity or --no-reweighting, not both.")
        settings["sequence_identity"] = None

    import numpy as np

    from harmonium.data.fasta import is_fasta
    from harmonium.data.readers import read_table

    model = load_model(resume, n_threads) if resume else getattr(hm, _ESTIMATORS[kind or "rbm"])(n_threads=n_threads)
    if visible_mask:
        settings["visible_mask"] = np.asarray(read_table(visible_mask))
    _check_options(model, kind, settings)
    model.set_params(warm_start=bool(resume), checkpoint=checkpoint, verbose=False if quiet else "auto", **settings)
    table = read_for_model(model, data_path, header) if resume else read_table(data_path, header=header)
    if is_mat(output):
        _check_fits_mat(model, table, output)
    try:
        # Only the path tells the estimator that even a few letters are an alignment.
        model.fit(data_path if is_fasta(data_path) else table)
    except KeyboardInterrupt:
        if not hasattr(model, "weights_"):
            raise
        raise Interrupted(_rescue(model, output)) from None
    save_model(model, output)
    if model.pixel_scale_ != 1 and not resume:
        notify(f"Took the values of {data_path} for 0-255 pixels.")
    _report_training(model, output, len(table), as_json)


def _check_options(model: Estimator, kind: str | None, settings: dict[str, Any]) -> None:
    """Refuse options that belong to the other kind of model."""
    own, other = ("rbm", "bm") if isinstance(model, hm.RBM) else ("bm", "rbm")
    if kind == other:
        raise click.UsageError(f"The model to resume is of the kind {own}. Leave out --model.")
    foreign = [f"--{name.replace('_', '-')}" for name in settings if name not in model.get_params()]
    if own == "rbm" and settings.get("n_hidden") == 0:
        foreign.append("--hidden 0")
    if own == "rbm" and settings.get("method") in ("exact", "pseudo_likelihood"):
        foreign.append(f"--method {settings['method']}")
    if foreign:
        raise click.UsageError(f"Only --model {other} takes {' and '.join(foreign)}.")


def _check_fits_mat(model: Estimator, table: Any, output: Path) -> None:
    """Refuse, before the training, a model that the 2006 format cannot hold."""
    import numpy as np

    visible = getattr(model, "visible_units_", model.visible)
    is_binary = visible in ("auto", "binary") and model.hidden == "binary" and np.asarray(table).dtype.kind != "U"
    if not (isinstance(model, hm.RBM) and is_binary):
        raise click.ClickException(
            f"Cannot write {output}: that format holds only an RBM of binary units. End the name in .safetensors."
        )


def _rescue(model: Estimator, output: Path) -> str:
    """Save a half-trained model under a name that replaces nothing, and say how to go on."""
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    names = (output.with_suffix(f".interrupted{suffix}.safetensors") for suffix in suffixes)
    path = next(name for name in names if not name.exists())
    how = "repeat the command" if model.checkpoint else f"pass --resume {shlex.quote(str(path))}"
    save_model(model, path)
    return f"Interrupted. The model so far is in {path}. To train on, {how}."


def _report_training(model: Estimator, output: Path, n_rows: int, as_json: bool) -> None:
    n_visible, n_hidden = model.n_features_in_, len(model.hidden_bias_)
    history = model.history_
    n_epochs = history[-1]["epoch"] if history else 0
    lines = _describe_rows(model, n_rows)
    if isinstance(model, hm.RBM) and model.recipe == "hinton2006":
        lines += [f"epoch {record['epoch']:4d} error {record['error']:.1f}" for record in history]
    lines.append(f"Wrote {output}: {n_visible} visible and {n_hidden} hidden units, at epoch {n_epochs}.")
    fields = {
        "output": str(output),
        "n_rows": n_rows,
        "n_effective_rows": model.n_effective_rows_,
        "alphabet": model.alphabet_,
        "visible_units": model.visible_units_,
        "n_visible": n_visible,
        "n_hidden": n_hidden,
        "n_epochs": n_epochs,
        "history": history,
    }
    report("\n".join(lines), fields, as_json)


def _describe_rows(model: Estimator, n_rows: int) -> list[str]:
    """Say what the estimator made of the data, where that is more than binary rows of equal weight."""
    from harmonium.data.alphabets import ALPHABET_NAMES
    from harmonium.data.reweighting import DEFAULT_IDENTITY

    lines, identity = [], model.sequence_identity
    if model.alphabet_:
        lines.append(f"Read {n_rows:,} {ALPHABET_NAMES[model.alphabet_]} sequences of {model.n_features_in_} sites.")
    elif model.visible_units_ != "binary":
        lines.append(f"Took the columns for {model.visible_units_} units.")
    if identity == "auto":
        identity = DEFAULT_IDENTITY if model.alphabet_ else None
    if identity is not None:
        lines.append(
            f"Reweighted at {100 * float(identity):g}% identity: {model.n_effective_rows_:,.1f} effective rows."
        )
    return lines

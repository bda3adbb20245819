"""`harmonium fit`."""

import os
import re
import shlex
from itertools import chain, count
from pathlib import Path
from typing import Any

import click
lazy import numpy as np
lazy from sklearn.exceptions import NotFittedError

import harmonium as hm
from harmonium.cli import options
from harmonium.cli.fit_report import report_training
from harmonium.cli.inputs import DataFile, columns_of, find_column, glimpse, split_labels, suit_to_model
from harmonium.cli.messages import Interrupted, notify
from harmonium.cli.models import (
    ESTIMATORS,
    MODEL_EXTENSIONS,
    SHALLOW,
    SUPERVISED,
    is_first_rank,
    is_mat,
    kind_of,
    load_model,
    save_model,
)
from harmonium.cli.options import COUNT, INPUT_FILE, OUTPUT_FILE
from harmonium.cli.outputs import check_output
lazy from harmonium.backends import get_backend
lazy from harmonium.data.encoding import Encoding
lazy from harmonium.data.fasta import is_fasta

_FRACTION = click.FloatRange(0, 1, max_open=True)
_VISIBLE_KINDS = ("auto", "binary", "spin", "categorical", "gaussian")


class _FitCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Read `--hidden 500 2000` as `--hidden 500 --hidden 2000`: click has no options of varying length."""
        spread: list[str] = []
        for arg in args:
            follows_size = spread[-2:-1] == ["--hidden"] or "".join(spread[-1:]).startswith("--hidden=")
            spread += ["--hidden", arg] if follows_size and re.fullmatch(r"-?\d+", arg) else [arg]
        return super().parse_args(ctx, spread)


@click.command(cls=_FitCommand)
@options.data_argument
@options.output_option("The model file: .safetensors, or .mat for the 2006 format.")
@click.option("--model", "kind", type=click.Choice(list(ESTIMATORS)), help="The kind of model. By default rbm.")
@click.option(
    "--hidden",
    "sizes",
    type=click.IntRange(0),
    multiple=True,
    metavar="N...",
    help="Hidden units, with one number per layer of a deep model. bm allows 0.",
)
@options.target_option
@options.labels_option
@click.option(
    "--pretraining",
    type=click.Choice(["rbm", "dbn", "dbm", "none", "scaled", "doubled"]),
    help="For a classifier or a regressor; the last two are for dbm.",
)
@click.option("--visible", type=click.Choice(_VISIBLE_KINDS), help="Kind of visible units. By default per column.")
@click.option(
    "--column",
    "column_kinds",
    multiple=True,
    callback=options.parse_pairs,
    metavar="NAME=KIND",
    help="One column's kind: one of those for --visible, or ignored. May be repeated.",
)
@click.option(
    "--hidden-units", "hidden", type=click.Choice(["binary", "spin", "gaussian", "relu"]), help="Kind of hidden units."
)
@click.option("--absent", type=click.Choice(["zero", "unknown"]), help="What a sparse matrix's absent entries are.")
@click.option("--inference", type=click.Choice(["gibbs", "mean_field"]), help="How bm infers its hidden units.")
@click.option("--visible-mask", type=INPUT_FILE, help="For bm: a square table with 1 where two columns are coupled.")
@click.option(
    "--sequence-identity",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="X",
    help="Rows that agree in this share of columns share one weight. 0.8 for alignments, else off.",
)
@click.option("--no-reweighting", is_flag=True, help="Give every sequence of an alignment the same weight.")
@click.option(
    "--epochs", "n_epochs", type=COUNT, metavar="N", help="Passes over the data; in a deep model, of fine-tuning."
)
@click.option(
    "--pretraining-epochs",
    type=click.IntRange(0),
    metavar="N",
    help="For deep models: passes for each layer's RBM. dbm allows 0.",
)
@click.option("--recipe", type=click.Choice(["hinton2006"]), help="Train as Hinton and Salakhutdinov's rbm.m.")
@click.option(
    "--method",
    type=click.Choice(["auto", "cd", "pcd", "pt", "ptt", "exact", "pseudo_likelihood"]),
    help="Contrastive divergence: plain, persistent, tempered, or tempered along the path of training. "
    "The last two are for bm with no hidden units.",
)
@click.option("--gibbs-steps", "n_gibbs_steps", type=COUNT, metavar="N", help="Gibbs sweeps per update.")
@click.option("--chains", "n_chains", type=COUNT, metavar="N", help="Persistent chains.")
@click.option("--batch-size", type=COUNT, metavar="N", help="Rows per update.")
@click.option("--optimizer", type=click.Choice(["auto", "adam", "sgd"]), help="The update rule.")
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), metavar="X", help="Step size.")
@click.option("--momentum", type=_FRACTION, metavar="X", help="Share of the last step kept in the next.")
@click.option("--weight-decay", type=click.FloatRange(0), metavar="X", help="L2 penalty on the weights.")
@click.option("--dropout", type=_FRACTION, metavar="X", help="Share of hidden units that a predictor drops.")
@click.option("--input-dropout", type=_FRACTION, metavar="X", help="Share of inputs that a predictor drops.")
@click.option("--l1", type=click.FloatRange(0), metavar="X", help="For bm: L1 penalty on the couplings.")
@click.option("--centering/--no-centering", default=None, help="Centre the units when computing gradients.")
@click.option("--validation-fraction", type=_FRACTION, metavar="X", help="Share of the rows held out.")
@click.option("--checkpoint", type=OUTPUT_FILE, help="Save progress here; the same command resumes from it.")
@click.option("--resume", type=INPUT_FILE, metavar="MODEL", help="Train on from a saved model.")
@options.effort_option
@options.seed_option
@options.machine_options
@click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
@options.json_option
def fit(
    data: DataFile,
    output: Path,
    kind: str | None,
    sizes: tuple[int, ...],
    target: str | None,
    labels_path: Path | None,
    column_kinds: dict[str, str],
    no_reweighting: bool,
    resume: Path | None,
    quiet: bool,
    machine: dict[str, Any],
    as_json: bool,
    **training_options: Any,
) -> None:
    """Train a model on the rows or sequences of DATA.

    DATA may be a folder of .npy or Parquet shards, and larger than memory.
    Settings left out are chosen to suit the data, or with --resume stay as they were.
    """
    settings = {name: value for name, value in training_options.items() if value is not None} | machine
    inputs = [data.path, labels_path, resume, settings.get("visible_mask")]
    check_output(output, MODEL_EXTENSIONS, [*inputs, settings.get("checkpoint")])
    if "checkpoint" in settings:
        check_output(settings["checkpoint"], None, inputs)
    if no_reweighting:
        if "sequence_identity" in settings:
            raise click.UsageError("Give --sequence-identity or --no-reweighting, not both.")
        settings["sequence_identity"] = None

    if "TORCHELASTIC_RUN_ID" in os.environ and settings.get("device", "cpu") == "cpu":
        raise click.UsageError("Under torchrun, give --device cuda or --device torch:cpu, so that ranks share the fit.")

    model = load_model(resume, {}) if resume else getattr(hm, ESTIMATORS[kind or "rbm"])()
    if kind not in (None, kind_of(model)):
        raise click.UsageError(f"The model to resume is of the kind {kind_of(model)}. Leave out --model.")
    kind = kind_of(model)
    _check_labels(kind, target, labels_path)
    _check_options(model, settings, bool(resume))
    settings |= _size_setting(kind, sizes)
    if settings.get("pretraining") == "none":
        settings["pretraining"] = None
    if "visible_mask" in settings:
        settings["visible_mask"] = np.asarray(DataFile(settings["visible_mask"]).read())

    table, labels = split_labels(data.open(), data.path, target, labels_path)
    if resume:
        _check_same_units(model.encoding_, settings.pop("visible", None), column_kinds, settings.get("absent"))
        settings["warm_start"] = True
        table = suit_to_model(table, model, data.path)
    elif column_kinds:
        settings["visible"] = _kinds_by_column(columns_of(table), settings.get("visible"), column_kinds)
    model.set_params(verbose=False if quiet else "auto", **settings)
    if is_mat(output):
        _check_fits_mat(model, table, output)
    try:
        # Only the path tells the estimator that even a few letters are an alignment.
        rows = data.path if is_fasta(data.path) and target is None else table
        model.fit(*((rows, labels) if kind in SUPERVISED else (rows,)))
    except KeyboardInterrupt:
        raise Interrupted(_rescue(model, output) if is_first_rank(model) else "Interrupted.") from None
    if not is_first_rank(model):
        return
    save_model(model, output)
    if target is not None and kind not in SUPERVISED:
        notify(f"Left out the column {target!r}. To predict it, pass --model classifier or --model regressor.")
    report_training(model, output, table.shape[0], as_json)


def _check_labels(kind: str, target: str | None, labels_path: Path | None) -> None:
    if kind in SUPERVISED and target is None and labels_path is None:
        raise click.UsageError(f"--model {kind} needs labels. Give --target COLUMN or --labels FILE.")
    if kind not in SUPERVISED and labels_path:
        raise click.UsageError(f"--model {kind} does not take --labels. Choose classifier or regressor.")


def _check_options(model: Any, settings: dict[str, Any], resumes: bool) -> None:
    """Refuse options that belong to another kind of model."""
    kind, parameters = kind_of(model), model.get_params()
    foreign = options.flags_of([name for name in settings if name not in parameters])
    if resumes and "warm_start" not in parameters:
        foreign.append("--resume")
    if kind != "bm" and settings.get("method") in ("exact", "pseudo_likelihood"):
        foreign.append(f"--method {settings['method']}")
    if foreign:
        raise click.UsageError(f"--model {kind} does not take {' or '.join(foreign)}.")


def _size_setting(kind: str, sizes: tuple[int, ...]) -> dict[str, Any]:
    if 0 in sizes and kind != "bm":
        raise click.UsageError("Only --model bm takes --hidden 0.")
    if len(sizes) > 1 and kind in SHALLOW:
        raise click.UsageError(f"--model {kind} has one hidden layer. Give one size, or choose a deep model.")
    if not sizes:
        return {}
    return {"n_hidden": sizes[0]} if kind in SHALLOW else {"hidden_layer_sizes": sizes}


def _kinds_by_column(columns: list[Any], usual: str | None, column_kinds: dict[str, str]) -> dict[Any, str]:
    choices = (*_VISIBLE_KINDS, "ignored")
    kinds = dict.fromkeys(columns, usual) if usual else {}
    for name, kind in column_kinds.items():
        if kind not in choices:
            raise click.UsageError(f"--column takes the kinds {', '.join(choices)}, but got {kind!r}.")
        kinds[find_column(name, columns, "--column")] = kind
    return kinds


def _check_same_units(encoding: Any, usual: str | None, column_kinds: dict[str, str], absent: str | None) -> None:
    """The first fit chose the units for good, so an option may only repeat that choice."""
    columns = encoding.names(np.arange(encoding.n_columns))
    own = dict(zip(columns, encoding.column_units, strict=True))
    wished = dict.fromkeys(encoding.names(encoding.modelled), usual) | _kinds_by_column(columns, None, column_kinds)
    faults = [
        f"column {column!r} is {own[column]}, not {kind}"
        for column, kind in wished.items()
        if kind not in (None, "auto", own[column])
    ]
    if absent not in (None, encoding.absent):
        faults.append(f"absent entries are {encoding.absent}, not {absent}")
    if faults:
        raise click.UsageError(f"In the model to resume, {faults[0]}. To change that, fit afresh without --resume.")


def _check_fits_mat(model: Any, table: Any, output: Path) -> None:
    """Refuse, before the training, a model that the 2006 format cannot hold."""
    if kind_of(model) == "rbm" and model.hidden == "binary":
        encoding, _ = Encoding.learn(get_backend("cpu", model.n_threads), glimpse(table), model.visible, model.absent)
        if encoding.is_plain:
            return
    raise click.ClickException(
        f"Cannot write {output}: that format holds only an RBM of binary units. End the name in .safetensors."
    )


def _rescue(model: Any, output: Path) -> str:
    """Save a half-trained model under a name that replaces nothing, and say how to go on."""
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    names = (output.with_suffix(f".interrupted{suffix}.safetensors") for suffix in suffixes)
    path = next(name for name in names if not name.exists())
    try:
        save_model(model, path)
    except NotFittedError:
        return "Interrupted." + " To train on, repeat the command." * bool(model.checkpoint)
    how = "repeat the command" if model.checkpoint else f"pass --resume {shlex.quote(str(path))}"
    return f"Interrupted. The model so far is in {path}. To train on, {how}."

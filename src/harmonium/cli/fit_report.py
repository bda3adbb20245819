"""What `harmonium fit` says about the model that it wrote."""

from pathlib import Path
from typing import Any

from harmonium.cli.messages import report
from harmonium.cli.models import SHALLOW, kind_of
lazy from harmonium.data.alphabets import ALPHABET_NAMES
lazy from harmonium.data.reweighting import DEFAULT_IDENTITY


def report_training(model: Any, output: Path, n_rows: int, as_json: bool) -> None:
    encoding, history, kind = model.encoding_, model.history_, kind_of(model)
    sizes = _hidden_sizes(model, kind)
    n_visible, n_epochs = len(encoding.modelled), history[-1]["epoch"] if history else 0
    lines = _describe_rows(model, n_rows)
    if getattr(model, "recipe", None) == "hinton2006" and kind == "rbm":
        lines += [f"epoch {record['epoch']:4d} error {record['error']:.1f}" for record in history]
    layers = "-".join(map(str, sizes))
    lines.append(f"Wrote {output}: {n_visible} visible and {layers} hidden units, at epoch {n_epochs}.")
    fields = {
        "output": str(output),
        "model": kind,
        "n_rows": n_rows,
        "n_effective_rows": getattr(model, "n_effective_rows_", n_rows),
        "alphabet": encoding.alphabet,
        "columns": encoding.labels,
        "visible_units": encoding.column_units,
        "n_visible": n_visible,
        "n_hidden": sizes[0] if kind in SHALLOW else sizes,
        "n_epochs": n_epochs,
        "history": history,
    }
    report("\n".join(lines), fields, as_json)


def _hidden_sizes(model: Any, kind: str) -> list[int]:
    if kind in SHALLOW:
        return [len(model.hidden_bias_)]
    return list(map(len, model.hidden_biases_) if kind == "dbm" else model.hidden_layer_sizes_)


def _describe_rows(model: Any, n_rows: int) -> list[str]:
    """Say what the estimator made of the data."""
    encoding, identity = model.encoding_, getattr(model, "sequence_identity", None)
    if encoding.alphabet:
        lines = [f"Read {n_rows:,} {ALPHABET_NAMES[encoding.alphabet]} sequences of {encoding.n_columns} sites."]
    else:
        lines = [f"Read {n_rows:,} rows of {encoding.summary()}."]
    if identity == "auto":
        identity = DEFAULT_IDENTITY if encoding.alphabet else None
    if identity is not None:
        lines.append(
            f"Reweighted at {100 * float(identity):g}% identity: {model.n_effective_rows_:,.1f} effective rows."
        )
    return lines

"""The `harmonium` command.

Modules here import NumPy, pandas and the estimators lazily, so that `--help` answers at once.
"""

import click

from harmonium import __version__
from harmonium.cli.couplings import couplings
from harmonium.cli.fit import fit
from harmonium.cli.impute import impute
from harmonium.cli.messages import OneLineGroup
from harmonium.cli.mutations import mutations
from harmonium.cli.predict import predict
from harmonium.cli.report import report
from harmonium.cli.sample import sample
from harmonium.cli.score import score
from harmonium.cli.transform import transform


@click.group(
    "harmonium",
    cls=OneLineGroup,
    commands=[fit, score, sample, transform, impute, predict, couplings, mutations, report],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="harmonium")
def main() -> None:
    """Train Boltzmann machines, and use them to score, sample, fill gaps and predict.

    DATA is a CSV, TSV, xlsx, Parquet, ARFF, .mat, .npz, .npy, IDX or aligned FASTA file, gzipped or not. MODEL is a
    .safetensors file from `harmonium fit`, or a .mat file of weights from Hinton and Salakhutdinov's 2006 code.
    """

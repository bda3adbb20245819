"""The `harmonium` command.

Modules here import NumPy, pandas and the estimators inside functions, so that `--help` answers at once.
"""

import click

from harmonium import __version__
from harmonium.cli.couplings import couplings
from harmonium.cli.fit import fit
from harmonium.cli.messages import OneLineGroup
from harmonium.cli.mutations import mutations
from harmonium.cli.sample import sample
from harmonium.cli.score import score
from harmonium.cli.transform import transform


@click.group(
    "harmonium",
    cls=OneLineGroup,
    commands=[fit, score, sample, transform, couplings, mutations],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="harmonium")
def main() -> None:
    """Train Boltzmann machines, score them and draw samples from them.

    DATA is an IDX, .npy, aligned FASTA or numeric CSV file, gzipped or not. MODEL is a .safetensors file
    from `harmonium fit`, or a .mat file of weights in the format of Hinton and Salakhutdinov's 2006 code.
    """

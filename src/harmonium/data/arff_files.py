"""Read Weka's ARFF files."""

import io
import re
from typing import IO

lazy import arff
lazy import pandas as pd

from harmonium.data.cells import PLAIN_WHOLE_NUMBER


def read_arff(stream: IO[bytes]) -> pd.DataFrame:
    """Nominal attributes become categorical columns, even where their values are numbers."""
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        try:
            content = arff.load(line.strip() for line in text)
        except arff.ArffException as error:
            cause = error.message.replace("%d", str(error.line))  # Its own formatting fails on a cell with a %.
            raise ValueError(f"this is not valid ARFF. {cause}") from error
    table = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    for name, kind in content["attributes"]:
        if isinstance(kind, list):
            are_numbers = all(re.match(PLAIN_WHOLE_NUMBER, value) for value in kind if value is not None)
            table[name] = pd.Categorical(table[name].astype(float).astype("Int64") if are_numbers else table[name])
        elif kind != "STRING":
            table[name] = table[name].astype(float)
    return table

"""Work that treats each row on its own, done a piece at a time where the table is on disk."""

import functools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from harmonium.data.encoding import Encoded
from harmonium.data.large.mapped import collected
from harmonium.data.large.notices import each_warning_once
from harmonium.data.large.opening import open_large, open_table


def piecewise[Method: Callable[..., Any]](method: Method) -> Method:
    """For a method that takes rows and returns an array. A large result lies in a temporary file."""

    @functools.wraps(method)
    def by_pieces(self: Any, X: Any) -> Any:
        if (table := open_table(X)) is None:
            return method(self, X)
        with each_warning_once():
            return collected(table.results(functools.partial(method, self)), table.n_rows)

    return by_pieces  # type: ignore[return-value]


class Parts:
    """For scores, which also need some rows from all over the table. A table in memory is its own sample.

    After a pass, `greyest` is a part with grey values if any has them.
    """

    def __init__(self, X: Any, encode: Callable[[Any], Encoded]) -> None:
        self._table, self._encode = open_large(X), encode
        if self._table is None:
            self.sample = encode(X)
        else:
            with self._table.naming(numbers := self._table.sample_numbers()):
                self.sample = encode(self._table.take(numbers))
        self.n_rows, self.greyest = (self._table or self.sample).n_rows, self.sample

    def collect(self, compute: Callable[[Encoded], np.ndarray]) -> np.ndarray:
        with nullcontext() if self._table is None else each_warning_once():
            return collected(map(compute, self._each()), self.n_rows)

    def _each(self) -> Iterator[Encoded]:
        for part in [self.sample] if self._table is None else self._table.results(self._encode):
            self.greyest = part if part.rows.is_grey else self.greyest
            yield part

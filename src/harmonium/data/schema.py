"""Which units stand for which of a table's columns, and that choice as part of a model file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from harmonium.data.alphabets import ALPHABET_NAMES
from harmonium.data.columns import as_objects, plain_number
from harmonium.data.frames import CONTAINERS
from harmonium.data.table import PIXEL_SCALE
from harmonium.formulas.units import FAMILIES, Units

KINDS = ("binary", "spin", "categorical", "gaussian", "ignored")
BINARY, SPIN, CATEGORICAL, GAUSSIAN, IGNORED = range(len(KINDS))
SPINS = (-1, 1)
_NAME_OF_KIND = np.array(KINDS)
_FAMILY_OF_KIND = np.array([FAMILIES.index("binary" if name == "spin" else name) for name in KINDS[:IGNORED]])
_MOST_NAMES_SHOWN = 8
_ARRAYS = {
    "kinds": np.uint8,
    "list_of": np.int32,
    "is_guess": np.uint8,
    "is_grey": np.uint8,
    "dtype_of": np.int32,
    "means": np.float64,
    "deviations": np.float64,
}
_VALUES = ("labels", "container", "dtype_names", "pixel_scale", "alphabet", "absent")


@dataclass(eq=False, repr=False)
class Schema:
    """The arrays have one entry per column of the user's, except `means` and `deviations`: one per Gaussian column."""

    kinds: np.ndarray  # Indices into KINDS.
    list_of: np.ndarray  # Indices into `lists`, or -1 for columns without categories.
    lists: list[np.ndarray]  # Columns with equal categories share a list, and are converted together.
    is_guess: np.ndarray  # Whether a column of numbers counts as discrete only because it showed few values.
    is_grey: np.ndarray  # Whether a binary column holds probabilities.
    dtype_of: np.ndarray  # Indices into `dtype_names`.
    means: np.ndarray
    deviations: np.ndarray
    labels: list[Any] | None = None
    container: str = "array"
    dtype_names: list[str] = field(default_factory=lambda: ["float32"])
    pixel_scale: int = 1
    alphabet: str | None = None
    absent: str = "zero"
    # For a table in [0, 1] with faint columns: the two rows of values that binary units take as off and as on.
    ranges: np.ndarray | None = None
    never_negative: np.ndarray | None = None  # Per Gaussian column, whether the training rows held no negative value.
    # For columns of an ordered type: indices into their categories, from the lowest to the highest.
    orders: dict[int, list[int]] | None = None

    def __post_init__(self) -> None:
        self.n_columns = len(self.kinds)
        self.modelled = np.flatnonzero(self.kinds != IGNORED)
        check_some_modelled(self.kinds, self.labels)
        # From here on, columns are counted among the modelled ones.
        kinds, list_of = self.kinds[self.modelled], self.list_of[self.modelled]
        self.families = _NAME_OF_KIND[kinds]
        self.is_one_hot = kinds == CATEGORICAL
        self.widths = np.where(self.is_one_hot, np.array([*map(len, self.lists), 1])[list_of], 1)
        self.starts = np.cumsum(self.widths) - self.widths
        self.n_units = int(self.widths.sum())
        self.gaussians = np.flatnonzero(kinds == GAUSSIAN)
        self.plains = np.flatnonzero((kinds == BINARY) & (list_of < 0))
        self.takes_shades = len(self.plains) == len(self.modelled)
        self.is_plain = self.takes_shades and self.ranges is None  # Whether the cells are the units' states.
        self.scale, self.shift = np.ones(self.n_units), np.zeros(self.n_units)
        self.scale[self.starts[kinds == SPIN]], self.shift[self.starts[kinds == SPIN]] = 2, -1
        self.scale[self.starts[self.gaussians]], self.shift[self.starts[self.gaussians]] = self.deviations, self.means

    @classmethod
    def of(cls, kinds: np.ndarray, categories: dict[int, tuple[Any, ...]], **given: Any) -> Self:
        """`categories` is by column. Whatever is not given is as for an array of unscaled numbers."""
        numbers = {values: number for number, values in enumerate(dict.fromkeys(categories.values()))}
        list_of = np.full(len(kinds), -1, np.int32)
        list_of[list(categories)] = [numbers[values] for values in categories.values()]
        n_gaussians, nowhere = np.count_nonzero(kinds == GAUSSIAN), np.zeros(len(kinds), bool)
        defaults: dict[str, Any] = {"is_guess": nowhere, "is_grey": nowhere, "dtype_of": nowhere.astype(np.int32)}
        defaults |= {"means": np.zeros(n_gaussians), "deviations": np.ones(n_gaussians)}
        return cls(kinds, list_of, [category_array(values) for values in numbers], **defaults | given)

    @cached_property
    def units(self) -> Units:
        return Units(_FAMILY_OF_KIND[self.kinds[self.modelled]], self.widths)

    @cached_property
    def groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each list of categories, with the modelled columns that share it."""
        list_of = self.list_of[self.modelled]
        order = np.argsort(list_of, kind="stable")
        sharers = np.split(order, np.searchsorted(list_of[order], np.arange(len(self.lists))))[1:]
        return [group for group in zip(self.lists, sharers, strict=True) if len(group[1])]

    @cached_property
    def column_units(self) -> list[str]:
        return np.array(KINDS, object)[self.kinds].tolist()

    @cached_property
    def categories(self) -> list[np.ndarray | None]:
        return [None if number < 0 else self.lists[number] for number in self.list_of.tolist()]

    def names(self, columns: np.ndarray) -> list[Any]:
        """The labels of the user's columns, or else their positions."""
        return (columns if self.labels is None else as_objects(self.labels)[columns]).tolist()

    def unit_names(self) -> list[str]:
        names = []
        for name, column in zip(self.names(self.modelled), self.modelled, strict=True):
            values = self.categories[column]
            if values is None:
                names.append(str(name))
            else:
                names += [f"{name}={value}" for value in (values if self.kinds[column] == CATEGORICAL else values[1:])]
        return names

    def summary(self) -> str:
        """One line that shows the choice of units."""
        counts = np.bincount(self.kinds, minlength=len(KINDS))
        line = ", ".join(f"{count:,} {kind}" for kind, count in zip(KINDS, counts, strict=True) if count)
        line = f"{self.n_columns:,} column{'s' * (self.n_columns > 1)}: {line.replace('gaussian', 'Gaussian')}"
        if counts[IGNORED]:
            return f"{line} ({listed(self.names(np.flatnonzero(self.kinds == IGNORED)))})"
        if self.alphabet:
            return f"{line} ({ALPHABET_NAMES[self.alphabet]} alignment)"
        if self.absent == "unknown":
            return f"{line} (ratings {listed(self.lists[0].tolist())})"
        return line + " (pixels from 0 to 255)" * (self.pixel_scale > 1)

    def document(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).astype(dtype) for name, dtype in _ARRAYS.items()}
        values = {name: getattr(self, name) for name in _VALUES}
        if self.ranges is not None:
            arrays["ranges"] = self.ranges
        if self.never_negative is not None:
            arrays["never_negative"] = self.never_negative.astype(np.uint8)
        if self.orders:
            values["orders"] = list(self.orders.items())
        return arrays | values | {"lists": [values.tolist() for values in self.lists]}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        try:
            parts = {name: document[name].astype(dtype, casting="equiv") for name, dtype in _ARRAYS.items()}
            parts |= {name: parts[name].astype(bool) for name in ("is_guess", "is_grey")}
            parts |= {name: document[name] for name in _VALUES}
            parts["lists"] = [category_array(values) for values in document["lists"]]
            if isinstance(parts["labels"], list):  # JSON has no tuples for the labels of a MultiIndex.
                parts["labels"] = [tuple(label) if isinstance(label, list) else label for label in parts["labels"]]
            if "ranges" in document:
                parts["ranges"] = document["ranges"].astype(np.float64, casting="equiv")
            if "never_negative" in document:
                parts["never_negative"] = document["never_negative"].astype(np.uint8, casting="equiv").astype(bool)
            if "orders" in document:
                parts["orders"] = dict(document["orders"])
            is_valid = _is_consistent(**parts)
        except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"the description of the columns cannot be read ({error!r})") from error
        if not is_valid:
            raise ValueError("the description of the columns contradicts itself")
        return cls(**parts)


def check_some_modelled(kinds: np.ndarray, labels: list[Any] | None) -> None:
    if (kinds == IGNORED).all():
        raise ValueError(
            f"No column is left to model: {listed(labels or range(len(kinds)))} are ignored, empty, dates, "
            "identifiers or free text. Add other columns, or choose units for these with `visible`."
        )


def category_array(values: Sequence[Any]) -> np.ndarray:
    """Integers, floats or strings if the values are all of one sort, and else objects."""
    plain = [value if isinstance(value, str) else plain_number(value) for value in values]
    return np.array(plain, object if len({isinstance(value, str) for value in plain}) > 1 else None)


def listed(names: Iterable[Any]) -> str:
    names = list(names)
    rest = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(map(repr, names[:_MOST_NAMES_SHOWN])) + f" and {rest:,} more" * (rest > 0)


def _is_consistent(kinds: np.ndarray, list_of: np.ndarray, lists: list[np.ndarray], **parts: Any) -> bool:
    lengths = np.array([*map(len, lists), 0])[list_of]
    labels, alphabet, dtype_of = parts["labels"], parts["alphabet"], parts["dtype_of"]
    has_one_list = len(lists) == 1 and (kinds == CATEGORICAL).all()
    checks = [
        kinds.ndim == 1 and kinds.max() < len(KINDS) and list_of.min() >= -1 and list_of.max() < len(lists),
        all(part.shape == kinds.shape for part in (list_of, dtype_of, parts["is_guess"], parts["is_grey"])),
        all(len(set(values.tolist())) == len(values) > 0 for values in lists),
        np.choose(
            kinds, [(lengths == 0) | (lengths == 2), lengths == 2, lengths > 0, lengths == 0, lengths == 0]
        ).all(),
        parts["means"].shape == parts["deviations"].shape == (np.count_nonzero(kinds == GAUSSIAN),),
        np.isfinite([parts["means"], parts["deviations"]]).all() and (parts["deviations"] > 0).all(),
        labels is None or (isinstance(labels, list) and len(set(labels)) == len(labels) == len(kinds)),
        parts["container"] in CONTAINERS and parts["pixel_scale"] in (1, PIXEL_SCALE),
        dtype_of.min() >= 0 and dtype_of.max() < len(parts["dtype_names"]),
        all(isinstance(name, str) for name in parts["dtype_names"]),
        alphabet is None or (alphabet in ALPHABET_NAMES and has_one_list and lists[0].tolist() == list(alphabet)),
        parts["absent"] == "zero" or (parts["absent"] == "unknown" and has_one_list and lists[0].dtype.kind in "if"),
    ]
    if (ranges := parts.get("ranges")) is not None:
        checks.append(ranges.shape == (2, np.count_nonzero((kinds == BINARY) & (list_of < 0))))
        checks.append(((ranges[0] >= 0) & (ranges[0] < ranges[1]) & (ranges[1] <= 1)).all())
    if (never_negative := parts.get("never_negative")) is not None:
        checks.append(never_negative.shape == parts["means"].shape)
    for column, order in parts.get("orders", {}).items():
        checks.append(isinstance(order, list) and all(type(index) is int for index in (column, *order)))
        checks.append(column >= 0 and lengths[column] > 0 and sorted(order) == list(range(lengths[column])))
    return all(checks)

"""Find a model's columns among those of a file."""

import warnings
from collections import Counter
from collections.abc import Sequence

_MAX_NAMES_SHOWN = 5


def match_columns(found: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted name. Letter case counts only where it tells two columns apart."""
    spellings = Counter(map(str.casefold, found)) | Counter(map(str.casefold, wanted))

    def key(name: str) -> str:
        return (name if spellings[name.casefold()] > 1 else name.casefold()).strip()

    positions = {key(name): position for position, name in enumerate(found)}
    wanted_keys = set(map(key, wanted))
    missing = [name for name in wanted if key(name) not in positions]
    extra = [name for name in found if key(name) not in wanted_keys]
    if missing:
        instead = f" (it has {_list_names(extra)})" if extra else ""
        raise ValueError(f"the header lacks the model's {_list_names(missing)}{instead}. Add or rename columns.")
    if extra:
        warnings.warn(f"Ignored columns that the model does not have: {_list_names(extra)}.", stacklevel=2)
    return [positions[key(name)] for name in wanted]


def _list_names(names: list[str]) -> str:
    n_more = len(names) - _MAX_NAMES_SHOWN
    return ", ".join(map(repr, names[:_MAX_NAMES_SHOWN])) + (f" and {n_more} more" if n_more > 0 else "")

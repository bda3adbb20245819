"""Find columns by name, however the name was retyped."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from harmonium.data.cells import tidy


def match_names(names: Iterable[Any], labels: Iterable[Any]) -> dict[Any, int]:
    """Each name's position among the labels, if it has one. Case and spaces count only where they tell names apart."""
    spare = {label: position for position, label in enumerate(labels)}
    names = list(names)
    found = {name: spare.pop(name) for name in names if name in spare}
    if len(found) < len(names):
        wanted, offered = _by_key(name for name in names if name not in found), _by_key(spare)
        found |= {
            same[0]: spare[offered[key][0]] for key, same in wanted.items() if len(same) == len(offered[key]) == 1
        }
    return found


def _by_key(names: Iterable[Any]) -> defaultdict[str, list[Any]]:
    groups = defaultdict(list)
    for name in names:
        groups[tidy(str(name)).casefold()].append(name)
    return groups

"""Find the shard that differs from the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def check_agreement(paths: Sequence[Path], traits: Sequence[Any], describe: Callable[[Any, Any], str]) -> None:
    """Blame the first shard whose trait is not the commonest. `describe` gets both."""
    ((usual, _),) = Counter(traits).most_common(1)
    for path, own in zip(paths, traits, strict=True):
        if own != usual:
            raise ValueError(
                f"{path}: {describe(own, usual)}, unlike {paths[traits.index(usual)].name}. "
                "Give every shard the same columns, or move this one out of the folder."
            )

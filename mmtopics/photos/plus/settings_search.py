"""A cheap search over a few settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def coordinate_search(
    candidates: Mapping[str, Sequence[Any]],
    quality: Callable[[dict[str, Any]], float],
    least_gain: float,
) -> dict[str, Any]:
    """Start from each setting's first candidate, then try the others one setting at a time.

    A change must raise `quality` by over `least_gain`, so that noise does not move a setting that
    hardly matters.
    """
    best = {name: values[0] for name, values in candidates.items()}
    level = quality(best)
    for name, values in candidates.items():
        for value in values[1:]:
            if (found := quality(best | {name: value})) > level + least_gain:
                best, level = best | {name: value}, found
    return best

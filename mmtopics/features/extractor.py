"""What every kind of feature provides."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float16, Int


class Regions(NamedTuple):
    """One picture's vectors, with x, y, width and height in pixels of the upright original."""

    vectors: Float16[np.ndarray, "regions dimensions"]
    boxes: Int[np.ndarray, "regions 4"]


@runtime_checkable
class Extractor(Protocol):
    @property
    def recipe(self) -> dict[str, Any]:
        """JSON values that fix the result: `name`, `version` and every setting."""

    def describe(self, path: Path) -> Regions:
        """Raise InputError with the reason if the file is unreadable. Threads call this at once."""

"""A user's own embedding of pictures, as an extractor."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from mmtopics.corpus.arrays import numbers
from mmtopics.errors import InputError
from mmtopics.photos.features.extractor import Extractor, Regions
from mmtopics.photos.features.grid import Grid, cut, places_of
from mmtopics.photos.features.pictures import Picture, read_preview

# The function sees a larger picture scaled down to this many pixels a side.
LONGEST_SIDE = 2048
# A grid's colours are measured on this many pixels a side of each cell.
_CELL = 14
_FORMS = (
    "a rows × columns × dimensions grid, one vector, or the pair of regions × dimensions and "
    "regions × 4 boxes"
)


@dataclass(frozen=True)
class OwnEmbedding(Extractor):
    """`function` turns a picture's pixels into vectors. `codebook` is the user's name for it."""

    name: ClassVar[str] = "own"
    version: ClassVar[int] = 1

    function: Callable[[np.ndarray], Any]
    codebook: str | None
    # Pictures are decoded in several threads, and a user's network may not be safe in them.
    _turn: threading.Lock = field(default_factory=threading.Lock)
    _widths: set[int] = field(default_factory=set)

    @property
    def recipe(self) -> dict[str, Any]:
        """The function goes by the user's name for it, or else by its own."""
        own = getattr(self.function, "__name__", type(self.function).__name__)
        return {"name": self.name, "version": self.version, "embedding": self.codebook or own}

    @property
    def is_cached(self) -> bool:
        """A function's own name says nothing of its weights, so only a given name is trusted."""
        return bool(self.codebook)

    def prepare(self, path: Picture) -> Regions | InputError:
        """Call the function. Its fault is returned, since raising it would blame the picture."""
        pixels, width, height = read_preview(path, LONGEST_SIDE)
        with self._turn:
            result = self.function(pixels.copy())
            try:
                return self._regions(result, (width, height), pixels)
            except InputError as error:
                return InputError(f"for {path}, the features function {error}")

    def finish(self, prepared: Any) -> list[Regions]:
        """Raise the first fault of the function, if it made any."""
        if fault := next((one for one in prepared if isinstance(one, InputError)), None):
            raise fault
        return list(prepared)

    def _regions(self, result: Any, size: tuple[int, int], pixels: np.ndarray) -> Regions:
        """Check what the user's function gave, and give each region a box in the original."""
        has_boxes = isinstance(result, tuple) and len(result) == 2
        vectors, boxes = result if has_boxes else (result, None)
        try:
            vectors = numbers(vectors, "vectors").astype(np.float32)
            boxes = None if boxes is None else numbers(boxes, "boxes").astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"gave no array of numbers ({error}); it must give {_FORMS}") from None
        if not (1 <= vectors.ndim <= 3 and vectors.size):
            raise InputError(f"gave the shape {vectors.shape}; it must give {_FORMS}")
        flat = vectors.reshape(-1, vectors.shape[-1])
        self._widths.add(flat.shape[1])
        if len(self._widths) > 1:
            raise InputError(f"gave vectors of {sorted(self._widths)} dimensions; give one size")
        if not np.isfinite(flat).all():
            raise InputError("gave a missing value (NaN or masked), or an infinite one")
        if boxes is None and vectors.ndim == 3:
            grid = Grid(vectors.shape[1], len(vectors), *size)
            return Regions(flat, grid.boxes(), None, _places(pixels, grid))
        if boxes is None:  # All that is known is that they lie somewhere in the picture.
            return Regions(flat, np.tile(np.array([0, 0, *size], np.int32), (len(flat), 1)))
        if boxes.shape != (len(flat), 4) or not np.isfinite(boxes).all():
            raise InputError(
                f"gave boxes of shape {boxes.shape} for {len(flat)} regions; each needs a finite "
                "x, y, width and height"
            )
        scale = np.tile(np.divide(size, pixels.shape[1::-1]), 2)
        return Regions(flat, np.rint(boxes * scale).astype(np.int32))


def _places(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    small = np.asarray(Image.fromarray(pixels).resize((_CELL * grid.columns, _CELL * grid.rows)))
    return places_of(cut(small, _CELL), grid).astype(np.float16)

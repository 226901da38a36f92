"""How a picture is cut into patches."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped, UInt8


class Grid(NamedTuple):
    """Columns × rows of patches over the top-left `width` × `height` pixels of the original."""

    columns: int
    rows: int
    width: int
    height: int

    def boxes(self) -> Int[np.ndarray, "patches 4"]:
        """Each patch's x, y, width and height, row by row."""
        xs = np.arange(self.columns + 1) * self.width // self.columns
        ys = np.arange(self.rows + 1) * self.height // self.rows
        sides = *np.meshgrid(xs[:-1], ys[:-1]), *np.meshgrid(np.diff(xs), np.diff(ys))
        return np.stack(sides, axis=-1).reshape(-1, 4).astype(np.int32)


def cut(pixels: np.ndarray, side: int) -> Shaped[np.ndarray, "patches values"]:
    """The values in each square patch of a picture or of one of its planes, row by row."""
    rows, columns = len(pixels) // side, pixels.shape[1] // side
    return pixels.reshape(rows, side, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)


def places_of(
    patches: UInt8[np.ndarray, "patches values"], grid: Grid
) -> Float[np.ndarray, "patches 6"]:
    """What `Corpus.places` holds, from each patch's RGB pixels."""
    import cv2

    lab = cv2.cvtColor(patches.reshape(len(patches), -1, 3) / np.float32(255), cv2.COLOR_RGB2Lab)
    rows, columns = np.divmod(np.arange(len(patches)), grid.columns)
    return np.column_stack([columns, rows, lab.mean(1), lab[..., 0].std(1)])


def fit_grid(width: int, height: int, patch: int, max_patches: int) -> Grid:
    """A grid of `patch`-pixel squares, or of larger near-squares if that exceeds `max_patches`."""
    columns, rows = max(1, width // patch), max(1, height // patch)
    if columns * rows <= max_patches:
        return Grid(columns, rows, min(width, columns * patch), min(height, rows * patch))
    return _within(width, height, max_patches)


def cover_grid(width: int, height: int, patch: int, min_patches: int, max_patches: int) -> Grid:
    """A grid over the whole picture, with patches as near `patch` pixels as the limits allow."""
    columns, rows = max(1, round(width / patch)), max(1, round(height / patch))
    if min_patches <= columns * rows <= max_patches:
        return Grid(columns, rows, width, height)
    grid = _within(width, height, min(max(columns * rows, min_patches), max_patches))
    # A box needs at least one pixel.
    return grid._replace(columns=min(grid.columns, width), rows=min(grid.rows, height))


def _within(width: int, height: int, max_patches: int) -> Grid:
    short, long = sorted((width, height))
    across = max(1, math.isqrt(max_patches * short // long))
    along = min(round(across * long / short), max_patches // across)
    columns, rows = (along, across) if width >= height else (across, along)
    return Grid(columns, rows, width, height)

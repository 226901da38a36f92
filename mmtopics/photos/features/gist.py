"""Colour Gist (Oliva and Torralba 2001): oriented energy at four scales, on a 4 × 4 grid."""

from functools import cache

import numpy as np
from jaxtyping import Float, UInt8

from mmtopics.photos.features.grid import Grid
from mmtopics.photos.features.pictures import Picture, read_picture

SCALES, ORIENTATIONS, CELLS = 4, 8, 4
_SIDE, _MARGIN = 96, 16
# In cycles per picture. Slower changes of brightness are taken to be lighting, and removed.
_LIGHTING = 4


def read_gist(path: Picture) -> Float[np.ndarray, " 1536"]:
    """Read a picture, resize it to 96 × 96 pixels, and give its Gist as one vector."""
    pixels, _ = read_picture(path, _SIDE, lambda width, height: Grid(1, 1, width, height))
    return gist(pixels).ravel().astype(np.float16)


def gist(pixels: UInt8[np.ndarray, "96 96 3"]) -> Float[np.ndarray, "3 scales orientations 4 4"]:
    """The mean filter response for each colour channel, scale, orientation and grid cell."""
    from scipy import fft

    margins = (0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)
    planes = np.pad(np.log1p(pixels.transpose(2, 0, 1), dtype=np.float32), margins, "symmetric")
    low_pass, bank = _filters()

    def blurred(values: np.ndarray) -> np.ndarray:
        return np.asarray(fft.ifft2(fft.fft2(values) * low_pass).real)

    planes -= blurred(planes)
    planes /= 0.2 + np.sqrt(np.abs(blurred(planes.mean(0) ** 2)))
    inside = slice(_MARGIN, -_MARGIN)
    energy = [np.abs(fft.ifft2(plane * bank)[..., inside, inside]) for plane in fft.fft2(planes)]
    cells = np.reshape(energy, (3, SCALES, ORIENTATIONS, CELLS, _SIDE // CELLS, CELLS, -1))
    return np.asarray(cells.mean(4).mean(-1))


@cache
def _filters() -> tuple[Float[np.ndarray, "y x"], Float[np.ndarray, "scales orientations y x"]]:
    """Transfer functions: a Gaussian low-pass, and Gabor-like bumps in polar coordinates."""
    across, down = np.meshgrid(*[np.fft.fftfreq(_SIDE + 2 * _MARGIN)] * 2)
    radius, angle = np.hypot(across, down), np.arctan2(down, across)
    peaks = 0.3 / 1.85 ** np.arange(SCALES)[:, None, None, None]
    directions = np.pi / ORIENTATIONS * np.arange(ORIENTATIONS)[:, None, None]
    turn = (angle - directions + np.pi) % (2 * np.pi) - np.pi
    bank = np.exp(-3.5 * (radius / peaks - 1) ** 2 - 2 * np.pi * turn**2)
    low_pass = 0.5 ** np.square(radius * _SIDE / _LIGHTING)
    return low_pass.astype(np.float32), bank.astype(np.float32)

"""The papers' features: SIFT with robust hue for tr-mmLDA, and OpponentSIFT for M3LDA."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from jaxtyping import Float, Int, UInt8

from mmtopics.photos.features.extractor import Extractor, Regions, between
from mmtopics.photos.features.gist import read_gist
from mmtopics.photos.features.grid import cut, fit_grid
from mmtopics.photos.features.pictures import Picture, read_picture

HUE_BINS = 36
Pixels = UInt8[np.ndarray, "height width 3"]


@dataclass(frozen=True)
class _Patches(Extractor):
    """The base of extractors that describe each patch of a grid on its own."""

    patch: int = between(20, 4, 128)
    max_patches: int = between(256, 1, 4096)
    # A descriptor shrinks towards zero where the contrast is below this level (of 255), so that
    # noise in a flat patch is not scaled up into a pattern.
    full_contrast: float = between(8.0, 0.001, 255)
    # Whether the whole picture gets a Gist vector too.
    gist: bool = False

    def _vectors(self, pixels: Pixels) -> Float[np.ndarray, "patches *bag dimensions"]:
        raise NotImplementedError

    def prepare(self, path: Picture) -> Regions:
        """Decode one picture and describe its patches. This leaves nothing for `finish` to do."""
        grid_for = partial(fit_grid, patch=self.patch, max_patches=self.max_patches)
        pixels, grid = read_picture(path, self.patch, grid_for)
        vectors = self._vectors(pixels).astype(np.float16)
        return Regions(vectors, grid.boxes(), read_gist(path) if self.gist else None)


@dataclass(frozen=True)
class Sift(_Patches):
    """128 SIFT values of length at most 1, then 36 hue values of length at most `hue_weight`."""

    name: ClassVar[str] = "sift"
    version: ClassVar[int] = 1

    hue_weight: float = between(1.0, 0, 100)
    full_saturation: float = between(16.0, 0.001, 255)

    def _vectors(self, pixels: Pixels) -> Float[np.ndarray, "patches 164"]:
        shape = sift_descriptors(pixels, self.patch, self.full_contrast)
        colour = hue_descriptors(pixels, self.patch, self.full_saturation)
        return np.hstack([shape, self.hue_weight * colour])


@dataclass(frozen=True)
class OpponentSift(_Patches):
    """SIFT of the three opponent colours (van de Sande et al. 2010), at 3 × 3 places a window."""

    name: ClassVar[str] = "opponent-sift"
    version: ClassVar[int] = 1

    def _vectors(self, pixels: Pixels) -> Float[np.ndarray, "windows 9 384"]:
        red, green, blue = pixels.transpose(2, 0, 1).astype(np.float32)
        planes = (
            127.5 + (red - green) / 2,
            127.5 + (red + green - 2 * blue) / 4,
            (red + green + blue) / 3,
        )
        # Each descriptor is half a window wide, so those at its edges stay inside it.
        side = self.patch // 2
        steps = np.array([0, side // 2, self.patch - side])
        corners = _corners(pixels.shape, self.patch)[:, None] + _pairs(steps, steps)[None]
        parts = [
            _sift(plane.round().astype(np.uint8), corners.reshape(-1, 2), side, self.full_contrast)
            for plane in planes
        ]
        return np.hstack(parts).reshape(*corners.shape[:2], -1)


def sift_descriptors(
    pixels: Pixels, patch: int, full_contrast: float
) -> Float[np.ndarray, "patches 128"]:
    """A SIFT descriptor for each patch of the picture in grey, row by row."""
    import cv2

    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return _sift(np.asarray(grey), _corners(pixels.shape, patch), patch, full_contrast)


def _pairs(ys: np.ndarray, xs: np.ndarray) -> Int[np.ndarray, "places 2"]:
    return np.stack(np.meshgrid(ys, xs, indexing="ij"), axis=-1).reshape(-1, 2)


def _corners(shape: tuple[int, ...], patch: int) -> Int[np.ndarray, "patches 2"]:
    """The top and left of each patch, row by row."""
    return _pairs(np.arange(0, shape[0], patch), np.arange(0, shape[1], patch))


def _sift(
    plane: UInt8[np.ndarray, "height width"],
    corners: Int[np.ndarray, "squares 2"],
    side: int,
    full_contrast: float,
) -> Float[np.ndarray, "squares 128"]:
    """Upright SIFT (Lowe, 2004) of each square, shortened where its levels barely vary."""
    import cv2

    # OpenCV's descriptor is four cells wide, and a cell is 1.5 times the keypoint's size.
    keypoints = [cv2.KeyPoint(x, y, side / 6, 0) for y, x in (corners + side // 2).tolist()]
    _, descriptors = cv2.SIFT.create().compute(plane, keypoints)
    squares = np.lib.stride_tricks.sliding_window_view(plane, (side, side))[tuple(corners.T)]
    return _with_length(np.asarray(descriptors), squares.std(axis=(1, 2)) / full_contrast)


def hue_descriptors(
    pixels: Pixels, patch: int, full_saturation: float
) -> Float[np.ndarray, "patches 36"]:
    """The robust hue histogram (van de Weijer and Schmid, 2006), shortened for a near-grey patch.

    Hue is the angle of the opponent colours, and each pixel votes with its saturation, because
    the hue of a grey pixel is noise.
    """
    red, green, blue = (cut(pixels[..., c], patch).astype(np.float32) for c in range(3))
    red_green, yellow_blue = (red - green) / 2**0.5, (red + green - 2 * blue) / 6**0.5
    saturation = np.sqrt(red_green**2 + yellow_blue**2)
    place = np.arctan2(red_green, yellow_blue) * (HUE_BINS / (2 * np.pi)) + HUE_BINS
    below = np.floor(place)
    # Each vote is shared between the two nearest bins.
    bins = np.stack([below, below + 1]).astype(np.int32) % HUE_BINS
    votes = saturation * np.stack([below + 1 - place, place - below])
    bins += HUE_BINS * np.arange(len(red), dtype=np.int32)[:, None]
    histograms = np.bincount(bins.ravel(), votes.ravel(), len(red) * HUE_BINS)
    # Square roots make k-means compare histograms by Hellinger distance.
    roots = np.sqrt(histograms.reshape(-1, HUE_BINS))
    return _with_length(roots, saturation.mean(axis=1) / full_saturation)


def _with_length(
    vectors: Float[np.ndarray, "patches dimensions"], lengths: Float[np.ndarray, " patches"]
) -> Float[np.ndarray, "patches dimensions"]:
    """Rescale each row to its length, or to 1 if that is less."""
    norms = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
    return np.asarray(vectors * (np.minimum(lengths, 1) / norms)[:, None])

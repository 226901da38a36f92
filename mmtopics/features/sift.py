"""The tr-mmLDA paper's features: SIFT and robust hue on a grid of patches."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float, Shaped, UInt8

from mmtopics.errors import InputError
from mmtopics.features.extractor import Regions
from mmtopics.features.pictures import read_picture

HUE_BINS = 36


@dataclass(frozen=True)
class Sift:
    """128 SIFT values of length at most 1, then 36 hue values of length at most `hue_weight`."""

    name: ClassVar[str] = "sift"
    # Raise this with any change to the vectors: caches and saved models depend on it.
    version: ClassVar[int] = 1

    patch: int = 20
    max_patches: int = 256
    hue_weight: float = 1.0
    # A part fades towards zero below these levels (of 255), so that noise is not made a pattern.
    full_contrast: float = 8.0
    full_saturation: float = 16.0

    def __post_init__(self) -> None:
        for setting, (low, high) in {
            "patch": (4, 128),
            "max_patches": (1, 4096),
            "hue_weight": (0, 100),
            "full_contrast": (0.001, 255),
            "full_saturation": (0.001, 255),
        }.items():
            value, whole = getattr(self, setting), setting in ("patch", "max_patches")
            if not isinstance(value, int if whole else (int, float)) or not low <= value <= high:
                raise InputError(
                    f"the sift setting {setting} is {value!r}; "
                    f"give a {'whole ' if whole else ''}number from {low} to {high}"
                )

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version, **asdict(self)}

    def describe(self, path: Path) -> Regions:
        pixels, grid = read_picture(path, self.patch, self.max_patches)
        shape = sift_descriptors(pixels, self.patch, self.full_contrast)
        colour = hue_descriptors(pixels, self.patch, self.full_saturation)
        vectors = np.hstack([shape, self.hue_weight * colour])
        return Regions(vectors.astype(np.float16), grid.boxes())


def sift_descriptors(
    pixels: UInt8[np.ndarray, "height width 3"], patch: int, full_contrast: float
) -> Float[np.ndarray, "patches 128"]:
    """Upright SIFT (Lowe, 2004) of each patch, shortened where its grey levels barely vary."""
    import cv2

    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    # OpenCV's descriptor is four cells wide, and a cell is 1.5 times the keypoint's size.
    keypoints = [
        cv2.KeyPoint(x, y, patch / 6, 0)
        for y in range(patch // 2, grey.shape[0], patch)
        for x in range(patch // 2, grey.shape[1], patch)
    ]
    _, descriptors = cv2.SIFT.create().compute(grey, keypoints)
    contrast = _by_patch(grey, patch).std(axis=1)
    return _with_length(np.asarray(descriptors), contrast / full_contrast)


def hue_descriptors(
    pixels: UInt8[np.ndarray, "height width 3"], patch: int, full_saturation: float
) -> Float[np.ndarray, "patches 36"]:
    """The robust hue histogram (van de Weijer and Schmid, 2006), shortened for a near-grey patch.

    Hue is the angle of the opponent colours, and each pixel votes with its saturation, because
    the hue of a grey pixel is noise.
    """
    red, green, blue = (_by_patch(pixels[..., c], patch).astype(np.float32) for c in range(3))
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


def _by_patch(
    plane: Shaped[np.ndarray, "height width"], patch: int
) -> Shaped[np.ndarray, "patches pixels"]:
    rows = plane.reshape(-1, patch, plane.shape[1] // patch, patch)
    return rows.swapaxes(1, 2).reshape(-1, patch * patch)


def _with_length(
    vectors: Float[np.ndarray, "patches dimensions"], lengths: Float[np.ndarray, " patches"]
) -> Float[np.ndarray, "patches dimensions"]:
    """Rescale each row to its length, or to 1 if that is less."""
    norms = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
    return np.asarray(vectors * (np.minimum(lengths, 1) / norms)[:, None])

"""Decoding a picture as a viewer shows it, at no more pixels than its patches need."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageCms

from mmtopics.photos.features.grid import Grid
from mmtopics.photos.media.images import Decoded, Size, decoded
from mmtopics.photos.media.video import read_frame

# A file, or a frame of a video.
Picture = Path | Image.Image

_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


class Still(NamedTuple):
    """A picture file, or one frame of a video file."""

    path: Path
    # For a video, the time of the frame.
    seconds: float | None = None

    def opened(self) -> Picture:
        """What an extractor reads: the picture's path, or the decoded frame."""
        return self.path if self.seconds is None else read_frame(self.path, self.seconds)


def read_picture(
    path: Picture, patch: int, grid_for: Callable[[int, int], Grid]
) -> tuple[UInt8[np.ndarray, "height width 3"], Grid]:
    """Upright sRGB pixels that divide into whole patches, and where those lie in the original.

    `grid_for` lays the patches out, given the width and height.
    """

    def needed(width: int, height: int) -> Size:
        # JPEG can decode at a fraction of its size. Ask for twice the final size, so that the
        # resize still has pixels to smooth over.
        grid = grid_for(width, height)
        return 2 * patch * grid.columns, 2 * patch * grid.rows

    with _decoded(path, needed) as (image, orientation, (width, height)):
        picture = _opaque_eight_bit(image)
        if orientation in _TURN_UPRIGHT:
            picture = picture.transpose(_TURN_UPRIGHT[orientation])
        if orientation in _SIDEWAYS:
            width, height = height, width
        grid = grid_for(width, height)
        box = (0, 0, picture.width * grid.width / width, picture.height * grid.height / height)
        size = (patch * grid.columns, patch * grid.rows)
        picture = picture.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)
        return np.asarray(_srgb(picture, image.info.get("icc_profile"))), grid


def read_preview(
    path: Picture, longest: int
) -> tuple[UInt8[np.ndarray, "height width 3"], int, int]:
    """The upright picture with no side above `longest`, and the original's width and height."""

    def pixel_grid(width: int, height: int) -> Grid:
        scale = min(1, longest / max(width, height))
        return Grid(max(1, round(width * scale)), max(1, round(height * scale)), width, height)

    pixels, grid = read_picture(path, 1, pixel_grid)
    return pixels, grid.width, grid.height


def check_picture(path: Picture) -> None:
    """Raise the InputError that `read_picture` would, at less cost."""
    with _decoded(path, lambda *_: (1, 1)):
        pass


def _decoded(path: Picture, needed: Callable[[int, int], Size]) -> AbstractContextManager[Decoded]:
    if isinstance(path, Image.Image):
        return nullcontext(Decoded(path, 1, path.size))
    return decoded(path, needed)


def _opaque_eight_bit(image: Image.Image) -> Image.Image:
    """The picture as opaque 8-bit grey, RGB or CMYK."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _eight_bit(image)
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale grey of more than 8 bits down to 8. Pillow's own conversion clips it to white."""
    levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    brightest = float(levels.max())
    usual_whites = (1, 255, 65535) if image.mode == "F" else (65535,)
    levels *= 255 / next((white for white in usual_whites if brightest <= white), brightest)
    return Image.fromarray(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8))


def _srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and picture.mode != "L":
        with suppress(ImageCms.PyCMSError):  # Viewers ignore a damaged profile too.
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(picture, source, target, outputMode="RGB") or picture
    return picture.convert("RGB")

"""Decoding a picture as a viewer shows it, at no more pixels than its patches need."""

import io
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from mmtopics.errors import InputError
from mmtopics.features.grid import Grid

MAX_PIXELS = 120_000_000

# A file, or a frame of a video.
Picture = Path | Image.Image

_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
_NO_DECODER = "no decoder for this format; convert it to JPEG"
# Pillow would open many of these as TIFF, and return the thumbnail.
_RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}
_RAW_SUFFIXES |= {".3fr", ".crw", ".iiq", ".nrw", ".rwl", ".sr2", ".x3f"}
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


def read_picture(
    path: Picture, patch: int, grid_for: Callable[[int, int], Grid]
) -> tuple[UInt8[np.ndarray, "height width 3"], Grid]:
    """Upright sRGB pixels that divide into whole patches, and where those lie in the original.

    `grid_for` lays the patches out, given the width and height.
    """
    with _opened(path) as image:
        width, height = image.size
        grid = grid_for(width, height)
        # JPEG can decode at a fraction of its size. Twice the need leaves room to filter.
        image.draft(None, (2 * patch * grid.columns, 2 * patch * grid.rows))
        image.load()
        # Read after loading, since Pillow has by then turned a TIFF and dropped its tag.
        orientation = _orientation(image)
        picture = _resizable(image)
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
    with _opened(path) as image:
        image.draft(None, (1, 1))
        image.load()


def check_file(path: Path) -> None:
    """Refuse what can be told from the name and the directory entry."""
    try:
        status = path.stat()
    except (FileNotFoundError, ValueError):
        raise InputError("no such file") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from error
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a file")
    if not status.st_size:
        raise InputError("empty file")
    if path.suffix.lower() in _RAW_SUFFIXES:
        raise InputError(_NO_DECODER)


@contextmanager
def _opened(path: Picture) -> Iterator[Image.Image]:
    if isinstance(path, Image.Image):
        yield path
        return
    check_file(path)
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles a sideways one.
        with path.open("rb") as file, Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(_TOO_LARGE)
            if image.format == "EPS":  # Pillow would run it through Ghostscript.
                raise InputError(_NO_DECODER)
            yield image
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        heif = path.suffix.lower() in (".avif", ".heic", ".heif", ".hif", ".jxl")
        raise InputError(_NO_DECODER if heif else "not a picture") from None
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"cannot be read ({error.strerror})") from error
        raise InputError(f"truncated or damaged ({error})") from error


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # A viewer still shows a picture whose EXIF is damaged.
        return int(image.getexif()[ExifTags.Base.Orientation])
    return 1


def _resizable(image: Image.Image) -> Image.Image:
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
    """Scale deep grey, which Pillow's own conversion clips to white."""
    levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    brightest = float(levels.max())
    usual_whites = (1, 255, 65535) if image.mode == "F" else (65535,)
    levels *= 255 / next((white for white in usual_whites if brightest <= white), brightest)
    return Image.fromarray(levels.round(out=levels).clip(0, 255, out=levels).astype(np.uint8))


def _srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and picture.mode != "L":
        with suppress(ImageCms.PyCMSError):  # Viewers ignore a damaged profile too.
            target = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(
                picture, io.BytesIO(profile), target, outputMode="RGB"
            )
            picture = shown or picture
    return picture.convert("RGB")

"""Reading a camera's raw file through the preview that the camera stored in it."""

import io
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from PIL import Image

from mmtopics.errors import InputError
from mmtopics.photos.media import files

# LibRaw's codes for turning a picture upright, as EXIF's orientations.
_ORIENTATIONS = 1, 2, 4, 3, 5, 8, 6, 7
# A preview with no side this long is only an icon.
_SMALLEST_PREVIEW = 320


class Preview(NamedTuple):
    """The picture that is used in place of a raw file's sensor data."""

    image: Image.Image
    # EXIF's code for how the image must be turned.
    orientation: int
    # The preview's width and height at the scale of the sensor.
    full_size: tuple[int, int]


def open_preview(file: BinaryIO) -> Preview:
    """The file's largest preview. A file without a useful one is developed, which is slower."""
    import rawpy

    try:
        with rawpy.imread(file) as raw:
            sizes = raw.sizes
            if sizes.width * sizes.height > files.MAX_JPEG_PIXELS:
                raise files.too_large(files.MAX_JPEG_PIXELS)
            image = _stored_preview(raw) or _developed(raw)
    except rawpy.LibRawError:
        raise InputError("not a raw file that LibRaw can read, or damaged") from None
    orientation = _ORIENTATIONS[sizes.flip % 8]
    if (image.width > image.height) != (sizes.width > sizes.height) and orientation > 4:
        orientation = 1  # Some phones store the preview upright already.
    scale = max(sizes.width, sizes.height) / max(image.size)
    return Preview(image, orientation, (round(image.width * scale), round(image.height * scale)))


def _stored_preview(raw: Any) -> Image.Image | None:
    import rawpy

    with suppress(rawpy.LibRawError, OSError):
        kind, data = raw.extract_thumb()
        is_jpeg = kind == rawpy.ThumbFormat.JPEG
        image = Image.open(io.BytesIO(data)) if is_jpeg else Image.fromarray(data)
        if max(image.size) >= min(_SMALLEST_PREVIEW, max(raw.sizes.width, raw.sizes.height)):
            return image
    return None


def _developed(raw: Any) -> Image.Image:
    if raw.sizes.width * raw.sizes.height > files.MAX_PIXELS:
        raise files.too_large(files.MAX_PIXELS)
    pixels = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
    return Image.fromarray(pixels.squeeze())

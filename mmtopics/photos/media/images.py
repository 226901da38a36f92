"""Opening a picture file with the right decoder, and saying plainly why that failed."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from mmtopics.errors import InputError
from mmtopics.photos.media import files, hdr, jpeg

_NO_DECODER = "no decoder for this format; convert it to JPEG"
_HEIF_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"

Size = tuple[int, int]
# LibRaw's codes for turning a picture upright, as EXIF's orientations.
_ORIENTATIONS = 1, 2, 4, 3, 5, 8, 6, 7
# A preview with no side this long is only an icon.
_SMALLEST_PREVIEW = 320


class Decoded(NamedTuple):
    """A picture's pixels, not yet turned upright, and perhaps at a reduced size."""

    image: Image.Image
    # EXIF's code for how the image must be turned.
    orientation: int
    # The original's width and height, before it is turned.
    full_size: Size


def open_header(file: BinaryIO) -> ImageFile.ImageFile:
    """The picture's size and metadata. Its pixels are decoded when they are first used."""
    start = file.read(32)
    file.seek(0)
    if start.startswith(jpeg.START):
        return jpeg.open_jpeg(file)
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS and b"avif" not in start:
        # Used directly, because registering it would change Pillow for the whole program.
        from pi_heif import HeifImageFile

        return HeifImageFile(file)  # type: ignore[no-any-return]
    return Image.open(file)


@contextmanager
def decoded(path: Path, needed: Callable[[int, int], Size]) -> Iterator[Decoded]:
    """Decode a picture or a raw file's preview, or raise InputError with the reason.

    Given the original's width and height, `needed` returns the smallest size that is enough.
    """
    files.check_file(path)
    try:
        # Pass an open file. Given a name, Pillow memory-maps an uncompressed TIFF, and scrambles
        # one that is stored sideways.
        with path.open("rb") as file:
            yield _raw(file, needed) if files.is_raw(path) else _picture(file, needed)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise files.too_large(files.MAX_PIXELS) from None
    except UnidentifiedImageError:
        known = path.suffix.lower() in (".avif", ".jxl")
        raise InputError(_NO_DECODER if known else "not a picture") from None
    except Exception as error:  # Each decoder fails in its own way.
        if isinstance(error, OSError) and error.errno:
            raise files.unreadable(error) from error
        raise InputError(f"truncated or damaged ({str(error).strip()})") from error


def _picture(file: BinaryIO, needed: Callable[[int, int], Size]) -> Decoded:
    """Decode with Pillow. A JPEG is decoded no larger than is `needed`."""
    image: Image.Image = open_header(file)
    full_size, is_jpeg = image.size, image.format == "JPEG"
    most = files.MAX_JPEG_PIXELS if is_jpeg else files.MAX_PIXELS
    if image.width * image.height > most:
        raise files.too_large(most)
    if image.format == "EPS":  # Pillow would run it through Ghostscript.
        raise InputError(_NO_DECODER)
    try:
        image.draft(None, needed(*full_size))
        image.load()
    except OSError:
        file.seek(0)
        if not (is_jpeg and (mended := jpeg.with_end_marker(file.read()))):
            raise
        image = jpeg.open_jpeg(io.BytesIO(mended))
        image.draft(None, needed(*full_size))
        image.load()
    transfer = image.info.get("nclx_profile", {}).get("transfer_characteristics")
    if transfer in (hdr.PQ, hdr.HLG):
        image = Image.fromarray(hdr.tone_mapped(np.asarray(image.convert("RGB")), transfer))
    # Read after loading, since Pillow has by then turned a TIFF and dropped its tag.
    return Decoded(image, _orientation(image), full_size)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # A viewer still shows a picture whose EXIF is damaged.
        return int(image.getexif()[ExifTags.Base.Orientation])
    return 1


def _raw(file: BinaryIO, needed: Callable[[int, int], Size]) -> Decoded:
    """A raw file's largest preview. One without a useful preview is developed, which is slower."""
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
    full_size = round(image.width * scale), round(image.height * scale)
    image.draft(None, needed(*full_size))
    image.load()
    return Decoded(image, orientation, full_size)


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

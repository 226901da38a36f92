"""JPEG files that Pillow would refuse: very large ones, and those that lack their end marker."""

import io
import re
from typing import BinaryIO

from PIL import ImageFile, JpegImagePlugin

START = b"\xff\xd8\xff"

_END, _START_OF_SCAN = b"\xff\xd9", 0xDA
# Within coded pixels, FF is followed only by a stuffed zero, a restart number or more padding.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# A progressive JPEG has these between its scans: a scan's header, and three kinds of table.
_BETWEEN_SCANS = _START_OF_SCAN, 0xC4, 0xDB, 0xDD
_COMPARED_SIDE = 4096


def open_jpeg(file: BinaryIO) -> ImageFile.ImageFile:
    """Read the header. Unlike `Image.open`, this sets no limit on the picture's size."""
    return JpegImagePlugin.JpegImageFile(file)


def with_end_marker(content: bytes) -> bytes | None:
    """The JPEG with an end marker after its pixels, or None if some pixels are missing.

    Some phones write a trailer of their own where the marker belongs. But once the marker is added,
    a decoder also accepts a file that was cut short. To tell the two apart, we decode twice with
    different filler bytes before the marker. The results differ only if the decoder ran out of
    pixels and read the filler.
    """
    pixels = content[: _end_of_scans(content)]
    first, second = (_decoded(pixels + filler * 256 + _END) for filler in (b"\x00", b"\xa5"))
    return pixels + _END if first == second else None


def _end_of_scans(content: bytes) -> int:
    at, scanning = 2, False
    while marker := _MARKER.search(content, at):
        kind = marker[0][1]
        if scanning and kind not in _BETWEEN_SCANS:
            return marker.start()
        scanning |= kind == _START_OF_SCAN
        at = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
    return len(content)


def _decoded(content: bytes) -> bytes:
    with open_jpeg(io.BytesIO(content)) as image:
        image.draft(None, (_COMPARED_SIDE, _COMPARED_SIDE))
        return image.tobytes()

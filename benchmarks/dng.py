"""A picture as a small but valid raw file, for the tests and the archive benchmark."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image

BYTE, ASCII, SHORT, LONG, SIGNED_FRACTION = 1, 2, 3, 4, 10
_CODES = {BYTE: "B", ASCII: "B", SHORT: "H", LONG: "I", SIGNED_FRACTION: "i"}
# In ten-thousandths. The sensor is given sRGB's own primaries.
_XYZ_TO_SRGB = 32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570

Tags = dict[int, tuple[int, list[int]]]


def write_dng(path: Path, picture: Image.Image, orientation: int = 1, preview: bool = True) -> Path:
    """Write a DNG with a Bayer mosaic of the picture and, if wanted, a JPEG `preview` of it."""
    light = (np.asarray(picture.convert("RGB")) / 255) ** 2.2
    rows, columns = np.indices(light.shape[:2])
    mosaic = (65535 * light[rows, columns, rows % 2 + columns % 2]).astype("<u2").tobytes()
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    content = bytearray(b"II*\0\0\0\0\0")

    def image(data: bytes, tags: Tags) -> Tags:
        size = {256: (LONG, [picture.width]), 257: (LONG, [picture.height])}
        strip = {273: (LONG, [_append(content, data)]), 279: (LONG, [len(data)])}
        return size | strip | {278: size[257]} | tags

    raw = {254: (LONG, [0]), 258: (SHORT, [16]), 259: (SHORT, [1]), 262: (SHORT, [32803])}
    raw |= {277: (SHORT, [1]), 33421: (SHORT, [2, 2]), 33422: (BYTE, [0, 1, 1, 2])}
    first = image(mosaic, raw | {50717: (LONG, [65535])})
    if preview:
        shown = {254: (LONG, [1]), 258: (SHORT, [8] * 3), 259: (SHORT, [7]), 262: (SHORT, [6])}
        shown |= {277: (SHORT, [3]), 330: (LONG, [_append_directory(content, first)])}
        first = image(jpeg.getvalue(), shown)
    name = ASCII, list(b"mmtopics\0")
    first |= {271: name, 272: name, 274: (SHORT, [orientation]), 50706: (BYTE, [1, 4, 0, 0])}
    matrix = [part for value in _XYZ_TO_SRGB for part in (value, 10_000)]
    first |= {50708: name, 50721: (SIGNED_FRACTION, matrix), 50778: (SHORT, [21])}
    content[4:8] = struct.pack("<I", _append_directory(content, first))
    path.write_bytes(content)
    return path


def _append(content: bytearray, data: bytes) -> int:
    content += bytes(len(content) % 2) + data
    return len(content) - len(data)


def _append_directory(content: bytearray, tags: Tags) -> int:
    entries = b""
    for tag, (kind, values) in sorted(tags.items()):
        data = struct.pack(f"<{len(values)}{_CODES[kind]}", *values)
        field = (
            data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", _append(content, data))
        )
        count = len(values) // (2 if kind == SIGNED_FRACTION else 1)
        entries += struct.pack("<HHI", tag, kind, count) + field
    return _append(content, struct.pack("<H", len(tags)) + entries + bytes(4))

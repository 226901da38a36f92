"""Finding the blocks of XMP, EXIF and IPTC in each format of picture, raw file and video."""

import io
import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from mmtopics.photos.media import files, images, jpeg, video
from mmtopics.photos.metadata.encodings import decoded, exif_comment
from mmtopics.readers.safe_xml import MAX_XML_BYTES

# The numbers of TIFF's tags, and of Photoshop's resources.
_XMP_TAG, _IPTC_TAG, _RESOURCES_TAG, _RW2_PREVIEW_TAG = 700, 33723, 34377, 46
_IPTC_RESOURCE, _EXIF_RESOURCE, _XMP_RESOURCE = 0x404, 0x422, 0x424
# The TIFF type of a tag that holds four-byte numbers. Photoshop gives its IPTC this type.
_LONG = 4
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
# The identifiers of two boxes in MP4 and its relatives, of which CR3 is one.
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CANON_BOX = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_VIDEO_KEYWORDS = "keywords", "com.apple.quicktime.keywords", "ikey", "wm/category"
_SEARCHED_BYTES = 4_000_000


@dataclass
class Blocks:
    """A file's blocks of metadata, before they are converted to XMP."""

    # A JPEG holds XMP of over 64 kB as two packets.
    xmp: list[bytes] = field(default_factory=list)
    iptc: bytes = b""
    # The tags of EXIF's main and camera directories, and those of its GPS directory.
    exif: dict[int, Any] = field(default_factory=dict)
    gps: dict[int, Any] = field(default_factory=dict)
    # Keywords from a field that is specific to the file format, joined by commas or semicolons.
    keywords: list[str] = field(default_factory=list)

    def add_exif(self, tags: Mapping[int, Any], byte_order: str | None) -> None:
        """Add a directory's tags. Its comment is decoded now, while its byte order is known."""
        self.exif |= tags
        if isinstance(comment := tags.get(ExifTags.Base.UserComment), str | bytes):
            self.exif[ExifTags.Base.UserComment] = exif_comment(comment, byte_order == ">")


def read_blocks(path: Path) -> Blocks:
    """Read a file's metadata, without decoding its pixels where the format allows that.

    A damaged file may raise any exception.
    """
    files.check_file(path)
    found = Blocks()
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(0)
        if files.is_video(path):
            tags = video.tags(path)
            found.keywords += [decoded(tags[name]) for name in tags if name in _VIDEO_KEYWORDS]
        if not (files.is_raw(path) or files.is_video(path)):
            _from_picture(file, found)
        elif start[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
            _from_boxes(file, 0, path.stat().st_size, found)
        elif start[:2] in (b"II", b"MM") and b"HEAPCCDR" not in start:
            _from_tiff(file, found)
        elif start.startswith(b"FUJIFILM"):  # RAF keeps its metadata in its preview.
            file.seek(84)
            offset, length = struct.unpack(">II", file.read(8))
            file.seek(offset)
            _from_picture(io.BytesIO(file.read(min(length, MAX_XML_BYTES))), found)
        else:
            _search_for_xmp(file, found)
    return found


def _from_picture(file: BinaryIO, found: Blocks) -> None:
    image: Any = images.open_header(file)
    if image.format == "TIFF":
        return _from_tiff(file, found)
    if image.format == "PNG":
        _from_png(image, file, found)
    elif image.format == "PSD":
        _from_resources({number: data for number, _, data in image.resources}, found)
    elif image.format in ("GIF", "JPEG2000"):
        _search_for_xmp(file, found)
    if packet := image.info.get("xmp"):
        found.xmp.insert(0, packet.encode() if isinstance(packet, str) else packet)
    if image.format == "JPEG":
        _from_resources(image.info.get("photoshop", {}), found)
        # Each piece has a hash and the whole's length, then its own offset and its bytes.
        pieces = (data for _, data in image.applist if data.startswith(_EXTENDED_XMP))
        placed = sorted(data[len(_EXTENDED_XMP) + 36 :] for data in pieces)
        found.xmp += [b"".join(piece[4:] for piece in placed)] if placed else []
    if exif := image.info.get("exif"):
        _from_exif(exif, found)


def _from_exif(block: bytes, found: Blocks) -> None:
    with suppress(Exception):
        _from_tiff(io.BytesIO(block.removeprefix(b"Exif\0\0")), found)


def _header(file: BinaryIO) -> tuple[str, bool, int]:
    """A TIFF's byte order, whether it is BigTIFF, and the offset of its first directory.

    Raw formats put their own numbers in place of TIFF's version, so any version is accepted.
    """
    file.seek(0)
    header = file.read(16)
    order = "<" if header[:2] == b"II" else ">"
    version, offset = struct.unpack_from(f"{order}HI", header, 2)
    is_big = version == 43
    return order, is_big, struct.unpack_from(f"{order}Q", header, 8)[0] if is_big else offset


def _directory(file: BinaryIO) -> Image.Exif:
    tags = Image.Exif()
    tags.endian, tags.bigtiff, offset = _header(file)
    tags.load_from_fp(file, offset)
    return tags


def _tag_blocks(file: BinaryIO) -> dict[int, bytes]:
    """Read the TIFF tags that hold blocks, since Pillow truncates those typed as numbers."""
    order, is_big, offset = _header(file)
    count, entry = (struct.Struct(order + s) for s in (("Q", "HHQQ") if is_big else ("H", "HHII")))
    file.seek(offset)
    n_entries = min(count.unpack(file.read(count.size))[0], 2**16)
    found = {}
    for tag, kind, length, at in entry.iter_unpack(file.read(n_entries * entry.size)):
        if tag in (_XMP_TAG, _IPTC_TAG, _RESOURCES_TAG, _RW2_PREVIEW_TAG) and length > 2:
            file.seek(at)
            found[tag] = file.read(min(length * (4 if kind == _LONG else 1), MAX_XML_BYTES + 1))
    return found


def _from_tiff(file: BinaryIO, found: Blocks) -> None:
    blocks = _tag_blocks(file)
    if blocks.get(_RW2_PREVIEW_TAG, b"").startswith(jpeg.START):
        _from_picture(io.BytesIO(blocks[_RW2_PREVIEW_TAG]), found)
    if _XMP_TAG in blocks:
        found.xmp.append(blocks[_XMP_TAG])
    _from_resources(_resources(blocks.get(_RESOURCES_TAG, b"")), found)
    found.iptc = blocks.get(_IPTC_TAG, found.iptc)
    with suppress(Exception):  # Other programs pass over damaged EXIF too.
        tags = _directory(file)
        found.add_exif(tags, tags.endian)
        found.add_exif(tags.get_ifd(ExifTags.IFD.Exif), tags.endian)
        found.gps |= tags.get_ifd(ExifTags.IFD.GPSInfo)


def _resources(block: bytes) -> dict[int, bytes]:
    """Photoshop's resources: each has a number, a padded name, a length and padded content."""
    found, at = {}, 0
    while block[at : at + 4] == b"8BIM" and len(block) >= at + 12:
        number, name_length = struct.unpack_from(">HB", block, at + 4)
        at += 6 + (name_length + 2) // 2 * 2
        length = int.from_bytes(block[at : at + 4])
        found[number] = block[at + 4 : at + 4 + length]
        at += 4 + length + length % 2
    return found


def _from_resources(resources: dict[int, Any], found: Blocks) -> None:
    found.iptc = resources.get(_IPTC_RESOURCE, found.iptc)
    if _XMP_RESOURCE in resources and not found.xmp:
        found.xmp = [resources[_XMP_RESOURCE]]
    if _EXIF_RESOURCE in resources:
        _from_exif(resources[_EXIF_RESOURCE], found)


def _from_png(image: Any, file: BinaryIO, found: Blocks) -> None:
    if _has_text_after_pixels(file) and image.width * image.height <= files.MAX_PIXELS:
        image.load()  # Pillow reads such text only when it loads the pixels.
    for name, text in image.info.items():
        if str(name).lower() == "keywords":
            found.keywords.append(text)
        elif str(name).startswith("Raw profile type "):
            # ImageMagick's form: a line for the block's name, one for its length, then hexadecimal.
            with suppress(ValueError, IndexError):
                block = bytes.fromhex(text.strip().split("\n", 2)[2])
                _from_profile(name.split()[-1].lower(), block, found)


def _from_profile(kind: str, block: bytes, found: Blocks) -> None:
    if kind == "xmp":
        found.xmp.append(block)
    elif kind in ("exif", "app1"):
        _from_exif(block, found)
    elif block.startswith(b"8BIM"):
        _from_resources(_resources(block), found)
    elif kind == "iptc":
        found.iptc = block


def _has_text_after_pixels(file: BinaryIO) -> bool:
    file.seek(8)
    after_pixels = False
    while len(header := file.read(8)) == 8 and header[4:] != b"IEND":
        after_pixels |= header[4:] == b"IDAT"
        if after_pixels and header[4:] in (b"iTXt", b"tEXt", b"zTXt", b"eXIf"):
            return True
        file.seek(int.from_bytes(header[:4]) + 4, os.SEEK_CUR)
    return False


def _boxes(file: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield each MP4 box between two offsets: its kind, and where its content starts and ends."""
    while start + 8 <= end:
        file.seek(start)
        length, kind = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - start
        kind = file.read(16) if kind == b"uuid" else kind
        if (box_end := start + length) > end or box_end < file.tell():
            return
        yield kind, file.tell(), box_end
        start = box_end


def _from_boxes(file: BinaryIO, start: int, end: int, found: Blocks) -> None:
    for kind, first, last in _boxes(file, start, end):
        if kind in (b"moov", b"udta", _CANON_BOX):
            _from_boxes(file, first, last, found)
        elif kind in (_XMP_BOX, b"XMP_", b"Xtra", b"CMT1", b"CMT2", b"CMT4"):
            content = file.read(min(last - first, MAX_XML_BYTES + 1))
            if kind == b"Xtra":
                found.keywords += _windows_tags(content)
            elif kind == b"CMT4":  # CR3 has a box for each of EXIF's directories.
                found.gps |= _directory(io.BytesIO(content))
            elif kind.startswith(b"CMT"):
                found.add_exif(tags := _directory(io.BytesIO(content)), tags.endian)
            else:
                found.xmp.append(content)


def _windows_tags(content: bytes) -> Iterator[str]:
    """Windows Explorer's tags for a video: a count, then each one's length, type and text."""
    _, _, rest = content.partition(b"\0\0\0\x0bWM/Category")
    count, rest = int.from_bytes(rest[:4]), rest[4:]
    while count and (length := int.from_bytes(rest[:4])):
        yield rest[6:length].decode("utf-16-le", "replace")
        count, rest = count - 1, rest[length:]


def _search_for_xmp(file: BinaryIO, found: Blocks) -> None:
    """Scan both ends of the file for XMP, which is designed to be found in any format."""
    for offset in (0, max(file.seek(0, os.SEEK_END) - _SEARCHED_BYTES, 0)):
        file.seek(offset)
        window = file.read(_SEARCHED_BYTES)
        if (start := window.find(b"<x:xmpmeta")) >= 0 and (
            packet := re.match(rb"(?s).*?</x:xmpmeta>", window[start:])
        ):
            found.xmp.append(packet[0])
            return

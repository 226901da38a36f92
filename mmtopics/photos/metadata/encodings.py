"""Decoding the text of metadata fields, whose encoding is unstated or half stated."""

import codecs
import re

# UserComment's first eight bytes name its encoding, though some programs leave them out.
_PLAIN_HEADERS = b"ASCII\0", b"ASCII   ", b"Unicode\0", b"\0"
# Hardly any text has these, but a quarter of all characters become one when their bytes swap.
_RARE = re.compile("[\u2000\u3400-\u4dbf\ue000-\uf8ff\ufffd]")
_LATIN = re.compile("[\t\n\r -~\xc0-\xff]")


def decoded(content: bytes) -> str:
    """Try UTF-8, which programs write without declaring it, then the standards' default, Latin."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def exif_text(value: str | bytes) -> str:
    """Decode one of EXIF's fields of text, without its padding."""
    return decoded(_as_stored(value).lstrip(b"\0 ").partition(b"\0")[0])


def exif_comment(value: str | bytes, is_big_endian: bool) -> str:
    """Decode EXIF's UserComment, given the byte order of the block that holds it."""
    content = _as_stored(value)
    if content.startswith(b"UNICODE"):
        # Pillow drops the last zero of a field that is typed as ASCII.
        return _utf16(content[8:] + bytes(len(content) % 2), is_big_endian)
    if content.startswith(b"JIS\0"):  # JIS X 0208, to which this escape switches.
        return (b"\x1b$B" + content[8:].rstrip(b"\0 ")).decode("iso2022_jp", "replace")
    return exif_text(content[8:] if content.startswith(_PLAIN_HEADERS) else content)


def _as_stored(value: str | bytes) -> bytes:
    # Pillow has decoded EXIF's text as Latin-1, whatever it was.
    return value.encode("latin-1") if isinstance(value, str) else value


def _utf16(content: bytes, is_big_endian: bool) -> str:
    """Decode in the order of a byte-order mark, or else the block's unless that gives nonsense.

    Windows writes little-endian text even in a big-endian block.
    """
    if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        return content.decode("utf-16", "replace").partition("\0")[0]
    orders = ("utf-16-be", "utf-16-le") if is_big_endian else ("utf-16-le", "utf-16-be")
    stated, swapped = (content.decode(order, "replace").partition("\0")[0] for order in orders)
    is_latin = len(swapped) > 2 and 3 * len(_LATIN.findall(swapped)) > 2 * len(swapped)
    is_nonsense = len(_RARE.findall(stated)) > 2 * len(_RARE.findall(swapped)) + 1
    return swapped if is_latin or is_nonsense else stated

"""A file's keywords: from its sidecar, or else its embedded XMP, or else its IPTC."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image, IptcImagePlugin

from mmtopics.errors import InputError
from mmtopics.io.item import union, without
from mmtopics.io.label_xml import MAX_XML_BYTES
from mmtopics.io.xmp import Keywords, Packet

_IPTC_KEYWORDS = 2, 25


def sidecars(path: Path) -> list[Path]:
    """Those that exist, digiKam's and darktable's `a.jpg.xmp` before Adobe's `a.xmp`."""
    names = (stem + suffix for stem in (path.name, path.stem) for suffix in (".xmp", ".XMP"))
    return [sidecar for sidecar in map(path.with_name, names) if sidecar.is_file()]


def read_sidecar(path: Path) -> Packet:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_XML_BYTES + 1)
        return Packet(content) if content.strip() else Packet()
    except (OSError, InputError) as error:
        raise InputError(f"{path.name}: {getattr(error, 'strerror', error)}") from error


def read_keywords(path: Path, faults: list[str]) -> Keywords:
    """`faults` gains the reason for each source that had to be passed over."""
    return _first(_sources(path), faults)


def _first(sources: Iterator[Callable[[], Keywords | None]], faults: list[str]) -> Keywords:
    for source in sources:
        try:
            found = source()
        except InputError as error:
            faults.append(str(error))
            continue
        if found and found.copied is not None:
            # A sidecar that we began must not hide what has changed in the picture since.
            hidden = _first(sources, faults).own
            kept = without(found.own, without(found.copied, hidden))
            own = union(kept, without(hidden, found.copied))
            return found._replace(own=own, rejected=without(found.rejected, own))
        if found:
            return found
    return Keywords([])


def _sources(path: Path) -> Iterator[Callable[[], Keywords | None]]:
    for sidecar in sidecars(path):
        yield lambda sidecar=sidecar: read_sidecar(sidecar).keywords()  # type: ignore[misc]
    packet, iptc = None, []
    # Whatever is wrong with the picture is reported when it is decoded.
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with Image.open(path) as image:
            packet = image.info.get("xmp") or _after_the_pixels(image, path)
            iptc = _as_list((IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS))
    if isinstance(packet, bytes | str):
        content = (packet.encode() if isinstance(packet, str) else packet).strip(b"\0 \r\n\t")
        yield lambda: Packet(content).keywords()
    yield lambda: Keywords(union(map(_iptc_text, iptc)))


def _after_the_pixels(image: Any, path: Path) -> Any:
    """Pillow finds a PNG's trailing XMP only by decoding it."""
    if image.format == "PNG":
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 2**18, 0))
            if b"XML:com.adobe.xmp" in file.read():
                return image.text.get("XML:com.adobe.xmp")
    return None


def _as_list(value: bytes | list[bytes] | None) -> list[bytes]:
    return [value] if isinstance(value, bytes) else list(filter(None, value or []))


def _iptc_text(raw: bytes) -> str:
    """Programs write UTF-8 without declaring it. The standard's default is Latin."""
    try:
        return raw.rstrip(b"\0").decode()
    except UnicodeDecodeError:
        return raw.rstrip(b"\0").decode("cp1252", "replace")

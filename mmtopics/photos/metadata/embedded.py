"""The metadata inside a picture or video, with every standard's fields converted to XMP."""

import warnings
from pathlib import Path
from typing import NamedTuple

from mmtopics.corpus.names import union
from mmtopics.errors import InputError
from mmtopics.photos.media import files
from mmtopics.photos.metadata import conversion, record
from mmtopics.photos.metadata.blocks import read_blocks
from mmtopics.photos.metadata.packet import Packet, qualified

_CREATOR = qualified("dc:creator")


class Embedded(NamedTuple):
    """The metadata inside one file. Where its packets disagree, an earlier one wins."""

    # Its XMP, IPTC and EXIF, then the keywords from a field that is specific to its format.
    packets: list[Packet]
    # Why some of its metadata could not be read.
    fault: str = ""
    # Whether the file as a whole is damaged, which is reported when it is decoded.
    damaged: bool = False


def read_embedded(path: Path) -> Embedded:
    """Read a file's metadata. This raises nothing, so that one odd file never stops the rest."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow remarks on odd metadata.
            blocks = read_blocks(path)
    except Exception as error:  # Each format's reader fails in its own way.
        return Embedded([], f"its metadata {files.unreadable(error)}", damaged=True)
    iptc, exif = conversion.from_iptc(blocks.iptc), conversion.from_exif(blocks.exif, blocks.gps)
    # Programs disagree on which of the two names the creator, so neither name may be lost.
    if _CREATOR in iptc and _CREATOR in exif:
        iptc.set_texts(_CREATOR, union(exif.texts(_CREATOR), iptc.texts(_CREATOR)), "Seq")
    others = [iptc, exif, conversion.from_joined_keywords(blocks.keywords)]
    try:
        return Embedded([_joined(blocks.xmp), *others])
    except InputError as error:
        return Embedded(others, str(error))


def _joined(contents: list[bytes]) -> Packet:
    packets = [Packet(clean) for content in contents if (clean := _without_padding(content))]
    first, *rest = packets or [Packet()]
    for packet in rest:
        for name in packet.names():
            if name not in first:
                first.put(packet.element(name))
    # An exported picture may carry a copy of its sidecar's XMP. Our notes in that copy describe the
    # sidecar and the original picture, not this file, so they are dropped.
    for name in record.ABOUT_THE_SIDECAR:
        first.remove(name)
    return first


def _without_padding(content: bytes) -> bytes:
    """Programs leave zeros or stale bytes after the packet, to have room for it to grow."""
    return content[content.find(b"<") : content.rfind(b">") + 1].partition(b"<?xpacket end")[0]

"""Copying a picture's title, rights, rating and other fields into its sidecar.

darktable and digiKam read a sidecar in place of the picture's own metadata. Without the copy, a new
sidecar would hide those fields from them.
"""

from collections.abc import Sequence

from mmtopics.photos.metadata import lists, record
from mmtopics.photos.metadata.packet import NAMESPACES, Packet, fingerprint, qualified

_DARKTABLE = f"{{{NAMESPACES['darktable']}}}"
_DARKTABLE_LABELS = {qualified("darktable:colorlabels"), qualified("darktable:notes")}
_ONLY_FOR_THE_FILE = {
    qualified("xmpNote:HasExtendedXMP"),
    qualified("photoshop:SidecarForExtension"),
    # In a sidecar it overrules EXIF's, which is the one that viewers obey and keep up to date.
    qualified("tiff:Orientation"),
}
# Phones store whole depth maps and recordings in XMP. No program looks for those in a sidecar.
_LARGEST_VALUE = 1_000_000


def started_from(packet: Packet) -> Packet:
    """A new sidecar with a packet's keywords and record. `inherit` adds the other fields."""
    sidecar = Packet()
    for name in packet.names():
        if name in lists.NAMES or name in record.NAMES:
            sidecar.put(packet.element(name))
    sidecar.remove(record.INHERITED)
    return sidecar


def inherit(sidecar: Packet, sources: Sequence[Packet]) -> None:
    """Copy each field, other than keywords, from the first source that has it into the sidecar.

    A field that was changed or deleted in the sidecar is left alone. To detect that, the sidecar
    keeps a fingerprint of each field as it was last copied.
    """
    pairs = (pair.partition("=") for pair in " ".join(sidecar.texts(record.INHERITED)).split())
    before, now = {name: value for name, _, value in pairs}, {}
    givers = {name: source for source in reversed(sources) for name in _inheritable(source)}
    for name in dict.fromkeys([*givers, *_inheritable(sidecar)]):
        key = fingerprint(name)
        if name in givers:
            now[key] = fingerprint(*givers[name].values(name))
        standing = fingerprint(*sidecar.values(name)) if name in sidecar else None
        if standing == before.get(key) != now.get(key):
            sidecar.remove(name)
            if name in givers:
                sidecar.put(givers[name].element(name))
    sidecar.set_text(record.INHERITED, " ".join(f"{key}={now[key]}" for key in sorted(now)))


def _inheritable(packet: Packet) -> list[str]:
    def is_wanted(name: str) -> bool:
        if name in lists.NAMES or name in record.NAMES or name in _ONLY_FOR_THE_FILE:
            return False
        # An export lists the edits that made it. From a sidecar, darktable would apply them again.
        if name.startswith(_DARKTABLE) and name not in _DARKTABLE_LABELS:
            return False
        return sum(map(len, packet.values(name))) <= _LARGEST_VALUE

    return list(filter(is_wanted, packet.names()))

"""Writing sidecars without a model, and changing them as photo managers do."""

from mmtopics.photos.archive.sidecar_writer import SidecarWriter
from mmtopics.photos.item import Decision, Item
from mmtopics.photos.metadata.keywords import read_keywords
from mmtopics.photos.metadata.lists import DIGIKAM, FLAT, LIGHTROOM, MAIN
from mmtopics.photos.metadata.packet import Packet

HIERARCHY = [("Animals", "Mammals", "dog"), ("Places", "Washington, DC", "Mall")]


def keywords(path):
    return read_keywords(path, [])


def own(path):
    return keywords(path).own


def write(path, suggested=(), *, time="", dry_run=False, adobe=False, **verdicts):
    """Each change's action and label. A verdict, such as `accepted`, lists its labels."""
    decisions = [Decision(label, name, time) for name in verdicts for label in verdicts[name]]
    item = Item(path.name, path, [], decisions=decisions)
    writer = SidecarWriter(None, [HIERARCHY], adobe=adobe, dry_run=dry_run)
    return [(one.action, one.label) for one in writer.write(item, dict.fromkeys(suggested, 0.9))]


def sidecar_of(path):
    return path.with_name(f"{path.name}.xmp")


def listed_anywhere(sidecar):
    """Every level of every entry in the three lists."""
    packet = Packet(sidecar.read_bytes())
    return {level for one in MAIN for text in packet.texts(one.name) for level in one.trail(text)}


def as_darktable(sidecar, add=(), delete=()):
    """It reads Lightroom's list, cuts at commas, and puts every level into the flat list."""
    packet = Packet(sidecar.read_bytes())
    texts = packet.texts(LIGHTROOM.name) or packet.texts(FLAT.name)
    tags = {text.partition(",")[0] for text in texts} | set(add)
    tags = sorted(tag for tag in tags if tag.split("|")[-1] not in delete)
    packet.set_texts(LIGHTROOM.name, tags)
    packet.set_texts(FLAT.name, sorted({level for tag in tags for level in tag.split("|")}))
    sidecar.write_bytes(packet.to_bytes())


def as_digikam(sidecar, add=(), delete=()):
    """It reads its own list, and writes all three."""
    packet = Packet(sidecar.read_bytes())
    tags = [text.split("/") for text in (*packet.texts(DIGIKAM.name), *add)]
    for one in MAIN:
        texts = [one.text(tuple(tag)) for tag in tags if tag[-1] not in delete]
        packet.set_texts(one.name, texts, one.kind)
    sidecar.write_bytes(packet.to_bytes())


def as_immich(sidecar, add=(), delete=()):
    """It writes digiKam's list alone."""
    packet = Packet(sidecar.read_bytes())
    tags = [text for text in packet.texts(DIGIKAM.name) if text.split("/")[-1] not in delete]
    packet.set_texts(DIGIKAM.name, [*tags, *add], "Seq")
    sidecar.write_bytes(packet.to_bytes())


MANAGERS = as_darktable, as_digikam, as_immich

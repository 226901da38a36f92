"""Which XMP sidecars belong to a file, and reading one."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from mmtopics.corpus.twins import RAW_SUFFIXES
from mmtopics.errors import InputError
from mmtopics.photos.media import files
from mmtopics.photos.metadata.packet import Packet, qualified
from mmtopics.readers.safe_xml import MAX_XML_BYTES

FOR_EXTENSION = qualified("photoshop:SidecarForExtension")


class Sidecars(NamedTuple):
    """The sidecars that exist beside a file."""

    # `a.jpg.xmp`, as digiKam and darktable name it, then Adobe's `a.xmp`.
    own: list[Path]
    # An `a.xmp` that could as well be a twin's, such as `a.png`'s. It is read, but never written.
    shared: list[Path]
    # The `a.xmp` of a raw twin. Its keywords serve if the file has none of its own.
    raw_twins: list[Path]


class SidecarFinder:
    """Finds the sidecars of many files, listing each folder at most once."""

    def __init__(self) -> None:
        self._suffixes: dict[Path, dict[str, set[str]]] = {}

    def find(self, path: Path) -> Sidecars:
        """The file's sidecars as they are now."""
        full, short = (_existing(path.with_name(f"{name}.xmp")) for name in (path.name, path.stem))
        claim = self.claim(path, short[0]) if short else "none"
        return Sidecars(
            full + short * (claim == "own"), short * (claim == "shared"), short * (claim == "raw's")
        )

    def claim(self, path: Path, short: Path | None) -> Literal["own", "shared", "raw's", "none"]:
        """Whose `a.xmp` is, where several files are called `a`. `short` is that sidecar, if any."""
        suffixes = self._twins(path) | {path.suffix.lower()}
        if len(suffixes) == 1:
            return "own"
        with suppress(InputError):
            for stated in Packet(read_bytes(short)).texts(FOR_EXTENSION) if short else ():
                if f".{stated.lower()}" in suffixes:
                    return "own" if f".{stated.lower()}" == path.suffix.lower() else "none"
        # Adobe's programs keep sidecars for raw files, and write into a DNG as into a JPEG.
        raws = suffixes & RAW_SUFFIXES
        if len(raws := raws - {".dng"} or raws) == 1:
            return "own" if path.suffix.lower() in raws else "raw's"
        return "shared"

    def _twins(self, path: Path) -> set[str]:
        if path.parent not in self._suffixes:
            found = self._suffixes[path.parent] = defaultdict[str, set[str]](set)
            with suppress(OSError):
                for file in path.parent.iterdir():
                    if file.suffix.lower() in files.MEDIA_SUFFIXES:
                        found[file.stem].add(file.suffix.lower())
        return self._suffixes[path.parent][path.stem]


def _existing(sidecar: Path) -> list[Path]:
    """The first spelling that exists. Unlike Path.is_file, this accepts a name that is too long."""
    return list(filter(os.path.isfile, (sidecar, sidecar.with_suffix(".XMP"))))[:1]


def read_bytes(sidecar: Path) -> bytes:
    """A sidecar's content, or enough of it for `Packet` to refuse it as too large."""
    try:
        with sidecar.open("rb") as file:
            return file.read(MAX_XML_BYTES + 1)
    except OSError as error:
        raise files.unreadable(error) from error


def parse(content: bytes) -> Packet:
    """A sidecar's packet. An empty file is an empty packet."""
    return Packet(content) if content.strip() else Packet()

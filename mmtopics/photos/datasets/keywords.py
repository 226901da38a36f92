"""Labelling files by their own keywords, with warnings about any doubtful ones."""

import re
from collections.abc import Sequence

from mmtopics.corpus.names import among, name_key, union, without
from mmtopics.errors import counted, listing, warn
from mmtopics.photos.item import Item, Keywords
from mmtopics.photos.metadata.keywords import read_keywords
from mmtopics.photos.metadata.sidecars import SidecarFinder

# A comma may belong to a keyword, as in "New York, NY" and "1,000". These marks seldom do.
_PLAINLY_JOINED = re.compile(r";|(?<!\d),(?!\s)|,(?![\s\d])")


def with_records(items: Sequence[Item]) -> list[Item]:
    """The items with their `keywords` read, and their labels as they were."""
    found, faults, finder = [], [], SidecarFinder()
    for item in items:
        own: list[str] = []
        found.append(item._replace(keywords=item.keywords or read_keywords(item.path, own, finder)))
        faults += [f"{item.id}: {fault}" for fault in own]
    if faults:
        warn(f"passed over {counted(len(faults), 'set')} of keywords: {listing(faults, 3)}")
    return found


def with_keywords(items: Sequence[Item], separator: str | None = None) -> list[Item]:
    """The items with their keywords as labels. Each character of `separator` splits a keyword."""
    found, overruled = [], []
    for item in with_records(items):
        assert item.keywords is not None
        found.append(item._replace(labels=_split(item.keywords, separator)))
        if missed := without(item.keywords.overruled, found[-1].labels):
            overruled.append(f"{item.id}: {', '.join(missed[:3])}")
    if overruled:
        warn(
            f"left out keywords of {counted(len(overruled), 'file')}, since a sidecar wins over a "
            f"picture's own XMP, and XMP over IPTC and EXIF: {listing(overruled, 3)}"
        )
    if separator is None:
        _warn_of_joined(union(*(item.labels for item in found)))
    return found


def _split(keywords: Keywords, separator: str | None) -> list[str]:
    """Split joined keywords, since some programs store all of a picture's as one entry."""
    accepted = among(keywords.own, keywords.with_verdict("accepted"))
    given = without(keywords.own, accepted)
    if separator:
        marks = separator.strip() or separator
    elif len(given) == 1 and _PLAINLY_JOINED.search(given[0]):
        marks = ";" if ";" in given[0] else ","
    else:
        return keywords.own
    return union(*(re.split(f"[{re.escape(marks)}]", word) for word in given), accepted)


def _warn_of_joined(labels: Sequence[str]) -> None:
    known = set(map(name_key, labels))
    parts = {label: re.split("[,;]", label) for label in labels}
    joined = [
        label
        for label, own in parts.items()
        if len(own) > 2 or (len(own) == 2 and known.issuperset(map(name_key, own)))
    ]
    if joined:
        warn(
            f"{listing(joined, 3)} kept whole, though it may be several keywords; "
            "--separator ';,' splits keywords at both marks"
        )

"""Merging suggestions and decisions into XMP sidecars. No original is ever opened to write."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mmtopics._files import write_atomically
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError
from mmtopics.io.folder import MEDIA_SUFFIXES
from mmtopics.io.item import Item, without
from mmtopics.io.keywords import read_keywords, read_sidecar, sidecars
from mmtopics.io.xmp import Packet, Trail


class Change(NamedTuple):
    id: str
    sidecar: str
    # "suggested", "accepted" or "rejected"; or "failed", with the reason as the label.
    action: str
    label: str
    score: float | None = None


def write_sidecars(
    suggestions: Sequence[tuple[Item, Mapping[str, float]]],
    known: Iterable[Sequence[str]] = (),
    *,
    adobe: bool,
    dry_run: bool,
) -> Iterator[Change]:
    """A new sidecar is `a.jpg.xmp`, or for `adobe` `a.xmp`. One that needs no change is left.

    A label goes where the items' own hierarchies have it, or else where the `known` ones do.
    """
    suggestions = [(item, own) for item, own in suggestions if item.span is None]
    folders = {item.path.parent for item, _ in suggestions}
    files = (file for folder in folders for file in folder.iterdir())
    stems = Counter(f.with_suffix("") for f in files if f.suffix.lower() in MEDIA_SUFFIXES)
    trails = _places(known) | _places(trail for item, _ in suggestions for trail in item.trails)
    for item, suggested in suggestions:
        full = item.path.with_name(f"{item.path.name}.xmp")
        existing, shared = sidecars(item.path), stems[item.path.with_suffix("")] > 1
        # Where files differ only in their suffix, `a.xmp` may be another's, such as a raw file's.
        usable = [path for path in existing if not shared or path.stem == item.path.name]
        target = next(iter(usable), item.path.with_suffix(".xmp") if adobe and not shared else full)
        try:
            packet = read_sidecar(target) if os.path.lexists(target) else Packet()
            changes = _merge(packet, item, suggested, trails)
            if changes and not dry_run:
                if target.exists() and not os.access(target, os.W_OK):
                    raise InputError("the sidecar is read-only")
                write_atomically(target, packet.to_bytes())
        except (OSError, ValueError) as error:
            changes = [("failed", str(getattr(error, "strerror", error)))]
        for action, label in changes:
            yield Change(item.id, target.name, action, label, suggested.get(label))


def _places(trails: Iterable[Sequence[str]]) -> dict[str, Trail]:
    """The deepest place of each word that is in a hierarchy, by `name_key`."""
    places = {tuple(own[: depth + 1]) for own in trails if own[1:] for depth in range(len(own))}
    return {name_key(place[-1]): place for place in sorted(places, key=lambda p: (len(p), p))}


def _merge(
    packet: Packet, item: Item, suggested: Mapping[str, float], trails: Mapping[str, Trail]
) -> list[tuple[str, str]]:
    faults: list[str] = []
    old = read_keywords(item.path, faults)
    if packet.keywords() is None and (suggested or item.accepted or item.rejected):
        if faults:
            raise InputError(f"a sidecar would hide keywords that cannot be read: {faults[0]}")
        packet.begin_with(old)
    accepted = without(item.accepted, old.own)
    rejected = without(item.rejected, [*old.own, *old.rejected])
    known = [*old.own, *old.suggested, *old.rejected, *item.accepted, *item.rejected]
    new = without(suggested, known)
    for label in accepted:
        packet.accept(label)
    for label in (*accepted, *new):
        packet.add(label, trails.get(name_key(label)), suggested=label in new)
    for label in rejected:
        packet.reject(label)
    actions = {"accepted": accepted, "rejected": rejected, "suggested": new}
    return [(action, label) for action, labels in actions.items() for label in labels]

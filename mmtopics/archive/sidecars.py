"""Merging suggestions and decisions into XMP sidecars. No original is ever opened to write."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mmtopics._files import write_atomically
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError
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
    suggestions: Sequence[tuple[Item, Mapping[str, float]]], *, adobe: bool, dry_run: bool
) -> Iterator[Change]:
    """A new sidecar is `a.jpg.xmp`, or for `adobe` `a.xmp`. One that needs no change is left."""
    suggestions = [(item, own) for item, own in suggestions if item.span is None]
    stems = Counter(item.path.with_suffix("") for item, _ in suggestions)
    # A label goes where the archive's own hierarchy has it.
    trails: dict[str, Trail] = {}
    for item, _ in suggestions:
        trails |= read_keywords(item.path, []).trails if item.labels else {}
    for item, suggested in suggestions:
        full = item.path.with_name(f"{item.path.name}.xmp")
        existing, shared = sidecars(item.path), stems[item.path.with_suffix("")] > 1
        # Two pictures that differ only in their suffix cannot both write `a.xmp`.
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


def _merge(
    packet: Packet, item: Item, suggested: Mapping[str, float], trails: Mapping[str, Trail]
) -> list[tuple[str, str]]:
    if (old := packet.keywords()) is None:
        # A sidecar's keywords hide those in the picture, so it starts with them.
        old = read_keywords(item.path, [])
        for label in (*old.own, *old.suggested):
            packet.add(label, old.trails.get(name_key(label)), suggested=label in old.suggested)
        for label in old.rejected:
            packet.reject(label)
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

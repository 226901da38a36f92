"""Writing suggestions and decisions to a collection's sidecars. Originals are never written."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmtopics.errors import InputError
from mmtopics.photos.archive import merging, saving
from mmtopics.photos.item import Item
from mmtopics.photos.media import files
from mmtopics.photos.metadata.embedded import Embedded, read_embedded
from mmtopics.photos.metadata.keywords import view_of
from mmtopics.photos.metadata.packet import FORBIDDEN
from mmtopics.photos.metadata.sidecars import FOR_EXTENSION, SidecarFinder

_ATTEMPTS, _LONGEST_NAME = 20, 255


class Change(NamedTuple):
    """One thing that was done to a sidecar."""

    id: str
    sidecar: str
    # "suggested", "accepted", "rejected" or "cleared". "updated" if it was only mended or brought
    # in step with its picture. "failed", with the reason as the label.
    action: str
    label: str
    score: float | None = None


class SidecarWriter:
    """Writes the sidecars of the files in one collection.

    Args:
        root: The folder outside which nothing may be written. None allows each file's own.
        hierarchies: Groups of keyword paths, such as ("Animals", "dog"). A later group wins.
        adobe: Write `a.xmp` wherever that name is the file's. Otherwise a new one is `a.jpg.xmp`.
        dry_run: List the changes, but make none.
    """

    def __init__(
        self,
        root: Path | None = None,
        hierarchies: Sequence[Iterable[Sequence[str]]] = (),
        *,
        adobe: bool = False,
        dry_run: bool = False,
    ) -> None:
        self._root, self._adobe, self._dry_run = root, adobe, dry_run
        self._places = {k: v for own in hierarchies for k, v in merging.places_in(own).items()}
        self._finder = SidecarFinder()

    def write(self, item: Item, suggested: Mapping[str, float]) -> Iterator[Change]:
        """Merge in the suggestions and the item's decisions. An error gives a "failed" change."""
        if not (targets := self._targets(item.path, bool(suggested or item.decisions))):
            return
        for label in filter(FORBIDDEN.search, [*suggested, *(d.label for d in item.decisions)]):
            reason = f"the label {label!r} has a character that XMP cannot hold"
            yield Change(item.id, targets[0].name, "failed", reason)
        embedded = read_embedded(item.path)
        standing = view_of(embedded, self._finder.find(item.path), []).keywords
        plan = merging.make_plan(item, suggested, standing, self._places)
        plan = plan.with_standing(standing) if len(targets) > 1 else plan
        for target in targets:
            try:
                changes = self._update(item.path, target, plan, embedded)
            except (OSError, InputError) as error:
                changes = [("failed", str(getattr(error, "strerror", None) or error))]
            for action, label in changes:
                yield Change(item.id, target.name, action, label, suggested.get(label))

    def _targets(self, path: Path, has_news: bool) -> list[Path]:
        """The file's sidecars, with any that is to be made. One that another hides comes first."""
        existing = self._finder.find(path).own
        full, short = (path.with_name(f"{name}.xmp") for name in (path.name, path.stem))
        wants_short = self._adobe or len(os.fsencode(full.name)) > _LONGEST_NAME
        is_free = not any(map(os.path.lexists, (short, short.with_suffix(".XMP"))))
        if wants_short and is_free and self._finder.claim(path, None) == "own":
            existing += [short] * bool(has_news or existing)
        return existing[::-1] or [full] * has_news

    def _update(
        self, path: Path, target: Path, plan: merging.Plan, embedded: Embedded
    ) -> list[tuple[str, str]]:
        """Update one sidecar, starting again if another program changes it meanwhile."""
        is_short = target.stem != path.name
        for _ in range(_ATTEMPTS):
            found = self._finder.find(path)
            below = [] if is_short else [one for one in found.own if one != target]
            try:
                old = saving.read(target)
                packet, changes = merging.merge(old, plan, embedded, found._replace(own=below))
            except InputError:
                if not (plan.decisions or plan.suggestions):
                    return []  # The sidecar is damaged, but we had nothing to add to it.
                files.check_file(path)  # If the file has gone, that is the reason to give.
                raise
            if not changes:
                return []
            files.check_file(path)
            if is_short and old is None:
                packet.set_text(FOR_EXTENSION, FORBIDDEN.sub("", path.suffix[1:]))
            saving.require_allowed(target, self._root or path.parent)
            if self._dry_run or saving.replace(target, old, packet.to_bytes(), like=path):
                return changes
        raise InputError("another program keeps changing the sidecar")

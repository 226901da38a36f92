"""A file's keywords, from the first of its sources that says anything about keywords.

The sources are its sidecars, then its embedded XMP, IPTC and EXIF, then its format's own field.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mmtopics.corpus.names import among, union, without
from mmtopics.errors import InputError
from mmtopics.photos.item import Keywords, Trail
from mmtopics.photos.metadata import lists, record, sidecars
from mmtopics.photos.metadata.editing import KeywordEditor
from mmtopics.photos.metadata.embedded import Embedded, read_embedded
from mmtopics.photos.metadata.packet import Packet
from mmtopics.photos.metadata.sidecars import SidecarFinder, Sidecars


class View(NamedTuple):
    """The keywords that result from some of a file's sources, each overriding those below it."""

    keywords: Keywords
    # The keywords that a program such as darktable shows, which reads IPTC beside XMP.
    shown: list[str]
    trails: Sequence[Trail]
    # Whether every source could be read. If not, a keyword that is missing may still be there.
    complete: bool


def read_keywords(path: Path, faults: list[str], finder: SidecarFinder | None = None) -> Keywords:
    """Read a file's keywords. The reason for each unreadable source is added to `faults`."""
    embedded = read_embedded(path)
    if embedded.fault and not embedded.damaged:
        faults.append(embedded.fault)
    return view_of(embedded, (finder or SidecarFinder()).find(path), faults).keywords


def view_of(embedded: Embedded, found: Sidecars, faults: list[str]) -> View:
    """Combine a file's embedded keywords with its sidecars, which take priority."""
    sources = [one for packet in embedded.packets for one in _sources(KeywordEditor(packet))]
    if not sources:
        twins = (one for editor in _opened(found.raw_twins, faults) for one in _sources(editor))
        sources = [Keywords(one.own, one.trails) for one in twins]
    first = sources[0] if sources else Keywords([])
    overruled = _missed(union(*(one.own for one in sources)), first)
    trails = [trail for one in sources for trail in one.trails]
    shown = [*first.own, *overruled]
    view = View(first._replace(overruled=overruled), shown, trails, not embedded.fault)
    for path in reversed([*found.own, *found.shared]):
        editors = list(_opened([path], faults))
        view = _with_sidecar(editors[0], view) if editors else view._replace(complete=False)
    return view


def follow(editor: KeywordEditor, hidden: View) -> None:
    """Update a sidecar's copy of the keywords in the sources below it, which are `hidden`."""
    # When we write the same suggestion to two sidecars, the owner may later delete it from the
    # lower one. So it is tracked as a copied keyword too.
    in_both = among(hidden.keywords.suggested, editor.record.written())
    editor.follow([*hidden.shown, *in_both], hidden.trails)


def _with_sidecar(editor: KeywordEditor, hidden: View) -> View:
    """Put one more sidecar on top of the `hidden` view, and return the combined view."""
    if (follows := record.COPIED in editor.packet) and hidden.complete:
        follow(editor, hidden)
    if not (sources := _sources(editor)):
        return hidden
    first, *minor = sources
    # We copy overruled keywords for other programs' sake. That does not make them labels.
    copies = without(among(first.own, hidden.keywords.overruled), editor.record.written())
    keywords = first._replace(own=without(first.own, copies if follows else ()))
    # If the sidecar copies the picture's keywords, one that it lacks was deleted on purpose, and is
    # not reported as overruled.
    unread = [*hidden.keywords.overruled, *hidden.keywords.own]
    unread = copies if follows else unread
    overruled = _missed(union(unread, *(one.own for one in minor)), keywords._replace(trails=()))
    overruled = without(overruled, (level for trail in first.trails for level in trail[:-1]))
    return View(keywords._replace(overruled=overruled), first.own, first.trails, True)


def _opened(paths: Iterable[Path], faults: list[str]) -> Iterator[KeywordEditor]:
    for path in paths:
        try:
            yield KeywordEditor(sidecars.parse(sidecars.read_bytes(path)))
        except InputError as error:
            faults.append(f"{path.name}: {error}")


def _sources(editor: KeywordEditor) -> list[Keywords]:
    """The keywords of the packet's main lists, then of its minor ones, where those say anything."""
    return [one for one in (editor.keywords(), _minor(editor.packet)) if one is not None]


def _minor(packet: Packet) -> Keywords | None:
    trails = lists.minor_trails(packet)
    return Keywords(union(trail[-1] for trail in trails), trails) if trails else None


def _missed(keywords: Iterable[str], winner: Keywords) -> list[str]:
    """The keywords of which the winning source says nothing."""
    parents = (level for trail in winner.trails for level in trail[:-1])
    decided = (one.keyword for one in winner.decisions)
    return without(keywords, [*winner.own, *winner.suggested, *parents, *decided])

"""Folders whose names are classes, told from wrappers, splits and other folders that are not."""

import re
from collections import defaultdict
from collections.abc import Sequence

from mmtopics.corpus.names import union
from mmtopics.errors import listing, warn
from mmtopics.photos.item import Item, Source

KIND = "folders named by class"
_SPLIT_WORDS = "train|training|val|valid|validation|dev|eval|test|testing|pred"
_SPLIT = re.compile(rf"({_SPLIT_WORDS})[\W_]*(set|data|\d*)", re.IGNORECASE)
# With more in its name, as in `seg_train`.
_LIKE_A_SPLIT = re.compile(rf"(?<![a-z])({_SPLIT_WORDS})(set|data)?(?![a-z])", re.IGNORECASE)
# What holds pictures without saying what they show. A camera's folders are like `100CANON`.
_CONTAINER = re.compile(
    r"((jpe?g)?images?|imgs?|photos|pictures|data(set)?|part|batch|fold|chunk|shard|dcim|originals"
    r"|labels|annotations|masks?|thumb(nail)?s|unlabell?ed|raw|jpe?g|png)([\W_]*(part)?[\W_]*\d+)?"
    r"|\d{3}[a-z_][a-z_\d]{4}",
    re.IGNORECASE,
)
_DATED = re.compile(r"(?<!\d)(19|20)\d\d(\d\d){0,2}(?!\d)")
_MONTH = re.compile(
    r"[\W\d_]*(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?)[\W\d_]*",
    re.IGNORECASE,
)

Folder = tuple[str, ...]


def classes_of(items: Sequence[Item]) -> list[list[str]]:
    """Each item's class: the first of its folders that is not a wrapper, a split or a container."""
    places = [tuple(item.id.split("/")[:-1]) for item in items]
    below, pictured = _subfolders(places), set(places)

    def is_class(parent: Folder, name: str) -> bool:
        siblings, within = below[parent], below[*parent, name]
        if name.lower() in ("jpegimages", "pngimages"):
            return False
        if len(siblings) == 1:
            is_wrapper = len(within) > ((*parent, name) in pictured) and not _DATED.match(name)
            return not (is_wrapper or _SPLIT.fullmatch(name) or _CONTAINER.fullmatch(name))
        # "train" is a class among vehicles, and "labels" among packaging.
        plain = [n for n in siblings if not (_LIKE_A_SPLIT.search(n) or _CONTAINER.fullmatch(n))]
        return name in plain or (2 * len(plain) >= len(siblings) and not within)

    found = {own: [n for at, n in enumerate(own) if is_class(own[:at], n)][:1] for own in pictured}
    # One split may have only one of the classes.
    known = {name for own in found.values() for name in own}
    return [
        union(found[own] or [name for name in own[-1:] if name in known and own[1:]])
        for own in places
    ]


def _subfolders(places: Sequence[Folder]) -> dict[Folder, set[str]]:
    below = defaultdict(set)
    for own in set(places):
        for at, name in enumerate(own):
            below[own[:at]].add(name)
    return below


def warn_of_doubts(source: Source, *, asked: bool) -> None:
    """Warn where folders' names have become the labels, but may not be the classes.

    If the user `asked` for them, dates are taken to be meant.
    """
    if source.kind != KIND:
        return
    names = union(*(item.labels for item in source.items))
    dated = [name for name in names if _DATED.search(name) or _MONTH.fullmatch(name)]
    # Google's export has a folder for each album, beside "Photos from 2019" for each year.
    if not asked and dated and (4 * len(dated) >= len(names) or _fill_half(dated, source.items)):
        warn(
            f"no file has keywords, so the labels are the folders' names: {listing(dated, 3)}; "
            "if your keywords are in a catalogue, have its program save them to the files first"
        )
        return
    inner = defaultdict[str, set[str]](set)
    for item in source.items:
        folders = item.id.split("/")[:-1]
        if item.labels and item.labels[0] in folders:
            deeper = folders[folders.index(item.labels[0]) + 1 :]
            inner[item.labels[0]] |= {
                n for n in deeper if not (_SPLIT.fullmatch(n) or _CONTAINER.fullmatch(n))
            }
    if dropped := sorted({name for label, own in inner.items() for name in own - {label}}):
        warn(
            f"the labels are {listing(names, 3)}, and not the folders within, such as "
            f"{listing(dropped, 3)}; if those are the classes, list them in a table of file,labels"
        )


def _fill_half(names: Sequence[str], items: Sequence[Item]) -> bool:
    """Whether at least half of the items have one of these labels."""
    wanted = set(names)
    return 2 * sum(not wanted.isdisjoint(item.labels) for item in items) >= len(items)

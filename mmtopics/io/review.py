"""The table that the review page saves: a row for each file, label and decision."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.io.item import Item, union, without

# "kept" marks a keyword that the picture already had.
_DECISIONS = {"kept": "kept", "accepted": "accepted", "rejected": "rejected", "": ""}
_DECISIONS |= {"accept": "accepted", "reject": "rejected"}


def unescaped(cell: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running the text."""
    return re.sub(r"^'(?=[=+\-@'])", "", cell)


def decided(item: Item, labels: Sequence[str], decisions: Sequence[str]) -> Item:
    """A later row overrules an earlier one, and a row without a decision counts for nothing."""
    if unknown := [cell for cell in decisions if name_key(cell) not in _DECISIONS]:
        raise InputError(f"the decision {unknown[0]!r} is not 'accepted', 'rejected' or 'kept'")
    rows = zip(map(unescaped, labels), map(name_key, decisions), strict=True)
    last = {name_key(label): (label, _DECISIONS[decision]) for label, decision in rows if decision}
    kept, accepted, rejected = (
        union(label for label, decision in last.values() if decision == wanted)
        for wanted in ("kept", "accepted", "rejected")
    )
    return item._replace(labels=kept + accepted, accepted=accepted, rejected=rejected)


def reviewed(items: Sequence[Item], review: Sequence[Item]) -> list[Item]:
    """The items with the review's decisions."""
    review = [row for row in review if row.accepted or row.rejected]
    paths = {(item.path.resolve(), item.span): row for row, item in enumerate(items)}
    namesakes, items, strangers = defaultdict(list), list(items), list[str]()
    for number, item in enumerate(items):
        namesakes[item.path.name, item.span].append(number)
    for one in review:
        row = paths.get((one.path.resolve(), one.span))
        if row is None and not one.path.exists():
            moved = (n for n in namesakes[one.path.name, one.span] if _is_same(items[n], one))
            row = min(moved, key=lambda n: items[n].id != one.id, default=None)
        if row is None:
            strangers.append(one.id)
            continue
        labels = without(union(items[row].labels, one.accepted), one.rejected)
        items[row] = items[row]._replace(
            labels=labels, accepted=one.accepted, rejected=one.rejected
        )
    if strangers:
        warn(f"the data lacks {counted(len(strangers), 'reviewed file')}: {listing(strangers, 3)}")
    return items


def _is_same(item: Item, reviewed: Item) -> bool:
    """Cameras reuse names, so a file that has moved is known by its hash, if there is one."""
    if not reviewed.sha256:
        return item.id == reviewed.id
    with suppress(OSError), item.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == reviewed.sha256
    return False

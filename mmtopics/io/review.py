"""The table that the review page saves: a row for each file, label and decision."""

import re
from collections.abc import Sequence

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
    """The items with the review's decisions, matched by path, or by id if the folder has moved."""
    review = [row for row in review if row.accepted or row.rejected]
    paths = {(item.path.resolve(), item.span): row for row, item in enumerate(items)}
    ids, items, strangers = {item.id: row for row, item in enumerate(items)}, list(items), []
    for one in review:
        by_id = None if one.path.exists() else ids.get(one.id)
        if (row := paths.get((one.path.resolve(), one.span), by_id)) is None:
            strangers.append(one.id)
            continue
        labels = without(union(items[row].labels, one.accepted), one.rejected)
        items[row] = items[row]._replace(
            labels=labels, accepted=one.accepted, rejected=one.rejected
        )
    if strangers:
        warn(f"the data lacks {counted(len(strangers), 'reviewed file')}: {listing(strangers, 3)}")
    return items

"""The table that the review page saves: a row for each file, label and decision."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from mmtopics._utils.files import real_path
from mmtopics.corpus.names import among, name_key, union, without
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.photos.cache import content_hashes
from mmtopics.photos.item import Decision, Item, Span, moment_id

KIND = "a review table"

# "kept" marks a keyword that the picture already had.
_VERDICTS: dict[str, Any] = {word: word for word in ("kept", "accepted", "rejected", "cleared")}
_VERDICTS |= {"accept": "accepted", "reject": "rejected", "clear": "cleared"}
# What may not survive in a table's cell: control characters, bytes that are not text, spaces at
# either end, and "#t=", which would be read as a time span.
_FRAGILE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|^\\s|\\s$|#t=")
_URL = "file://"


def file_cell(path: Path, span: Span | None) -> str:
    """The cell that names a file or a time span of it: its path, or a URL if that is safer."""
    path = path.absolute()
    fragile = _FRAGILE.search(str(path)) or "\\" in path.as_posix()
    name = path.as_uri() if fragile else str(path)
    return moment_id(name, span) if span else name


def path_in(name: str) -> str:
    """The path that a name from `file_cell` stands for."""
    if not name.startswith(f"{_URL}/"):
        return name
    path = os.fsdecode(unquote_to_bytes(name.removeprefix(_URL)))
    return path.removeprefix("/") if os.name == "nt" else path


def unescaped(cell: str) -> str:
    """Remove the apostrophe that kept a spreadsheet from running the text as a formula."""
    return re.sub(r"^'(?=[=+\-@'])", "", cell)


def timestamp(moment: datetime) -> str:
    """Format a time as `Decision.time` holds it."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def decided(item: Item, rows: Sequence[tuple[str, str, str]]) -> Item:
    """Give an item the decisions in its rows, each a label, a verdict and a time.

    Its labels become those marked "kept". Of two rows about one label, the one with the later time
    wins, or else the one further down the table. A row without a verdict is ignored.
    """
    latest: dict[str, Decision] = {}
    for label, verdict, time in rows:
        if not (verdict and label):
            continue
        if name_key(verdict) not in _VERDICTS:
            raise InputError(
                f"the decision {verdict!r} is not 'accepted', 'rejected', 'cleared' or 'kept'"
            )
        one = Decision(unescaped(label), _VERDICTS[name_key(verdict)], time and _parsed(time))
        earlier = latest.get(key := name_key(one.label))
        if not (earlier and one.time and one.time < earlier.time):
            latest[key] = one
    kept = union(one.label for one in latest.values() if str(one.verdict) == "kept")
    decisions = [one for one in latest.values() if str(one.verdict) != "kept"]
    return item._replace(labels=kept, decisions=sorted(decisions, key=lambda one: one.time))


def _parsed(time: str) -> str:
    try:
        moment = datetime.fromisoformat(time)
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise InputError(
            f"the time {time!r} is not like 2026-01-31T09:30:00.000Z; restore or empty that cell"
        ) from None


def applied(items: Sequence[Item]) -> list[Item]:
    """The items with their accepted labels, and without those that were rejected or cleared."""
    # `a|b` is the keyword b under a, unless the data has a label that is spelled so.
    whole = {name_key(label) for item in items for label in item.labels if "|" in label}
    found = []
    for item in items:
        labels = item.labels
        for one in item.decisions:
            label = one.label if name_key(one.label) in whole else one.keyword
            ours = among([label], item.keywords.with_verdict("accepted") if item.keywords else ())
            if one.verdict == "accepted":
                labels = union(labels, [label])
            elif one.verdict == "rejected" or ours:
                labels = without(labels, [label])
        found.append(item._replace(labels=labels))
    return found


def reviewed(items: Sequence[Item], review: Sequence[Item]) -> list[Item]:
    """Apply a review's decisions to the items, except those that later changes have superseded."""
    items, review = list(items), [one for one in review if one.decisions]
    strangers, stale = [], []
    for one, row in zip(review, _rows_of(review, items), strict=True):
        if row is None:
            strangers.append(one.id)
            continue
        item = items[row]
        recorded = item.keywords.decisions if item.keywords else ()
        fresh = [own for own in one.decisions if own.overrules(recorded)]
        stale += [f"{item.id}: {own.label}" for own in one.decisions if _undone(own, fresh, item)]
        decisions = sorted([*item.decisions, *fresh], key=lambda own: own.time)
        items[row] = item._replace(decisions=decisions)
    if strangers:
        warn(f"the data lacks {counted(len(strangers), 'reviewed file')}: {listing(strangers, 3)}")
    if stale:
        warn(
            f"ignored {counted(len(stale), 'decision')} that a later change to the keywords has "
            f"undone: {listing(stale, 3)}"
        )
    return applied(items)


def _undone(decision: Decision, fresh: Sequence[Decision], item: Item) -> bool:
    """Whether a decision was ignored although the file's keywords now contradict it."""
    if decision in fresh or item.keywords is None:
        return False
    is_there = bool(among([decision.keyword], item.keywords.own))
    return decision.verdict != "cleared" and is_there != (decision.verdict == "accepted")


def _rows_of(review: Sequence[Item], items: Sequence[Item]) -> list[int | None]:
    """For each reviewed file, its index in `items`, or None if it is not among them.

    Files move and cameras reuse names, so a match of content wins over a match of path. A file
    whose content is found nowhere is taken to have been edited, and is matched by its path.
    """
    by_path = {(real_path(item.path), item.span): row for row, item in enumerate(items)}
    by_path |= {(item.path.absolute(), item.span): row for row, item in enumerate(items)}
    by_id = {(item.id, item.span): row for row, item in enumerate(items)}
    rows: list[int | None] = []
    moved = []
    for one, digest in zip(review, content_hashes([own.path for own in review]), strict=True):
        places = ((path, one.span) for path in (one.path.absolute(), real_path(one.path)))
        row = next((by_path[place] for place in places if place in by_path), None)
        if row is None and not (one.sha256 or os.path.exists(one.path)):
            row = by_id.get((one.id, one.span))
        if one.sha256 not in ("", digest):
            moved.append(len(rows))
        rows.append(row)
    if moved:
        _find_by_hash(review, items, rows, moved)
    return rows


def _find_by_hash(
    review: Sequence[Item], items: Sequence[Item], rows: list[int | None], moved: list[int]
) -> None:
    """Update `rows` in place for the `moved` files, by finding items with the same hash."""
    by_digest: Mapping[tuple[str, Span | None], list[int]] = defaultdict(list)
    for row, digest in enumerate(content_hashes([item.path for item in items])):
        by_digest[digest, items[row].span].append(row)
    lost, edited = set(moved), []
    taken = {row for number, row in enumerate(rows) if number not in lost}
    for number in moved:
        one = review[number]
        if copies := [row for row in by_digest[one.sha256, one.span] if row not in taken]:
            # Of equal files, the one whose name is most like the reviewed one's.
            fit = {n: (items[n].id == one.id, items[n].path.name == one.path.name) for n in copies}
            rows[number] = max(copies, key=fit.__getitem__)
            taken.add(rows[number])
            lost.remove(number)
    for number in sorted(lost):
        if rows[number] in taken:  # Another reviewed file has moved to its path.
            rows[number] = None
        elif rows[number] is not None:
            edited.append(review[number].id)
    if edited:
        warn(
            f"{counted(len(edited), 'file')} changed after the review, and still got its "
            f"decisions: {listing(edited, 3)}"
        )

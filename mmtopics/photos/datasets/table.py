"""The `file,labels[,tags]` table."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mmtopics.corpus.names import name_key, union
from mmtopics.corpus.recipes import Remembered
from mmtopics.errors import InputError, listing, warn
from mmtopics.photos.datasets import review
from mmtopics.photos.item import Item, Source, locate, split_moment
from mmtopics.readers.captions import caption_words, is_prose
from mmtopics.readers.extra_columns import Value, values_in
from mmtopics.readers.header import Header, heading_key
from mmtopics.readers.sheets import Sheet, sheet_of
from mmtopics.readers.words import has_three_flags, holds_flags, is_set

_Files = list[tuple[Item, list[int]]]


def read_table(
    path: Path,
    *,
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
    min_count: int | None = None,
    extra_columns: Sequence[str] | None = None,
    remembered: Remembered | None = None,
) -> Source:
    """Read a CSV file or a workbook: an item for each distinct file, in order of first mention."""
    named = {"file": file_column, "label": label_column, "tag": tag_column}
    with sheet_of(path, named, extra_columns or (), remembered) as sheet:
        headings = [name_key(name) for name in sheet.header.names]
        if "decision" in headings and "label" in sheet.header.columns:
            if extra_columns:
                raise InputError("--extra-column does not apply to a review table; leave it out")
            return Source(review.KIND, _reviewed(path.parent, sheet, headings))
        settled = {role for role in named if named[role] or _is_remembered(sheet, role)}
        sheet.header = _without_flags_as_roles(sheet, settled)
        if file_column:  # A heading that was only guessed, such as "id", may mean more elsewhere.
            sheet.note_heading("file")
        files = _by_file(path.parent, sheet.cells("file"))
        items = _items(sheet, files, separator, min_count)
        if extras := sheet.extras(extra_columns or (), partial(_value_of_each, files)):
            items = [one._replace(extras={n: extras[n][one.id] for n in extras}) for one in items]
        return Source("a table", items, reading=sheet.noted)


def _is_remembered(sheet: Sheet, role: str) -> bool:
    """Whether the role's column is the one that training had."""
    at, earlier = sheet.header.columns.get(role), sheet.remembered.get(f"{role}_column")
    if at is None or earlier is None:
        return False
    return heading_key(sheet.header.names[at]) == heading_key(earlier)


def _spare(sheet: Sheet) -> list[int]:
    """The columns that have a heading and some content, but no role."""
    free = (at for at in range(len(sheet.columns)) if at not in sheet.header.columns.values())
    return [at for at in free if sheet.header.names[at] and any(sheet.columns[at])]


def _without_flags_as_roles(sheet: Sheet, settled: set[str]) -> Header:
    """Among columns of 0 and 1, one that is headed "label" or "tag" is a class like the others."""
    header, spare = sheet.header, set(_spare(sheet))
    flags = {at for at, cells in enumerate(sheet.columns) if holds_flags(cells)}
    roles = {r: at for r, at in header.columns.items() if r in {"label", "tag"} - settled}
    are_classes = spare and spare <= flags and roles.get("label", min(flags)) in flags
    dropped = {role for role, at in roles.items() if are_classes and at in flags}
    if "label" in dropped:
        warn(
            f"the column {header.names[roles['label']]!r} holds only 0 and 1, so it is a class "
            "like the others; if it holds the labels, name it with --label-column"
        )
    return header._replace(columns={r: at for r, at in header.columns.items() if r not in dropped})


def _by_file(folder: Path, files: Sequence[str]) -> _Files:
    """An unlabelled item for each distinct file or time span, with the rows that name it."""
    found: dict[Any, tuple[Item, list[int]]] = {}
    for row, file in enumerate(files):
        name, span = split_moment(file)
        item = Item(file, locate([folder], review.path_in(name)), [], span=span)
        found.setdefault((item.path, span), (item, []))[1].append(row)
    return list(found.values())


def _items(sheet: Sheet, files: _Files, separator: str | None, min_count: int | None) -> list[Item]:
    def of_each_file(lists: list[list[str]]) -> list[list[str]]:
        return [union(*(lists[row] for row in rows)) for _, rows in files]

    sheet.noted["is_prose"] = separator is None and _has_prose(sheet)
    if sheet.noted["is_prose"]:
        sheet.note_heading("label")
        labels = caption_words(of_each_file([[cell] for cell in sheet.cells("label")]), min_count)
    else:
        lists = sheet.lists("label", separator)
        labels = of_each_file(lists or _flagged_labels(sheet))
    lists = sheet.lists("tag", separator)
    tags: Any = of_each_file(lists) if lists else [None] * len(files)
    return [
        item._replace(labels=a, tags=b) for (item, _), a, b in zip(files, labels, tags, strict=True)
    ]


def _has_prose(sheet: Sheet) -> bool:
    if _is_remembered(sheet, "label"):
        return bool(sheet.remembered.get("is_prose"))
    at = sheet.header.columns.get("label")
    return at is not None and is_prose(sheet.header.names[at], sheet.columns[at])


def _value_of_each(files: _Files, name: str, cells: Sequence[str], kind: str) -> dict[str, Value]:
    """Each file's value in a column. Any of a file's rows may give it, but they must agree."""
    pairs = [
        (item.id, cell)
        for item, rows in files
        for cell in [cells[row] for row in rows if cells[row]] or [""]
    ]
    ids, found = [file for file, _ in pairs], dict[str, Value]()
    for file, value in zip(ids, values_in(name, [own for _, own in pairs], ids, kind), strict=True):
        if found.setdefault(file, value) != value:
            raise InputError(f"{file!r} has both {found[file]} and {value} in the column {name!r}")
    return found


def _reviewed(folder: Path, sheet: Sheet, headings: list[str]) -> list[Item]:
    """The items of a review table. Each cell is one label, even if it holds separators."""
    header, columns = sheet.header, sheet.columns
    # Its own headings win over any that a model remembers.
    at = headings.index("file") if "file" in headings else header.columns["file"]
    files = list(map(review.unescaped, columns[at]))
    ids = list(map(review.unescaped, columns[headings.index("id")])) if "id" in headings else files
    digests, times = (
        columns[headings.index(name)] if name in headings else [""] * len(files)
        for name in ("sha256", "time")
    )
    labels, verdicts = columns[header.columns["label"]], columns[headings.index("decision")]
    return [
        review.decided(
            item._replace(id=ids[rows[0]] or item.id, sha256=digests[rows[0]].lower()),
            [(labels[row], verdicts[row], times[row]) for row in rows],
        )
        for item, rows in _by_file(folder, files)
    ]


def _flagged_labels(sheet: Sheet) -> list[list[str]]:
    """The labels of a table that has a 0/1 column for each, or has none at all."""
    header, columns, spare = sheet.header, sheet.columns, _spare(sheet)
    flags = [column for column in spare if holds_flags(columns[column])]
    if unread := [header.names[column] for column in spare if column not in flags]:
        taken = f", and took {listing([header.names[c] for c in flags])} as labels" if flags else ""
        warn(
            f"the table has no 'labels' column: left out {listing(unread)} (not all 0 or 1)"
            f"{taken}; --label-column names a column of labels"
        )
    if doubtful := [header.names[column] for column in flags if has_three_flags(columns[column])]:
        warn(f"{listing(doubtful)} holds 1, 0 and -1; only 1 counts as having the label")
    return [
        [header.names[column] for column in flags if is_set(columns[column][row])]
        for row in range(len(columns[0]))
    ]

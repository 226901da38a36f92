"""The `file,labels[,tags]` table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, listing, warn
from mmtopics.io import review
from mmtopics.io.captions import caption_words, is_prose
from mmtopics.io.header import Header
from mmtopics.io.item import Item, Source, locate, split_moment, union
from mmtopics.io.number_columns import numbers_in
from mmtopics.io.sheets import sheet_of
from mmtopics.io.words import has_three_flags, holds_flags, is_set, split_lists


def read_table(
    path: Path,
    *,
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
    min_count: int | None = None,
    extra_columns: Sequence[str] | None = None,
) -> Source:
    """Read a CSV file or a workbook: an item for each distinct file, in order of first mention."""
    named = {"file": file_column, "label": label_column, "tag": tag_column}
    with sheet_of(path, named, extra_columns or ()) as (header, columns):
        headings = [name_key(name) for name in header.names]
        if "decision" in headings and "label" in header.columns:
            if extra_columns:
                raise InputError("--extra-column does not apply to a review table; leave it out")
            return Source(review.KIND, _reviewed(path.parent, header, columns, headings))
        header = _without_flags_as_roles(header, columns, named)
        items = _items(path.parent, header, columns, separator, min_count)
        if extra_columns:
            items = _with_extras(items, path.parent, header, columns, extra_columns)
        return Source("a table", items)


def _without_flags_as_roles(
    header: Header, columns: list[tuple[str, ...]], named: dict[str, str | None]
) -> Header:
    """Among columns of 0 and 1, one that is headed "label" or "tag" is a class like the others."""
    flags = {at for at, cells in enumerate(columns) if holds_flags(cells)}
    roles = {r: at for r, at in header.columns.items() if r in ("label", "tag") and not named[r]}
    spare = set(range(len(columns))) - {*header.columns.values()}
    spare = {at for at in spare if header.names[at] and any(columns[at])}
    are_classes = spare and spare <= flags and roles.get("label", min(flags)) in flags
    kept = {
        r: at
        for r, at in header.columns.items()
        if not (are_classes and r in roles and at in flags)
    }
    if "label" in header.columns.keys() - kept.keys():
        warn(
            f"the column {header.names[roles['label']]!r} holds only 0 and 1, so it is a class "
            "like the others; if it holds the labels, name it with --label-column"
        )
    return header._replace(columns=kept)


def _by_file(folder: Path, files: Sequence[str]) -> list[tuple[Item, list[int]]]:
    """An unlabelled item for each distinct file or time span, with the rows that name it."""
    found: dict[Any, tuple[Item, list[int]]] = {}
    for row, file in enumerate(files):
        name, span = split_moment(file)
        item = Item(file, locate([folder], review.path_in(name)), [], span=span)
        found.setdefault((item.path, span), (item, []))[1].append(row)
    return list(found.values())


def _items(
    folder: Path,
    header: Header,
    columns: list[tuple[str, ...]],
    separator: str | None,
    min_count: int | None,
) -> list[Item]:
    files, at = _by_file(folder, columns[header.columns["file"]]), header.columns.get("label")

    def of_each_file(lists: list[list[str]]) -> list[list[str]]:
        return [union(*(lists[row] for row in rows)) for _, rows in files]

    if at is None:
        labels = of_each_file(_flagged_labels(header, columns))
    elif separator is None and is_prose(header.names[at], columns[at]):
        labels = caption_words(of_each_file([[cell] for cell in columns[at]]), min_count)
    else:
        labels = of_each_file(split_lists(columns[at], separator))
    tags: Any = [None] * len(files)
    if "tag" in header.columns:
        tags = of_each_file(split_lists(columns[header.columns["tag"]], separator))
    return [
        item._replace(labels=a, tags=b) for (item, _), a, b in zip(files, labels, tags, strict=True)
    ]


def _with_extras(
    items: list[Item],
    folder: Path,
    header: Header,
    columns: list[tuple[str, ...]],
    names: Sequence[str],
) -> list[Item]:
    """Add each file's extras. Any of a file's rows may give a number, but they must agree."""
    files, extras = _by_file(folder, columns[header.columns["file"]]), {}
    for name in names:
        cells = columns[header.columns[f"extra {name}"]]
        pairs = [
            (item.id, cell)
            for item, rows in files
            for cell in [cells[row] for row in rows if cells[row]] or [""]
        ]
        ids = [file for file, _ in pairs]
        extras[name] = own = dict[str, int | float]()
        for file, number in zip(ids, numbers_in(name, [c for _, c in pairs], ids), strict=True):
            if own.setdefault(file, number) != number:
                raise InputError(
                    f"{file!r} has both {own[file]} and {number} in the column {name!r}"
                )
    return [item._replace(extras={n: own[item.id] for n, own in extras.items()}) for item in items]


def _reviewed(
    folder: Path, header: Header, columns: list[tuple[str, ...]], headings: list[str]
) -> list[Item]:
    """The items of a review table. Each cell is one label, even if it holds separators."""
    files = list(map(review.unescaped, columns[header.columns["file"]]))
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


def _flagged_labels(header: Header, columns: list[tuple[str, ...]]) -> list[list[str]]:
    """The labels of a table that has a 0/1 column for each, or has none at all."""
    spare = [
        column
        for column, name in enumerate(header.names)
        if name and any(columns[column]) and column not in header.columns.values()
    ]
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

"""The `file,labels[,tags]` table."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, listing, warn
from mmtopics.io.header import Header, find_header
from mmtopics.io.text import read_text
from mmtopics.io.words import holds_flags, is_set, split_lists


class Item(NamedTuple):
    """A picture and its words. `tags` is None where the source has no place for any."""

    id: str
    path: Path
    labels: list[str]
    tags: list[str] | None


def read_table(
    path: Path,
    *,
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
) -> list[Item]:
    """One item for each distinct file, in order of first mention."""
    if separator == "":
        raise InputError("the separator is empty; give a character such as ';'")
    text = read_text(path)
    try:
        header = find_header(text, {"file": file_column, "label": label_column, "tag": tag_column})
        rows = list(_rows(text, header))
        if not rows:
            raise InputError("the table has a header but no rows")
        return _items(path.parent, header, list(zip(*rows, strict=True)), separator)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _rows(text: str, header: Header) -> Iterator[list[str]]:
    """The rows that name a file, each as wide as the header."""
    lines = islice(io.StringIO(text, newline=""), header.line + 1, None)
    # Without `strict`, one stray quote swallows the rest of the table.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width = len(header.names)
    # Spreadsheets pad the header with empty cells, which must not hide a spilled list.
    named_width = max(column for column, name in enumerate(header.names) if name) + 1
    line = header.line + 2
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if any(cells[named_width:]):
                raise InputError(
                    f"line {line} has more cells than the header has names; "
                    f"put quotes round any cell that holds {header.delimiter!r}"
                )
            if not cells[header.columns["file"]]:
                if any(cells[column] for column in header.columns.values()):
                    raise InputError(f"line {line} names no file; fill it in or remove the line")
            elif cells[:width] != header.names:  # Tables joined end to end repeat the header.
                yield cells[:width]
            line = header.line + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV ({error}); check its quotes") from error


def _items(
    folder: Path, header: Header, columns: list[tuple[str, ...]], separator: str | None
) -> list[Item]:
    words = {
        role: split_lists(columns[column], separator)
        for role, column in header.columns.items()
        if role != "file"
    }
    labels = words.get("label") or _flagged_labels(header, columns)
    files = columns[header.columns["file"]]
    rows_of: dict[Path, list[int]] = {}
    for row, file in enumerate(files):
        rows_of.setdefault(_locate(folder, file), []).append(row)
    return [
        Item(
            id=files[rows[0]],
            path=path,
            labels=_union(labels[row] for row in rows),
            tags=_union(words["tag"][row] for row in rows) if "tag" in words else None,
        )
        for path, rows in rows_of.items()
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
    return [
        [header.names[column] for column in flags if is_set(columns[column][row])]
        for row in range(len(columns[0]))
    ]


def _locate(folder: Path, written: str) -> Path:
    portable = written.replace("\\", "/")
    # macOS decomposes accents in file names, while keyboards compose them.
    forms = (unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable))
    paths = [folder / spelling for spelling in dict.fromkeys((portable, *forms))]
    # Unlike Path.exists, this does not raise on a name that is too long.
    return next(filter(os.path.exists, paths), paths[0])


def _union(lists: Iterable[list[str]]) -> list[str]:
    return list({name_key(word): word for words in lists for word in words}.values())

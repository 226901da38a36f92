"""Finding a table's header row, its delimiter and the columns that matter."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, listing

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 50
_NAMES_A_PICTURE = re.compile(r"\w\.(jpe?g|png|tiff?|webp|bmp|gif|heic|mp4|mov)\b", re.IGNORECASE)
# The usual headings for each role. If a table has the first, the others are not looked for.
_HEADINGS = {
    "file": (
        *("file", "files", "filename", "filepath", "path", "sourcefile"),
        *("image", "imagefile", "imagename", "imagepath", "photo", "picture"),
        *("video", "clip"),
    ),
    "label": ("labels", "label", "keywords", "keyword", "caption", "captions"),
    "tag": ("tags", "tag"),
    "bag": ("bag", "bagid", "bagname", "bagindex"),
}
# Looked for only if the table has none of the usual ones. Here the earliest that it has wins.
_RARER_HEADINGS = {
    "file": (
        *("imagefilename", "filenames", "fname", "img", "imgname", "imgpath", "images", "imageurl"),
        *("imageid", "imgid", "imageindex", "photoid", "fileid", "url", "id", "name"),
    ),
    "label": (
        *("class", "classes", "classname", "category", "categories", "choice", "choices"),
        *("target", "findinglabels", "genre", "genres", "species", "breed"),
    ),
}
_TEXT_HEADINGS = "text", "body", "content", "abstract", "review", "comment", "document"


class NoFileColumnError(InputError):
    """The table does not list files. `is_of_bags` if it has a column of bags instead."""

    is_of_bags = False


class Header(NamedTuple):
    """A table's header row.

    `line` counts from 0, and `columns` gives the column number of each role, such as "file".
    """

    line: int
    delimiter: str
    names: list[str]
    columns: dict[str, int]


def find_header(text: str, named: dict[str, str | None], extras: Sequence[str] = ()) -> Header:
    """Find the header below any title. `named` holds the user's heading for each role.

    Each heading among the `extras` gets a role of its own, such as "extra stars". The table must
    have a column for the first of the roles.
    """
    key = next(iter(named))
    lines = list(islice(io.StringIO(text, newline=""), _LINES_SEARCHED))
    rows = [
        Header(number, delimiter, names, {})
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if any(names := _cells(line, delimiter))
    ]
    if not rows:
        raise InputError("the table is empty; it needs a header such as 'file,labels'")

    def likeness(row: Header) -> tuple[int, int]:
        # A title may hold the word "image", but a header has more known headings, or more cells.
        roles = sum(bool(_matches(row.names, role, named[role])) for role in named)
        return roles, sum(map(bool, row.names))

    candidates = [
        row
        for row in rows
        # A row of data may have labels such as "photo" and "tag".
        if _matches(row.names, key, named[key]) and not _NAMES_A_PICTURE.search(lines[row.line])
    ]
    if not candidates:
        raise _no_column(key, named[key], _likeliest_header(rows).names)
    header = max(candidates, key=likeness)
    if key == "file" and named[key] is None and _is_of_bags(header.names):
        raise _no_column(key, None, header.names)
    columns = {f"extra {name}": _extra_column(header.names, name) for name in extras}
    # A column that the user names for one role is not offered to another.
    for role in sorted(named, key=lambda role: named[role] is None):
        found = _matches(header.names, role, named[role])
        found = [column for column in found if column not in columns.values()]
        if len(found) > 1:
            raise InputError(
                f"{listing([header.names[column] for column in found])} could each be the "
                f"{role} column; rename all but one, or choose with --{role}-column"
            )
        if found:
            columns[role] = found[0]
        elif named[role] is not None or role == key:
            raise _no_column(role, named[role], header.names)
    return header._replace(columns=columns)


def _extra_column(names: Sequence[str], wanted: str) -> int:
    if not (found := _matches(names, "extra", wanted)):
        raise InputError(f"no {wanted!r} column among {listing([name[:40] for name in names], 8)}")
    if len(found := [column for column in found if names[column] == wanted] or found) > 1:
        raise InputError(f"{len(found)} columns are named {wanted!r}; rename all but one")
    return found[0]


def _likeliest_header(rows: Sequence[Header]) -> Header:
    """The first row that splits into cells, to quote in a message."""
    return next((row for row in rows if sum(map(bool, row.names)) > 1), rows[0])


def _is_of_bags(names: Sequence[str]) -> bool:
    """A column of ids or names may number the vectors, and "bag" may be one of several classes."""
    keys = set(map(heading_key, names))
    return keys.isdisjoint(_HEADINGS["file"]) and all(
        _matches(names, r, None) for r in ("bag", "label")
    )


def _no_column(role: str, named: str | None, names: Sequence[str]) -> InputError:
    example = f"{role if role in ('text', 'bag') else 'file'},labels"
    has_text = role == "file" and any(heading_key(name) in _TEXT_HEADINGS for name in names)
    error = NoFileColumnError(
        f"no {named or role!r} column among {listing([name[:40] for name in names], 8)}; "
        f"add a header such as {example!r}, or name the column with --{role}-column"
        + "; for documents of text, give --text-column"
        * has_text
    )
    error.is_of_bags = role == "file" and named is None and bool(_matches(names, "bag", None))
    return error


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return []


def _matches(names: Sequence[str], role: str, named: str | None) -> list[int]:
    keys = [heading_key(name) for name in names]
    headings = _HEADINGS[role] if named is None else (heading_key(named),)
    if headings[0] in keys:
        headings = headings[:1]
    elif named is None and set(headings).isdisjoint(keys):
        # Beside a column of text, an id is more likely a document's than a picture's.
        is_of_text = role == "file" and not set(keys).isdisjoint(_TEXT_HEADINGS)
        rarer = () if is_of_text else _RARER_HEADINGS.get(role, ())
        headings = tuple(heading for heading in rarer if heading in keys)[:1]
    return [column for column, key in enumerate(keys) if key in headings]


def heading_key(name: str) -> str:
    """A key that is equal for headings that differ only in case, spaces and punctuation."""
    return re.sub(r"[\s_#*:.\ufeff-]", "", name_key(name))

"""Finding a table's header row, its delimiter and the columns that matter."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from mmtopics.corpus.names import name_key
from mmtopics.corpus.recipes import Remembered
from mmtopics.errors import InputError, listing, warn

_DELIMITERS = ",;\t|"
# The delimiter of a single column of text, in which a comma is text too.
_NO_DELIMITER = "\x1f"
_ROWS_SEARCHED = 50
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

    It takes the lines `line:end`, and `columns` gives the column number of each role, such as
    "file".
    """

    line: int
    end: int
    delimiter: str
    names: list[str]
    columns: dict[str, int]

    @property
    def width(self) -> int:
        """The number of headings, without the empty ones that a spreadsheet pads them with."""
        return width_of(self.names)


def find_header(
    text: str, named: dict[str, str | None], extras: Sequence[str], remembered: Remembered
) -> Header:
    """Find the header below any title. `named` holds the user's heading for each role.

    Each heading among the `extras` gets a role of its own, such as "extra stars". The table must
    have a column for the first of the roles. A `remembered` heading is used if the table has it.
    """
    header = _header_row(text, named, _earlier(named, extras, remembered))
    return with_roles(header, named, extras, remembered)


def _taken(named: dict[str, str | None], extras: Sequence[str]) -> set[str]:
    return {heading_key(name) for name in (*named.values(), *extras) if name}


def _earlier(
    named: dict[str, str | None], extras: Sequence[str], remembered: Remembered
) -> dict[str, str]:
    """The remembered heading of each role for which the user has given none."""
    return {
        role: name
        for role in named
        if named[role] is None
        and (name := remembered.get(f"{role}_column"))
        and heading_key(name) not in _taken(named, extras)
    }


def with_roles(
    header: Header, named: dict[str, str | None], extras: Sequence[str], remembered: Remembered
) -> Header:
    """The header with its `columns`, as `find_header` describes them."""
    key, taken = next(iter(named)), _taken(named, extras)
    earlier = _earlier(named, extras, remembered)
    named = named | _among(header.names, earlier)
    if key == "text":  # Beside text, only the columns that are named are read.
        named = {role: name for role, name in named.items() if name}
    others = {name: name for name in remembered.get("extra_columns", ())}
    extras = [*extras, *(n for n in _among(header.names, others) if heading_key(n) not in taken)]
    if key == "text" and len(header.names) == 1:
        header = header._replace(delimiter=_NO_DELIMITER)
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


def _among(names: Sequence[str], wanted: dict[str, str]) -> dict[str, str]:
    return {role: name for role, name in wanted.items() if _matches(names, role, name)}


def _header_row(text: str, named: dict[str, str | None], earlier: dict[str, str]) -> Header:
    """The first row that has the first role's heading, unless it is the title of a wider table."""
    key, lines = next(iter(named)), list(io.StringIO(text, newline=""))
    rows = [row for mark in _DELIMITERS for row in islice(_rows(lines, mark), _ROWS_SEARCHED)]
    if not (rows := sorted((row for row in rows if any(row.names)), key=lambda row: row.line)):
        raise InputError("the table is empty; it needs a header such as 'file,labels'")

    def has(row: Header, role: str) -> bool:
        if role in earlier and _matches(row.names, role, earlier[role]):
            return True
        return bool((named[role] or key != "text") and _matches(row.names, role, named[role]))

    candidates = [
        row
        for row in rows
        if has(row, key)
        # A row of data may have labels such as "photo" and "tag".
        and not (key == "file" and _NAMES_A_PICTURE.search(lines[row.line]))
    ]
    if not candidates:
        raise _no_column(key, named[key] or earlier.get(key), _likeliest_header(rows).names)

    def fits_later_rows(row: Header) -> bool:
        later = [one for one in rows if one.delimiter == row.delimiter and one.line > row.line]
        return 2 * sum(len(one.names) == len(row.names) for one in later) > len(later)

    earliest = (row for row in candidates if row.line == candidates[0].line)
    first = max(earliest, key=lambda row: row.width)

    def likeness(row: Header) -> tuple[bool, int]:
        # No row of data is wider than its header, so among equals the first is the header.
        may_follow = first.width == 1 or row.delimiter == first.delimiter
        is_plausible = row is first or (may_follow and fits_later_rows(row))
        return sum(has(row, role) for role in named) > 1, row.width * is_plausible

    header = max(candidates, key=likeness)
    has_roles, width = likeness(header)
    above = (one for one in rows if one.delimiter == header.delimiter and one.line < header.line)
    rivals = [one for one in above if one in candidates or one.width >= width > 1]
    if rivals and not has_roles:
        warn(
            f"took line {header.line + 1} as the header, and left out all above it; "
            f"line {rivals[0].line + 1} may be the header, and has {listing(rivals[0].names, 3)}"
        )
    return header


def _rows(lines: Sequence[str], delimiter: str) -> Iterator[Header]:
    """Each row, which quotes may spread over lines. A stray quote spoils only its own line."""
    start = 0
    while start < len(lines):
        rest = islice(lines, start, None)
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, end = next(reader), start + reader.line_num
        except csv.Error:
            cells, end = lines[start].split(delimiter), start + 1
        yield Header(start, end, delimiter, [cell.strip() for cell in cells], {})
        start = end


def width_of(cells: Sequence[str]) -> int:
    """The number of cells, without any empty ones at the end."""
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


def _extra_column(names: Sequence[str], wanted: str) -> int:
    if not (found := _matches(names, "extra", wanted)):
        raise InputError(f"no {wanted!r} column among {listing([name[:40] for name in names], 8)}")
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {wanted!r}; rename all but one")
    return found[0]


def _likeliest_header(rows: Sequence[Header]) -> Header:
    """A header of bags, or else the first row that splits into cells, to quote in a message."""
    split = [row for row in rows if sum(map(bool, row.names)) > 1] or rows
    return next((row for row in split if _is_of_bags(row.names)), split[0])


def _is_of_bags(names: Sequence[str]) -> bool:
    """A column of ids or names may number the vectors, and "bag" may be one of several classes."""
    has_files = not set(map(heading_key, names)).isdisjoint(_HEADINGS["file"])
    return not has_files and all(_matches(names, role, None) for role in ("bag", "label"))


def _no_column(role: str, named: str | None, names: Sequence[str]) -> InputError:
    example = f"{role if role in ('text', 'bag') else 'file'},labels"
    has_text = role == "file" and any(heading_key(name) in _TEXT_HEADINGS for name in names)
    error = NoFileColumnError(
        f"no {named or role!r} column among {listing([name[:40] for name in names], 8)}; "
        f"add a header such as {example!r}, or name the column with --{role}-column"
        + ("; for documents of text, give --text-column" if has_text else "")
    )
    error.is_of_bags = role == "file" and named is None and bool(_matches(names, "bag", None))
    return error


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
    found = [column for column, key in enumerate(keys) if key in headings]
    return [column for column in found if names[column] == named] or found


def heading_key(name: str) -> str:
    """A key that is equal for headings that differ only in case, spaces and punctuation."""
    # A survey may have both Q1_1 and Q11.
    return re.sub(
        r"(?<=\d)([\s_.-])(?=\d)|[\s_#*:.\ufeff-]", lambda mark: "_" * bool(mark[1]), name_key(name)
    )

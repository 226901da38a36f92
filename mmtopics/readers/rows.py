"""The rows below a table's header: one for each record, in order."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from mmtopics.errors import InputError, warn
from mmtopics.readers.header import Header, width_of

# Programs that choose these delimiters often quote nothing, since no cell holds one.
_SELDOM_IN_CELLS = "\t|"
_WHOLLY_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')
# What Qualtrics and SurveyMonkey put below their headings, where an answer would be.
_SUBHEADING = re.compile(
    r"""\{\s*["']ImportId["'].*|Response ?ID|(Start|Recorded) Date|Open-Ended Response"""
)
_NUMBER_OR_DATE = re.compile(r"[\W\d]*\d[\W\dTZ]*( [AP]M)?")
_MISSING = {"", "-", ".", "na", "n/a", "nan", "none", "null"}


class _Record(NamedTuple):
    # Its first line in the file, counted from 1.
    line: int
    cells: list[str]


def rows_of(text: str, header: Header) -> Iterator[list[str]]:
    """The rows that hold a document, each as wide as the header.

    A table of text keeps its empty rows, since a row's number may be its id.
    """
    records = _records(text, header)
    subheadings = _subheadings(records, header)
    # A header's padding is not counted, so that an unquoted list that spills into further columns
    # is still noticed.
    width, named_width = len(header.names), max(map(width_of, [header.names, *subheadings]))
    key = "bag" if "bag" in header.columns else "file"
    is_text = "text" in header.columns
    # Tables joined end to end repeat their headings, but a lone answer may be the heading's word.
    headings = subheadings if is_text and named_width == 1 else [header.names, *subheadings]
    records = [record for record in records if record.cells not in headings]
    if is_text:
        records = _of_text(records, named_width)
    for line, cells in records:
        cells += [""] * (width - len(cells))
        if any(cells[named_width:]):
            raise InputError(
                f"line {line} has more cells than the header has names; name every column, "
                f"and put quotes round any cell that holds {header.delimiter!r}"
            )
        if is_text or cells[header.columns[key]]:
            yield cells[:width]
        elif any(cells[column] for column in header.columns.values()):
            raise InputError(f"line {line} names no {key}; fill it in or remove the line")


def _records(text: str, header: Header) -> list[_Record]:
    """Parse the lines as CSV, unless each is a whole row already, so that its quotes are text."""
    lines = list(islice(io.StringIO(text, newline=""), header.end, None))
    delimiter, n_marks = header.delimiter, header.width - 1
    filled = (line for line in lines if line.strip())
    are_whole = delimiter in _SELDOM_IN_CELLS and all(
        line.count(delimiter) >= n_marks > 0 for line in filled
    )
    try:
        records = list(_quoted(lines, header, warns=not are_whole))
        if len(records) == len(lines) or not are_whole:
            return records
    except InputError as error:
        if "text" in header.columns and not n_marks:
            warn(f"each line is read as one text, since {error}")
        elif not are_whole:
            raise
    return [
        _Record(number, list(map(_unquoted, line.split(delimiter))) if line.strip(" \r\n") else [])
        for number, line in enumerate(lines, header.end + 1)
    ]


def _quoted(lines: Sequence[str], header: Header, *, warns: bool) -> Iterator[_Record]:
    # Without `strict`, one stray quote swallows the rest of the table.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    start, first = 0, header.end + 1
    try:
        for cells in reader:
            if warns and _look_like_rows(lines[start : reader.line_num], header):
                warns = False
                warn(
                    f"lines {first + start} to {header.end + reader.line_num} are read as one "
                    "row, since quotes join them; if they are several, remove those quotes"
                )
            is_blank = not lines[start].strip(" \r\n")
            yield _Record(first + start, [] if is_blank else [cell.strip() for cell in cells])
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {first + start} is not valid CSV ({error}); check its quotes"
        ) from error


def _look_like_rows(lines: Sequence[str], header: Header) -> bool:
    """Whether the lines of one record could each be a row. One comma in each shows little."""
    if len(lines) < 2:
        return False
    counts = [line.count(header.delimiter) for line in lines if line.strip()]
    if header.delimiter in _SELDOM_IN_CELLS:
        return all(counts)
    return set(counts) == {len(header.names) - 1} and sum(counts) > 2


def _unquoted(cell: str) -> str:
    found = _WHOLLY_QUOTED.fullmatch(cell)
    return (found[1].replace('""', '"') if found else cell).strip()


def _subheadings(records: list[_Record], header: Header) -> list[list[str]]:
    """A survey's further rows of headings. The questions' wording may lie above a marked one."""
    first = list(islice((record for record in records if any(record.cells)), 50))
    marked = (n for n, one in enumerate(first[:2], 1) if any(map(_SUBHEADING.fullmatch, one.cells)))
    n_rows = max(marked, default=0)
    if "text" in header.columns:
        _warn_of_headings(first[n_rows:], header)
    return [record.cells for record in first[:n_rows]]


def _warn_of_headings(records: Sequence[_Record], header: Header) -> None:
    """Warn if the first row has words in every column in which later rows have numbers or dates."""
    if len(records) < 3:
        return
    columns = zip(header.names, *(record.cells for record in records), strict=False)
    tops = {
        name: top
        for name, top, *rest in columns
        if top.casefold() not in _MISSING
        and 2 * sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in rest) > len(rest)
    }
    if tops and not any(map(_NUMBER_OR_DATE.fullmatch, tops.values())):
        name = max(tops, key=lambda name: len(tops[name]))
        warn(
            f"line {records[0].line} is read as a document, though it has {tops[name][:40]!r} "
            f"among the numbers of {name!r}; if the table has several header rows, keep only one"
        )


def _of_text(records: list[_Record], width: int) -> list[_Record]:
    """Leave out what only spaces a table. With one column, a blank line is an empty cell."""
    # pandas writes an empty cell that is alone in its row as "".
    while records and not any(records[-1].cells) and records[-1].cells != [""]:
        records.pop()
    if width > 1:
        return [record for record in records if record.cells]
    if blank := [record.line for record in records if not record.cells]:
        more = f", like {len(blank) - 1:,} more" * (len(blank) > 1)
        warn(f"line {blank[0]} is blank{more}, and is read as an empty text")
    return records

"""A CSV file or a workbook as a header and columns of text."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from mmtopics.errors import InputError
from mmtopics.io import workbook
from mmtopics.io.header import Header, find_header
from mmtopics.io.text import read_text

Columns = list[tuple[str, ...]]


@contextmanager
def sheet_of(
    path: Path, named: dict[str, str | None], extras: Sequence[str]
) -> Iterator[tuple[Header, Columns]]:
    """Read the table, as `find_header` says. An InputError in the block gets the file's name."""
    texts = workbook.sheets(path) if path.suffix.lower() in workbook.SUFFIXES else [read_text(path)]
    # A cell may hold a whole document.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        text, header = _only_table(texts, named, extras)
        if not (rows := list(_rows(text, header))):
            raise InputError("the table has a header but no rows")
        yield header, list(zip(*rows, strict=True))
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
    finally:
        csv.field_size_limit(limit)


def _only_table(
    texts: list[str], named: dict[str, str | None], extras: Sequence[str]
) -> tuple[str, Header]:
    """Find the one sheet that lists documents, and its header. Other sheets may hold notes."""
    found, faults = [], []
    for text in texts or [""]:
        try:
            found.append((text, find_header(text, named, extras)))
        except InputError as error:
            faults.append(error)
    if len(found) > 1:
        raise InputError(f"{len(found)} sheets list files; hide all but one")
    if not found:
        raise faults[0]
    return found[0]


def _rows(text: str, header: Header) -> Iterator[list[str]]:
    """The rows that hold a document, each as wide as the header."""
    lines = islice(io.StringIO(text, newline=""), header.line + 1, None)
    # Without `strict`, one stray quote swallows the rest of the table.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width = len(header.names)
    # Spreadsheets pad the header with empty cells. Those are not counted, so that an unquoted list
    # that spills into further columns is still noticed.
    named_width = max(column for column, name in enumerate(header.names) if name) + 1
    line, key = header.line + 2, "bag" if "bag" in header.columns else "file"
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if any(cells[named_width:]):
                raise InputError(
                    f"line {line} has more cells than the header has names; "
                    f"put quotes round any cell that holds {header.delimiter!r}"
                )
            if "text" in header.columns:
                # An empty text keeps its row, so that the results line up with the table.
                yield from [cells[:width]] * (any(cells) and cells[:width] != header.names)
            elif not cells[header.columns[key]]:
                if any(cells[column] for column in header.columns.values()):
                    raise InputError(f"line {line} names no {key}; fill it in or remove the line")
            elif cells[:width] != header.names:  # Tables joined end to end repeat the header.
                yield cells[:width]
            line = header.line + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV ({error}); check its quotes") from error

"""A CSV file or a workbook as a header and columns of text."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmtopics.errors import InputError
from mmtopics.io import workbook
from mmtopics.io.header import Header, find_header
from mmtopics.io.rows import rows_of
from mmtopics.io.text import read_text

Columns = list[tuple[str, ...]]


@contextmanager
def sheet_of(
    path: Path, named: dict[str, str | None], extras: Sequence[str]
) -> Iterator[tuple[Header, Columns]]:
    """Read the table, as `find_header` says. An InputError in the block gets the file's name."""
    if path.suffix.lower() in workbook.SUFFIXES:
        texts = workbook.sheets(path)
    else:  # On Windows, Python's csv module often writes the return twice.
        texts = [read_text(path).replace("\r\r\n", "\n")]
    # A cell may hold a whole document.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        text, header = _only_table(texts, named, extras)
        if not (rows := list(rows_of(text, header))):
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

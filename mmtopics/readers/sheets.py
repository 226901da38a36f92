"""A CSV file or a workbook as a header and columns of text."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mmtopics.corpus.recipes import Remembered
from mmtopics.errors import InputError, warn
from mmtopics.readers import workbook
from mmtopics.readers.header import Header, find_header
from mmtopics.readers.rows import rows_of
from mmtopics.readers.text import read_text
from mmtopics.readers.words import separator_like, split_lists

Columns = list[tuple[str, ...]]
_Numbers = TypeVar("_Numbers")


@dataclass
class Sheet:
    """A table that is being read. `noted` gathers what a model should remember of that."""

    header: Header
    columns: Columns
    remembered: Remembered
    noted: dict[str, Any] = field(default_factory=dict)

    def cells(self, role: str) -> tuple[str, ...]:
        """The column that has this role."""
        return self.columns[self.header.columns[role]]

    def note_heading(self, role: str) -> None:
        """Note which column has this role."""
        self.noted[f"{role}_column"] = self.header.names[self.header.columns[role]]

    def lists(self, role: str, separator: str | None) -> list[list[str]] | None:
        """Each row's labels or tags, or None if the table has no such column."""
        if role not in self.header.columns:
            return None
        self.note_heading(role)
        key, cells = f"{role}_separator", self.cells(role)
        if separator is None:
            separator = self.remembered.get(key) or self.remembered.get("separator")
        lists = split_lists(cells, separator)
        self.noted[key] = separator or separator_like(cells, lists)
        return lists

    def extras(
        self, asked: Sequence[str], parse: Callable[[str, Sequence[str]], _Numbers]
    ) -> dict[str, _Numbers]:
        """Parse each column of extras. One that is only remembered may be a response to predict."""
        found = {}
        for role in self.header.columns:
            if (name := role.removeprefix("extra ")) == role:
                continue
            try:
                found[name] = parse(name, self.cells(role))
            except InputError as error:
                if name in asked:
                    raise
                if any(self.cells(role)):
                    warn(f"left out a column that training had: {error}")
        self.noted["extra_columns"] = list(found) or None
        return found


@contextmanager
def sheet_of(
    path: Path, named: dict[str, str | None], extras: Sequence[str], remembered: Remembered | None
) -> Iterator[Sheet]:
    """Read the table, as `find_header` says. An InputError in the block gets the file's name."""
    if path.suffix.lower() in workbook.SUFFIXES:
        texts = workbook.sheets(path)
    else:  # On Windows, Python's csv module often writes the return twice.
        texts = [read_text(path).replace("\r\r\n", "\n")]
    # A cell may hold a whole document.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        text, header = _only_table(texts, named, extras, remembered or {})
        if not (rows := list(rows_of(text, header))):
            raise InputError("the table has a header but no rows")
        yield Sheet(header, list(zip(*rows, strict=True)), remembered or {})
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
    finally:
        csv.field_size_limit(limit)


def _only_table(
    texts: list[str], named: dict[str, str | None], extras: Sequence[str], remembered: Remembered
) -> tuple[str, Header]:
    """Find the one sheet that lists documents, and its header. Other sheets may hold notes."""
    found, faults = [], []
    for text in texts or [""]:
        try:
            found.append((text, find_header(text, named, extras, remembered)))
        except InputError as error:
            faults.append(error)
    if len(found) > 1:
        raise InputError(f"{len(found)} sheets list files; hide all but one")
    if not found:
        raise faults[0]
    return found[0]

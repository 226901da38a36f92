"""A CSV file, a workbook or a file of records as a header and columns of text."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mmtopics.corpus.recipes import Remembered
from mmtopics.errors import InputError, warn
from mmtopics.readers import records, workbook
from mmtopics.readers.extra_columns import kind_of_column
from mmtopics.readers.header import Header, find_header, with_roles
from mmtopics.readers.rows import rows_of
from mmtopics.readers.text import read_text
from mmtopics.readers.words import separator_like, split_lists

Columns = list[tuple[str, ...]]
_Values = TypeVar("_Values")


@dataclass
class Sheet:
    """A table that is being read. `noted` gathers what a model should remember of that."""

    header: Header
    columns: Columns
    remembered: Remembered
    noted: dict[str, Any] = field(default_factory=dict)
    # False where an empty row may only space the table.
    has_only_records: bool = False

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

    def extras(self, asked: Sequence[str], parse: Callable[..., _Values]) -> dict[str, _Values]:
        """Call `parse(name, cells, kind=)` on each column of extras.

        One that is only remembered may be a response to predict, so it may have gaps.
        """
        found, kinds = {}, dict(self.remembered.get("extra_kinds", {}))
        for role in self.header.columns:
            if (name := role.removeprefix("extra ")) == role:
                continue
            kinds[name] = kind_of_column(self.cells(role), kinds.get(name))
            try:
                found[name] = parse(name, self.cells(role), kind=kinds[name])
            except InputError as error:
                if name in (*asked, *self.remembered.get("covariates", ())):
                    raise
                if any(self.cells(role)):
                    warn(f"left out a column that training had: {error}")
        self.noted |= {"extra_columns": list(found) or None, "extra_kinds": kinds or None}
        return found


@contextmanager
def sheet_of(
    path: Path, named: dict[str, str | None], extras: Sequence[str], remembered: Remembered | None
) -> Iterator[Sheet]:
    """Read the table, as `find_header` says. An InputError in the block gets the file's name."""
    source = records.read_records(path) if records.holds_records(path) else _texts(path)
    given = named, extras, remembered or {}
    # A cell may hold a whole document.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield _of_text(source, *given) if isinstance(source, list) else _of_records(source, *given)
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
    finally:
        csv.field_size_limit(limit)


def _texts(path: Path) -> list[str]:
    if path.suffix.lower() in workbook.SUFFIXES:
        return workbook.sheets(path)
    # On Windows, Python's csv module often writes the return twice.
    return [read_text(path).replace("\r\r\n", "\n")]


def _of_text(
    texts: list[str], named: dict[str, str | None], extras: Sequence[str], remembered: Remembered
) -> Sheet:
    text, header = _only_table(texts, named, extras, remembered)
    if not (rows := list(rows_of(text, header))):
        raise InputError("the table has a header but no rows")
    return Sheet(header, list(zip(*rows, strict=True)), remembered)


def _of_records(
    table: records.Table,
    named: dict[str, str | None],
    extras: Sequence[str],
    remembered: Remembered,
) -> Sheet:
    """Records name their own fields, so nothing need be searched for."""
    header = with_roles(Header(0, 1, ",", table.names, {}), named, extras, remembered)
    # Beside text, only the named columns are read. Another may hold a vector in every row.
    read = header.columns.values() if "text" in header.columns else range(len(table.names))
    blank = ("",) * table.n_rows
    columns = [table.cells(name) if at in read else blank for at, name in enumerate(table.names)]
    marked = (role for role, at in header.columns.items() if table.names[at] in table.categorical)
    kinds = {
        role.removeprefix("extra "): "categories" for role in marked if role.startswith("extra ")
    }
    remembered = {**remembered, "extra_kinds": kinds | remembered.get("extra_kinds", {})}
    return Sheet(header, columns, remembered, has_only_records=True)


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

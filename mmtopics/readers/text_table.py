"""A table whose rows are documents of text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mmtopics.corpus import Corpus
from mmtopics.corpus.recipes import Remembered, with_reading
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.readers.extra_columns import values_in
from mmtopics.readers.sheets import Sheet, sheet_of
from mmtopics.readers.tokeniser import common_words, words_of


def read_text_table(
    path: Path,
    *,
    text_column: str,
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
    min_count: int | None = None,
    extra_columns: Sequence[str] | None = None,
    remembered: Remembered | None = None,
) -> Corpus:
    """Make each row a document of its words. `file_column` gives the ids; else they count from 1.

    Only the columns that are named or remembered are read. `min_count` applies to the words.
    """
    named = {"text": text_column, "file": file_column, "label": label_column, "tag": tag_column}
    with sheet_of(path, named, extra_columns or (), remembered) as sheet:
        rows = _filled_rows(sheet)
        sheet.columns = [tuple(cells[row] for row in rows) for cells in sheet.columns]
        sheet.note_heading("text")
        ids = _ids(sheet, rows)
        words = common_words(words_of(sheet.cells("text")), min_count or 1)
        if not any(words) and remembered is None:
            raise InputError(f"the column {text_column!r} has no words, apart from stop words")
        labels, tags = (sheet.lists(role, separator) for role in ("label", "tag"))
        extras = sheet.extras(extra_columns or (), partial(values_in, ids=ids))
        corpus = Corpus.from_counts(words, labels, tags, ids=ids, extras=extras)
        return replace(corpus, recipe=with_reading(None, sheet.noted))


def _ids(sheet: Sheet, rows: Sequence[int]) -> Sequence[str]:
    if "file" in sheet.header.columns:
        sheet.note_heading("file")
        return sheet.cells("file")
    if heading := sheet.remembered.get("file_column"):
        warn(f"the ids count from 1, since there is no {heading!r} column as there was in training")
    return [str(row + 1) for row in rows]


def _filled_rows(sheet: Sheet) -> Sequence[int]:
    """The rows that are documents. In a table of one column, an empty row is an empty text."""
    header, columns = sheet.header, sheet.columns
    if header.width == 1 or sheet.has_only_records:
        return range(len(columns[0]))
    are_filled = list(map(any, zip(*columns, strict=True)))
    empty = [str(row + 1) for row, is_filled in enumerate(are_filled) if not is_filled]
    if empty and "file" not in header.columns:
        warn(f"left out {counted(len(empty), 'empty row')}, so the ids skip {listing(empty, 3)}")
    return [row for row, is_filled in enumerate(are_filled) if is_filled]

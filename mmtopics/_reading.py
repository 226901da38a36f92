"""From a path to a corpus: choose the reader, then describe the pictures."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmtopics._progress import progress
from mmtopics.corpus import Corpus, Counts, Skipped
from mmtopics.corpus.joining import join_mapped
from mmtopics.corpus.sharded import Documents, ShardedCorpus, shards
from mmtopics.corpus.stored import is_stored, open_corpus, write_corpus
from mmtopics.errors import InputError, counted, warn
from mmtopics.features.cache import describe_all
from mmtopics.features.extractor import Extractor, Regions
from mmtopics.features.parallel import map_pictures
from mmtopics.features.pictures import check_picture
from mmtopics.features.recipes import extractor_for
from mmtopics.io.mulan import read_arff
from mmtopics.io.table import Item, read_table

_WORKBOOK_SUFFIXES = {".numbers", ".ods", ".xls", ".xlsm", ".xlsx"}
_PICTURE_SUFFIXES = {".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


_PART = 128

Features = str | Mapping[str, Any]


class Columns(NamedTuple):
    """How a table is read."""

    file_column: str | None = None
    label_column: str | None = None
    tag_column: str | None = None
    separator: str | None = None


class Entry(NamedTuple):
    """A document's id and words, spelled as in the corpus."""

    id: str
    labels: tuple[str, ...]
    tags: tuple[str, ...]


class Listing(NamedTuple):
    """What a corpus would hold, and what it would leave out."""

    documents: list[Entry]
    skipped: list[Skipped]


def read_corpus(
    path: str | os.PathLike[str],
    *,
    features: Features = "sift",
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
    verbose: bool = False,
) -> Corpus:
    """Read a table of pictures as region vectors, or a Mulan ARFF file as word counts.

    `features` is "sift", "opponent-sift" or "dinov2", a dict of a `name` and settings, or the
    `recipe` of another corpus. The column options name the table's headings, and each character of
    `separator` splits the labels or tags within a cell.
    Unreadable pictures are left out with a DataWarning, and listed in the corpus's `skipped`.
    """
    columns = Columns(file_column, label_column, tag_column, separator)
    found = read_documents(Path(path), features, columns, verbose)
    return found.load() if isinstance(found, ShardedCorpus) else found


def read_documents(path: Path, features: Features, columns: Columns, verbose: bool) -> Documents:
    """Like `read_corpus`, but a corpus that is stored on disk stays there."""
    extractor, source = extractor_for(features), _read_source(path, columns)
    if isinstance(source, list):
        return _without_unused_words(join_mapped(_described(path, source, extractor, verbose)))
    return source


def extract(
    path: Path, out: Path, features: Features, columns: Columns, verbose: bool
) -> ShardedCorpus:
    """Write the data to a corpus on disk, holding one shard at a time."""
    extractor, source = extractor_for(features), _read_source(path, columns)
    parts = _described(path, source, extractor, verbose) if isinstance(source, list) else source
    return write_corpus(out, parts)


def _described(
    path: Path, items: list[Item], extractor: Extractor, verbose: bool
) -> Iterator[Corpus]:
    """The pictures in parts, whose last lists the unreadable ones."""
    labels, tags = _words(items)
    skipped: list[Skipped] = []
    kept: dict[int, Regions] = {}

    def part(last: bool) -> Corpus:
        rows, (vectors, boxes, wholes, places) = (
            np.array(list(kept)),
            zip(*kept.values(), strict=True),
        )
        return Corpus(
            ids=tuple(items[row].id for row in rows),
            offsets=np.cumsum([0, *map(len, boxes)]),
            regions=np.concatenate(vectors),
            repeats=np.ones(sum(map(len, boxes)), np.int64),
            labels=labels.take(rows),
            tags={} if tags is None else {"tags": tags.take(rows)},
            boxes=np.concatenate(boxes),
            places=None if places[0] is None else np.concatenate(places),
            picture_vectors=None if wholes[0] is None else np.stack(wholes),
            recipe=extractor.recipe,
            paths=tuple(items[row].path for row in rows),
            skipped=tuple(skipped) if last else (),
        )

    with progress("describing pictures", len(items), shown=verbose) as report:
        for row, result in enumerate(describe_all(extractor, [item.path for item in items])):
            if isinstance(result, str):
                skipped.append(Skipped(items[row].id, result))
            else:
                if len(kept) == _PART:
                    yield part(last=False)
                    kept.clear()
                kept[row] = result
            report(row + 1)
    if not kept:
        raise InputError(
            f"{path}: no picture could be read: {_reasons(skipped)}; "
            "paths are relative to the table's folder"
        )
    if skipped:
        warn(f"skipped {len(skipped):,} of {counted(len(items), 'picture')}: {_reasons(skipped)}")
    yield part(last=True)


def _without_unused_words(corpus: Corpus) -> Corpus:
    """Those that only unreadable pictures had."""

    def used(counts: Counts) -> Counts:
        columns = np.flatnonzero(counts.word_totals())
        return Counts(counts.matrix[:, columns], tuple(counts.words[j] for j in columns.tolist()))

    tags = {name: used(counts) for name, counts in corpus.tags.items()}
    return replace(corpus, labels=used(corpus.labels), tags=tags)


def read_listing(path: str | os.PathLike[str], **columns: str | None) -> Listing:
    """What `read_corpus` would keep and skip, without extracting features."""
    source = _read_source(Path(path), Columns(**columns))
    if not isinstance(source, list):
        rows = (_entries(s.ids, s.labels, s.tags.get("tags")) for s in shards(source))
        return Listing(list(chain.from_iterable(rows)), list(source.skipped))
    results = map_pictures(check_picture, [item.path for item in source])
    items, skipped = _partition(source, results)
    return Listing(_entries([item.id for item in items], *_words(items)), skipped)


def _read_source(path: Path, columns: Columns) -> Documents | list[Item]:
    """A finished corpus, or the pictures that one is to be made from."""
    suffix = path.suffix.lower()
    if suffix == ".arff" or is_stored(path):
        if any(columns):
            raise InputError(f"{path}: column and separator options are for tables; leave them out")
        return open_corpus(path) if is_stored(path) else read_arff(path)
    if path.is_dir() or suffix in _PICTURE_SUFFIXES:
        raise InputError(f"{path}: not a table; list the pictures in a CSV with a 'file' column")
    if suffix in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: workbooks cannot be read; save the sheet as CSV UTF-8")
    return read_table(path, **columns._asdict())


def _partition(items: list[Item], results: Sequence[object]) -> tuple[list[Item], list[Skipped]]:
    pairs = list(zip(items, results, strict=True))
    return (
        [item for item, result in pairs if not isinstance(result, str)],
        [Skipped(item.id, result) for item, result in pairs if isinstance(result, str)],
    )


def _reasons(skipped: list[Skipped], most: int = 3) -> str:
    shown = ", ".join(f"{entry.id!r}: {entry.reason}" for entry in skipped[:most])
    return shown if len(skipped) <= most else f"{shown}, and {len(skipped) - most:,} more"


def _words(items: list[Item]) -> tuple[Counts, Counts | None]:
    labels = Counts.of([item.labels for item in items], what="labels")
    if all(item.tags is None for item in items):
        return labels, None
    return labels, Counts.of([item.tags or [] for item in items], what="tags")


def _entries(ids: Sequence[str], labels: Counts, tags: Counts | None) -> list[Entry]:
    tags = Counts.empty(len(ids)) if tags is None else tags
    return list(map(Entry, ids, _named_rows(labels), _named_rows(tags)))


def _named_rows(counts: Counts) -> list[tuple[str, ...]]:
    names = counts.words
    return [tuple(names[column] for column in row) for row in counts.matrix.tolil().rows]

"""From a path to a corpus: choose the reader, then describe the pictures."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmtopics._progress import progress
from mmtopics.corpus import Corpus, Counts, Skipped
from mmtopics.errors import InputError, counted, warn
from mmtopics.features.cache import describe_all
from mmtopics.features.extractor import Regions
from mmtopics.features.parallel import map_pictures
from mmtopics.features.pictures import check_picture
from mmtopics.features.recipes import extractor_for
from mmtopics.features.spool import spool
from mmtopics.io.mulan import read_arff
from mmtopics.io.table import Item, read_table

_WORKBOOK_SUFFIXES = {".numbers", ".ods", ".xls", ".xlsm", ".xlsx"}
_PICTURE_SUFFIXES = {".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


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
    features: str | Mapping[str, Any] = "sift",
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
    extractor = extractor_for(features)
    source = _read_source(Path(path), file_column, label_column, tag_column, separator)
    if isinstance(source, Corpus):
        return source
    results: list[Regions | str] = []

    def described() -> Iterator[np.ndarray]:
        with progress("describing pictures", len(source), shown=verbose) as report:
            for result in describe_all(extractor, [item.path for item in source]):
                if not isinstance(result, str):
                    yield result.vectors
                    result = result._replace(vectors=np.empty(0, np.float16))
                results.append(result)
                report(len(results))

    vectors = spool(described())
    items, skipped = _partition(source, results)
    if vectors is None:
        raise InputError(
            f"{path}: no picture could be read: {_reasons(skipped)}; "
            "paths are relative to the table's folder"
        )
    if skipped:
        warn(f"skipped {len(skipped):,} of {counted(len(source), 'picture')}: {_reasons(skipped)}")
    _, boxes, wholes, places = zip(
        *(found for found in results if not isinstance(found, str)), strict=True
    )
    labels, tags = _words(items)
    return Corpus(
        ids=tuple(item.id for item in items),
        offsets=np.cumsum([0, *map(len, boxes)]),
        regions=vectors,
        repeats=np.ones(len(vectors), np.int64),
        labels=labels,
        tags={} if tags is None else {"tags": tags},
        boxes=np.concatenate(boxes),
        places=None if places[0] is None else np.concatenate(places),
        picture_vectors=None if wholes[0] is None else np.stack(wholes),
        recipe=extractor.recipe,
        paths=tuple(item.path for item in items),
        skipped=tuple(skipped),
    )


def read_listing(
    path: str | os.PathLike[str],
    *,
    file_column: str | None = None,
    label_column: str | None = None,
    tag_column: str | None = None,
    separator: str | None = None,
) -> Listing:
    """What `read_corpus` would keep and skip, without extracting features."""
    source = _read_source(Path(path), file_column, label_column, tag_column, separator)
    if isinstance(source, Corpus):
        return Listing(_entries(source.ids, source.labels, None), [])
    results = map_pictures(check_picture, [item.path for item in source])
    items, skipped = _partition(source, results)
    return Listing(_entries([item.id for item in items], *_words(items)), skipped)


def _read_source(
    path: Path,
    file_column: str | None,
    label_column: str | None,
    tag_column: str | None,
    separator: str | None,
) -> Corpus | list[Item]:
    """A finished corpus, or the pictures that one is to be made from."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in _PICTURE_SUFFIXES:
        raise InputError(f"{path}: not a table; list the pictures in a CSV with a 'file' column")
    if suffix in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: workbooks cannot be read; save the sheet as CSV UTF-8")
    if suffix == ".arff":
        if any((file_column, label_column, tag_column, separator)):
            raise InputError(f"{path}: column and separator options are for tables; leave them out")
        return read_arff(path)
    return read_table(
        path,
        file_column=file_column,
        label_column=label_column,
        tag_column=tag_column,
        separator=separator,
    )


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

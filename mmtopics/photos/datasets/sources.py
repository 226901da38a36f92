"""Choosing the reader of some pictures from their path."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mmtopics.corpus.sharded import Documents
from mmtopics.errors import DataWarning, InputError, listing, warn
from mmtopics.photos.datasets import coco, folder, label_files, review, yolo
from mmtopics.photos.datasets.keywords import with_keywords
from mmtopics.photos.datasets.table import read_table
from mmtopics.photos.item import Item, Source, relative_id
from mmtopics.photos.media.files import MEDIA_SUFFIXES
from mmtopics.readers.header import NoFileColumnError
from mmtopics.readers.sources import (
    COLUMNS,
    Reading,
    holds_documents,
    opened,
    read_documents,
    to_remember,
    warn_if_untagged,
)
from mmtopics.readers.tokeniser import common_words


def read_source(path: Path, reading: Reading, *, labelled: bool = True) -> Documents | Source:
    """Read a ready corpus, or else list the pictures and videos to make one from."""
    if reading.labels_from not in (None, *folder.LABELS_FROM):
        raise InputError(f"--labels-from takes one of {listing(folder.LABELS_FROM)}")
    if holds_documents(path, reading):
        return read_documents(path, reading)
    try:
        with opened(path, reading) as own:
            source = _listed(path, own, labelled)
    except NoFileColumnError as error:
        if path.is_dir() or not error.is_of_bags:
            raise
        return read_documents(path, reading)
    warn_if_untagged(path, own, any(item.tags is not None for item in source.items))
    items = _final_items(source, own)
    return source._replace(items=items, reading=to_remember(source.reading, own))


def _final_items(source: Source, reading: Reading) -> list[Item]:
    """The items after any review's decisions, and without rare labels."""
    items = review.applied(source.items) if source.kind == review.KIND else source.items
    if reading.review is not None:
        if Path(reading.review).suffix.lower() == ".html":
            raise InputError(f"{reading.review} is the page; press Save table in it, and give that")
        decisions = read_table(Path(reading.review))
        if decisions.kind != review.KIND:
            raise InputError(
                f"{reading.review}: no 'decision' column; save it from the review page"
            )
        items = review.reviewed(items, decisions.items)
    if reading.min_count and reading.min_count > 1:
        common = common_words([item.labels for item in items], reading.min_count)
        items = [item._replace(labels=own) for item, own in zip(items, common, strict=True)]
    return items


def _listed(path: Path, reading: Reading, labelled: bool) -> Source:
    if path.suffix.lower() in yolo.CONFIGURATION_SUFFIXES and not path.is_dir():
        return _folder(path.parent, reading, labelled)
    return _folder(path, reading, labelled) if path.is_dir() else _file(path, reading)


def _folder(path: Path, reading: Reading, labelled: bool) -> Source:
    reading.allow_only(path, "labels_from", "separator", "min_count", "review")
    if reading.labels_from in (None, "annotations") and (file := coco.find_coco(path)):
        return _file(file, reading._replace(labels_from=None))
    separator = reading.separator or reading.recalled("separator")
    read = partial(folder.read_folder, path, separator=separator, labelled=labelled)
    read = partial(read, **reading.only("min_count", "remembered"))
    source = None
    if reading.labels_from is None and reading.recalled("labels_from"):
        source = _if_labelled(read, reading.recalled("labels_from"))
    source = source or read(reading.labels_from)
    return source._replace(reading=reading.only("labels_from", "separator"))


def _if_labelled(read: Callable[[str], Source], labels_from: str) -> Source | None:
    """A folder as training's was read, or None, without warnings, if that gives it no labels."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", DataWarning)
        source = read(labels_from)
    if not any(item.labels for item in source.items):
        return None
    for one in said:
        warn(str(one.message))
    return source


def _file(path: Path, reading: Reading) -> Source:
    """Read one picture, table or annotation file, by its suffix and the options given."""
    suffix, always = path.suffix.lower(), ("min_count", "review")
    if suffix in MEDIA_SUFFIXES:
        reading.allow_only(path, "separator", *always)
        item = Item(relative_id(path, path.parent), path, [])
        separator = reading.separator or reading.recalled("separator")
        return Source("one file", with_keywords([item], separator))
    columns = ("min_count",) if suffix in label_files.RECORDS else COLUMNS
    reading.allow_only(path, "pictures", *columns, *always)
    return _label_file(path, reading, reading.only(*columns, "remembered"))


def _label_file(path: Path, reading: Reading, options: dict[str, Any]) -> Source:
    """Read a file that lists pictures. Where training's lay is the last place to look for them.

    New pictures often lie elsewhere, and have the same names.
    """
    pictures = None if reading.pictures is None else Path(reading.pictures)
    source = label_files.read_label_file(path, pictures, **options)
    if pictures is not None:
        with suppress(ValueError):  # On Windows, no path leads to another drive.
            place = relative_id(pictures, path.parent)
            source = source._replace(reading={**source.reading, "pictures": place})
    elif (place := reading.recalled("pictures")) and (pictures := path.parent / place).is_dir():
        if any(os.path.exists(item.path) for item in source.items):
            return source
        warn(f"looked for the pictures in {pictures}, as in training; see --pictures")
        return label_files.read_label_file(path, pictures, **options)
    return source

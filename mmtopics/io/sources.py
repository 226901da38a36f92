"""Choosing the reader from the path."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mmtopics.corpus import Corpus
from mmtopics.corpus.recipes import Remembered, reading_in, with_reading
from mmtopics.corpus.sharded import Documents
from mmtopics.corpus.stored import is_stored, open_corpus
from mmtopics.errors import DataWarning, InputError, listing, warn
from mmtopics.io import coco, folder, label_files, lda_c, review, yolo
from mmtopics.io.bags import read_bags
from mmtopics.io.captions import common_words
from mmtopics.io.header import NoFileColumnError
from mmtopics.io.item import Item, Source, relative_id
from mmtopics.io.mulan import read_arff
from mmtopics.io.table import read_table
from mmtopics.io.text import encoded_in
from mmtopics.io.text_table import read_text_table
from mmtopics.media.files import MEDIA_SUFFIXES

_COLUMNS = "file_column", "label_column", "tag_column", "separator", "min_count", "extra_columns"
_OF_BAGS = "bag_column", "label_column", "tag_column", "separator", "min_count"
_OTHER_WORKBOOKS = {".numbers", ".ods", ".xls"}


class Reading(NamedTuple):
    """The options of `read_corpus` that say how the data is understood."""

    file_column: str | None = None
    label_column: str | None = None
    tag_column: str | None = None
    separator: str | None = None
    labels_from: str | None = None
    min_count: int | None = None
    review: str | Path | None = None
    extra_columns: Sequence[str] | None = None
    text_column: str | None = None
    bag_column: str | None = None
    pictures: str | Path | None = None
    encoding: str | None = None
    # If the documents are for a model: how its own were read. The options above win over that.
    remembered: Remembered | None = None

    def recalled(self, key: str) -> Any:
        """One entry of what is remembered, or None."""
        return (self.remembered or {}).get(key)

    def only(self, *names: str) -> dict[str, Any]:
        """These options, by name."""
        return {name: getattr(self, name) for name in names}

    def allow_only(self, path: Path, *names: str) -> None:
        """Raise InputError if an option is set that is not among `names`."""
        for name, value in self._asdict().items():
            if value is not None and name not in (*names, "encoding", "remembered"):
                raise InputError(f"{path}: {flag_of(name)} does not apply; leave it out")


def flag_of(option: str) -> str:
    """The command's flag for one of the options of `Reading`."""
    return f"--{option.replace('_', '-').replace('columns', 'column')}"


def is_finished(path: Path) -> bool:
    """Whether the path holds a ready corpus, so that no features need to be extracted."""
    return is_stored(path) if path.is_dir() else path.suffix.lower() in {".arff", *lda_c.SUFFIXES}


def read_source(path: Path, reading: Reading, *, labelled: bool = True) -> Documents | Source:
    """Read a ready corpus, or else list the pictures and videos to make one from."""
    if reading.remembered is not None:
        if (reading.min_count or 1) > 1:
            warn("--min-count is only for training; a model reads every word that it knows")
        reading = reading._replace(min_count=None if is_finished(path) else 1)
    with encoded_in(reading.encoding, reading.recalled("encoding")):
        source = _read(path, reading, labelled)
    if isinstance(source, Source):
        _warn_if_untagged(path, reading, any(item.tags is not None for item in source.items))
        items = _final_items(source, reading)
        return source._replace(items=items, reading=_to_remember(source.reading, reading))
    if isinstance(source, Corpus):
        _warn_if_untagged(path, reading, bool(source.tags))
        if noted := _to_remember(reading_in(source.recipe), reading):
            return replace(source, recipe=with_reading(None, noted))
    return source


def _warn_if_untagged(path: Path, reading: Reading, has_tags: bool) -> None:
    if (heading := reading.recalled("tag_column")) and not has_tags:
        warn(
            f"{path} gives no tags, which training had in the column {heading!r}; "
            "--tag-column names a table's tags"
        )


def _to_remember(noted: Remembered, reading: Reading) -> Remembered:
    """What a reader noted, on top of what was remembered already."""
    found = {**noted, "encoding": reading.encoding}
    return {**(reading.remembered or {}), **{k: own for k, own in found.items() if own is not None}}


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


def _read(path: Path, reading: Reading, labelled: bool) -> Documents | Source:
    if reading.labels_from not in (None, *folder.LABELS_FROM):
        raise InputError(f"--labels-from takes one of {listing(folder.LABELS_FROM)}")
    if reading.separator == "":
        raise InputError("the separator is empty; give a character such as ';'")
    if is_finished(path):
        reading.allow_only(path)
        is_arff = path.suffix.lower() == ".arff"
        return (open_corpus if path.is_dir() else read_arff if is_arff else lda_c.read_lda_c)(path)
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if path.suffix.lower() in yolo.CONFIGURATION_SUFFIXES and not path.is_dir():
        return _folder(path.parent, reading, labelled)
    return _folder(path, reading, labelled) if path.is_dir() else _file(path, reading)


def _folder(path: Path, reading: Reading, labelled: bool) -> Source:
    reading.allow_only(path, "labels_from", "separator", "min_count", "review")
    if reading.labels_from in (None, "annotations") and (file := coco.find_coco(path)):
        return _file(file, reading._replace(labels_from=None))  # type: ignore[return-value]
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


def _file(path: Path, reading: Reading) -> Corpus | Source:
    """Read one picture, table or annotation file, by its suffix and the options given."""
    suffix, always = path.suffix.lower(), ("min_count", "review")
    if suffix in MEDIA_SUFFIXES:
        from mmtopics.io.keywords import with_keywords

        reading.allow_only(path, "separator", *always)
        item = Item(relative_id(path, path.parent), path, [])
        return Source(
            "one file", with_keywords([item], reading.separator or reading.recalled("separator"))
        )
    if suffix == ".model":
        raise InputError(f"{path} is a model; DATA is a folder, a table or a data set")
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    is_table = not label_files.holds_records(path)
    if text_column := reading.text_column or (is_table and reading.recalled("text_column")):
        reading.allow_only(path, "text_column", *_COLUMNS)
        return read_text_table(
            path, text_column=text_column, **reading.only(*_COLUMNS, "remembered")
        )
    if not (reading.bag_column or (is_table and reading.recalled("bag_column"))):
        columns = _COLUMNS if is_table else ("min_count",)
        reading.allow_only(path, "pictures", *columns, *always)
        try:
            return _label_file(path, reading, reading.only(*columns, "remembered"))
        except NoFileColumnError as error:
            if not error.is_of_bags:
                raise
    reading.allow_only(path, *_OF_BAGS)
    return read_bags(path, **reading.only(*_OF_BAGS, "remembered"))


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

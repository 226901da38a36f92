"""Choosing the reader from the path."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmtopics.corpus.sharded import Documents
from mmtopics.corpus.stored import is_stored, open_corpus
from mmtopics.errors import InputError, listing
from mmtopics.io import annotations, coco, folder, lda_c, review
from mmtopics.io.captions import common_words
from mmtopics.io.item import Item, Source, relative_id
from mmtopics.io.mulan import read_arff
from mmtopics.io.table import read_table
from mmtopics.io.text_table import read_text_table
from mmtopics.media.files import MEDIA_SUFFIXES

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

    def allow_only(self, path: Path, *names: str) -> None:
        """Raise InputError if an option is set that is not among `names`."""
        for name, value in self._asdict().items():
            if value is not None and name not in names:
                raise InputError(f"{path}: {flag_of(name)} does not apply; leave it out")


def flag_of(option: str) -> str:
    """The command's flag for one of the options of `Reading`."""
    return f"--{option.replace('_', '-').replace('columns', 'column')}"


def is_finished(path: Path) -> bool:
    """Whether the path holds a ready corpus, so that no features need to be extracted."""
    return is_stored(path) if path.is_dir() else path.suffix.lower() in {".arff", *lda_c.SUFFIXES}


def read_source(path: Path, reading: Reading, *, labelled: bool = True) -> Documents | Source:
    """Read a ready corpus, or else list the pictures and videos to make one from."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if is_finished(path):
        reading.allow_only(path)
        reader = (
            open_corpus if path.is_dir() else read_arff if suffix == ".arff" else lda_c.read_lda_c
        )
        return reader(path)
    if reading.text_column is not None and not path.is_dir():
        unused = "labels_from", "review"
        options = {name: value for name, value in reading._asdict().items() if name not in unused}
        reading.allow_only(path, *options)
        _require_separator(reading)
        return read_text_table(path, **options)
    source = _files(path, suffix, reading, labelled)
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
    if reading.min_count:
        common = common_words([item.labels for item in items], reading.min_count)
        items = [item._replace(labels=own) for item, own in zip(items, common, strict=True)]
    return source._replace(items=items)


def _require_separator(reading: Reading) -> None:
    if reading.separator == "":
        raise InputError("the separator is empty; give a character such as ';'")


def _files(path: Path, suffix: str, reading: Reading, labelled: bool) -> Source:
    always = "min_count", "review"
    if reading.labels_from not in (None, *folder.LABELS_FROM):
        raise InputError(f"--labels-from takes one of {listing(folder.LABELS_FROM)}")
    _require_separator(reading)
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if path.is_dir():
        reading.allow_only(path, "labels_from", "separator", *always)
        if reading.labels_from in (None, "annotations") and (file := coco.find_coco(path)):
            reading.allow_only(path, "labels_from", *always)
            return _from_json(file, reading)
        return folder.read_folder(path, reading.labels_from, reading.separator, labelled=labelled)
    if suffix in MEDIA_SUFFIXES:
        from mmtopics.io.keywords import with_keywords

        reading.allow_only(path, "separator", *always)
        item = Item(relative_id(path, path.parent), path, [])
        return Source("one file", with_keywords([item], reading.separator))
    if suffix in annotations.SUFFIXES:
        reading.allow_only(path, *always)
        return _from_json(path, reading) if suffix == ".json" else _one_annotation(path)
    if suffix == ".model":
        raise InputError(f"{path} is a model; DATA is a folder, a table or a data set")
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    unused = "labels_from", "review", "text_column"
    columns = {name: value for name, value in reading._asdict().items() if name not in unused}
    reading.allow_only(path, *columns, *always)
    return read_table(path, **columns)


def _from_json(path: Path, reading: Reading) -> Source:
    content = annotations.read_json(path)
    if isinstance(content, dict) and "images" in content:
        return coco.read_coco(path, content, reading.min_count)
    return _one_annotation(path)


def _one_annotation(path: Path) -> Source:
    source = annotations.read_annotations([path], path.parent)
    if not source.items:
        reason = source.skipped[0].reason if source.skipped else "not COCO, PASCAL VOC or LabelMe"
        raise InputError(f"{path}: {reason}")
    return source

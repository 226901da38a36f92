"""Choosing the reader from the path."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents
from mmtopics.corpus.stored import is_stored, open_corpus
from mmtopics.errors import InputError, listing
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

    def only(self, *names: str) -> dict[str, Any]:
        """These options, by name."""
        return {name: getattr(self, name) for name in names}

    def allow_only(self, path: Path, *names: str) -> None:
        """Raise InputError if an option is set that is not among `names`."""
        for name, value in self._asdict().items():
            if value is not None and name not in (*names, "encoding"):
                raise InputError(f"{path}: {flag_of(name)} does not apply; leave it out")


def flag_of(option: str) -> str:
    """The command's flag for one of the options of `Reading`."""
    return f"--{option.replace('_', '-').replace('columns', 'column')}"


def is_finished(path: Path) -> bool:
    """Whether the path holds a ready corpus, so that no features need to be extracted."""
    return is_stored(path) if path.is_dir() else path.suffix.lower() in {".arff", *lda_c.SUFFIXES}


def read_source(path: Path, reading: Reading, *, labelled: bool = True) -> Documents | Source:
    """Read a ready corpus, or else list the pictures and videos to make one from."""
    with encoded_in(reading.encoding):
        source = _read(path, reading, labelled)
    if not isinstance(source, Source):
        return source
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
    options = reading.only("labels_from", "separator", "min_count")
    return folder.read_folder(path, labelled=labelled, **options)


def _file(path: Path, reading: Reading) -> Corpus | Source:
    """Read one picture, table or annotation file, by its suffix and the options given."""
    suffix, always = path.suffix.lower(), ("min_count", "review")
    if suffix in MEDIA_SUFFIXES:
        from mmtopics.io.keywords import with_keywords

        reading.allow_only(path, "separator", *always)
        item = Item(relative_id(path, path.parent), path, [])
        return Source("one file", with_keywords([item], reading.separator))
    if suffix == ".model":
        raise InputError(f"{path} is a model; DATA is a folder, a table or a data set")
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    if reading.text_column is not None:
        reading.allow_only(path, "text_column", *_COLUMNS)
        return read_text_table(path, **reading.only("text_column", *_COLUMNS))
    if reading.bag_column is None:
        columns = ("min_count",) if label_files.holds_records(path) else _COLUMNS
        reading.allow_only(path, "pictures", *columns, *always)
        pictures = None if reading.pictures is None else Path(reading.pictures)
        try:
            return label_files.read_label_file(path, pictures, **reading.only(*columns))
        except NoFileColumnError as error:
            if not error.is_of_bags:
                raise
    reading.allow_only(path, *_OF_BAGS)
    return read_bags(path, **reading.only(*_OF_BAGS))

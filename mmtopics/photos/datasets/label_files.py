"""Files that label many pictures: reading one, and finding those that lie in a folder."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmtopics._utils.files import start_of
from mmtopics.corpus import Skipped
from mmtopics.corpus.names import union
from mmtopics.errors import DataWarning, InputError, listing, warn
from mmtopics.photos.datasets import annotations, coco, records
from mmtopics.photos.datasets.finding import with_pictures
from mmtopics.photos.datasets.review import KIND as REVIEW
from mmtopics.photos.datasets.table import read_table
from mmtopics.photos.item import Item, Source, relative_id
from mmtopics.photos.media.files import MEDIA_SUFFIXES
from mmtopics.readers import workbook

_TABLES = {".csv", ".tsv", *workbook.SUFFIXES}
RECORDS = {".json", ".xml", *records.LINES_SUFFIXES}
# Those that may hold labels in some form that is not read.
_OTHERS = {".txt", ".parquet", ".mat", ".tfrecord", ".yaml", ".yml", ".xls", ".ods", ".pkl"}
# What this program writes, and Kaggle's empty form for predictions, are not labels to learn from.
_OUR_HEADER = re.compile(
    rb"id\W+(rank|x|tag|start|topic)\W|id\W+label\W+(proportion|action)|label\W+decision"
)
_NOT_TRUTH = re.compile("submission|prediction", re.IGNORECASE)
_ANNOTATION_FOLDERS = {"annotations", "annotation", "labels", "meta", "metadata"}
# A folder of photographs may have a JSON file beside each, which no export of labels has.
_MOST_FILES = 50


def read_label_file(path: Path, pictures: Path | None, **options: Any) -> Source:
    """Read a table, or a file of JSON or XML, and find its pictures."""
    home = path.parent
    if path.absolute().parent.name.lower() in _ANNOTATION_FOLDERS:
        home = Path(os.path.normpath(home / ".."))
    source = _parsed(path, **options)
    if source.kind == REVIEW:
        return source
    return with_pictures(source, home, pictures)._replace(reading=source.reading)


def _parsed(path: Path, **options: Any) -> Source:
    suffix, min_count = path.suffix.lower(), options.get("min_count")
    if suffix not in RECORDS:
        if not options.get("label_column") and _has_label_studios_choice(path):
            options["label_column"] = "choice"
        return read_table(path, **options)
    if suffix == ".xml":
        return records.from_cvat(path) if annotations.is_cvat(path) else annotations.read_one(path)
    content = annotations.read_json(path) if suffix == ".json" else records.read_lines(path)
    if isinstance(content, dict) and "images" in content:
        return coco.read_coco(path, content, min_count)
    return records.from_json(path, content, min_count) or annotations.read_one(path)


def _has_label_studios_choice(path: Path) -> bool:
    """Whether a table's `choice` holds its only answers, so that any `label` was imported."""
    header, _, rows = start_of(path).partition(b"\n")
    headings = set(re.findall(rb"\w+", header))
    return {b"annotation_id", b"annotator", b"choice"} <= headings and b'labels""' not in rows


def _may_list_pictures(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in _TABLES | RECORDS or _NOT_TRUTH.search(path.stem):
        return False
    if suffix in _TABLES:
        return not _OUR_HEADER.search(start_of(path)[:80])
    if suffix == ".xml":
        return annotations.is_cvat(path)
    return not annotations.describes_objects(path)


def found_in(
    folder: Path, files: Sequence[Path], pictures: Sequence[Item], **options: Any
) -> tuple[Source, list[str]] | None:
    """The labels that a folder's own files give its pictures, and the names of those files."""
    by_path = {os.path.abspath(item.path): item for item in pictures}  # noqa: PTH100
    stems = {item.path.stem for item in pictures}
    # A file that is named after a picture describes that one, as Google Takeout's do.
    lists = [p for p in files if p.name.partition(".")[0] not in stems and _may_list_pictures(p)]
    labelled: dict[str, tuple[Item, str]] = {}
    kinds, skipped = {}, list[Skipped]()
    for path in sorted(lists, key=lambda path: len(path.parts))[:_MOST_FILES]:
        name, source = relative_id(path, folder), _if_of_labels(path, folder, stems, options)
        own = {key: one for one in source.items if (key := os.path.abspath(one.path)) in by_path}  # noqa: PTH100
        if not any(one.labels for one in own.values()):
            continue
        for key, one in own.items():
            earlier, other = labelled.get(key, (one, name))
            if sorted(union(earlier.labels)) != sorted(union(one.labels)):
                both = listing([str(folder / other), str(path)])
                raise InputError(f"{folder}: name one of {both}")
            labelled[key] = one._replace(id=by_path[key].id, path=by_path[key].path), name
        kinds[name] = source.kind
        skipped += source.skipped
        lost = (one for one in source.items if not os.path.exists(one.path))
        labelled |= {f"{name} {one.id}": (one, name) for one in lost}
    if not kinds:
        return None
    kind = f"{' and '.join(dict.fromkeys(kinds.values()))} in {listing(list(kinds), 3)}"
    return Source(kind, [item for item, _ in labelled.values()], skipped), list(kinds)


def _if_of_labels(path: Path, folder: Path, stems: set[str], options: dict[str, Any]) -> Source:
    """Read a file that may be about anything. Its faults matter only if it names the pictures."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", DataWarning)
        try:
            source = _parsed(path, **options)
            # Its own folder comes first, since each split may have pictures of the same names.
            source = with_pictures(source, path.parent, None)
            source = with_pictures(source, folder, None) if path.parent != folder else source
        except InputError as error:
            source, fault = Source("", []), f"left out {error}"
            said.append(warnings.WarningMessage(DataWarning(fault), DataWarning, "", 0))
    if said and (_names_any(path, stems) or any(os.path.exists(one.path) for one in source.items)):
        for one in said:
            warn(str(one.message))
    return source


def _names_any(path: Path, stems: set[str]) -> bool:
    """Whether a file's start has one of these pictures' stems, or any name like a picture's."""
    text = start_of(path).decode(errors="ignore")
    if MEDIA_SUFFIXES.intersection(re.findall(r"\.\w+", text.lower())):
        return True
    return any(word in stems and not word.isdecimal() for word in re.findall(r"[\w-]+", text))


def warn_of_unread(folder: Path, files: Sequence[Path], pictures: Sequence[Item]) -> None:
    """For a folder in which no labels were found, warn of files that may hold some."""
    stems = {item.path.stem for item in pictures}
    unread = [
        relative_id(path, folder)
        for path in files
        if (path.suffix.lower() in _OTHERS | {".json", ".xml"} or _may_list_pictures(path))
        and (
            path.stem in stems
            or re.search("label|annot|class|caption|metadata", path.stem, re.I)
            or _names_any(path, stems)
        )
    ]
    if unread:
        warn(
            f"found no labels, though {listing(unread, 3)} may hold some; name such a file as the "
            "data to see why it is not read, or make a table of file,labels"
        )

"""Files that hold a record for each picture: JSON, JSON Lines, and CVAT's XML.

One rule reads the JSON of Label Studio, FiftyOne, Datumaro, CreateML and Hugging Face: a record
names its picture under a usual key, and has its labels under keys such as "label".
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmtopics.corpus.names import union
from mmtopics.errors import InputError, warn
from mmtopics.photos.datasets import annotations
from mmtopics.photos.item import Item, Source, locate
from mmtopics.readers.captions import caption_words
from mmtopics.readers.nested import labels_in
from mmtopics.readers.text import read_text

LINES_SUFFIXES = {".jsonl", ".ndjson"}
_FILE_KEYS = (
    *("file_name", "filename", "filepath", "file_path", "file", "image", "image_path", "img"),
    *("image_url", "path", "video", "url"),
)
_CAPTION_KEYS = "caption", "captions", "text"

Names = list[str] | None


def read_lines(path: Path) -> list[Any]:
    """Parse a file that has a JSON value on each line."""
    found = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            found += [json.loads(line)] if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path}: line {number} is not valid JSON ({error})") from error
    return found


def from_json(path: Path, content: Any, min_count: int | None) -> Source | None:
    """Read parsed JSON as records, or return None if it has none that name a picture."""
    try:
        records, names = _records(content)
        files = [_file_of(record) for record in records]
        found = [list(labels_in(record)) for record in records]
    except (AttributeError, KeyError, TypeError, RecursionError):
        return None
    if not records or not all(files):
        return None
    labels = [[_class_name(path, one, names) for one in own] for own in found]
    if not any(labels):
        labels = caption_words([_captions_of(record) for record in records], min_count)
    if not any(labels):
        warn(f"{path}: no record has a 'label', 'labels', 'choices', 'category' or 'caption'")
    by_name: dict[str, list[str]] = {}
    for name, own in zip(files, labels, strict=True):
        by_name[name] = union(by_name.get(name, ()), own)
    # Datumaro has annotations/SUBSET.json, and images/SUBSET.
    folders = [path.parent, path.absolute().parent.parent / "images" / path.stem]
    items = [Item(name, locate(folders, name), own) for name, own in by_name.items()]
    return Source("JSON records", items)


def _class_name(path: Path, label: str | int, names: Names) -> str:
    """A label as text. A number stands for one of the `names`, unless it is one itself."""
    if not names or (isinstance(label, str) and (label in names or not label.isdecimal())):
        return str(label)
    if not 0 <= int(label) < len(names):
        raise InputError(f"{path}: it names {len(names)} classes, and has the class {label}")
    return names[int(label)]


def _records(content: Any) -> tuple[list[dict[str, Any]], Names]:
    """The records, and the names of the classes if labels are given by number."""
    if isinstance(content, list):
        return content, None
    if isinstance(content.get("labels"), dict):  # FiftyOne keeps the pictures in data/.
        pairs = content["labels"].items()
        return [{"file": name, "label": own} for name, own in pairs], content.get("classes")
    if "items" in content:  # Datumaro
        names = [one["name"] for one in content["categories"]["label"]["labels"]]
        return [{"file": one["id"], **one} for one in content["items"]], names
    return content["samples"], None


def _file_of(record: dict[str, Any]) -> str:
    # Label Studio has the picture under "data", and Hugging Face may have it under "image".
    holders = record.get("image"), record.get("data"), record
    values = (own.get(key) for own in holders if isinstance(own, dict) for key in _FILE_KEYS)
    return next((value for value in values if isinstance(value, str)), "")


def _captions_of(record: dict[str, Any]) -> list[str]:
    values = (record.get(key) or [] for key in _CAPTION_KEYS)
    return [str(one) for own in values for one in (own if isinstance(own, list) else [own])]


def from_cvat(path: Path) -> Source:
    """Read CVAT's XML for images. Every shape and tag gives a label.

    A name is unique only within a subset. If two share one, every id begins with its subset.
    """
    try:
        root = annotations.read_xml(path, annotations.MAX_JSON_BYTES)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    if not (images := root.findall("image")):
        raise InputError(f"{path}: it lists no <image>; from CVAT, export 'CVAT for images'")
    labels = defaultdict[tuple[str, str], list[str]](list)
    for one in images:
        labels[one.get("subset", ""), one.get("name", "")] += [s.get("label", "") for s in one]
    is_shared, folder = len({name for _, name in labels}) < len(labels), path.parent
    items = [
        Item(
            f"{subset}/{name}" if is_shared and subset else name,
            locate([folder / "images" / subset, folder] if subset else [folder], name),
            union(own),
        )
        for (subset, name), own in labels.items()
    ]
    return Source("CVAT annotations", items)

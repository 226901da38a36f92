"""Formats with a file of objects for each picture: PASCAL VOC, and LabelMe's XML and JSON."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from mmtopics._utils.files import start_of
from mmtopics.corpus import Skipped
from mmtopics.corpus.names import union, without
from mmtopics.errors import InputError
from mmtopics.photos.item import Item, Source, locate, relative_id
from mmtopics.readers import safe_xml
from mmtopics.readers.safe_xml import MAX_XML_BYTES
from mmtopics.readers.text import read_text

SUFFIXES = {".json", ".xml"}
MAX_JSON_BYTES = 1_000_000_000
_NOT_OBJECTS = "__ignore__", "_background_"


def read_json(path: Path) -> Any:
    """Parse a JSON file, or raise InputError if it is invalid or too large."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_JSON_BYTES:,} bytes for JSON")
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error


def read_annotations(files: Iterable[Path], folder: Path) -> Source:
    """Label each annotated picture by its objects. Other kinds of XML or JSON are ignored."""
    items: dict[Path, Item] = {}
    skipped = []
    for file in filter(describes_objects, files):
        try:
            picture, names = (_from_xml if file.suffix.lower() == ".xml" else _from_json)(file)
        except InputError as error:
            skipped.append(Skipped(relative_id(file, folder), str(error).removeprefix(f"{file}: ")))
            continue
        picture = Path(os.path.normpath(picture))
        labels = union(items[picture].labels if picture in items else (), names)
        items[picture] = Item(relative_id(picture, folder), picture, without(labels, _NOT_OBJECTS))
    return Source("PASCAL VOC or LabelMe annotations", list(items.values()), skipped)


def read_one(path: Path) -> Source:
    """Read a file that describes one picture."""
    if (source := read_annotations([path], path.parent)).items:
        return source
    fault = "not COCO, PASCAL VOC or LabelMe, and no list of records that name pictures"
    raise InputError(f"{path}: {source.skipped[0].reason if source.skipped else fault}")


def is_cvat(file: Path) -> bool:
    """Whether an XML file is CVAT's, which describes many pictures."""
    return bool(re.search(rb"<annotations[\s>]", start_of(file)))


def describes_objects(file: Path) -> bool:
    """Whether a file of XML or JSON describes the objects in one picture."""
    start = start_of(file)
    if file.suffix.lower() == ".xml":
        return bool(re.search(rb"<annotation[\s>]", start))
    return b'"shapes"' in start or b'"imageData"' in start


def read_xml(file: Path, most_bytes: int = MAX_XML_BYTES) -> Any:
    """Parse an XML file, or raise InputError if it is invalid or too large."""
    if file.stat().st_size > most_bytes:
        raise InputError(f"larger than the limit of {most_bytes:,} bytes for XML")
    try:
        return safe_xml.parse(read_text(file).lstrip())
    except ValueError as error:
        raise InputError(f"not valid XML ({error})") from error


def _from_xml(file: Path) -> tuple[Path, list[str]]:
    tree = read_xml(file)
    kept = (one for one in tree.iterfind("object") if one.findtext("deleted", "").strip() != "1")
    names = [one.findtext("name", "") for one in kept]
    folders = [file.parent]
    for parent in file.absolute().parents:
        if parent.name.lower() in ("annotations", "annotation"):
            root, within = parent.parent, file.absolute().parent.relative_to(parent)
            folders += [root / name / within for name in ("JPEGImages", "Images", "images")]
    return _picture(file, folders, tree.findtext("filename", "").strip()), names


def _from_json(file: Path) -> tuple[Path, list[str]]:
    content = read_json(file)
    try:
        names = [str(shape["label"]) for shape in content["shapes"] if shape["label"] is not None]
        names += [name for name, is_set in (content.get("flags") or {}).items() if is_set]
        return _picture(file, [file.parent], str(content["imagePath"])), names
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"not valid LabelMe JSON: {error} is missing or of the wrong kind"
        ) from error


def _picture(file: Path, folders: list[Path], written: str) -> Path:
    """Find the picture that an annotation file describes.

    The name `written` in the file may be a path on another machine, or out of date if both files
    were renamed. So pictures that are named after the annotation file are tried too.
    """
    stated = [written, PureWindowsPath(written).name] if written else []
    suffixes = PureWindowsPath(written).suffix, ".jpg", ".JPG", ".jpeg", ".JPEG", ".png"
    namesakes = [file.stem + suffix for suffix in suffixes if suffix]
    names = stated + namesakes if PureWindowsPath(written).stem == file.stem else namesakes + stated
    paths = [locate(folders, name) for name in names]
    return next(filter(os.path.isfile, paths), paths[0])

"""YOLO's labels: a text file for each picture, whose lines begin with a class's number."""

import re
from collections.abc import Sequence
from pathlib import Path

from mmtopics._utils.files import start_of
from mmtopics.corpus import Skipped
from mmtopics.corpus.names import union
from mmtopics.errors import InputError, warn
from mmtopics.photos.item import Item, Source, relative_id
from mmtopics.readers.text import read_text

CONFIGURATION_SUFFIXES = {".yaml", ".yml"}
_LINE = re.compile(r"\s*(\d{1,6})(?:\.0*)?(?:[ \t]+[-+.\deE]+){4,}\s*")
_LISTS_OF_NAMES = "classes.txt", "labels.txt", "labelmap.txt", "_darknet.labels", "_classes.txt"


def read_yolo(folder: Path, files: Sequence[Path], pictures: Sequence[Item]) -> Source | None:
    """Label the pictures that have such a file, beside them or under `labels/`."""
    texts = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".txt"}
    pairs = [(item, file) for item in pictures if texts and (file := _file_for(item.path, texts))]
    if not any(_LINE.match(start_of(file).decode("ascii", "ignore")) for _, file in pairs[:200]):
        return None
    names, items, skipped = _class_names(folder, files), [], []
    if not names:
        warn(
            f"{folder}: no data.yaml or classes.txt names YOLO's classes, so numbers are the labels"
        )
    for item, file in pairs:
        lines = [_LINE.fullmatch(line) for line in read_text(file).splitlines() if line.strip()]
        numbers = [int(line[1]) for line in lines if line]
        if len(numbers) < len(lines):
            skipped.append(Skipped(item.id, f"{file.name} has a line that is not YOLO's"))
        elif names and (unnamed := set(numbers) - names.keys()):
            raise InputError(
                f"{relative_id(file, folder)} has class {min(unnamed)}, which has no name"
            )
        else:
            items.append(item._replace(labels=union(names.get(n, str(n)) for n in numbers)))
    return Source("YOLO annotations", items, skipped)


def _file_for(picture: Path, texts: dict[Path, Path]) -> Path | None:
    parts = picture.with_suffix("").parts
    moved = (Path(*parts[:n], "labels", *parts[n + 1 :]) for n in reversed(range(len(parts) - 1)))
    below = picture.parent / "labels" / picture.stem
    return next((texts[own] for own in (Path(*parts), *moved, below) if own in texts), None)


def _class_names(folder: Path, files: Sequence[Path]) -> dict[int, str]:
    differing: dict[tuple[tuple[int, str], ...], Path] = {}
    for path in files:
        names = _names_in_yaml(path) if path.suffix.lower() in CONFIGURATION_SUFFIXES else {}
        if path.suffix.lower() == ".names" or path.name.lower() in _LISTS_OF_NAMES:
            names = dict(enumerate(map(str.strip, read_text(path).rstrip().splitlines())))
        if names:
            differing.setdefault(tuple(names.items()), path)
    if len(differing) > 1:
        first, second, *_ = (relative_id(path, folder) for path in differing.values())
        raise InputError(
            f"{folder}: {first} and {second} name YOLO's classes differently; remove one"
        )
    if not differing and (above := sorted(folder.absolute().parent.glob("data*.y*ml"))):
        return _names_in_yaml(above[0])  # The folder is one split of an export.
    return dict(next(iter(differing), ()))


def _names_in_yaml(path: Path) -> dict[int, str]:
    import yaml  # type: ignore[import-untyped]

    try:
        # This loader keeps every value as text, so that a class named "no" is not False.
        names = yaml.load(read_text(path), yaml.BaseLoader)["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {} if isinstance(names, str) else {int(number): str(name) for number, name in pairs}
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        return {}

"""A folder of pictures and videos, labelled by keywords, annotation files or folder names."""

import re
from pathlib import Path

from mmtopics.corpus import Skipped
from mmtopics.errors import InputError, listing, warn
from mmtopics.io import annotations
from mmtopics.io.item import Item, Source, relative_id, union
from mmtopics.io.walking import walk
from mmtopics.media.files import MEDIA_SUFFIXES

CLASS_FOLDERS = "folders named by class"
LABELS_FROM = "keywords", "folders", "annotations"
_MASKS = re.compile(r"(^|/)(segmentation\w*|masks?|scribbles)/", re.IGNORECASE)
_DATED = re.compile(r"(19|20)\d\d(\d{4})?(?!\d)")
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def read_folder(
    folder: Path, labels_from: str | None, separator: str | None = None, *, labelled: bool = True
) -> Source:
    """List a folder's pictures and videos, with labels from the source that `labels_from` names.

    If it is None, the source is chosen by what the folder holds. If `labelled` is false and there
    are no annotation files, keywords are not read, so no picture is opened.
    """
    skipped: list[Skipped] = []
    files = list(walk(folder, skipped))
    media = [path for path in files if path.suffix.lower() in MEDIA_SUFFIXES]
    items = [Item(relative_id(path, folder), path, []) for path in media]
    described = [path for path in files if path.suffix.lower() in annotations.SUFFIXES]
    asked = labels_from in (None, "annotations")
    objects = annotations.read_annotations(described if asked else (), folder)
    if not (items or objects.items):
        why = f"; {skipped[0].id} was skipped: {skipped[0].reason}" if skipped else ""
        raise InputError(f"{folder}: no pictures or videos in it or below it{why}")
    if labels_from in (None, "keywords") and (labelled or objects.items):
        from mmtopics.io.keywords import with_keywords  # Slow to import, and a search needs none.

        items = with_keywords(items, separator)
    n_keyworded = sum(bool(item.labels) for item in items)
    if labels_from == "annotations" or (objects.items and len(objects.items) >= n_keyworded):
        return objects._replace(
            items=_with_others(objects.items, items), skipped=[*objects.skipped, *skipped]
        )
    classes = [_class_of(item) for item in items]
    several = len(union(*classes)) > 1
    if labels_from == "folders" or (several and not n_keyworded and labels_from is None):
        named = [item._replace(labels=own) for item, own in zip(items, classes, strict=True)]
        return Source(CLASS_FOLDERS, named, skipped)
    if several and labels_from is None and 20 * n_keyworded < len(items):
        warn(
            f"only {n_keyworded:,} of {len(items):,} files have keywords; "
            "if the folders' names are the labels, add --labels-from folders"
        )
    return Source("a photo folder with keywords", items, skipped)


def warn_of_dates(source: Source) -> None:
    """Warn if the labels are folders' names and most of them are dates.

    A photo archive whose keywords are only in a catalogue looks like folders named by class.
    """
    names = union(*(item.labels for item in source.items)) if source.kind == CLASS_FOLDERS else []
    if 2 * len(dated := [name for name in names if _DATED.match(name)]) > len(names):
        warn(
            f"no file has keywords, so the labels are the folders' names: {listing(dated, 3)}; "
            "if your keywords are in a catalogue, have its program save them to the files first"
        )


def _class_of(item: Item) -> list[str]:
    return union([name for name in item.id.split("/")[:-1] if name.lower() not in _SPLITS][:1])


def _with_others(annotated: list[Item], everything: list[Item]) -> list[Item]:
    """Add the pictures that have no annotation, unlabelled. A data set's masks are left out."""
    ids = {item.id for item in annotated}
    others = (one for one in everything if one.id not in ids and not _MASKS.search(one.id))
    return [*annotated, *(item._replace(labels=[]) for item in others)]

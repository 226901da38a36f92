"""A folder of pictures and videos, labelled by keywords, annotation files or folder names."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmtopics.corpus import Skipped
from mmtopics.corpus.names import union
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.photos.datasets import annotations, class_folders, label_files, text_sidecars, yolo
from mmtopics.photos.datasets.finding import with_pictures
from mmtopics.photos.datasets.keywords import with_keywords
from mmtopics.photos.datasets.mask_pictures import masks_among
from mmtopics.photos.datasets.walking import walk
from mmtopics.photos.item import Item, Source, relative_id
from mmtopics.photos.masks.mask_files import CLASSES
from mmtopics.photos.media.files import MEDIA_SUFFIXES

LABELS_FROM = "keywords", "folders", "annotations"


def read_folder(
    folder: Path,
    labels_from: str | None,
    separator: str | None = None,
    *,
    labelled: bool = True,
    **for_tables: Any,
) -> Source:
    """List a folder's pictures and videos, with labels from the source that `labels_from` names.

    If it is None, the source is chosen by what the folder holds. If `labelled` is false and there
    are no annotation files, keywords are not read, so no picture is opened.
    """
    skipped: list[Skipped] = []
    files = list(walk(folder, skipped))
    media = [path for path in files if path.suffix.lower() in MEDIA_SUFFIXES]
    masks = masks_among(media, folder)
    items = [Item(relative_id(p, folder), p, []) for p in media if p not in masks]
    # The classes of masks are not YOLO's, and label no picture.
    of_masks = {path.with_name(CLASSES) for path, is_certain in masks.items() if is_certain}
    others = [p for p in files if p.suffix.lower() not in MEDIA_SUFFIXES and p not in of_masks]
    asked = others if labels_from in (None, "annotations") else []
    objects, names = _annotated(folder, asked, items, separator=separator, **for_tables)
    if not (items or objects.items):
        why = f"; {skipped[0].id} was skipped: {skipped[0].reason}" if skipped else ""
        why = ", but only masks" if media else why
        raise InputError(f"{folder}: no pictures or videos in it or below it{why}")
    if doubtful := [relative_id(p, folder) for p in media if p in masks and not masks[p]]:
        warn(
            f"left out {counted(len(doubtful), 'mask')}: {listing(doubtful, 3)}; "
            "if they are pictures to learn from, list them in a table of file,labels"
        )
    if labels_from in (None, "keywords") and (labelled or objects.items):
        items = with_keywords(items, separator)
    n_keyworded, classes = sum(bool(item.labels) for item in items), class_folders.classes_of(items)
    several = len(union(*classes)) > 1
    n_classed = sum(map(bool, classes)) if several else 0
    # A table of a few pictures does not take the place of folders that label them all.
    n_needed = max(n_keyworded, n_classed / 2 if names else 0)
    if labelled and not objects.items:
        texts = text_sidecars.read_texts(asked, items, separator, for_tables.get("min_count"))
        if texts.items and (labels_from or _are_labels(texts, n_keyworded, n_classed)):
            tagged = {item.id: item for item in texts.items}
            every = [tagged.get(item.id, item) for item in items]
            return Source(texts.kind, every, [*objects.skipped, *skipped])
        if beside := listing([item.id for item in texts.items], 3):
            warn(f"left out the .txt files beside {beside}; --labels-from annotations reads them")
    if labels_from == "annotations" or (objects.items and len(objects.items) >= n_needed):
        ids = {one.id for one in objects.items} | {one.id for one in objects.skipped}
        unlabelled = [item._replace(labels=[]) for item in items if item.id not in ids]
        return Source(objects.kind, [*objects.items, *unlabelled], [*objects.skipped, *skipped])
    if names:
        warn(
            f"left out {listing(names, 3)}, which labels few pictures; "
            "--labels-from annotations reads it"
        )
    if labels_from == "folders" or (several and not n_keyworded and labels_from is None):
        named = [item._replace(labels=own) for item, own in zip(items, classes, strict=True)]
        if labels_from and not several:
            warn(f"{folder}: its folders name only {listing(union(*classes)) or 'splits'}")
        return Source(class_folders.KIND, named, skipped)
    if several and labels_from is None and 20 * n_keyworded < len(items):
        warn(
            f"only {n_keyworded:,} of {len(items):,} files have keywords; "
            "if the folders' names are the labels, add --labels-from folders"
        )
    if labelled and labels_from is None and not n_keyworded:
        label_files.warn_of_unread(folder, others, items)
    return Source("a photo folder with keywords", items, [*objects.skipped, *skipped])


def _are_labels(texts: Source, n_keyworded: int, n_classed: int) -> bool:
    """Tags add to keywords, and outweigh folders if they are common. Prose may be only notes."""
    if texts.kind == text_sidecars.CAPTIONS:
        return not (n_keyworded or n_classed)
    return bool(n_keyworded) or 2 * len(texts.items) >= n_classed


def _annotated(
    folder: Path, files: Sequence[Path], pictures: Sequence[Item], **options: Any
) -> tuple[Source, list[str]]:
    """The pictures that other files label, and the names of any that label many at once."""
    described = [path for path in files if path.suffix.lower() in annotations.SUFFIXES]
    if (objects := annotations.read_annotations(described, folder)).items:
        # Only the name of a picture that is not beside its annotation is known.
        by_name = [
            one if os.path.exists(one.path) else one._replace(id=one.path.name)
            for one in objects.items
        ]
        found = with_pictures(objects._replace(items=by_name), folder, None)
        items = [one._replace(id=relative_id(one.path, folder)) for one in found.items]
        return found._replace(items=items), []
    if boxes := yolo.read_yolo(folder, files, pictures):
        return boxes, []
    return label_files.found_in(folder, files, pictures, **options) or (objects, [])

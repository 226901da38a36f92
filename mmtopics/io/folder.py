"""A folder of pictures and videos, labelled by keywords, annotation files or folder names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mmtopics.corpus import Skipped
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.io import annotations
from mmtopics.io.item import VIDEO_SUFFIXES, Item, Source, relative_id, union

# With those that have no decoder, so that they are listed as skipped.
MEDIA_SUFFIXES = VIDEO_SUFFIXES | {
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff"),
    *(".webp", ".pgm", ".ppm", ".heic", ".heif", ".jxl", ".arw", ".cr2", ".cr3", ".dng", ".nef"),
    *(".orf", ".pef", ".raf", ".rw2", ".srw", ".3fr", ".crw", ".iiq", ".nrw", ".rwl", ".sr2"),
    *(".x3f", ".hif", ".psd"),
}
CLASS_FOLDERS = "folders named by class"
LABELS_FROM = "keywords", "folders", "annotations"
# Previews and bins of Synology, Windows, macOS archives and Lightroom.
_HOUSEKEEPING = "@eadir", "#recycle", "$recycle.bin", "__macosx", ".lrdata", ".lrcat-data"
_MASKS = re.compile(r"(^|/)(segmentation\w*|masks?|scribbles)/", re.IGNORECASE)
_DATED = re.compile(r"(19|20)\d\d(\d{4})?(?!\d)")
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def read_folder(folder: Path, labels_from: str | None, *, labelled: bool = True) -> Source:
    """Unless it is to be `labelled`, no picture of a plain folder is opened."""
    skipped: list[Skipped] = []
    files = list(_walk(folder, skipped))
    media = [path for path in files if path.suffix.lower() in MEDIA_SUFFIXES]
    items = [Item(relative_id(path, folder), path, []) for path in media]
    described = [path for path in files if path.suffix.lower() in annotations.SUFFIXES]
    asked = labels_from in (None, "annotations")
    objects = annotations.read_annotations(described if asked else (), folder)
    if not (items or objects.items):
        raise InputError(f"{folder}: no pictures or videos in it or below it")
    if labels_from in (None, "keywords") and (labelled or objects.items):
        items = with_keywords(items)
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
    """An archive whose keywords are only in a catalogue looks like folders named by class."""
    names = union(*(item.labels for item in source.items)) if source.kind == CLASS_FOLDERS else []
    if 2 * len(dated := [name for name in names if _DATED.match(name)]) > len(names):
        warn(
            f"no file has keywords, so the labels are the folders' names: {listing(dated, 3)}; "
            "if your keywords are in a catalogue, have its program save them to the files first"
        )


def with_keywords(items: list[Item]) -> list[Item]:
    from mmtopics.io.keywords import read_keywords

    found, faults = [], []
    for item in items:
        own: list[str] = []
        keywords = read_keywords(item.path, own)
        found.append(
            item._replace(labels=keywords.own, rejected=keywords.rejected, trails=keywords.trails)
        )
        faults += [f"{item.id}: {fault}" for fault in own]
    if faults:
        warn(f"passed over {counted(len(faults), 'set')} of keywords: {listing(faults, 3)}")
    return found


def _walk(folder: Path, skipped: list[Skipped]) -> Iterator[Path]:
    """In order of name. A linked folder is entered once."""

    def unreadable(error: OSError) -> None:
        name = relative_id(Path(error.filename), folder)
        skipped.append(Skipped(name, f"cannot be read ({error.strerror})"))

    seen = {folder.resolve()}
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here, shown = Path(parent), []
        for name in sorted(folders):
            real = (here / name).resolve()
            linked_within = (here / name).is_symlink() and real.is_relative_to(folder.resolve())
            hidden = name.startswith(".") or name.lower().endswith(_HOUSEKEEPING)
            if not (hidden or linked_within or real in seen):
                seen.add(real)
                shown.append(name)
        folders[:] = shown
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def _class_of(item: Item) -> list[str]:
    return union([name for name in item.id.split("/")[:-1] if name.lower() not in _SPLITS][:1])


def _with_others(annotated: list[Item], everything: list[Item]) -> list[Item]:
    """The other pictures are unlabelled, but for a data set's masks."""
    ids = {item.id for item in annotated}
    others = (one for one in everything if one.id not in ids and not _MASKS.search(one.id))
    return [*annotated, *(item._replace(labels=[]) for item in others)]

"""COCO's files of instances and of captions."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mmtopics._utils.files import start_of
from mmtopics.corpus.names import union
from mmtopics.errors import InputError, listing, warn
from mmtopics.photos.item import Item, Source, locate
from mmtopics.readers.captions import caption_words


def find_coco(folder: Path) -> Path | None:
    """Find a folder's COCO file, preferring instances to captions. Several alike are an error."""
    files = sorted(filter(_is_coco, [*folder.glob("*.json"), *folder.glob("annotations/*.json")]))
    for start in ("instances", "captions", ""):
        found = [file for file in files if file.name.startswith(start)]
        if len(found) > 1:
            raise InputError(f"{folder}: name one of {listing([str(path) for path in found])}")
        if found:
            return found[0]
    return None


def _is_coco(path: Path) -> bool:
    start = start_of(path)
    is_record = start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"[")
    return not is_record and (b'"file_name"' in start or b'"image_id"' in start)


def read_coco(path: Path, content: Any, min_count: int | None) -> Source:
    """Label the pictures of a parsed COCO file by their categories and their captions' words."""
    words: dict[Any, list[str]] = defaultdict(list)
    captions: dict[Any, list[str]] = defaultdict(list)
    try:
        names = {str(one["id"]): str(one["name"] or "") for one in content.get("categories") or ()}
        for note in content.get("annotations") or ():
            if "caption" in note:
                captions[str(note["image_id"])].append(str(note["caption"] or ""))
            else:
                parts = note.get("segments_info", [note])
                words[str(note["image_id"])] += [names[str(part["category_id"])] for part in parts]
        files = {str(picture["id"]): str(picture["file_name"]) for picture in content["images"]}
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: not valid COCO: {error} is missing or of the wrong kind"
        ) from error
    if len(files) < len(content["images"]):
        raise InputError(f"{path}: two images share an id, so their labels cannot be told apart")
    if orphans := sorted((words.keys() | captions.keys()) - files.keys()):
        warn(f"{path}: annotations name images that it does not list: {listing(orphans, 3)}")
    split, root = path.stem.rpartition("_")[2], path.absolute().parent.parent
    # CVAT writes instances_SUBSET.json, and a subset's name may have an underscore too.
    subset = path.stem.partition("_")[2]
    folders = [root / "images" / subset] if "_" in subset else []
    folders += [root / split, root / "images" / split, root / "images", path.parent / "images"]
    folders += [path.parent, path.parent / split, root]
    prose = caption_words([captions.get(key, ()) for key in files], min_count)
    items = [
        Item(name, locate(folders, name), union(words[key], own))
        for (key, name), own in zip(files.items(), prose, strict=True)
    ]
    return Source("COCO captions" if captions else "COCO instances", items)

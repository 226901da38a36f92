"""COCO's files of instances and of captions."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mmtopics.errors import InputError, listing
from mmtopics.io.captions import caption_words
from mmtopics.io.item import Item, Source, locate, union


def find_coco(folder: Path) -> Path | None:
    """A data set's only file of instances, or else of captions."""
    for pattern in ("instances*.json", "captions*.json", "*.coco.json"):
        found = sorted([*folder.glob(pattern), *folder.glob(f"annotations/{pattern}")])
        if len(found) > 1:
            raise InputError(f"{folder}: name one of {listing([str(path) for path in found])}")
        if found:
            return found[0]
    return None


def read_coco(path: Path, content: Any, min_count: int | None) -> Source:
    words, captions = defaultdict(list), defaultdict(list)
    try:
        names = {one["id"]: str(one["name"]) for one in content.get("categories") or ()}
        for note in content.get("annotations") or ():
            if "caption" in note:
                captions[note["image_id"]].append(str(note["caption"]))
            else:
                parts = note.get("segments_info", [note])
                words[note["image_id"]] += [names[part["category_id"]] for part in parts]
        files = {picture["id"]: str(picture["file_name"]) for picture in content["images"]}
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: not valid COCO: {error} is missing or of the wrong kind"
        ) from error
    split, root = path.stem.rpartition("_")[2], path.absolute().parent.parent
    folders = [root / split, root / "images" / split, root / "images", path.parent / "images"]
    folders += [path.parent, path.parent / split, root]
    prose = caption_words([captions.get(key, ()) for key in files], min_count)
    items = [
        Item(name, locate(folders, name), union(words[key], own))
        for (key, name), own in zip(files.items(), prose, strict=True)
    ]
    return Source("COCO captions" if captions else "COCO instances", items)

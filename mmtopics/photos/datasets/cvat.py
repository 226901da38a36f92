"""The pictures in CVAT's XML, whose names are unique only within one subset of a project."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmtopics.corpus.names import union
from mmtopics.photos.item import Item, locate


def items_of(images: Iterable[Any], folder: Path) -> list[Item]:
    """An item for each `<image>`. If two subsets share a name, every id begins with its subset."""
    labels = defaultdict[tuple[str, str], list[str]](list)
    for one in images:
        labels[one.get("subset", ""), one.get("name", "")] += [s.get("label", "") for s in one]
    is_shared = len({name for _, name in labels}) < len(labels)
    return [
        Item(
            f"{subset}/{name}" if is_shared and subset else name,
            locate([folder / "images" / subset, folder] if subset else [folder], name),
            union(own),
        )
        for (subset, name), own in labels.items()
    ]

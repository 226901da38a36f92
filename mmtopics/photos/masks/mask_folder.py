"""Adding masks to a folder, without changing what those of an earlier run mean."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt

from mmtopics._utils.audience import Audience
from mmtopics._utils.files import real_path, write_atomically
from mmtopics.corpus.names import name_key, without
from mmtopics.errors import InputError
from mmtopics.photos.cache import content_hashes
from mmtopics.photos.masks.mask_files import CLASSES, Mask, marks_in, write_mask

_MOST_CLASSES = 2**16 - 1


def write_masks(
    folder: Path,
    names: Sequence[str],
    pictures: Sequence[Path],
    masks: Iterable[Mask],
    audience: Audience,
) -> None:
    """Write the pictures' masks under these names, and keep the meaning of those already there.

    So their `classes.txt` only grows, and a mask is replaced only by one of the same picture.
    """
    marks = _marks(pictures)
    for name, picture, own in zip(names, pictures, marks, strict=False):
        if (earlier := marks_in(folder / name)) and own.isdisjoint(earlier):
            raise InputError(
                f"{folder / name} is the mask of another picture than {picture}; "
                "name a new folder for the masks, or delete that one"
            )
    numbers = None
    for mask, name, own in zip(masks, names, marks, strict=True):
        if numbers is None:
            classes, numbers = _add_classes(folder, mask.classes, audience)
        write_mask(folder / name, Mask(numbers[mask.pixels], classes), own, audience)


def _marks(pictures: Sequence[Path]) -> list[set[str]]:
    """Hashes of each picture's path and content. One survives a move, and the other an edit."""
    places = (hashlib.sha256(os.fsencode(real_path(path))).hexdigest() for path in pictures)
    return [
        {place} if isinstance(content, str) else {place, *content}
        for place, content in zip(places, content_hashes(pictures), strict=True)
    ]


def _add_classes(
    folder: Path, wanted: Sequence[str], audience: Audience
) -> tuple[tuple[str, ...], UInt[np.ndarray, " _"]]:
    """Add any new classes to `classes.txt`. Return them all, and what each number becomes there."""
    path = folder / CLASSES
    text = path.read_text("utf-8-sig", "surrogateescape") if path.exists() else ""
    earlier = text.rstrip().splitlines()
    classes = (*earlier, *without(wanted, earlier))
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"a mask holds at most {_MOST_CLASSES:,} classes")
    folder.mkdir(exist_ok=True)
    audience.narrow(folder)
    content = "".join(f"{name}\n" for name in classes).encode(errors="surrogateescape")
    write_atomically(path, content, audience=audience)
    lines = {name_key(name): n for n, name in reversed(list(enumerate(classes, 1)))}
    numbers = [0, *(lines[name_key(name)] for name in wanted)]
    return classes, np.array(numbers, np.min_scalar_type(len(classes)))

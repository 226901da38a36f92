"""Label masks: a PNG for each picture, in which 0 is void and n is line n of `classes.txt`."""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from jaxtyping import UInt
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from mmtopics._utils.audience import EVERYONE, Audience
from mmtopics._utils.files import real_path, write_atomically
from mmtopics.corpus.names import name_key, without
from mmtopics.errors import InputError
from mmtopics.photos.cache import content_hashes
from mmtopics.readers.text import read_text

BACKGROUND = "background"
CLASSES = "classes.txt"
_LABELMES_CLASSES = "class_names.txt", "label_names.txt"
# A mask says who wrote it, so that nobody else's picture or mask is ever replaced.
_SOFTWARE, _OF_PICTURE = "mmtopics", "mmtopics:picture"
_MOST_CLASSES = 2**16 - 1


class Mask(NamedTuple):
    """A label for each pixel of one picture.

    Attributes:
        pixels: Height × width numbers, for the upright picture. Number n is `classes[n - 1]`.
        classes: "background", and then the model's `labels_`.
    """

    pixels: UInt[np.ndarray, "height width"]
    classes: tuple[str, ...]


def file_names(ids: Sequence[str]) -> dict[str, str]:
    """Each picture's mask is its name with the suffix .png.

    Pictures that would then share one use their whole ids, as in `2019%2Fa.jpg.png`.
    """
    stems = [PureWindowsPath(name).stem for name in ids]
    uses = Counter(stem.casefold() for stem in stems)
    return {
        name: f"{stem if uses[stem.casefold()] == 1 else quote(name, safe='')}.png"
        for name, stem in zip(ids, stems, strict=True)
    }


def require_own_folder(folder: Path) -> None:
    """Refuse a folder for masks unless it is new, empty, or holds only masks that we wrote."""
    if not real_path(folder).parent.is_dir() or folder.is_file():
        raise InputError(f"cannot make the folder {folder}; name a new one in a folder that exists")
    files = [path for path in folder.glob("*") if not path.name.startswith(".")]
    masks = [path for path in files if path.name != CLASSES]
    if not all(map(is_ours, masks)) or (files and not masks):
        raise InputError(f"{folder} holds other files; name a new or empty folder for the masks")
    if masks and masks == files:
        raise InputError(f"{folder} holds masks without their {CLASSES}; name a new folder")


def is_ours(path: Path) -> bool:
    """Whether a file is a mask that `write_mask` wrote."""
    return _notes(path).get("Software") == _SOFTWARE


def marks_in(path: Path) -> list[str]:
    """The `marks` that a mask was written with, which tell its picture from others."""
    return str(_notes(path).get(_OF_PICTURE, "")).split()


def _notes(path: Path) -> dict[Any, Any]:
    """A PNG's text fields. Any other file has none."""
    with suppress(OSError, SyntaxError, ValueError):
        if path.is_file():
            with PngImageFile(path) as image:
                return image.info
    return {}


def write_mask(
    path: Path, mask: Mask, marks: Iterable[str] = (), audience: Audience = EVERYONE
) -> None:
    """Write a mask with a palette, or past 255 classes in 16-bit grey."""
    image, text = Image.fromarray(mask.pixels), PngInfo()
    if image.mode == "L":
        colours = np.random.default_rng(0).integers(60, 256, (256, 3), np.uint8)
        colours[:2] = 0
        image.putpalette(colours.tobytes())
    text.add_text("Software", _SOFTWARE)
    text.add_text(_OF_PICTURE, " ".join(sorted(marks)))
    image.save(file := io.BytesIO(), "PNG", pnginfo=text)
    write_atomically(path, file.getvalue(), audience=audience)


def read_classes(folder: Path) -> list[str]:
    """Read the class names from `classes.txt`, in the folder of masks or in its parent."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of masks")
    for place, name in product((folder, real_path(folder).parent), (CLASSES, *_LABELMES_CLASSES)):
        if (place / name).is_file():
            lines = [line.strip() for line in read_text(place / name).rstrip().splitlines()]
            return lines[lines[:1] == ["__ignore__"] :]  # LabelMe gives that line no number.
    raise InputError(f"{folder}: no {CLASSES} in it or beside it, to name each value of a mask")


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
    return [set(filter(None, both)) for both in zip(places, content_hashes(pictures), strict=True)]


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

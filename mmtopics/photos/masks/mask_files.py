"""Label masks: a PNG for each picture, in which 0 is void and n is line n of `classes.txt`."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from jaxtyping import Int, UInt
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from mmtopics._utils.audience import EVERYONE, Audience
from mmtopics._utils.files import real_path, write_atomically
from mmtopics.errors import InputError
from mmtopics.readers.text import read_text

BACKGROUND = "background"
CLASSES = "classes.txt"
_LABELMES_CLASSES = "class_names.txt", "label_names.txt"
# A mask says who wrote it, so that nobody else's picture or mask is ever replaced.
_SOFTWARE, _OF_PICTURE = "mmtopics", "mmtopics:picture"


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


def values_of(folder: Path, ids: Sequence[str]) -> Iterator[tuple[Path, Int[np.ndarray, "_ _"]]]:
    """Yield each picture's mask as it is stored, with its file, as `file_names` names that."""
    names = file_names(ids)
    for name in ids:
        path, usual = folder / names[name], folder / f"{PureWindowsPath(name).stem}.png"
        if path != usual and not path.exists():
            raise InputError(f"{name!r} would share the mask {usual}; name its own {path.name}")
        with Image.open(path) as image:
            mask = np.asarray(image).astype(np.int64)
        if mask.ndim != 2:
            raise InputError(
                f"{path} is in colour; a mask holds class numbers, in grey or a palette"
            )
        yield path, mask


def read_masks(
    folder: Path,
    ids: Sequence[str],
    boxes: Sequence[Int[np.ndarray, "_ 4"]],
    n_classes: int,
    first: int = 1,
    void: int | None = None,
) -> Iterator[Int[np.ndarray, "height width"]]:
    """Read and check each picture's mask, and give it our numbers.

    In the files, the first class has the number `first`, and `void` is no class.
    """
    for name, own, (path, stored) in zip(ids, boxes, values_of(folder, ids), strict=True):
        mask = np.where(stored == void, 0, stored + 1 - first)
        margin = mask.shape[::-1] - (own[:, :2] + own[:, 2:]).max(0)
        if ((margin < 0) | (margin >= own[:, 2:].max(0))).any():
            raise InputError(f"{path} is not the size of {name!r}, when that is upright")
        if mask.max() > n_classes:
            raise InputError(
                f"{path} has class {mask.max() - 1 + first}, but {CLASSES} names {n_classes}, "
                f"numbered from {first}"
            )
        yield mask

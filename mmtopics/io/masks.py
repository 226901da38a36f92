"""Label masks: a PNG for each picture, in which 0 is void and n is line n of `classes.txt`."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from jaxtyping import Int, UInt
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from mmtopics._utils.files import real_path, write_atomically
from mmtopics.errors import InputError
from mmtopics.io.text import read_text

BACKGROUND = "background"
_CLASSES = "classes.txt"
# A mask says who wrote it, so that nobody else's picture or mask is ever replaced.
_SOFTWARE = "mmtopics"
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
    masks = [path for path in files if path.name != _CLASSES]
    if (files and not masks) or not all(map(is_ours, masks)):
        raise InputError(f"{folder} holds other files; name a new or empty folder for the masks")


def is_ours(path: Path) -> bool:
    """Whether a file is a mask that `write_mask` wrote."""
    return _notes(path).get("Software") == _SOFTWARE


def _notes(path: Path) -> dict[Any, Any]:
    """A PNG's text fields. Any other file has none."""
    with suppress(OSError, SyntaxError, ValueError):
        if path.is_file():
            with PngImageFile(path) as image:
                return image.info
    return {}


def write_mask(path: Path, mask: Mask) -> None:
    """Write a mask with a palette, or past 255 classes in 16-bit grey."""
    if len(mask.classes) > _MOST_CLASSES:
        raise InputError(f"a mask holds at most {_MOST_CLASSES:,} classes")
    image, text = Image.fromarray(mask.pixels), PngInfo()
    if image.mode == "L":
        colours = np.random.default_rng(0).integers(60, 256, (256, 3), np.uint8)
        colours[:2] = 0
        image.putpalette(colours.tobytes())
    text.add_text("Software", _SOFTWARE)
    image.save(file := io.BytesIO(), "PNG", pnginfo=text)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, file.getvalue())


def write_classes(folder: Path, classes: Sequence[str]) -> None:
    """Write `classes.txt`."""
    write_atomically(folder / _CLASSES, "".join(f"{name}\n" for name in classes).encode())


def read_classes(folder: Path) -> list[str]:
    """Read the class names from `classes.txt`, in the folder of masks or in its parent."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of masks")
    for path in (folder / _CLASSES, real_path(folder).parent / _CLASSES):
        if path.is_file():
            return read_text(path).rstrip().splitlines()
    raise InputError(f"{folder}: no {_CLASSES} in it or beside it, to name each value of a mask")


def read_masks(
    folder: Path, ids: Sequence[str], boxes: Sequence[Int[np.ndarray, "_ 4"]], n_classes: int
) -> Iterator[Int[np.ndarray, "height width"]]:
    """Read and check each picture's mask, which is named as `file_names` says."""
    names = file_names(ids)
    for name, own in zip(ids, boxes, strict=True):
        path, usual = folder / names[name], folder / f"{PureWindowsPath(name).stem}.png"
        if path != usual and not path.exists():
            raise InputError(f"{name!r} would share the mask {usual}; name its own {path.name}")
        with Image.open(path) as image:
            mask = np.asarray(image).astype(np.int64)
        if mask.ndim != 2:
            raise InputError(
                f"{path} is in colour; a mask holds class numbers, in grey or a palette"
            )
        margin = mask.shape[::-1] - (own[:, :2] + own[:, 2:]).max(0)
        if ((margin < 0) | (margin >= own[:, 2:].max(0))).any():
            raise InputError(f"{path} is not the size of {name!r}, when that is upright")
        if mask.max() > n_classes:
            raise InputError(f"{path} has class {mask.max()}, but {_CLASSES} names {n_classes}")
        yield mask

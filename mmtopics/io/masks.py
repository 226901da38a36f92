"""Label masks: a PNG for each picture, in which 0 is void and n is line n of `classes.txt`."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from jaxtyping import Int
from PIL import Image

from mmtopics._utils.files import real_path
from mmtopics.errors import InputError
from mmtopics.io.text import read_text

_CLASSES = "classes.txt"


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
    """Read and check each picture's mask, which has the picture's name with the suffix .png."""
    owners: dict[str, str] = {}
    for name, own in zip(ids, boxes, strict=True):
        path = folder / f"{PureWindowsPath(name).stem}.png"
        if owners.setdefault(path.name, name) != name:
            raise InputError(f"{name!r} and {owners[path.name]!r} would share the mask {path}")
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

"""Scenes for the demo, tiled from scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI).

Each scene shows two or three kinds of digit, each in its own zone. Its labels say which kinds, but
not where. Some kinds tend to appear together, and the tags are as unreliable as a photo site's.
"""

import csv
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image
from sklearn.datasets import load_digits

from mmtopics.errors import InputError

FILES = "train.csv", "test.csv", "scenes"
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_ROMAN = ("nulla", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_CHATTER = ("scan", "ink", "homework", "draft", "monday", "form", "paper", "archive")
_THEMES = ((0, 2, 4, 6, 8), (1, 3, 5, 7, 9), (2, 3, 5, 7), (0, 1, 4, 9))
_ROWS, _COLUMNS, CELL = 4, 5, 20


class Scene(NamedTuple):
    """One picture of the demo, with the true digit of each cell and its noisy tags."""

    picture: UInt8[np.ndarray, "height width"]
    # The digit in each cell.
    truth: Int[np.ndarray, "rows columns"]
    tags: list[str]


def write_scenes(
    folder: str | os.PathLike[str], n_train: int = 600, n_test: int = 200, *, seed: int = 0
) -> tuple[Path, Path]:
    """Write the demo's pictures of handwritten digits, with tables of their labels and tags.

    Args:
        folder: Where to write `train.csv`, `test.csv` and the folder `scenes`. It is made if
            needed. It is refused if it has any of those, unless an earlier call wrote there.
        n_train: The number of training pictures.
        n_test: The number of test pictures.
        seed: The seed of the random choices.

    Returns:
        The paths of the training table and the test table, for `read_corpus`.
    """
    claim(folder := Path(folder), "scenes", *FILES)
    tables = folder / "train.csv", folder / "test.csv"
    for scenes, table in zip(compose(n_train, n_test, seed), tables, strict=True):
        write(scenes, table)
    return tables


def claim(folder: Path, writer: str, *ours: str) -> None:
    """Mark a folder as used by this `writer`, so that it may overwrite its own files later.

    An unmarked folder is refused if any of its files matches one of the patterns in `ours`.
    """
    if not (marker := folder / f".mmtopics-{writer}").exists():
        if taken := [path for pattern in ours for path in folder.glob(pattern)]:
            raise InputError(f"the demo could overwrite {taken[0]}; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()


def compose(n_train: int, n_test: int, seed: int = 0) -> tuple[list[Scene], list[Scene]]:
    """Training and test scenes, which share no handwritten sample."""
    digits, rng = load_digits(), np.random.default_rng(seed)
    inked = (255 - digits.images * 255 / 16).astype(np.uint8)
    size, smooth = (CELL - 2, CELL - 2), Image.Resampling.BICUBIC
    tiles = np.stack([np.asarray(Image.fromarray(image).resize(size, smooth)) for image in inked])
    tiles = np.pad(tiles, ((0, 0), (1, 1), (1, 1)), constant_values=255)
    cut = 2 * len(tiles) // 3
    return (
        [_scene(rng, tiles[:cut], digits.target[:cut]) for _ in range(n_train)],
        [_scene(rng, tiles[cut:], digits.target[cut:]) for _ in range(n_test)],
    )


def _scene(rng: np.random.Generator, tiles: np.ndarray, kinds: np.ndarray) -> Scene:
    shown = rng.choice(_THEMES[rng.integers(len(_THEMES))], rng.integers(2, 4), replace=False)
    cells = np.argwhere(np.ones((_ROWS, _COLUMNS)))
    centres = rng.choice(cells, len(shown), replace=False)
    truth = shown[np.linalg.norm(cells[:, None] - centres[None], axis=-1).argmin(1)]
    chosen = tiles[[rng.choice(np.flatnonzero(kinds == kind)) for kind in truth]]
    picture = chosen.reshape(_ROWS, _COLUMNS, CELL, CELL).swapaxes(1, 2).reshape(_ROWS * CELL, -1)
    tags = [_ROMAN[kind] for kind in shown if rng.random() < 0.5]
    tags += list(rng.choice(_ROMAN + _CHATTER, 2, replace=False))
    return Scene(picture, truth.reshape(_ROWS, _COLUMNS), tags)


def write(scenes: list[Scene], table: Path) -> None:
    """Save the pictures, and the table that names them, as a user would have them."""
    (table.parent / "scenes").mkdir(parents=True, exist_ok=True)
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("file", "labels", "tags"))
        for number, scene in enumerate(scenes):
            name = f"scenes/{table.stem}-{number:03}.png"
            Image.fromarray(scene.picture).save(table.parent / name)
            labels = (NAMES[kind] for kind in np.unique(scene.truth))
            writer.writerow((name, ";".join(labels), ";".join(scene.tags)))

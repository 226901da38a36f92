"""Scoring the labels of pixels and regions against true masks."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from PIL import Image

from mmtopics import metrics
from mmtopics.corpus.names import among, name_key
from mmtopics.errors import InputError, listing, warn
from mmtopics.photos.masks import refining
from mmtopics.photos.masks.mask_files import BACKGROUND, CLASSES, file_names, is_ours
from mmtopics.results.outcome import Outcome

_VOCS_VOID = 255


def mask_scores(outcome: Outcome, folder: Path, classes: list[str]) -> dict[str, dict[str, Any]]:
    """Score the model's masks against those in a folder, and then its regions' "boxes".

    Each baseline is scored too, by giving its top label for a picture to every pixel.
    """
    corpus = outcome.corpus
    classes, first, void = numbering_of(folder, corpus.ids, corpus.labels.named_rows(), classes)
    number = {name_key(name): n for n, name in enumerate(classes, 1)}
    keys = (name_key(word or BACKGROUND) for word in outcome.item_names)
    as_class = np.array([number.get(key, 0) for key in keys])
    if not as_class[:-1].any():
        raise InputError(f"no class of the masks is a label of the model: {listing(classes)}")
    if unknown := [name for line, name in enumerate(classes, 1) if line not in as_class]:
        warn(f"the model has no label for {listing(unknown)}, so those pixels count as wrong")
    assert corpus.boxes is not None
    boxes = np.split(corpus.boxes, corpus.offsets[1:-1])
    of_boxes = np.split(as_class[outcome.items[0].labels[:, 0]], corpus.offsets[1:-1])
    has_pictures = corpus.paths is not None and all(map(os.path.isfile, corpus.paths))
    made = refining.masks_of(outcome) if has_pictures else None
    counts: dict[str, Any] = defaultdict(int)
    for row, truth in enumerate(read_masks(folder, corpus.ids, boxes, len(classes), first, void)):
        found = {"model": (coarse := metrics.painted(truth.shape, boxes[row], of_boxes[row]))}
        if made is not None:
            # A mask's numbers begin with void and the background.
            found["model"] = np.append(0, np.roll(as_class, 1))[next(made).pixels]
        if found["model"].shape != truth.shape:
            raise InputError(f"the mask of {corpus.ids[row]!r} is not the size of its picture")
        found |= {"boxes": coarse, "baseline": as_class[outcome.labels.totals.argmax()]}
        found |= {} if outcome.prior is None else {"prior": as_class[outcome.prior[row].argmax()]}
        for name, own in found.items():
            counts[name] += _pixel_counts(truth, own, len(classes))
    return {name: _pixel_scores(own, classes) for name, own in counts.items()}


def _pixel_counts(truth: np.ndarray, found: Any, n_classes: int) -> np.ndarray:
    """For each class, its pixels that are right, true and given. Void ones are left out."""
    true, given = truth[truth > 0], np.broadcast_to(found, truth.shape)[truth > 0]
    each = true[true == given], true, given
    return np.stack([np.bincount(own, minlength=n_classes + 1)[1:] for own in each])


def _pixel_scores(counts: np.ndarray, classes: list[str]) -> dict[str, Any]:
    right, true, given = counts
    if not true.any():
        raise InputError("every pixel of the masks is void, so there is nothing to score")
    either = true + given - right
    iou = {classes[n]: float(right[n] / either[n]) for n in np.flatnonzero(true)}
    mean = float(np.mean(list(iou.values())))
    return {"pixel_accuracy": float(right.sum() / true.sum()), "mean_iou": mean, "iou": iou}


class Numbering(NamedTuple):
    """The classes, the number that the first has in the files, and any other number for void."""

    classes: list[str]
    first: int = 1
    void: int | None = None


def numbering_of(
    folder: Path, ids: Sequence[str], labels: Sequence[Sequence[str]], listed: list[str]
) -> Numbering:
    """Choose the numbering under which the masks show more of their pictures' own `labels`.

    Ours number their classes from 1, and PASCAL VOC's and LabelMe's from 0. No file states which,
    and the list of classes may be the same either way. Where the labels do not decide, a list that
    begins with the background counts from 0 if there is another sign of that.
    """
    classes = [
        BACKGROUND if one.strip("_").lower() == BACKGROUND and "_" in one else one for one in listed
    ]
    seen, agreeing = set[int](), [0, 0]
    for own, (path, mask) in zip(labels, _values_of(folder, ids), strict=True):
        if is_ours(path):
            return Numbering(classes)
        seen.update(values := np.unique(mask).tolist())
        for first in (0, 1):
            shown = [classes[n - first] for n in values if 0 < n < len(classes) + first]
            agreeing[first] += len(among(shown, own))
    # In masks of only black and white, 255 is not void.
    has_void = _VOCS_VOID in seen and len(classes) < _VOCS_VOID and len(seen - {0}) > 1
    void = _VOCS_VOID if has_void else None
    if agreeing[0] != agreeing[1]:
        is_from_0 = agreeing[0] > agreeing[1]
    else:
        may_be = bool(among(classes[:1], [BACKGROUND])) and len(classes) not in seen
        is_from_0 = may_be and (has_void or classes[0] != listed[0] or 1 not in seen)
        if may_be and not is_from_0 and 0 in seen:
            warn(
                f"{folder}: the masks are taken to be numbered from 1, with 0 as void; if 0 is "
                "the background, call it _background_ in the list of classes"
            )
    if is_from_0:
        return Numbering(classes, 0, void)
    if has_void and not among(classes, [BACKGROUND]):  # VOC's twenty names leave out class 0.
        return Numbering([BACKGROUND, *classes], 0, void)
    return Numbering(classes, 1, void)


def _values_of(folder: Path, ids: Sequence[str]) -> Iterator[tuple[Path, Int[np.ndarray, "_ _"]]]:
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
    for name, own, (path, stored) in zip(ids, boxes, _values_of(folder, ids), strict=True):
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

"""Scoring the labels of pixels and regions against true masks."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mmtopics import metrics
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError, listing, warn
from mmtopics.photos.masks import refining
from mmtopics.photos.masks.mask_files import BACKGROUND, read_masks
from mmtopics.photos.masks.mask_numbers import numbering_of
from mmtopics.results.outcome import Outcome


def mask_scores(outcome: Outcome, folder: Path, classes: list[str]) -> dict[str, dict[str, Any]]:
    """Score the model's masks against those in a folder, and then its regions' "boxes".

    Each baseline is scored too, by giving its top label for a picture to every pixel.
    """
    corpus = outcome.corpus
    classes, first, void = numbering_of(folder, corpus.ids, corpus.labels.named_rows(), classes)
    number = {name_key(name): n for n, name in enumerate(classes, 1)}
    as_class = np.array(
        [number.get(name_key(word or BACKGROUND), 0) for word in outcome.item_names]
    )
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
    iou = {
        classes[n]: float(right[n] / (true[n] + given[n] - right[n])) for n in np.flatnonzero(true)
    }
    mean = float(np.mean(list(iou.values())))
    return {"pixel_accuracy": float(right.sum() / true.sum()), "mean_iou": mean, "iou": iou}

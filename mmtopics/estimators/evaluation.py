"""Scoring predictions against a corpus's own labels, and region labels against masks."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmtopics import _retrieval, metrics
from mmtopics.corpus.names import name_key
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.estimators import masks, unknown_labels
from mmtopics.estimators.encoding import Vocabulary
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Table
from mmtopics.io.mask_numbers import numbering_of
from mmtopics.io.masks import BACKGROUND, read_masks


def predicts_labels(estimator: Any) -> bool:
    """Whether a fitted model can say which labels a document has."""
    return bool(estimator._predicts_labels())


def true_counts(corpus: Documents, labels: Vocabulary) -> np.ndarray:
    """The corpus's labels in the model's columns."""
    parts = (labels.align(shard.labels, "label").matrix.toarray() for shard in shards(corpus))
    return np.concatenate(list(parts))


def every_metric(corpus: Documents, outcome: Outcome, top: int, balance: float) -> dict[str, Any]:
    """Build the dict that `evaluate` returns, from predictions that are already made."""
    truth = true_counts(corpus, outcome.labels)
    n_uses = sum(shard.labels.matrix.sum() for shard in shards(corpus))
    n_unseen = int(n_uses - truth.sum())
    rows = np.concatenate([unknown_labels.complete_rows(shard) for shard in shards(corpus)])
    if not rows.all():
        partial = f"{counted(int(np.sum(~rows)), 'document')} with unknown labels"
        if truth[rows].any():
            warn(f"left out {partial}, on which a suggestion cannot be judged")
            truth, outcome = truth[rows], outcome.take(rows)
        else:
            warn(f"in {partial}, those count as absent, so the figures are too low")
    return {
        "documents": len(truth),
        "labels": int(truth.any(0).sum()),
        "unseen_label_uses": n_unseen,
        "top": top,
        "balance": balance,
        **outcome.summary(truth, top, balance),
    }


def retrieval_curves(
    truth: np.ndarray, scores: Table, columns: Mapping[str, list[int]]
) -> dict[str, metrics.Curve]:
    """Precision against recall for each query. `columns` has the labels in each query."""
    relevant = {query: np.asarray(truth[:, own].all(1)) for query, own in columns.items()}
    if unmatched := [query for query in columns if not relevant[query].any()]:
        raise InputError(f"no document has the labels of {listing(unmatched)}")
    return {
        query: metrics.precision_recall(relevant[query], _retrieval.query_logs(scores, own))
        for query, own in columns.items()
    }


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
    made = masks.masks_of(outcome) if has_pictures else None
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

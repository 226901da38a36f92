"""Annotation and retrieval metrics, as the papers define them.

`truth` and `scores` are documents × labels. Averages over labels take those that occur in `truth`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from mmtopics.errors import InputError

__all__ = [
    "Curve",
    "TopScores",
    "example_average_precision",
    "mean_average_precision",
    "perplexity",
    "pixel_accuracy",
    "precision_recall",
    "top_scores",
]

Table = Shaped[np.ndarray, "documents labels"]


class TopScores(NamedTuple):
    precision: float
    recall: float
    # The harmonic mean of the two averages.
    f1: float
    # N+: the labels that were given rightly at least once.
    n_recalled: int


class Curve(NamedTuple):
    """At each distinct score, from the highest down."""

    precision: Float[np.ndarray, " points"]
    recall: Float[np.ndarray, " points"]
    average_precision: float


def precision_recall(
    relevant: Shaped[np.ndarray, " documents"], scores: Float[np.ndarray, " documents"]
) -> Curve:
    """The curve of one query. Documents that tie are retrieved together."""
    order = np.argsort(-scores, kind="stable")
    right = np.cumsum(_present(relevant, scores)[order])
    ends = np.flatnonzero(np.append(scores[order][1:] != scores[order][:-1], True))
    precision, recall = right[ends] / (ends + 1), right[ends] / right[-1]
    return Curve(precision, recall, float(np.diff(recall, prepend=0) @ precision))


def perplexity(truth: Table, shares: Float[np.ndarray, "documents labels"]) -> float:
    """Caption perplexity: exp(−Σ log p(word | document) / number of words)."""
    present = _present(truth, shares)
    return float(np.exp(-(truth[present] @ np.log(shares[present])) / truth.sum()))


def best_labels(scores: Table, top: int) -> Int[np.ndarray, "documents top"]:
    """Each row's highest columns, best first; a tie goes to the earlier column."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number of at least 1, not {top!r}")
    return np.argsort(-scores, axis=1, kind="stable")[:, :top]


def top_scores(truth: Table, scores: Table, top: int = 5) -> TopScores:
    """Give each document its `top` labels. A label that is never given has precision 0."""
    present = _present(truth, scores)
    given = np.zeros_like(present)
    np.put_along_axis(given, best_labels(scores, top), True, axis=1)
    occurs = present.any(0)
    right = (given & present).sum(0)[occurs]
    precision = float(np.mean(right / np.maximum(given.sum(0)[occurs], 1)))
    recall = float(np.mean(right / present.sum(0)[occurs]))
    f1 = 2 * precision * recall / (precision + recall) if right.any() else 0.0
    return TopScores(precision, recall, f1, int(np.count_nonzero(right)))


def mean_average_precision(truth: Table, scores: Table) -> float:
    """MAP, the label pivot: rank the documents for each label."""
    return _mean_over_rows(_present(truth, scores).T, scores.T)


def example_average_precision(truth: Table, scores: Table) -> float:
    """AP, the example pivot: rank the labels for each document that has any."""
    return _mean_over_rows(_present(truth, scores), scores)


def pixel_accuracy(
    masks: Iterable[Int[np.ndarray, "height width"]],
    boxes: Iterable[Int[np.ndarray, "regions 4"]],
    classes: Iterable[Int[np.ndarray, " regions"]],
) -> float:
    """The share of all pixels but void (0) whose region has the mask's class.

    Each argument has an item for each picture. A pixel that no region covers counts as wrong.
    """
    right = total = 0
    for mask, own_boxes, own_classes in zip(masks, boxes, classes, strict=True):
        painted = np.zeros_like(mask, np.int64)
        for (x, y, width, height), value in zip(own_boxes, own_classes, strict=True):
            painted[y : y + height, x : x + width] = value
        right += int(np.count_nonzero((painted == mask) & (mask > 0)))
        total += int(np.count_nonzero(mask))
    if not total:
        raise InputError("every pixel of the masks is void, so there is nothing to score")
    return float(right / total)


def summary(truth: Table, shares: Table, scores: Table, ranks: Table, top: int) -> dict[str, float]:
    """Every metric. `scores` order the documents for a label, `ranks` the labels of a document."""
    return {
        "perplexity": perplexity(truth, shares),
        **top_scores(truth, ranks, top)._asdict(),
        "map": mean_average_precision(truth, scores),
        "ap": example_average_precision(truth, ranks),
    }


def _mean_over_rows(present: np.ndarray, scores: np.ndarray) -> float:
    rows = np.flatnonzero(present.any(1))
    return float(np.mean([precision_recall(present[i], scores[i]).average_precision for i in rows]))


def _present(truth: Table, scores: Table) -> np.ndarray:
    if truth.shape != scores.shape:
        raise InputError(f"the truth has shape {truth.shape} and the scores {scores.shape}")
    if not truth.any():
        raise InputError(
            "no document has a label that the model knows, so there is nothing to score"
        )
    return np.asarray(truth > 0)

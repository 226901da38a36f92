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

LabelTable = Shaped[np.ndarray, "documents labels"]


class TopScores(NamedTuple):
    """How well the top few labels of each document match its true labels.

    Attributes:
        precision: The share of a label's predictions that are right, averaged over labels.
        recall: The share of a label's true documents that were given it, averaged over labels.
        f1: The harmonic mean of those two averages.
        n_recalled: The papers' N+: how many labels were given rightly at least once.
    """

    precision: float
    recall: float
    f1: float
    n_recalled: int


class Curve(NamedTuple):
    """A precision-recall curve, with a point at each distinct score from the highest down.

    Attributes:
        precision: The share of the documents retrieved so far that are relevant.
        recall: The share of the relevant documents that are retrieved so far.
        average_precision: The sum of the precisions, each weighted by its gain in recall.
    """

    precision: Float[np.ndarray, " points"]
    recall: Float[np.ndarray, " points"]
    average_precision: float


def precision_recall(
    relevant: Shaped[np.ndarray, " documents"], scores: Float[np.ndarray, " documents"]
) -> Curve:
    """Trace the precision-recall curve of one query. Documents that tie are retrieved together.

    Args:
        relevant: For each document, whether it is a right answer. At least one must be.
        scores: For each document, a score. The highest is retrieved first.

    Returns:
        The curve and its average precision.

    Examples:
        >>> import numpy as np
        >>> from mmtopics import metrics
        >>> curve = metrics.precision_recall(np.array([1, 0, 1]), np.array([0.9, 0.5, 0.2]))
        >>> curve.recall.tolist(), round(curve.average_precision, 2)
        ([0.5, 0.5, 1.0], 0.83)
    """
    order = np.argsort(-scores, kind="stable")
    right = np.cumsum(_present(relevant, scores)[order])
    ends = np.flatnonzero(np.append(scores[order][1:] != scores[order][:-1], True))
    precision, recall = right[ends] / (ends + 1), right[ends] / right[-1]
    return Curve(precision, recall, float(np.diff(recall, prepend=0) @ precision))


def perplexity(truth: LabelTable, shares: Float[np.ndarray, "documents labels"]) -> float:
    """Measure caption perplexity: exp(−Σ log p(word | document) / number of words).

    Args:
        truth: Documents × labels counts of the true labels.
        shares: Documents × labels values of p(word | document). Each row sums to 1.

    Returns:
        The perplexity. Lower is better, and a uniform guess scores the number of labels.

    Examples:
        >>> import numpy as np
        >>> from mmtopics import metrics
        >>> round(metrics.perplexity(np.array([[1, 0, 0, 1]]), np.full((1, 4), 0.25)), 2)
        4.0
    """
    present = _present(truth, shares)
    return float(np.exp(-(truth[present] @ np.log(shares[present])) / truth.sum()))


def best_labels(scores: LabelTable, top: int) -> Int[np.ndarray, "documents top"]:
    """Each row's highest columns, best first; a tie goes to the earlier column."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number of at least 1, not {top!r}")
    return np.argsort(-scores, axis=1, kind="stable")[:, :top]


def top_scores(truth: LabelTable, scores: LabelTable, top: int = 5) -> TopScores:
    """Give each document its `top` labels, and score them against the truth.

    Args:
        truth: Documents × labels, above 0 where the label applies.
        scores: Documents × labels, higher for a likelier label. The earlier label wins a tie.
        top: How many labels each document is given.

    Returns:
        Precision and recall averaged over the labels that occur in `truth`, with F1 and N+. A label
        that is never given has precision 0.
    """
    present = _present(truth, scores)
    given = np.zeros_like(present)
    np.put_along_axis(given, best_labels(scores, top), True, axis=1)
    occurs = present.any(0)
    right = (given & present).sum(0)[occurs]
    precision = float(np.mean(right / np.maximum(given.sum(0)[occurs], 1)))
    recall = float(np.mean(right / present.sum(0)[occurs]))
    f1 = 2 * precision * recall / (precision + recall) if right.any() else 0.0
    return TopScores(precision, recall, f1, int(np.count_nonzero(right)))


def mean_average_precision(truth: LabelTable, scores: LabelTable) -> float:
    """Measure retrieval by MAP (the label pivot): rank the documents for each label.

    Args:
        truth: Documents × labels, above 0 where the label applies.
        scores: Documents × labels, higher for a better match.

    Returns:
        The mean of the average precisions of the labels that occur in `truth`, from 0 to 1.

    Examples:
        >>> import numpy as np
        >>> from mmtopics import metrics
        >>> truth, scores = np.array([[1, 0], [0, 1]]), np.array([[0.9, 0.6], [0.2, 0.4]])
        >>> metrics.mean_average_precision(truth, scores)
        0.75
    """
    return _mean_over_rows(_present(truth, scores).T, scores.T)


def example_average_precision(truth: LabelTable, scores: LabelTable) -> float:
    """Measure annotation by AP (the example pivot): rank the labels for each document.

    Args:
        truth: Documents × labels, above 0 where the label applies.
        scores: Documents × labels, higher for a likelier label.

    Returns:
        The mean of the average precisions of the documents that have a label, from 0 to 1.
    """
    return _mean_over_rows(_present(truth, scores), scores)


def pixel_accuracy(
    masks: Iterable[Int[np.ndarray, "height width"]],
    boxes: Iterable[Int[np.ndarray, "regions 4"]],
    classes: Iterable[Int[np.ndarray, " regions"]],
) -> float:
    """Score the classes of regions against masks that give each pixel's true class.

    Args:
        masks: For each picture, the height × width class numbers. Class 0 is void, and is not
            scored.
        boxes: For each picture, its regions' x, y, width and height in pixels.
        classes: For each picture, the class number that each region was given.

    Returns:
        The share of the scored pixels whose region has the mask's class. A pixel that no region
        covers counts as wrong.
    """
    right = total = 0
    for mask, own_boxes, own_classes in zip(masks, boxes, classes, strict=True):
        found = painted(mask.shape, own_boxes, own_classes)
        right += int(np.count_nonzero((found == mask) & (mask > 0)))
        total += int(np.count_nonzero(mask))
    if not total:
        raise InputError("every pixel of the masks is void, so there is nothing to score")
    return float(right / total)


def painted(
    shape: tuple[int, ...],
    boxes: Int[np.ndarray, "regions 4"],
    classes: Int[np.ndarray, " regions"],
) -> Int[np.ndarray, "height width"]:
    """A mask in which each box has its class, and any other pixel is 0."""
    found = np.zeros(shape, np.int64)
    for (x, y, width, height), value in zip(boxes, classes, strict=True):
        found[y : y + height, x : x + width] = value
    return found


def summary(
    truth: LabelTable, shares: LabelTable, scores: LabelTable, ranks: LabelTable, top: int
) -> dict[str, float]:
    """Every metric. `scores` order the documents for a label, `ranks` the labels of a document."""
    return {
        "perplexity": perplexity(truth, shares),
        **top_scores(truth, ranks, top)._asdict(),
        "map": mean_average_precision(truth, scores),
        "ap": example_average_precision(truth, ranks),
    }


def _average_precision(present: np.ndarray, scores: np.ndarray) -> float:
    """As `precision_recall` gives it, but faster: the mean precision at each right answer."""
    # scikit-learn's is 20 times slower over a table, since it checks its input for each row.
    everything, right = np.sort(scores), np.sort(scores[present])
    n_retrieved = len(everything) - np.searchsorted(everything, right)
    return float(np.mean((len(right) - np.searchsorted(right, right)) / n_retrieved))


def _mean_over_rows(present: np.ndarray, scores: np.ndarray) -> float:
    rows = np.flatnonzero(present.any(1))
    return float(np.mean([_average_precision(present[i], scores[i]) for i in rows]))


def _present(truth: LabelTable, scores: LabelTable) -> np.ndarray:
    if truth.shape != scores.shape:
        raise InputError(f"the truth has shape {truth.shape} and the scores {scores.shape}")
    if not truth.any():
        raise InputError(
            "no document has a label that the model knows, so there is nothing to score"
        )
    return np.asarray(truth > 0)

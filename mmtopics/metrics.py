"""Annotation and retrieval metrics, as the papers define them.

`truth` and `scores` are documents × labels. Averages over labels take those that occur in `truth`.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from mmtopics.errors import InputError

__all__ = [
    "TopScores",
    "example_average_precision",
    "mean_average_precision",
    "perplexity",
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


def perplexity(counts: Table, shares: Float[np.ndarray, "documents labels"]) -> float:
    """Caption perplexity: exp(−Σ log p(word | document) / number of words)."""
    present = _present(counts, shares)
    return float(np.exp(-(counts[present] @ np.log(shares[present])) / counts.sum()))


def best_labels(scores: Table, top: int) -> Int[np.ndarray, "documents top"]:
    """Each row's highest columns, best first; a tie goes to the earlier column."""
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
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


def summary(truth: Table, shares: Table, scores: Table, ranks: Table, top: int) -> dict[str, float]:
    """Every metric. `scores` order the documents for a label, `ranks` the labels of a document."""
    return {
        "perplexity": perplexity(truth, shares),
        **top_scores(truth, ranks, top)._asdict(),
        "map": mean_average_precision(truth, scores),
        "ap": example_average_precision(truth, ranks),
    }


def _mean_over_rows(present: np.ndarray, scores: np.ndarray) -> float:
    from sklearn.metrics import average_precision_score

    rows = np.flatnonzero(present.any(1))
    return float(np.mean([average_precision_score(present[row], scores[row]) for row in rows]))


def _present(truth: Table, scores: Table) -> np.ndarray:
    if truth.shape != scores.shape:
        raise InputError(f"the truth has shape {truth.shape} and the scores {scores.shape}")
    if not truth.any():
        raise InputError(
            "no document has a label that the model knows, so there is nothing to score"
        )
    return np.asarray(truth > 0)

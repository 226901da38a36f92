"""Scoring predictions against a corpus's own labels, and region labels against masks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmtopics import _retrieval, metrics
from mmtopics.corpus.names import name_key
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError, listing, warn
from mmtopics.estimators.encoding import Vocabulary
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Table
from mmtopics.io.masks import read_masks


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
    return {
        "documents": len(corpus),
        "labels": int(truth.any(0).sum()),
        "unseen_label_uses": int(n_uses - truth.sum()),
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


def pixel_accuracies(outcome: Outcome, folder: Path, classes: list[str]) -> dict[str, float]:
    """Score the model's region labels against the masks in a folder.

    Each baseline is scored too, by giving its top label for a picture to every region.
    """
    corpus, words = outcome.corpus, outcome.labels.words
    number = {name_key(name): line for line, name in enumerate(classes, 1)}
    as_class = np.array([number.get(name_key(word), 0) for word in words])
    if not as_class.any():
        raise InputError(f"no class of the masks is a label of the model: {listing(classes)}")
    if unknown := [name for line, name in enumerate(classes, 1) if line not in as_class]:
        warn(f"the model has no label for {listing(unknown)}, so those pixels count as wrong")

    labels = {"model": outcome.items[0].labels[:, 0]}
    if outcome.prior is not None:
        labels["prior"] = np.repeat(outcome.prior.argmax(1), corpus.region_totals())
    labels["baseline"] = np.full_like(labels["model"], outcome.labels.totals.argmax())
    assert corpus.boxes is not None
    cuts = corpus.offsets[1:-1]
    boxes = np.split(corpus.boxes, cuts)
    return {
        name: metrics.pixel_accuracy(
            read_masks(folder, corpus.ids, boxes, len(classes)),
            boxes,
            np.split(as_class[own], cuts),
        )
        for name, own in labels.items()
    }

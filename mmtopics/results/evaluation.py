"""Scoring predictions against a corpus's own labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmtopics import metrics
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.errors import InputError, counted, listing, warn
from mmtopics.metrics import LabelTable
from mmtopics.results import retrieval
from mmtopics.results.outcome import Outcome


def true_counts(corpus: Documents, labels: Vocabulary) -> np.ndarray:
    """The corpus's labels in the model's columns."""
    parts = (labels.align(shard.labels, "label").matrix.toarray() for shard in shards(corpus))
    return np.concatenate(list(parts))


def every_metric(corpus: Documents, outcome: Outcome, top: int, balance: float) -> dict[str, Any]:
    """Build the dict that `evaluate` returns, from predictions that are already made."""
    truth = true_counts(corpus, outcome.labels)
    n_uses = sum(shard.labels.matrix.sum() for shard in shards(corpus))
    n_unseen = int(n_uses - truth.sum())
    rows = np.concatenate([shard._is_complete() for shard in shards(corpus)])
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
    truth: np.ndarray, scores: LabelTable, columns: Mapping[str, list[int]]
) -> dict[str, metrics.Curve]:
    """Precision against recall for each query. `columns` has the labels in each query."""
    relevant = {query: np.asarray(truth[:, own].all(1)) for query, own in columns.items()}
    if unmatched := [query for query in columns if not relevant[query].any()]:
        raise InputError(f"no document has the labels of {listing(unmatched)}")
    return {
        query: metrics.precision_recall(relevant[query], retrieval.query_logs(scores, own))
        for query, own in columns.items()
    }

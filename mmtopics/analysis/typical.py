"""The documents that show each topic best."""

from typing import Any

import numpy as np

from mmtopics import metrics
from mmtopics.corpus.sharded import shards
from mmtopics.estimators.base import Estimator, as_documents
from mmtopics.results.empty import one_warning_of_empty
from mmtopics.results.retrieval import Hit


@one_warning_of_empty()
def examples(
    model: Estimator, corpus: Any, top: int = 3, *, given_labels: bool = False
) -> list[list[Hit]]:
    """Find the documents that give each topic the greatest share.

    `plots.topic_pictures` shows them, if they are pictures.

    Args:
        model: A fitted model.
        corpus: The documents to search. One that is empty is never an example.
        top: How many to find for each topic.
        given_labels: As for the model's `transform`.

    Returns:
        For each topic, the documents' ids and their shares of it, greatest first.
    """
    found: dict[int, list[Hit]] = {}
    for shard in shards(as_documents(model, corpus)):
        shares = np.asarray(model.transform(shard, given_labels=given_labels)).T
        is_empty = shard._item_totals() + given_labels * shard.labels.row_totals() == 0
        for topic, rows in enumerate(metrics.best_labels(np.where(is_empty, -1, shares), top)):
            hits = [Hit(shard.ids[r], float(shares[topic, r])) for r in rows if not is_empty[r]]
            found[topic] = sorted(found.get(topic, []) + hits, key=lambda hit: -hit.score)[:top]
    return list(found.values())

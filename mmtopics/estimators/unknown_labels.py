"""Filling in unknown labels, for a topic model that takes each document's labels as complete."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, ShardedCorpus, map_shards, shards
from mmtopics.errors import DataWarning

_FEWEST_COMPLETE = 6


def has_unknown(corpus: Documents) -> bool:
    """Whether any document may have more labels than it is given."""
    return any(own.partial is not None and own.partial.any() for own in shards(corpus))


def complete_rows(corpus: Corpus) -> np.ndarray:
    """Which documents have no unknown label."""
    return np.ones(len(corpus), bool) if corpus.partial is None else ~corpus.partial


def first_model(estimator: Any, corpus: Documents) -> Any:
    """A copy of the estimator, trained on the complete documents, or on all if those are few."""
    counts = (np.sum(complete_rows(own) & own._is_judged()) for own in shards(corpus))
    are_enough = sum(counts) >= _FEWEST_COMPLETE

    def usable(shard: Corpus) -> Corpus:
        return replace(shard[complete_rows(shard)] if are_enough else shard, partial=None)

    is_whole = isinstance(corpus, Corpus)
    some = (
        map_shards(corpus, usable)
        if is_whole
        else ShardedCorpus(lambda: map(usable, shards(corpus)), None)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # The second fit reports any fault.
        return copy.copy(estimator).fit(some)


def filled(model: Any, corpus: Documents) -> Documents:
    """Give each document as many of its unknown labels as a fitted model expects it to have.

    They are the likeliest ones. A label that is known to be absent is never among them.
    """

    def fill(shard: Corpus) -> Corpus:
        rows = np.flatnonzero(~complete_rows(shard) & shard._is_judged())
        if not (len(rows) and model._predicts_labels()):
            return replace(shard, partial=None, absent=None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            columns = model._state.encoding.labels.columns_for(shard.labels, "label")
            scores = model.label_scores(shard[rows])[:, columns] * (columns >= 0)
        scores *= shard[rows].unknown_labels()
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        at, labels = np.nonzero(ranks < np.rint(scores.sum(1, keepdims=True)))
        added = np.ones(len(at), np.int64), (rows[at], labels)
        matrix = shard.labels.matrix + sparse.csr_array(added, shape=shard.labels.matrix.shape)
        return replace(shard, labels=Counts(matrix, shard.labels.names), partial=None, absent=None)

    return map_shards(corpus, fill, costly=True)

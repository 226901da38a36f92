"""Filling in unknown labels, for a topic model that takes each document's labels as complete."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, ShardedCorpus, map_shards, shards
from mmtopics.errors import DataWarning
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.spec import Spec

_FEWEST_COMPLETE = 6


def has_unknown(corpus: Documents) -> bool:
    """Whether any document may have more labels than it is given."""
    return any(own.partial is not None and own.partial.any() for own in shards(corpus))


def first_fit(fit: Callable[[Documents], Fitted], corpus: Documents) -> Fitted:
    """Train on the complete documents, or on all if those are few."""
    counts = (np.sum(own._is_complete() & own._is_judged()) for own in shards(corpus))
    are_enough = sum(counts) >= _FEWEST_COMPLETE

    def usable(shard: Corpus) -> Corpus:
        return replace(shard[shard._is_complete()] if are_enough else shard, partial=None)

    is_whole = isinstance(corpus, Corpus)
    some = (
        map_shards(corpus, usable)
        if is_whole
        else ShardedCorpus(lambda: map(usable, shards(corpus)), None)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # The second fit reports any fault.
        return fit(some)


def filled(spec: Spec, fitted: Fitted, corpus: Documents) -> Documents:
    """Give each document as many of its unknown labels as a fitted model expects it to have.

    They are the likeliest ones. A label that is known to be absent is never among them.
    """

    def fill(shard: Corpus) -> Corpus:
        rows = np.flatnonzero(~shard._is_complete() & shard._is_judged())
        if not (len(rows) and spec.predicts_labels(fitted)):
            return replace(shard, partial=None, absent=None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            columns = fitted.encoding.labels.columns_for(shard.labels, "label")
            scores = spec.infer(fitted, shard[rows]).scores[:, columns] * (columns >= 0)
        scores *= shard[rows].unknown_labels()
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        at, labels = np.nonzero(ranks < np.rint(scores.sum(1, keepdims=True)))
        added = np.ones(len(at), np.int64), (rows[at], labels)
        matrix = shard.labels.matrix + sparse.csr_array(added, shape=shard.labels.matrix.shape)
        return replace(shard, labels=Counts(matrix, shard.labels.names), partial=None, absent=None)

    return map_shards(corpus, fill, costly=True)

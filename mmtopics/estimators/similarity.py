"""Finding the documents that are most like some others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmtopics._retrieval import Hit, best_of
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError, listing


def most_similar(
    estimator: Any, corpus: Documents, like: str | Sequence[str] | Corpus, top: int | None
) -> list[Hit]:
    """As `Estimator.similar`."""
    if isinstance(like, Corpus):
        examples, left_out = [like], set[str]()
    else:
        left_out = {str(like)} if np.isscalar(like) else set(map(str, like))
        examples = [own[np.isin(own.ids, list(left_out))] for own in shards(corpus)]
        if unknown := left_out.difference(*(own.ids for own in examples)):
            raise InputError(f"no document has the id {listing(sorted(unknown))}")
    if not any(map(len, examples)):
        raise InputError("give at least one document to find others like")
    wanted = np.vstack([estimator._signatures(own) for own in examples if len(own)]).mean(0)

    def scored(shard: Corpus) -> tuple[Sequence[str], np.ndarray]:
        kept = np.flatnonzero([name not in left_out for name in shard.ids])
        likeness = estimator._signatures(shard)[kept] @ wanted
        return [shard.ids[row] for row in kept], np.clip(likeness, 0, 1)

    return list(map(Hit, *best_of(map(scored, shards(corpus)), top)))

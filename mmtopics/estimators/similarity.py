"""Finding the documents that are most like some others."""

from collections.abc import Iterator, Sequence

import numpy as np

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError, listing
from mmtopics.results.empty import warn_of_empty
from mmtopics.results.retrieval import Hit, best_of
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.spec import Spec


def most_similar(
    spec: Spec,
    fitted: Fitted,
    corpus: Documents,
    like: str | Sequence[str] | Corpus,
    top: int | None,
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
    examples = [_readable(spec, fitted, own) for own in examples if len(own)]
    if not any(map(len, examples)):
        return []
    wanted = np.vstack([spec.signatures(fitted, own) for own in examples if len(own)]).mean(0)

    def scored() -> Iterator[tuple[Sequence[str], np.ndarray]]:
        for shard in shards(corpus):
            kept = np.array([name not in left_out for name in shard.ids], bool)
            others = shard if kept.all() else shard[kept]
            if len(others) and len(others := _readable(spec, fitted, others)):
                yield others.ids, np.clip(spec.signatures(fitted, others) @ wanted, 0, 1)

    return list(map(Hit, *best_of(scored(), top)))


def _readable(spec: Spec, fitted: Fitted, corpus: Corpus) -> Corpus:
    """The documents in the model's terms, without the empty ones, which would all look alike."""
    encoded = spec.inputs(fitted, corpus)
    if fitted.classifier is not None and fitted.encoding.picture_width:
        return encoded  # Every document has a picture vector to go by.
    is_empty = encoded._keep_regions(encoded._region_sizes() > 0)._item_totals() == 0
    warn_of_empty(encoded, is_empty, "with no known words, and so like no other")
    return encoded[~is_empty] if is_empty.any() else encoded

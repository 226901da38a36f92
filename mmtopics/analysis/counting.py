"""A corpus's words in the columns of a model's topics."""

from collections.abc import Iterator
from typing import Any

from scipy import sparse

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import shards
from mmtopics.estimators.base import Estimator, as_documents


def encoded_shards(model: Estimator, corpus: Any) -> Iterator[Corpus]:
    """Each shard in the model's own terms."""
    return map(model.encode, shards(as_documents(model, corpus)))


def counts_by_modality(encoded: Corpus) -> dict[str, sparse.csr_array]:
    """Documents × words, for each modality that has words."""
    found = {"regions": encoded.visual_counts()} if isinstance(encoded.regions, Counts) else {}
    others = {"labels": encoded.labels, **encoded.tags}
    return found | {name: own.matrix for name, own in others.items() if own.n_words}

"""Choosing how to rescale and pool bags of a user's own vectors, on held-out rows."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.recipes import suited_codebook
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.encoding.rescaling import POOLINGS, SCALINGS, Rescaling
from mmtopics.photos.plus import rare_labels, ridge
from mmtopics.photos.plus.settings_search import coordinate_search

_MOST_DOCUMENTS, _MOST_REGIONS, _FEWEST_COMPLETE = 1000, 60_000, 30


def are_bags(corpus: Corpus) -> bool:
    """Whether the regions are vectors that lie on no grid."""
    return not isinstance(corpus.regions, Counts) and corpus.places is None


def best_rescaling(documents: Documents, n_words: int | None, seed: int) -> Rescaling | None:
    """The scaling and pooling whose picture vectors best predict held-out labels."""
    corpus = in_memory(documents)
    n_words = suited_codebook(corpus.recipe) if n_words is None else n_words
    if n_words or not are_bags(corpus) or np.ndim(corpus.regions) > 2 or not corpus.offsets[-1]:  # type: ignore[arg-type]
        return None
    corpus = corpus.labelled()
    if (is_complete := corpus._is_complete()).sum() >= _FEWEST_COMPLETE:
        corpus = corpus[is_complete]
    order = np.random.default_rng(seed).permutation(len(corpus))[:_MOST_DOCUMENTS]
    n_fitting = np.searchsorted(np.cumsum(corpus.region_totals()[order]), _MOST_REGIONS) + 1
    sample = corpus[np.sort(order[:n_fitting])]
    common = rare_labels.common_columns(sample)
    sample = replace(sample, labels=rare_labels.only(sample.labels, common))
    every = np.asarray(corpus.regions)[:: corpus.offsets[-1] // _MOST_REGIONS + 1]

    @cache
    def scaled(scaling: str) -> tuple[Rescaling, list[np.ndarray]]:
        rescaling = Rescaling.learn(every, scaling, seed)
        return rescaling, rescaling.pooled(rescaling(sample))

    def made(scaling: str, pooling: str) -> Rescaling:
        rescaling, pooled = scaled(scaling)
        return rescaling.with_pooling(pooling, pooled)

    def quality(tried: dict[str, Any]) -> float:
        return ridge.held_out_quality(made(**tried).joined(scaled(tried["scaling"])[1]), sample)

    best = coordinate_search({"scaling": SCALINGS, "pooling": tuple(POOLINGS)}, quality, 3e-3)
    # The user's own picture vectors are kept.
    return made(**best) if corpus.picture_vectors is None else scaled(best["scaling"])[0]
